//! Routing and sending. Each command names the wait or try that it ends, so that one given twice counts once.

use super::{Decided, Decision};
use crate::command::{Declined, Plan};
use crate::delivery::{Delivery, Send};
use crate::event::{Abandoned, Data, Failed, Processed, Reach, Routed, SendStarted, SendStatus, Tried};
use crate::registry::Registry;
use crate::{Position, Text};

pub(super) fn route(registry: &Registry, delivery: &Delivery, since: Position, plan: &Plan) -> Decided {
    let waiting = delivery.unrouted.as_ref().filter(|waiting| waiting.since == since).ok_or(Declined::Stale)?;
    let id = delivery.id;
    let data = match plan {
        Plan::Fail { reason, route } => {
            Data::DeliveryFailed(Failed { delivery: id, reason: reason.clone(), route: route.clone() })
        }
        Plan::Send { routes_version, targets } if targets.is_empty() => match delivery.sends.last() {
            // Replaying found nobody left to send to, which does not turn a delivery that nobody got into a success.
            Some(last) if waiting.reach == Reach::Missed && !delivery.sends.iter().any(is_delivered) => {
                failure(delivery, last.last_error.clone())
            }
            _ => completion(registry, delivery, since, Vec::new(), Some(*routes_version)),
        },
        Plan::Send { routes_version, targets } => {
            Data::DeliveryRouted(Routed { delivery: id, routes_version: *routes_version, targets: targets.clone() })
        }
    };
    Ok(Decision::event(delivery.tenant.as_ref(), data))
}

pub(super) fn start(delivery: &Delivery, target: &Text, since: Position) -> Decided {
    if pending(delivery, target, since)?.started {
        return Err(Declined::Stale.into());
    }
    let started = SendStarted { delivery: delivery.id, target: target.clone() };
    Ok(Decision::event(delivery.tenant.as_ref(), Data::SendStarted(started)))
}

pub(super) fn report(registry: &Registry, delivery: &Delivery, since: Position, tried: &Tried) -> Decided {
    let send = pending(delivery, &tried.target, since)?;
    if tried.number != send.tries + 1 {
        return Err(Declined::Stale.into());
    }
    let data = Data::SendTried(Box::new(tried.clone()));
    Ok(conclude(registry, delivery, send, tried.outcome, tried.category.as_ref(), data))
}

pub(super) fn abandon(registry: &Registry, delivery: &Delivery, since: Position, abandoned: &Abandoned) -> Decided {
    let send = pending(delivery, &abandoned.target, since)?;
    let data = Data::SendAbandoned(abandoned.clone());
    Ok(conclude(registry, delivery, send, SendStatus::Failed, Some(&abandoned.reason), data))
}

fn pending<'a>(delivery: &'a Delivery, target: &str, since: Position) -> Result<&'a Send, Declined> {
    delivery
        .send_to(target)
        .filter(|send| send.since == since && send.status == SendStatus::Pending)
        .ok_or(Declined::Stale)
}

/// The send's event and, when that ends the last send of its routing, the delivery's.
fn conclude(
    registry: &Registry,
    delivery: &Delivery,
    send: &Send,
    outcome: SendStatus,
    error: Option<&Text>,
    data: Data,
) -> Decision {
    let tenant = delivery.tenant.as_ref();
    let decision = Decision::event(tenant, data);
    let round = || delivery.sends.iter().filter(|other| other.since == send.since);
    let others = || round().filter(|other| other.assignment.target != send.assignment.target);
    if outcome == SendStatus::Pending || others().any(|other| other.status == SendStatus::Pending) {
        return decision;
    }
    let end = match others().find(|other| !is_delivered(other)) {
        _ if outcome == SendStatus::Failed => failure(delivery, error.cloned()),
        Some(failed) => failure(delivery, failed.last_error.clone()),
        None => {
            let targets = round().map(|send| send.assignment.target.clone()).collect();
            completion(registry, delivery, send.since, targets, None)
        }
    };
    decision.and(tenant, end)
}

/// The end of a round in which nothing failed. A target that an earlier round failed to reach keeps the delivery failed
/// for as long as it exists, so that a replay elsewhere hides nothing.
fn completion(
    registry: &Registry,
    delivery: &Delivery,
    round: Position,
    targets: Vec<Text>,
    routes_version: Option<Position>,
) -> Data {
    let exists =
        |target: &Text| delivery.tenant.as_ref().is_some_and(|tenant| registry.target(tenant, target).is_some());
    let is_owed = |send: &&Send| send.since < round && !is_delivered(send) && exists(&send.assignment.target);
    match delivery.sends.iter().find(is_owed) {
        Some(owed) => failure(delivery, owed.last_error.clone()),
        None => Data::DeliveryProcessed(Processed { delivery: delivery.id, targets, routes_version }),
    }
}

fn is_delivered(send: &Send) -> bool {
    send.status == SendStatus::Delivered
}

fn failure(delivery: &Delivery, reason: Option<Text>) -> Data {
    Data::DeliveryFailed(Failed { delivery: delivery.id, reason: reason.unwrap_or_default(), route: None })
}
