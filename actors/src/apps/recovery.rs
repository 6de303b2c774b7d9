//! The recovery actor. GitHub never retries, but it lists what it tried to send an App and sends it again when asked.
//! What has been asked for is in the log; whether it came is read from the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hookledger_identity::Failure;
use hookledger_identity::github::{Attempt, REDELIVERY_WINDOW};
use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, RedeliveryRequested};
use hookledger_schemas::{Span, Text, Time};
use serde::Serialize;
use utoipa::ToSchema;

use super::{App, Missed, Settings};
use crate::{Error, Gateway, Ledger, Result, SYSTEM, clock};

pub(super) const ATTEMPTS: u32 = 5;
/// Each wait for a webhook that was asked for is this many times the one before, to outlast a long outage.
const BACKOFF: u64 = 4;
/// A scan goes back this far before the last one began, since GitHub lists a try only once it has ended.
const OVERLAP: Span = Span::minutes(15);
/// A scan rests when it has found this many, until they have been asked for.
const FOUND_AT_ONCE: usize = 50_000;
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// How far the reading of one App's list has come. It is only in memory, so a start reads all three days.
#[derive(Default)]
pub(super) struct Scan {
    /// When the last whole scan began.
    covered: Time,
    /// For one under way, when it began and its next page.
    under_way: Option<(Time, Option<String>)>,
    /// By GUID: its newest try, and whether any was answered with a 2xx.
    found: BTreeMap<String, (Attempt, bool)>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
pub struct Round {
    pub ended_at: Option<Time>,
    /// Why the last one did not get to its end.
    pub error: Option<String>,
    pub next_at: Time,
    /// GitHub's rate limit allows nothing before this.
    #[serde(skip)]
    rest_until: Time,
    /// Another has been asked for since the last one began.
    #[serde(skip)]
    is_asked_for: bool,
}

impl Missed {
    fn due(&self, every: Span) -> Time {
        self.requested_at + Span(every.0 * BACKOFF.pow(self.attempts - 1))
    }
}

enum Stop {
    GitHub(Failure),
    Ledger(Error),
}

type Outcome<T> = std::result::Result<T, Stop>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::GitHub(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Ledger(error)
    }
}

fn unless_resting(until: Option<Time>) -> std::result::Result<(), Failure> {
    until.map_or(Ok(()), |until| Err(Failure::RateLimited(until)))
}

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    gateway.cluster.until_on_duty().await;
    let registry = gateway.registry();
    gateway.apps.scans.lock().retain(|id, _| registry.apps.contains_key(id));
    gateway.apps.rounds.lock().retain(|id, _| registry.apps.contains_key(id));
    let is_due = |id: &u64| {
        let (round, now) = (gateway.recovery_round(*id), clock::now());
        round.next_at <= now || round.ended_at.is_some_and(|at| at.is_ahead_of(now))
    };
    let due = gateway.app_ids().into_iter().filter(is_due);
    futures_util::future::join_all(due.map(|id| gateway.recover(id))).await;
    drop(tokio::time::timeout(LOOK_EVERY, gateway.apps.bell.notified()).await);
    Ok(())
}

impl Gateway {
    pub fn recovery_round(&self, app: u64) -> Round {
        self.apps.rounds.lock().get(&app).cloned().unwrap_or_default()
    }

    /// Has the next round begin as soon as GitHub's rate limit allows.
    pub fn recover_now(&self, app: u64) {
        let mut rounds = self.apps.rounds.lock();
        let round = rounds.entry(app).or_default();
        (round.next_at, round.is_asked_for) = (round.rest_until, true);
        self.apps.bell.notify_one();
    }

    async fn recover(self: &Arc<Self>, id: u64) {
        let Ok(settings) = self.github() else { return };
        self.apps.rounds.lock().entry(id).or_default().is_asked_for = false;
        let mut scan = self.apps.scans.lock().remove(&id).unwrap_or_default();
        let outcome: Outcome<()> = async {
            let app = self.app(id).await?;
            while self.scan(&settings, &app, &mut scan).await? {
                self.ask_again(&settings, &app, &mut scan).await?;
            }
            self.ask_again(&settings, &app, &mut scan).await
        }
        .await;
        let now = clock::now();
        let mut round =
            Round { ended_at: Some(now), next_at: now + settings.recover_every, rest_until: now, ..Round::default() };
        match outcome {
            Ok(()) => {}
            Err(Stop::GitHub(failure)) => {
                if let Failure::RateLimited(until) = failure {
                    round.rest_until = until.clamp(now + Span::seconds(1), now + Span::hours(1));
                    round.next_at = round.rest_until;
                } else {
                    // Its cursor may be what GitHub objects to.
                    scan.under_way = None;
                }
                round.error = Some(failure.to_string());
            }
            Err(Stop::Ledger(error)) => round.error = Some(error.to_string()),
        }
        if let Some(error) = &round.error {
            tracing::warn!(app = id, error, next_at = %round.next_at, "the search for missed webhooks has stopped for now");
        }
        self.apps.scans.lock().insert(id, scan);
        let mut rounds = self.apps.rounds.lock();
        // This round may have read GitHub's list before what the asker knows of was on it.
        if rounds.get(&id).is_some_and(|asked| asked.is_asked_for) {
            round.next_at = round.rest_until;
        }
        rounds.insert(id, round);
    }

    /// Says whether it has stopped short, with as many found as it keeps.
    async fn scan(self: &Arc<Self>, settings: &Settings, app: &App, scan: &mut Scan) -> Outcome<bool> {
        while scan.found.len() < FOUND_AT_ONCE {
            let now = clock::now();
            let (began, cursor) = scan.under_way.get_or_insert((now, None)).clone();
            let mut page = settings.github.attempts(&app.key, cursor.as_deref(), now).await?;
            let is_wanted =
                |own: &Attempt| now - own.delivered_at < REDELIVERY_WINDOW && scan.covered - own.delivered_at < OVERLAP;
            let is_last = page.next.is_none() || page.next == cursor || !page.items.iter().any(is_wanted);
            page.items.retain(is_wanted);
            let source = app.source.clone();
            let lacking = self.blocking(move |gateway| {
                let lacks = |own: Attempt| Ok(gateway.ledger.with_guid(&source, &own.guid)?.is_none().then_some(own));
                page.items.into_iter().filter_map(|own| lacks(own).transpose()).collect::<Result<Vec<_>>>()
            });
            for attempt in lacking.await? {
                let was_taken = (200..300).contains(&attempt.status_code);
                scan.found.entry(attempt.guid.clone()).or_insert((attempt, false)).1 |= was_taken;
            }
            if is_last {
                (scan.covered, scan.under_way) = (began, None);
                return Ok(false);
            }
            scan.under_way = Some((began, page.next));
            unless_resting(page.rest_until)?;
        }
        Ok(true)
    }

    async fn ask_again(self: &Arc<Self>, settings: &Settings, app: &App, scan: &mut Scan) -> Outcome<()> {
        let source = app.source.clone();
        let (asked, lost_until) =
            self.blocking(move |gateway| Ok((gateway.missed(&source)?, gateway.ledger.last_loss()?))).await?;
        let (now, source) = (clock::now(), &app.source);
        let request = |external_id: &str, github_id: Text, delivered_at, attempt| RedeliveryRequested {
            source: source.clone(),
            external_id: external_id.into(),
            github_id,
            delivered_at,
            attempt,
            refused: None,
        };
        // One that was taken and is not here went to another gateway, unless this ledger has lost something since.
        scan.found.retain(|guid, (own, was_taken)| {
            !asked.contains_key(guid.as_str()) && (!*was_taken || own.delivered_at < lost_until)
        });
        let fresh = scan.found.values().map(|(own, _)| request(&own.guid, Text::of(own.id), own.delivered_at, 1));
        let is_due = |own: &&Missed| {
            let is_in_time = own.attempts < ATTEMPTS && now - own.delivered_at < REDELIVERY_WINDOW;
            own.delivery.is_none() && is_in_time && own.due(settings.recover_every) <= now
        };
        let again = asked
            .values()
            .filter(is_due)
            .map(|own| request(&own.external_id, own.github_id.clone(), own.delivered_at, own.attempts + 1));
        let mut requests: Vec<_> = fresh.chain(again).collect();
        requests.sort_by_key(|request| (request.delivered_at, request.github_id.parse::<u64>().ok()));
        for mut request in requests {
            if !self.cluster.is_sure_of_duty() {
                return Err(Error::Declined(Declined::NotOnDuty).into());
            }
            let rest = match settings
                .github
                .redeliver(&app.key, request.github_id.parse().unwrap_or_default(), clock::now())
                .await
            {
                // One that always fails must not keep the others waiting.
                Err(Failure::Status(status @ (400 | 404 | 422 | 500..))) => {
                    request.refused = Some(status);
                    None
                }
                answered => answered?,
            };
            self.record(None, Data::RedeliveryRequested(request), SYSTEM).await?;
            self.metrics.redeliveries.inc();
            unless_resting(rest)?;
            tokio::time::sleep(settings.redelivery_pause.duration()).await;
        }
        scan.found.clear();
        Ok(())
    }
}

impl Ledger {
    /// When the ledger last put on record that it had lost events.
    fn last_loss(&self) -> Result<Time> {
        ["LedgerRestored", "LedgerRepaired", "LogFoundShortened"].iter().try_fold(Time(0), |last, name| {
            Ok(self
                .projections
                .last_of_type(name)?
                .map(|position| self.event(position))
                .transpose()?
                .map_or(last, |event| event.at.max(last)))
        })
    }
}
