//! Events that need only a check.

use super::configure::{check_room, check_tenant};
use super::{Decided, Decision};
use crate::command::Declined;
use crate::draft::Draft;
use crate::event::Data;
use crate::limits::{HOLDS, JOBS};
use crate::settings::{Invalid, TargetKind};
use crate::{Text, Time};

pub(super) fn record(state: &Draft, tenant: Option<&Text>, data: &Data, now: Time) -> Decided {
    let registry = state.registry();
    let target = |id: &Text| tenant.and_then(|tenant| registry.target(tenant, id));
    match data {
        Data::LedgerCreated(_) if registry.ledger.is_some() => return Err(Declined::Stale.into()),
        Data::TokenIssued(issued) => {
            tenant.map_or(Ok(()), |tenant| check_tenant(registry, tenant))?;
            if let Some(id) = &issued.token.target {
                let is_pull = target(id).is_some_and(|target| target.settings.kind == TargetKind::Pull);
                Invalid::unless(is_pull, "target", format_args!("the tenant has no pull target {id}"))?;
            }
            check_room(registry, tenant)?;
        }
        Data::LeaseTaken(taken) if taken.follows != registry.lease.since => return Err(Declined::Stale.into()),
        Data::ReplayStarted(_) if !registry.replays.has_room(tenant) => {
            return Err(Declined::conflict("too_many_replays", format_args!("{JOBS} replays are running")).into());
        }
        Data::ErasureStarted(_) if !registry.erasures.has_room(tenant) => {
            return Err(Declined::conflict("too_many_erasures", format_args!("{JOBS} erasures are running")).into());
        }
        Data::ErasureFinished(named) | Data::ErasureCancelled(named) => {
            registry.erasures.unended(&named.id, "erasure", "erasure_ended")?;
        }
        Data::HoldPlaced(_) if registry.keeping.holds.len() >= HOLDS => {
            return Err(Declined::conflict("too_many_holds", format_args!("{HOLDS} holds are in force")).into());
        }
        Data::HoldReleased(named) if !registry.keeping.holds.contains_key(&named.id) => {
            return Err(Declined::NotFound("hold").into());
        }
        Data::NotesErased(erased) if !erased.positions.iter().any(|own| registry.spent_notes.contains(own)) => {
            return Ok(Decision::nothing());
        }
        Data::TargetPaused(act) | Data::TargetResumed(act) | Data::CircuitReset(act) => {
            target(&act.target).ok_or(Declined::NotFound("target"))?;
        }
        Data::StateUsed(used) if state.sighting(used.state)?.is_some() => {
            return Err(Declined::conflict("bad_state", "this step has been finished already").into());
        }
        Data::ConnectionSaved(saved) => {
            target(&saved.target).filter(|own| own.created == saved.generation).ok_or(Declined::NotFound("target"))?;
            let version = registry.connections.0.get(&saved.generation).map_or(0, |own| own.version);
            if saved.replaces.is_some_and(|replaces| replaces != version) {
                return Err(Declined::Stale.into());
            }
        }
        _ => super::access::check(registry, tenant, data, now)?,
    }
    Ok(Decision::event(tenant, data.clone()))
}
