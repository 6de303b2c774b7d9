//! Keeps a connection to the broker, and moves its messages into the log: store, then acknowledge.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hookledger_brokers::{Item, Limits, Patience, Reader};
use hookledger_schemas::command::Declined;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Quota, Source};
use hookledger_schemas::{DEFAULT_ENVIRONMENT, Text};
use tokio_util::sync::CancellationToken;

use super::QueueStatus;
use super::storing::{End, Run, Storer};
use crate::backoff::Backoff;
use crate::configuration::access_of;
use crate::{Error, Gateway};

const RECONNECTING: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// How long messages that were refused wait, and how often the hold on any that wait is looked at.
const PAUSE: Duration = Duration::from_millis(200);

/// Why a connection was given up. It is safe to show.
type Ended = Box<dyn std::fmt::Display + Send>;

fn ended(cause: impl std::fmt::Display + Send + 'static) -> Ended {
    Box::new(cause)
}

/// Returns once `stop` is cancelled.
pub(super) async fn run(gateway: &Arc<Gateway>, id: &Text, entry: &Arc<Entry<Source>>, stop: &CancellationToken) {
    let (storer, mut failures) = (Storer { gateway: gateway.clone(), id: id.clone(), entry: entry.clone() }, 0u32);
    let mut rejected = HashSet::new();
    while let Some(connected) = stop.run_until_cancelled(connect(&storer)).await {
        let outcome = match connected {
            Ok(reader) => Session::new(&storer, reader, stop, &mut failures, &mut rejected).run().await,
            Err(cause) => Err(cause),
        };
        let Err(cause) = outcome.map_err(|cause| cause.to_string()) else { return };
        failures = failures.saturating_add(1);
        if failures.is_power_of_two() {
            tracing::warn!(source = id.as_str(), cause, failures, "a broker cannot be read; webhooks go on meanwhile");
        }
        gateway.queues.report(id, QueueStatus::Unreachable, Some(cause));
        stop.run_until_cancelled(tokio::time::sleep(RECONNECTING.after(failures))).await;
    }
}

async fn connect(storer: &Storer) -> Result<Reader, Ended> {
    let (entry, settings) = (storer.entry.clone(), &storer.entry.settings);
    let credentials = storer.gateway.blocking(move |gateway| gateway.credentials(&entry)).await.map_err(ended)?;
    // In one group, a staging ledger would take a share of production's messages.
    let name = match storer.gateway.ledger.identity.environment.as_str() {
        DEFAULT_ENVIRONMENT => storer.id.to_string(),
        other => format!("{}-{other}", storer.id),
    };
    let feed = settings.feed(&name).map_err(ended)?;
    let access = access_of(feed.broker(), &credentials).map_err(ended)?;
    let limits = Limits { max_body: settings.max_body(), redeliver_after: settings.redeliver_after().duration() };
    Reader::connect(&feed, &access, limits).await.map_err(ended)
}

struct Session<'a> {
    storer: &'a Storer,
    reader: Reader,
    stop: &'a CancellationToken,
    /// Of connections in a row. Connecting does not end the row, or a broker that refuses later would get no backoff.
    failures: &'a mut u32,
    /// The messages that are on record as too large, and that the dead letters have not taken yet.
    rejected: &'a mut HashSet<u64>,
    /// What the reader holds, oldest first: two batches at most.
    held: VecDeque<Arc<Item>>,
    /// The first failure that came while something else had to be finished.
    broken: Option<Ended>,
}

impl<'a> Session<'a> {
    fn new(
        storer: &'a Storer,
        reader: Reader,
        stop: &'a CancellationToken,
        failures: &'a mut u32,
        rejected: &'a mut HashSet<u64>,
    ) -> Self {
        Self { storer, reader, stop, failures, rejected, held: VecDeque::new(), broken: None }
    }

    async fn run(mut self) -> Result<(), Ended> {
        let mut patience = Patience::None;
        while let Some(items) = self.stop.run_until_cancelled(self.reader.read(patience)).await {
            let items = items.map_err(ended)?;
            if items.is_empty() && patience == Patience::Poll {
                self.went_well();
            }
            self.report(QueueStatus::Reading, None);
            self.held.extend(items.into_iter().map(Arc::new));
            self.empty_hands().await?;
            patience = Patience::Poll;
        }
        Ok(())
    }

    /// Stores and acknowledges until nothing is held. While one batch is synced, the next is read and sealed.
    async fn empty_hands(&mut self) -> Result<(), Ended> {
        let (mut ahead, mut is_one_batch, mut most) = (None, true, usize::MAX);
        while !self.held.is_empty() {
            self.storer.gateway.queues.report_held(&self.storer.id, self.held.len());
            let run = match ahead.take() {
                Some(run) => run,
                None => self.prepare(0, most).await,
            };
            self.check()?;
            let before = self.held.len();
            is_one_batch &= run.len() == before;
            let storing = tokio::spawn(self.storer.clone().store(run));
            if is_one_batch && !self.stop.is_cancelled() {
                ahead = self.read_ahead().await;
            }
            let (stored, end) = self.holding(storing).await.map_err(ended)?;
            self.reader.settle(stored).await.map_err(ended)?;
            self.held.drain(..stored);
            self.check()?;
            most = usize::MAX;
            if let Some(End::TooLarge(hash)) = end {
                self.reject(hash).await?;
            }
            let Some(End::Refused(refusal)) = end else {
                self.went_well();
                self.report(QueueStatus::Reading, None);
                continue;
            };
            if !matches!(refusal, Error::Declined(Declined::OverQuota { quota: Quota::Rate, .. })) {
                // One message is enough to find out whether there is room again.
                most = 1;
            }
            (ahead, is_one_batch) = (None, false);
            if self.pause(refusal).await.is_none() {
                break;
            }
        }
        self.storer.gateway.queues.report_held(&self.storer.id, 0);
        Ok(())
    }

    /// Whatever was ahead of the oldest held message is acknowledged by now, so a failure here repeats none of it.
    async fn reject(&mut self, hash: u64) -> Result<(), Ended> {
        let storer = self.storer;
        if self.rejected.insert(hash) {
            self.holding(storer.gateway.reject_large_message(&storer.id)).await;
            self.check()?;
        }
        self.reader.reject().await.map_err(ended)?;
        self.rejected.remove(&hash);
        self.held.pop_front();
        Ok(())
    }

    async fn read_ahead(&mut self) -> Option<Run> {
        let from = self.held.len();
        match self.reader.read(Patience::None).await {
            Ok(items) => self.held.extend(items.into_iter().map(Arc::new)),
            Err(failure) => self.broken = Some(ended(failure)),
        }
        if self.held.len() > from { Some(self.prepare(from, usize::MAX).await) } else { None }
    }

    async fn prepare(&mut self, from: usize, most: usize) -> Run {
        let items = self.held.range(from..).take(most).cloned().collect();
        let preparing = self.storer.clone().prepare(items, self.reader.identity());
        self.holding(preparing).await
    }

    /// None if the reader is to stop instead. What it holds is then left to the broker.
    async fn pause(&mut self, refusal: Error) -> Option<()> {
        let cause = match self.storer.gateway.noting_quota(refusal) {
            Error::Declined(declined) => declined.to_string(),
            // The store's own words may name a file, and tenants see this.
            _ => "the log cannot be appended to".into(),
        };
        self.report(QueueStatus::Paused, Some(cause));
        let stop = self.stop;
        self.holding(stop.run_until_cancelled(tokio::time::sleep(PAUSE))).await
    }

    /// Waits for `work`, whatever becomes of the broker, and keeps the hold on the messages meanwhile.
    async fn holding<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if self.broken.is_none() {
                self.broken = self.reader.hold().await.err().map(ended);
            }
            if let Ok(done) = tokio::time::timeout(PAUSE, &mut work).await {
                return done;
            }
        }
    }

    fn check(&mut self) -> Result<(), Ended> {
        self.broken.take().map_or(Ok(()), Err)
    }

    fn went_well(&mut self) {
        if std::mem::take(self.failures) > 0 {
            tracing::info!(source = self.storer.id.as_str(), "a broker is being read again");
        }
    }

    fn report(&self, status: QueueStatus, cause: Option<String>) {
        self.storer.gateway.queues.report(&self.storer.id, status, cause);
    }
}
