//! Erasing payloads. Holds are sealed, so whoever gives the command has checked them, and says which version.

use super::{Decided, Decision, existing};
use crate::command::{Declined, ErasurePage};
use crate::delivery::Delivery;
use crate::draft::Draft;
use crate::event::{Abandoned, Data, ErasureAdvanced, ErasureCause, Failed, PayloadErased, SendStatus, Status};
use crate::{DeliveryId, Key, Position, Text, Time};

/// Why a delivery that was pending has failed.
const ERASED: &str = "erased";

pub(super) fn one(state: &Draft, id: DeliveryId, holds_version: Position, reason: Option<Key>) -> Decided {
    check_holds(state, holds_version)?;
    Ok(erase(Decision::nothing(), &*existing(state, id)?, ErasureCause::Request, None, reason))
}

pub(super) fn expire(state: &Draft, ids: &[DeliveryId], holds_version: Position, now: Time) -> Decided {
    check_holds(state, holds_version)?;
    ids.iter().try_fold(Decision::nothing(), |decision, id| {
        let delivery = existing(state, *id)?;
        let has_expired = state.registry().has_expired(&delivery, now);
        Ok(if has_expired { erase(decision, &delivery, ErasureCause::Retention, None, None) } else { decision })
    })
}

pub(super) fn advance(state: &Draft, page: &ErasurePage) -> Decided {
    let job = state.registry().erasures.at(&page.id, page.after)?;
    check_holds(state, page.holds_version)?;
    let mut decision = Decision::nothing();
    for id in &page.deliveries {
        decision = erase(decision, &*existing(state, *id)?, ErasureCause::Request, Some(&page.id), None);
    }
    let erased = decision.events.iter().filter(|(_, data)| matches!(data, Data::PayloadErased(_))).count() as u64;
    let advanced = ErasureAdvanced {
        id: page.id.clone(),
        through: page.through,
        erased,
        held: page.held,
        unreadable: page.unreadable,
    };
    Ok(decision.and(job.tenant.as_ref(), Data::ErasureAdvanced(advanced)))
}

fn check_holds(state: &Draft, version: Position) -> Result<(), Declined> {
    if state.registry().keeping.holds_version == version { Ok(()) } else { Err(Declined::Stale) }
}

/// A pending delivery is settled first, so that nothing waits to send what is gone.
fn erase(
    mut decision: Decision,
    delivery: &Delivery,
    cause: ErasureCause,
    erasure: Option<&Text>,
    sealed: Option<Key>,
) -> Decision {
    let (id, tenant) = (delivery.id, delivery.tenant.as_ref());
    if delivery.erased.is_some() {
        return decision;
    }
    if delivery.status() == Status::Pending {
        for send in delivery.sends.iter().filter(|send| send.status == SendStatus::Pending) {
            let abandoned = Abandoned { delivery: id, target: send.assignment.target.clone(), reason: ERASED.into() };
            decision = decision.and(tenant, Data::SendAbandoned(abandoned));
        }
        decision =
            decision.and(tenant, Data::DeliveryFailed(Failed { delivery: id, reason: ERASED.into(), route: None }));
    }
    let variants = delivery.variants.iter().map(|(position, _)| *position).collect();
    let erased = PayloadErased { delivery: id, cause, variants, erasure: erasure.cloned(), sealed };
    decision.and(tenant, Data::PayloadErased(erased))
}
