//! The watchdog actor says when something has stalled: work that is overdue, or a source that has gone quiet. It also
//! closes the windows in which floods are counted.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::event::{Data, Overdue, Quiet};
use hookledger_schemas::limits::OVERDUE_AFTER;
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Source;
use hookledger_schemas::{DeliveryId, Position, Span, Time};
use parking_lot::Mutex;

use crate::metrics::Metrics;
use crate::{Gateway, Ledger, Result, clock};

const ROUND: Duration = Duration::from_secs(1);

/// What has been reported and still holds.
#[derive(Default)]
pub(crate) struct Alarms {
    overdue: Mutex<HashSet<Queue>>,
}

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    tokio::time::sleep(ROUND).await;
    gateway.record_floods(false).await;
    gateway
        .blocking(|gateway| {
            let now = clock::now();
            gateway.quotas.forget_idle(now);
            gateway.dispatch.roster.lock().put_to_rest(now);
            if !gateway.cluster.is_on_duty() {
                let Metrics { overdue_queues, overdue_seconds, quiet_sources, .. } = &gateway.metrics;
                [overdue_queues, overdue_seconds, quiet_sources].iter().for_each(|gauge| _ = gauge.set(0));
                return Ok(());
            }
            watch_queues(gateway, now)?;
            watch_sources(gateway, now)
        })
        .await?;
    // The next round must see what this one reported.
    gateway.journal.flush().await;
    Ok(())
}

fn watch_queues(gateway: &Gateway, now: Time) -> Result<()> {
    let (registry, mut reported) = (gateway.registry(), gateway.alarms.overdue.lock());
    let (mut overdue, mut longest) = (HashSet::default(), Span(0));
    for (queue, waiting) in gateway.ledger.projections.backlog() {
        let Some(due_since) = first_due(gateway, &queue)? else { continue };
        longest = longest.max(now - due_since);
        let target = queue.target().and_then(|target| registry.target(&queue.tenant, target));
        if now - due_since < target.and_then(|target| target.settings.overdue_after).unwrap_or(OVERDUE_AFTER) {
            continue;
        }
        if !reported.contains(&queue) {
            let target = queue.target().cloned();
            tracing::warn!(tenant = queue.tenant.as_str(), target = target.as_deref(), waiting, %due_since, "work is overdue");
            gateway
                .journal
                .mention(Some(queue.tenant.clone()), Data::WorkFellOverdue(Overdue { target, waiting, due_since }));
        }
        overdue.insert(queue);
    }
    gateway.metrics.overdue_queues.set(overdue.len() as i64);
    gateway.metrics.overdue_seconds.set(longest.duration().as_secs() as i64);
    *reported = overdue;
    Ok(())
}

fn first_due(gateway: &Gateway, queue: &Queue) -> Result<Option<Time>> {
    let projections = &gateway.ledger.projections;
    let Some((slot, position)) = projections.first_queued(queue)? else { return Ok(None) };
    match queue.target() {
        Some(_) => Ok(Some(slot.due)),
        None => Ok(projections.delivery(position)?.and_then(|delivery| Some(delivery.unrouted.as_ref()?.at))),
    }
}

impl Ledger {
    /// The newest delivery of a source, leaving out any earlier source of the same name.
    pub fn last_delivery(&self, id: &str, source: &Entry<Source>) -> Result<Option<DeliveryId>> {
        let (term, range) = (vec![vec![Term::new(Field::Source, id)]], source.created..=Position::MAX);
        let last = self.projections.positions(term, range, Order::NewestFirst)?.next().transpose()?;
        Ok(last.map(|position| self.projections.delivery(position)).transpose()?.flatten().map(|delivery| delivery.id))
    }
}

fn watch_sources(gateway: &Gateway, now: Time) -> Result<()> {
    let (registry, mut quiet) = (gateway.registry(), 0);
    for (id, source) in &registry.sources {
        let Some(expected) = source.settings.expect_every.filter(|_| registry.is_receiving(source)) else { continue };
        let delivery = gateway.ledger.last_delivery(id, source)?;
        let (last, since) = (delivery.map(|own| own.position()), delivery.map_or(source.created_at, |own| own.time()));
        if now - since < expected {
            continue;
        }
        quiet += 1;
        // Once for each silence, restarts included.
        if registry.quiet.get(id).is_none_or(|reported| Some(*reported) < last) {
            tracing::warn!(source = id.as_str(), %since, "a source has gone quiet");
            let event = Data::SourceWentQuiet(Quiet { source: id.clone(), since });
            gateway.journal.mention(source.settings.owner().cloned(), event);
        }
    }
    gateway.metrics.quiet_sources.set(quiet);
    Ok(())
}
