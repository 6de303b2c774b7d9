//! Pull targets: a consumer leases sends, and then acknowledges or returns them. Leases are kept in memory; when one
//! runs out, or the gateway restarts, the send is offered again.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::retry::Miss;
use hookledger_schemas::settings::{Invalid, Target, TargetKind};
use hookledger_schemas::{DeliveryId, Position, Span, Text, Time};
use http::HeaderMap;

use super::dispatch::Lane;
use super::kit::{Kit, Message};
use super::picker::{Job, Pick};
use super::tenant::IDLE_TIME;
use crate::journal::{Urgency, in_time};
use crate::{Gateway, Result, Turn, clock};

/// Leases out at once, unless the target sets its `concurrency`.
const LEASES: usize = 1000;
/// One answer stops growing at this size.
const ANSWER_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Leases(HashMap<Position, Lease>);

struct Lease {
    job: Job,
    began: Time,
    expires: Time,
}

pub struct Leased {
    pub id: DeliveryId,
    pub receipt: String,
    pub attempt: u32,
    pub expires: Time,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone, Copy)]
pub enum Settlement {
    Ack,
    /// Tried again by the target's schedule, and no sooner than `delay`. `status` is what the consumer's handler said.
    Nack {
        status: Option<u16>,
        delay: Option<Span>,
    },
}

impl Leases {
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.0.keys().copied()
    }
}

impl Lane {
    /// Reports the leases that have run out, and says when the next one will. A consumer that sleeps uses up no tries.
    pub(super) fn expire_leases(&self, target: &Target, ended: &mut Vec<(Job, Option<Command>)>) -> Option<Time> {
        let (now, mut leases) = (clock::now(), self.leases.lock());
        let miss =
            Miss { category: "lease_expired", may_have_arrived: true, excused_for: Some(Span(0)), ..Miss::default() };
        for lease in leases.0.values_mut().filter(|lease| lease.began.is_ahead_of(now)) {
            (lease.began, lease.expires) = (now, now + (lease.expires - lease.began));
        }
        for (_, Lease { job, began, .. }) in leases.0.extract_if(|_, lease| lease.expires <= now) {
            let report = job.tried(target, Some(&miss), None, now - began, None);
            ended.push((job, Some(report)));
        }
        leases.0.values().map(|lease| lease.expires).min()
    }
}

impl Job {
    fn receipt(&self) -> String {
        format!("{}.{}.{}", self.delivery.id, self.send().since, self.send().tries + 1)
    }
}

fn is_pull(entry: &Entry<Target>) -> bool {
    entry.settings.kind == TargetKind::Pull
}

fn parse_receipt(receipt: &str) -> Option<(DeliveryId, Position, u32)> {
    let mut fields = receipt.splitn(3, '.');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

impl Gateway {
    fn pull_lane(&self, tenant: &Text, id: &Text) -> Result<(Arc<Lane>, Arc<Entry<Target>>)> {
        let entry = self.registry().target(tenant, id).cloned().ok_or(Declined::NotFound("target"))?;
        if !is_pull(&entry) {
            return Err(
                Declined::conflict("not_a_pull_target", "only a target of the kind `pull` can be pulled from").into()
            );
        }
        if !self.cluster.is_sure_of_duty() {
            return Err(Declined::NotOnDuty.into());
        }
        Ok((self.dispatch.lane(&self.actors, Queue::sending(tenant, id, entry.created)), entry))
    }

    /// Leases up to `limit` sends, waiting for the first until `give_up` resolves. Large ones come with a turn
    /// among the tenant's downloads, to be kept until they have been sent.
    pub async fn pull(
        self: &Arc<Self>,
        tenant: &Text,
        id: &Text,
        limit: usize,
        lease: Option<Span>,
        give_up: impl Future<Output = ()>,
    ) -> Result<(Vec<Leased>, Option<Turn>)> {
        let mut give_up = std::pin::pin!(give_up);
        loop {
            // The target is read again after the bell is taken, so that no change falls in between.
            let (lane, _) = self.pull_lane(tenant, id)?;
            let mut bell = lane.bell.subscribe();
            let Some(entry) = self.registry().target_of(&lane.queue).filter(|entry| is_pull(entry)).cloned() else {
                continue;
            };
            let is_held = self.registry().hold_on(tenant, id, &entry).is_some();
            let lease = lease.unwrap_or(entry.settings.timeout());
            let (jobs, again_at) =
                if is_held { (Vec::new(), None) } else { self.lease(&lane, &entry.settings, limit, lease).await? };
            if !jobs.is_empty() {
                // The lane's own task watches for their expiry.
                lane.bell.send_replace(());
                let (expires, bytes) = (clock::now() + lease, jobs.iter().map(|job| job.delivery.payload_size).sum());
                let turn = self.download_turn(Some(tenant), bytes).await;
                let leased = self.hand_out(&lane, entry, jobs, expires).await?;
                if leased.is_empty() {
                    continue;
                }
                return Ok((leased, turn));
            }
            // A time may come sooner than it seems, by a step of the clock.
            let wait = again_at.map_or(Span::hours(1), |at| (at - clock::now()).min(IDLE_TIME.into()));
            tokio::select! {
                biased;
                () = &mut give_up => return Ok((Vec::new(), None)),
                _ = bell.changed() => {}
                () = tokio::time::sleep(wait.duration()) => {}
            }
        }
    }

    async fn lease(&self, lane: &Lane, target: &Target, limit: usize, lease: Span) -> Result<(Vec<Job>, Option<Time>)> {
        let (vitals, most) =
            (self.dispatch.vitals(&lane.queue), target.concurrency.map_or(LEASES, |most| most as usize));
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        while jobs.len() < limit && bytes < ANSWER_BYTES && lane.leases.lock().0.len() < most {
            let now = clock::now();
            let job = match lane.pick(&self.ledger.projections, target, now)? {
                Pick::Job(job) => job,
                Pick::NotBefore(due) => return Ok((jobs, Some(due))),
                Pick::Nothing => break,
                Pick::Searching => {
                    tokio::task::yield_now().await;
                    continue;
                }
            };
            if let Err(again_at) = vitals.lock().take_from_rate(target.rate, now) {
                lane.put_back(&job);
                return Ok((jobs, Some(again_at)));
            }
            // From here on every way out, a consumer's hanging up included, ends in an outcome or an expiry.
            lane.leases
                .lock()
                .0
                .insert(job.delivery.position(), Lease { job: job.clone(), began: now, expires: now + lease });
            bytes += job.delivery.payload_size;
            jobs.push(job);
        }
        Ok((jobs, None))
    }

    async fn hand_out(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        entry: Arc<Entry<Target>>,
        jobs: Vec<Job>,
        expires: Time,
    ) -> Result<Vec<Leased>> {
        let kit = Arc::new(self.blocking(move |gateway| Kit::new(gateway, &entry)).await?);
        let (target, mut leased, mut starts, mut ended) = (&kit.entry.settings, Vec::new(), Vec::new(), Vec::new());
        for job in jobs {
            match job.message(self, &kit).await?.0 {
                _ if job.send().started => ended.push((job.interrupted(target), job)),
                Err(reason) => ended.push((job.abandoned(reason), job)),
                Ok(Message { headers, body, .. }) => {
                    let (id, receipt, attempt) = (job.delivery.id, job.receipt(), job.send().tries + 1);
                    starts.extend((!target.idempotent).then(|| job.started()));
                    leased.push(Leased { id, receipt, attempt, expires, headers, body });
                }
            }
        }
        self.conclude(lane, ended, crate::SYSTEM).await?;
        if !starts.is_empty() {
            let mut answers = self.journal.commands(starts, crate::SYSTEM).await?.into_iter();
            leased.retain(|_| answers.next().is_some_and(|answer| answer.is_ok()));
        }
        Ok(leased)
    }

    /// Returns how many receipts settled a try. A late ack still counts; a late nack does not.
    pub async fn settle(
        self: &Arc<Self>,
        tenant: &Text,
        id: &Text,
        receipts: &[String],
        settlement: Settlement,
        by: &str,
    ) -> Result<usize> {
        let ((lane, entry), now, mut ended) = (self.pull_lane(tenant, id)?, clock::now(), Vec::new());
        for receipt in receipts {
            let malformed = || Invalid::new("receipts", format_args!("{receipt:.80} is not a receipt"));
            let (delivery, since, number) = parse_receipt(receipt).ok_or_else(malformed)?;
            let found = self.ledger.projections.delivery(delivery.position())?.filter(|found| found.id == delivery);
            let job = found.and_then(|found| Job::find(found, &lane.queue));
            let Some(job) = job.filter(|job| job.send().since == since) else { continue };
            let took = lane.leases.lock().0.get(&delivery.position()).map_or(Span(0), |lease| now - lease.began);
            let report = match settlement {
                Settlement::Ack => job.tried(&entry.settings, None, None, took, None),
                Settlement::Nack { status, delay } if number == job.send().tries + 1 => {
                    let miss =
                        Miss { category: "nacked", status, is_transient: true, retry_after: delay, ..Miss::default() };
                    job.tried(&entry.settings, Some(&miss), status, took, None)
                }
                Settlement::Nack { .. } => continue,
            };
            self.metrics
                .tried(if matches!(settlement, Settlement::Ack) { "delivered" } else { "nacked" }, took.duration());
            ended.push((report, job));
        }
        self.conclude(&lane, ended, by).await
    }

    async fn conclude(self: &Arc<Self>, lane: &Arc<Lane>, ended: Vec<(Command, Job)>, by: &str) -> Result<usize> {
        if ended.is_empty() {
            return Ok(0);
        }
        let (commands, jobs): (Vec<_>, Vec<_>) = ended.into_iter().unzip();
        let (gateway, lane, by) = (self.clone(), lane.clone(), Text::from(by));
        // A task of its own: the next with the same ordering key must go even if the consumer stops waiting.
        let concluding = tokio::spawn(async move {
            let answers = gateway.journal.propose(commands, Vec::new(), &by, Urgency::Now).await?;
            for job in &jobs {
                lane.leases.lock().0.remove(&job.delivery.position());
                lane.release(&gateway.ledger.projections, job)?;
            }
            lane.bell.send_replace(());
            Ok(answers.iter().filter(|answer| answer.is_ok()).count())
        });
        in_time(concluding).await??
    }
}
