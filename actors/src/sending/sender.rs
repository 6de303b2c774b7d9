//! The lane that works through one target's queue. Only ids wait, and they wait on disk.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hookledger_schemas::command::Command;
use hookledger_schemas::event::CircuitSide;
use hookledger_schemas::queue::Slot;
use hookledger_schemas::settings::TargetKind;
use hookledger_schemas::{Span, Time};
use parking_lot::Mutex;

use super::dispatch::Lane;
use super::kit::Kit;
use super::picker::{Job, Pick};
use super::router::TENANT_DELETED;
use super::tenant::IDLE_TIME;
use super::tries;
use super::vitals::{Clearance, Vitals};
use crate::journal::Urgency;
use crate::{Gateway, Result, clock};

const TARGET_DELETED: &str = "target_deleted";
const ABANDON_BATCH: usize = 1024;
/// Sending waits while this many outcomes are not yet on record, as when the store is down.
const UNRECORDED: usize = 2048;

struct Sender<'a> {
    gateway: &'a Arc<Gateway>,
    lane: &'a Lane,
    vitals: Arc<Mutex<Vitals>>,
    kit: Option<Arc<Kit>>,
    new_credentials: tokio::sync::watch::Receiver<()>,
    trying: FuturesUnordered<BoxFuture<'a, (Job, Result<Option<Command>>)>>,
    recording: FuturesUnordered<BoxFuture<'a, Vec<Job>>>,
    /// Tries that have ended, to be proposed together.
    ended: Vec<(Job, Option<Command>)>,
    unrecorded: usize,
    abandon_from: Slot,
}

pub(super) async fn run(gateway: &Arc<Gateway>, lane: &Arc<Lane>) -> Result<()> {
    let mut bell = lane.bell.subscribe();
    let dispatch = &gateway.dispatch;
    let mut sender = Sender {
        gateway,
        lane,
        vitals: dispatch.vitals(&lane.queue),
        kit: None,
        new_credentials: gateway.vault.renewals(),
        trying: FuturesUnordered::new(),
        recording: FuturesUnordered::new(),
        ended: Vec::new(),
        unrecorded: 0,
        abandon_from: Slot::default(),
    };
    loop {
        bell.mark_unchanged();
        let is_stopping = dispatch.stopping.is_cancelled();
        let again_at = if is_stopping { None } else { sender.advance().await? };
        sender.propose_outcomes();
        let is_busy = !sender.trying.is_empty() || !sender.recording.is_empty();
        if is_stopping && !is_busy {
            return Ok(());
        }
        // Never longer than the idle time, so that a step of the clock or a passing fault is noticed.
        let wait = again_at.map_or(IDLE_TIME, |at| (at - clock::now()).duration().min(IDLE_TIME));
        tokio::select! {
            biased;
            Some(jobs) = sender.recording.next() => sender.release(&jobs)?,
            Some(first) = sender.trying.next() => sender.collect(first)?,
            _ = bell.changed() => {}
            () = dispatch.stopping.cancelled(), if !is_stopping => {}
            () = tokio::time::sleep(wait) => if !is_busy && dispatch.retire(gateway, lane) { return Ok(()) },
        }
    }
}

impl Sender<'_> {
    /// Begins all that can begin, and says when to look again if nothing rings before.
    async fn advance(&mut self) -> Result<Option<Time>> {
        let (registry, queue) = (self.gateway.registry(), &self.lane.queue);
        let (Some(entry), Some(id)) = (registry.target_of(queue), queue.target()) else {
            let reason = if registry.tenants.contains_key(&queue.tenant) { TARGET_DELETED } else { TENANT_DELETED };
            return self.abandon(reason).await;
        };
        let next_expiry = self.lane.expire_leases(&entry.settings, &mut self.ended);
        if entry.settings.kind == TargetKind::Pull || registry.hold_on(&queue.tenant, id, entry).is_some() {
            self.kit = None;
            return Ok(next_expiry);
        }
        let has_new_credentials = self.new_credentials.borrow_and_update().has_changed();
        if has_new_credentials || self.kit.as_ref().is_none_or(|kit| kit.entry.version != entry.version) {
            let (version, entry) = (entry.version, entry.clone());
            let kit = self.gateway.blocking(move |gateway| Kit::new(gateway, &entry)).await;
            self.vitals.lock().note_kit(queue, version, kit.as_ref().err());
            self.kit = kit.ok().map(Arc::new);
        }
        match self.kit.clone() {
            Some(kit) => self.begin_tries(&kit).await,
            None => Ok(None),
        }
    }

    async fn begin_tries(&mut self, kit: &Arc<Kit>) -> Result<Option<Time>> {
        let (gateway, lane, target) = (self.gateway, self.lane, &kit.entry.settings);
        while self.trying.len() < target.concurrency() && self.unrecorded + self.ended.len() < UNRECORDED {
            let now = clock::now();
            let job = match lane.pick(&gateway.ledger.projections, target, now)? {
                Pick::Job(job) => job,
                Pick::NotBefore(due) => return Ok(Some(due)),
                Pick::Nothing => break,
                Pick::Searching => {
                    tokio::task::yield_now().await;
                    continue;
                }
            };
            if job.send().started {
                let report = job.interrupted(target);
                self.ended.push((job, Some(report)));
                continue;
            }
            let lacking = kit.link.as_ref().and_then(|link| gateway.bearer(link).err());
            if kit.link.is_some() {
                self.vitals.lock().lacks_token = lacking;
            }
            if lacking.is_some() {
                lane.put_back(&job);
                return Ok(None);
            }
            let clearance = match Clearance::ask(&self.vitals, CircuitSide::Write, target.rate, now) {
                Ok(clearance) => clearance,
                Err(again_at) => {
                    lane.put_back(&job);
                    return Ok(again_at);
                }
            };
            let kit = kit.clone();
            self.trying.push(Box::pin(async move {
                let report = tries::push(gateway, lane, &kit, &job, clearance).await;
                (job, report)
            }));
        }
        Ok(None)
    }

    fn collect(&mut self, first: (Job, Result<Option<Command>>)) -> Result<()> {
        let mut next = Some(first);
        while let Some((job, report)) = next {
            self.ended.push((job, report?));
            next = self.trying.next().now_or_never().flatten();
        }
        Ok(())
    }

    fn propose_outcomes(&mut self) {
        if self.ended.is_empty() {
            return;
        }
        let (jobs, commands): (Vec<Job>, Vec<_>) = self.ended.drain(..).unzip();
        // The next send with the same ordering key waits for this record.
        let is_awaited = jobs.iter().any(|job| job.send().assignment.order_key.is_some());
        let urgency = if is_awaited { Urgency::Now } else { Urgency::WithNextBatch };
        let journal = &self.gateway.journal;
        self.unrecorded += jobs.len();
        self.recording.push(Box::pin(async move {
            journal.insist(commands.into_iter().flatten().collect(), urgency).await;
            jobs
        }));
    }

    fn release(&mut self, jobs: &[Job]) -> Result<()> {
        self.unrecorded -= jobs.len();
        jobs.iter().try_for_each(|job| self.lane.release(&self.gateway.ledger.projections, job))?;
        if self.kit.is_none() {
            // Consumers wait on the bell.
            self.lane.bell.send_replace(());
        }
        Ok(())
    }

    /// Settles a batch of what was pending for a target that is gone, once the tries under way have had their say.
    async fn abandon(&mut self, reason: &str) -> Result<Option<Time>> {
        if !self.trying.is_empty() || !self.recording.is_empty() || !self.ended.is_empty() {
            return Ok(None);
        }
        let projections = &self.gateway.ledger.projections;
        let slots = projections.queued(&self.lane.queue, self.abandon_from, ABANDON_BATCH)?;
        let Some((last, _)) = slots.last() else {
            let from = std::mem::take(&mut self.abandon_from);
            return Ok((from != Slot::default()).then(|| clock::now() + Span(1)));
        };
        self.abandon_from = last.successor();
        let mut commands = Vec::new();
        for (_, position) in slots {
            let job = projections.delivery(position)?.and_then(|delivery| Job::find(delivery, &self.lane.queue));
            commands.extend(job.map(|job| job.abandoned(reason)));
        }
        self.gateway.journal.insist(commands, Urgency::Now).await;
        Ok(Some(Time(0)))
    }
}
