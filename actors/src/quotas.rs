//! The quotas that depend on the moment rather than on the log: a tenant's rate, its open streams and
//! its turns at the API.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, QuotaExceeded};
use hookledger_schemas::flood::Pace;
use hookledger_schemas::limits::TENANT_BURST;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::settings::Quota;
use hookledger_schemas::{Rate, Span, Text, Time};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Gateway, Result, clock};

/// How often one tenant's being over one quota is put on record.
const REPORTS: Rate = Rate::new(1, Span::minutes(1));

/// API requests that read the disk at once, so that none can take the threads or the memory that ingest needs.
const QUERIES: usize = 32;
/// For one tenant, or for the deployment's roles together.
const QUERIES_PER_SCOPE: usize = 4;
const DOWNLOADS_PER_SCOPE: usize = 4;
const LARGE_DOWNLOAD_BYTES: u64 = 1 << 20;

pub(crate) struct QuotaKeeper {
    usage: Mutex<HashMap<Text, Usage>>,
    /// Only the scopes with a request under way.
    turns: Mutex<HashMap<Option<Text>, Weak<Turns>>>,
    queries: Arc<Semaphore>,
}

struct Turns {
    queries: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

/// A place among a scope's requests, until it is dropped.
pub struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
    _turns: Arc<Turns>,
}

impl QuotaKeeper {
    pub fn new() -> Self {
        Self { usage: Mutex::default(), turns: Mutex::default(), queries: Arc::new(Semaphore::new(QUERIES)) }
    }

    /// Forgets the tenants that have no stream open and have sent too little of late for it to matter.
    pub fn forget_idle(&self, now: Time) {
        let mut usage = self.usage.lock();
        let is_owing = |usage: &Usage| usage.reports.iter().chain([&usage.pace]).any(|pace| !pace.is_rested(now));
        usage.retain(|_, usage| Arc::strong_count(&usage.streams) > 1 || is_owing(usage));
        usage.shrink_to_fit();
    }

    async fn turn(&self, scope: Option<&Text>, of: fn(&Turns) -> &Arc<Semaphore>) -> Turn {
        let turns = {
            let mut scopes = self.turns.lock();
            scopes.get(&scope.cloned()).and_then(Weak::upgrade).unwrap_or_else(|| {
                let [queries, downloads] =
                    [QUERIES_PER_SCOPE, DOWNLOADS_PER_SCOPE].map(|most| Arc::new(Semaphore::new(most)));
                let turns = Arc::new(Turns { queries, downloads });
                scopes.retain(|_, turns| turns.strong_count() > 0);
                scopes.insert(scope.cloned(), Arc::downgrade(&turns));
                turns
            })
        };
        Turn { _permit: of(&turns).clone().acquire_owned().await.ok(), _turns: turns }
    }
}

#[derive(Default)]
struct Usage {
    pace: Pace,
    /// Each open stream holds a clone.
    streams: Arc<()>,
    reports: [Pace; Quota::ALL.len()],
}

/// Counts against a tenant's quota of streams until it is dropped.
pub struct StreamPermit(#[expect(dead_code, reason = "held for its count")] Arc<()>);

impl Gateway {
    /// Runs a request's blocking work in its scope's turn, which it keeps even if the caller hangs up.
    pub async fn query<T: Send + 'static>(
        self: &Arc<Self>,
        scope: Option<&Text>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turns =
            (self.quotas.turn(scope, |turns| &turns.queries).await, self.quotas.queries.clone().acquire_owned().await);
        self.blocking(move |gateway| (work(gateway), turns).0).await
    }

    /// To be held for as long as a payload of this size is in memory.
    pub async fn download_turn(&self, scope: Option<&Text>, size: u64) -> Option<Turn> {
        if size < LARGE_DOWNLOAD_BYTES { None } else { Some(self.quotas.turn(scope, |turns| &turns.downloads).await) }
    }

    pub(crate) fn take_from_rate(
        &self,
        registry: &Registry,
        tenant: &Text,
        now: Time,
    ) -> std::result::Result<(), Declined> {
        let Some(rate) = registry.quotas(tenant).rate else { return Ok(()) };
        let taken = self.quotas.usage.lock().entry(tenant.clone()).or_default().pace.take(rate, TENANT_BURST, now);
        taken.map_err(|_| Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Rate })
    }

    /// For a broker's backlog, which can wait. It leaves half of the burst to webhooks, which may not come again.
    pub(crate) fn take_from_spare_rate(
        &self,
        registry: &Registry,
        tenant: &Text,
        now: Time,
    ) -> std::result::Result<(), Declined> {
        let Some(rate) = registry.quotas(tenant).rate else { return Ok(()) };
        let mut trial = self.quotas.usage.lock().get(tenant).map(|usage| usage.pace).unwrap_or_default();
        let spare = trial.take(rate, Span(TENANT_BURST.0 / 2), now);
        spare.map_err(|_| Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Rate })?;
        self.take_from_rate(registry, tenant, now)
    }

    pub fn open_stream(&self, tenant: &Text) -> Result<StreamPermit> {
        let streams = self.quotas.usage.lock().entry(tenant.clone()).or_default().streams.clone();
        let with_this_one = Arc::strong_count(&streams) - 1;
        if self.registry().quotas(tenant).streams.is_some_and(|most| with_this_one > most as usize) {
            return Err(self.noting_quota(Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Streams }.into()));
        }
        Ok(StreamPermit(streams))
    }

    /// Passes an error through, and puts it on record if it is a tenant's being over a quota.
    pub(crate) fn noting_quota(&self, error: crate::Error) -> crate::Error {
        if let crate::Error::Declined(Declined::OverQuota { tenant, quota }) = &error {
            self.metrics.over_quota(*quota);
            let mut usage = self.quotas.usage.lock();
            if usage.entry(tenant.clone()).or_default().reports[*quota as usize]
                .take(REPORTS, Span(0), clock::now())
                .is_ok()
            {
                tracing::warn!(tenant = tenant.as_str(), quota = quota.word(), "a tenant is over its quota");
                self.journal.mention(Some(tenant.clone()), Data::QuotaExceeded(QuotaExceeded { quota: *quota }));
            }
        }
        error
    }
}
