//! Sending a delivery on its way again.

use super::{Decided, Decision, Stop, destination, existing};
use crate::command::{Declined, ReplayOrder};
use crate::draft::Draft;
use crate::event::{Data, Named, Reach, ReplayAdvanced, Replayed, Status};
use crate::registry::Registry;
use crate::settings::Invalid;
use crate::{Position, Text};

pub(super) fn replay(state: &Draft, order: &ReplayOrder, part_of: Option<&Text>) -> Decided {
    let (registry, delivery) = (state.registry(), existing(state, order.delivery)?);
    let status = delivery.status();
    if delivery.erased.is_some() {
        return Err(Declined::Erased.into());
    }
    if status == Status::Pending {
        return Err(Declined::conflict("still_pending", "the delivery is still pending").into());
    }
    let bound = || {
        let source = registry.sources.get(&delivery.source).filter(|source| source.settings.shared)?;
        destination(registry, &delivery.source, &source.settings, &order.account)
    };
    let tenant = delivery.tenant.as_ref().or_else(bound);
    let tenant =
        tenant.ok_or_else(|| Declined::conflict("no_binding", "no tenant is bound to its installation or owner"))?;
    if !registry.tenants.contains_key(tenant) {
        return Err(Declined::conflict("tenant_deleted", "its tenant has been deleted").into());
    }
    if matches!(status, Status::Unknown | Status::Ignored) && !order.is_known_type {
        return Err(Declined::conflict("unknown_event_type", "its type is not among the source's known_events").into());
    }
    let to = order.to.clone().unwrap_or(if status == Status::Failed { Reach::Missed } else { Reach::All });
    if let Reach::Targets(targets) = &to
        && let Some(missing) = targets.iter().find(|target| registry.target(tenant, target).is_none())
    {
        return Err(Invalid::new("targets", format_args!("the tenant has no target {missing}")).into());
    }
    let replayed = Replayed { delivery: delivery.id, to, replay: part_of.cloned() };
    Ok(Decision::event(Some(tenant), Data::DeliveryReplayed(replayed)))
}

pub(super) fn advance(
    state: &Draft,
    id: &Text,
    after: Position,
    through: Position,
    orders: &[ReplayOrder],
    last: bool,
) -> Decided {
    let job = state.registry().replays.at(id, after)?;
    let mut decision = Decision::nothing();
    for order in orders {
        match replay(state, order, Some(id)) {
            Ok(one) => decision.events.extend(one.events),
            Err(Stop::Declined(_)) => {}
            Err(unreadable) => return Err(unreadable),
        }
    }
    let replayed = decision.events.len() as u64;
    let advanced = ReplayAdvanced { id: id.clone(), through, replayed, skipped: orders.len() as u64 - replayed };
    let decision = decision.and(job.tenant.as_ref(), Data::ReplayAdvanced(advanced));
    Ok(if last { decision.and(job.tenant.as_ref(), Data::ReplayFinished(Named { id: id.clone() })) } else { decision })
}

pub(super) fn cancel(registry: &Registry, id: &Text) -> Decided {
    let job = registry.replays.unended(id, "replay", "replay_ended")?;
    Ok(Decision::event(job.tenant.as_ref(), Data::ReplayCancelled(Named { id: id.clone() })))
}
