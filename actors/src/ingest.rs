//! The ingest actor saves the projections, with the position that they have reached.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::{Gateway, Result};

pub(crate) const SAVE_AFTER_EVENTS: usize = 32_000;
/// The journal waits at this many. A start after a crash folds no more.
pub(crate) const MOST_UNSAVED_EVENTS: usize = 80_000;
/// While they cannot be saved, erasures go on up to this many: on a full disk nothing else makes room.
pub(crate) const MOST_UNSAVABLE_EVENTS: usize = 300_000;
const SAVE_AFTER: Duration = Duration::from_secs(5);

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let is_rung = tokio::time::timeout(SAVE_AFTER, gateway.ingest_bell.notified()).await.is_ok();
    // The journal rings all through a save, and the ring that is left over asks for nothing.
    if is_rung && gateway.ledger.projections.unsaved_events() < SAVE_AFTER_EVENTS {
        return Ok(());
    }
    let saved = gateway.blocking(|gateway| Ok(gateway.ledger.projections.save())).await?;
    gateway.is_saving_stuck.store(saved.is_err(), Ordering::Relaxed);
    if let Err(error) = saved {
        tracing::error!(%error, "the projections cannot be saved");
        // A new process mends damage by folding the log again. It would free no disk, and queries still answer.
        if error.is_damage() {
            gateway.actors.given_up.cancel();
        }
        tokio::time::sleep(SAVE_AFTER).await;
    }
    Ok(())
}
