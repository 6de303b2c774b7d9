//! Rejections and duplicates: recorded one by one within a budget for the whole ledger, and past it as counts.

use std::hash::Hash;
use std::net::IpAddr;
use std::time::Duration;

use hookledger_providers::{detect, is_label};
use hookledger_schemas::command::Command;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, Duplicated, Rejected};
use hookledger_schemas::flood::Meter;
use hookledger_schemas::{DeliveryId, Span, Text, Time};
use http::HeaderMap;
use parking_lot::Mutex;

use super::Rejection;
use crate::journal::Urgency;
use crate::{Gateway, SYSTEM, clock};

/// Only these get a hint of their own, so this limits the work of finding hints too.
const REJECTION_BUDGET: u64 = 100;
const REJECTION_REFILL: Span = Span::seconds(30);
const DUPLICATE_BUDGET: u64 = 1000;
const DUPLICATE_REFILL: Span = Span::seconds(1);
/// One window tells this many deliveries apart; further duplicates are counted by tenant.
const COUNTED_DELIVERIES: usize = 10_000;
/// Keeps one delivery's history short however often it comes again.
const DUPLICATES_IN_A_HISTORY: u64 = 100;
/// Past the budget a refusal waits this long, which is what keeps forged requests from taking the CPU.
const FLOOD_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Floods {
    /// By the source, if it exists.
    rejections: Mutex<Meter<(Option<Text>, Rejection)>>,
    /// By tenant and delivery.
    duplicates: Mutex<Meter<(Option<Text>, Option<DeliveryId>)>>,
}

impl Floods {
    pub fn new() -> Self {
        Self {
            rejections: Mutex::new(Meter::new(REJECTION_BUDGET, REJECTION_REFILL)),
            duplicates: Mutex::new(Meter::new(DUPLICATE_BUDGET, DUPLICATE_REFILL)),
        }
    }

    /// Counts the duplicate, unless there is budget to record it by itself.
    pub(super) fn counts_duplicate(&self, first: &Delivery) -> bool {
        let (now, mut meter) = (clock::now(), self.duplicates.lock());
        if first.now().duplicates < DUPLICATES_IN_A_HISTORY && meter.has_budget(now) {
            return false;
        }
        let delivery = (meter.keys() < COUNTED_DELIVERIES).then_some(first.id);
        meter.count((first.tenant.clone(), delivery), 1, now);
        true
    }
}

impl Gateway {
    /// Accounts for a request that was refused before it was checked.
    pub async fn reject(&self, source: &str, headers: &HeaderMap, address: IpAddr, rejection: Rejection) {
        let hint = self.logs_rejection(source, headers, address, rejection).then(|| rejection.hint.into());
        self.record_rejection(source, rejection, hint).await;
    }

    /// Accounts for a broker's message that goes to the dead letters.
    pub(crate) async fn reject_large_message(&self, source: &str) {
        let (rejection, has_budget) =
            (Rejection::LARGE_MESSAGE, self.floods.rejections.lock().has_budget(clock::now()));
        if has_budget {
            tracing::warn!(source, reason = rejection.reason, "rejected a message");
        }
        self.record_rejection(source, rejection, has_budget.then(|| rejection.hint.into())).await;
    }

    /// Writes its log line, if there is budget to tell of it by itself.
    pub(super) fn logs_rejection(
        &self,
        source: &str,
        headers: &HeaderMap,
        address: IpAddr,
        rejection: Rejection,
    ) -> bool {
        let has_budget = self.floods.rejections.lock().has_budget(clock::now());
        if has_budget {
            let provider = self.door(source, headers).map_or_else(|_| detect(headers), |door| door.provider);
            let named = provider.event_headers().find_map(|name| headers.get(name)?.to_str().ok());
            let (event_type, source) = (named.filter(|text| is_label(text)), self.known_source(source));
            tracing::warn!(source = source.as_deref(), event_type, reason = rejection.reason, %address, "rejected a request");
        }
        has_budget
    }

    /// With a hint it is recorded by itself, and otherwise counted. Nothing that the sender wrote reaches the ledger.
    pub(super) async fn record_rejection(&self, source: &str, rejection: Rejection, hint: Option<Text>) {
        self.metrics.rejected(rejection.reason);
        let (now, known) = (clock::now(), self.known_source(source));
        if let Some(hint) = hint {
            let by = known.as_ref().map_or(SYSTEM.into(), |source| format!("source:{source}"));
            let rejected =
                Rejected { source: known.clone(), reason: rejection.reason.into(), count: 1, hint, since: None };
            if self.journal.propose(vec![self.rejected(rejected)], Vec::new(), &by, Urgency::Now).await.is_ok() {
                return;
            }
        }
        self.floods.rejections.lock().count((known, rejection), 1, now);
        tokio::time::sleep(FLOOD_PAUSE).await;
    }

    fn known_source(&self, name: &str) -> Option<Text> {
        self.registry().sources.get_key_value(name).map(|(id, _)| id.clone())
    }

    fn rejected(&self, rejected: Rejected) -> Command {
        let registry = self.registry();
        let tenant = rejected.source.as_ref().and_then(|id| registry.sources.get(id)?.settings.owner().cloned());
        Command::Record { tenant, data: Data::DeliveryRejected(rejected) }
    }

    /// Appends the counts of the windows that are due, or of all when the gateway stops.
    pub(crate) async fn record_floods(&self, is_stopping: bool) {
        let now = if is_stopping { Time(u64::MAX) } else { clock::now() };
        self.verifiers.kits.former.forget(&self.registry(), now);
        let rejected = |(source, rejection): &(Option<Text>, Rejection), count, since| {
            let (reason, hint) = (rejection.reason.into(), rejection.hint.into());
            self.rejected(Rejected { source: source.clone(), reason, count, hint, since: Some(since) })
        };
        if let Some(count) = self.record_window(&self.floods.rejections, now, rejected).await {
            tracing::warn!(count, "rejected more requests than are logged one by one");
        }
        let duplicated = |(tenant, delivery): &(Option<Text>, Option<DeliveryId>), count, _| {
            // The delivery may have been replayed into a tenant since.
            let current = delivery.and_then(|id| self.ledger.projections.delivery(id.position()).ok()?);
            let tenant = current.as_ref().map_or(tenant, |first| &first.tenant).clone();
            let duplicated = Duplicated { delivery: *delivery, count, requeued: false, variant: None, nonce: None };
            Command::Record { tenant, data: Data::DeliveryDuplicated(duplicated) }
        };
        self.record_window(&self.floods.duplicates, now, duplicated).await;
    }

    /// Returns the total recorded. Counts that the log does not take go into the next window.
    async fn record_window<K: Eq + Hash>(
        &self,
        meter: &Mutex<Meter<K>>,
        now: Time,
        command: impl Fn(&K, u64, Time) -> Command,
    ) -> Option<u64> {
        let window = meter.lock().close_if_due(now)?;
        let commands = window.counts.iter().map(|(key, count)| command(key, *count, window.since)).collect();
        if self.journal.propose(commands, Vec::new(), SYSTEM, Urgency::Now).await.is_ok() {
            return Some(window.counts.values().sum());
        }
        window.counts.into_iter().for_each(|(key, count)| meter.lock().count(key, count, now));
        None
    }
}
