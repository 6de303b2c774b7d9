//! What is asked through the API while webhooks come in. Any of it may fail, or land without an answer.

use std::sync::Arc;

use hookledger_actors::erasing::HoldScope;
use hookledger_actors::search::Search;
use hookledger_actors::{Gateway, Result};
use hookledger_schemas::DeliveryId;

use crate::evidence::Witnessed;
use crate::machine::Machine;
use crate::node::Process;
use crate::setup::{FORGE, PRIVATE, forge};

const BY: &str = "token:operator";
/// The tenant that asks for all of its payloads to be erased.
pub const ERASING_TENANT: &str = "beta";

#[derive(Clone, Copy, Debug)]
pub enum Order {
    ChangeSecret,
    Replay,
    Erase,
    EraseTenant,
    Hold,
    ReleaseHold,
}

pub fn give(process: &mut Process, order: Order) {
    let (Some(gateway), machine) = (process.gateway().cloned(), process.machine.clone()) else { return };
    process.accept(async move {
        let outcome = carry_out(&gateway, &machine, order).await.map_err(|error| error.to_string());
        machine.database.stage.note(format_args!("{order:?}: {outcome:?}"));
    });
}

async fn carry_out(gateway: &Arc<Gateway>, machine: &Machine, order: Order) -> Result<()> {
    gateway.sync().await?;
    let (stage, witnessed, reason) = (&machine.database.stage, &machine.witnessed, Some(PRIVATE.to_owned()));
    let answered = |note: &dyn Fn(&mut Witnessed)| _ = machine.is_alive().then(|| note(&mut witnessed.lock()));
    let known: Vec<DeliveryId> = witnessed.lock().acknowledged().map(|(_, id)| id).collect();
    let chosen = (!known.is_empty()).then(|| gateway.ledger.projections.delivery(stage.pick(&known).position()));
    match (order, chosen.transpose()?.flatten()) {
        (Order::ChangeSecret, _) => {
            witnessed.lock().newest_secret += 1;
            let version = witnessed.lock().newest_secret;
            gateway.save(forge(version), gateway.registry().sources.get(FORGE).map(|own| own.version), BY).await?;
            answered(&|witnessed| witnessed.secret_in_force = version.max(witnessed.secret_in_force));
        }
        (Order::Replay, Some(delivery)) => gateway.replay(delivery, None, BY).await?,
        (Order::Erase, Some(delivery)) => {
            witnessed.lock().asked_to_erase.push(delivery.id);
            gateway.erase(delivery, reason, BY).await?;
        }
        (Order::EraseTenant, _) => {
            let search = Search { tenant: Some(ERASING_TENANT.into()), ..Search::default() };
            gateway.start_erasure(search, reason, BY).await?;
        }
        (Order::Hold, Some(delivery)) => {
            witnessed.lock().asked_to_hold.push(delivery.id);
            let scope = HoldScope { delivery: Some(delivery.id), ..HoldScope::default() };
            let hold = gateway.place_hold(scope, reason, BY).await?;
            answered(&|witnessed| witnessed.holds.push((hold.clone(), delivery.id)));
        }
        (Order::ReleaseHold, _) => {
            let oldest = gateway.registry().keeping.holds.keys().next().cloned();
            gateway.release_hold(oldest.unwrap_or_default(), BY).await?;
        }
        (Order::Replay | Order::Erase | Order::Hold, None) => {}
    }
    Ok(())
}
