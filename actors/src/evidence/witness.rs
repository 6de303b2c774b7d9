//! Sends stored checkpoints to the witness, in order and at least once. Nothing of this is in the log, which would
//! then grow with each checkpoint and call for another.

use std::sync::Arc;
use std::time::Duration;

use super::rounds::{ROUND, next_round};
use crate::sending::Courier;
use crate::{Error, Gateway, Result};

/// A witness that lacks more gets the newest of them. Each vouches for all events before it.
const BACKLOG: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Among the projections. It holds the size of the last checkpoint that the witness took from this node.
const PROGRESS_FILE: &str = "witnessed";

pub(super) async fn run(gateway: &Arc<Gateway>) {
    let mut pause = Duration::ZERO;
    loop {
        next_round(gateway).await;
        match tell(gateway).await {
            Ok(()) => pause = Duration::ZERO,
            Err(error) => {
                if pause.is_zero() {
                    tracing::warn!(%error, "the witness has not taken a checkpoint; trying again until it does");
                }
                gateway.metrics.witness_failures.inc();
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause + ROUND);
            }
        }
    }
}

pub(super) async fn tell(gateway: &Arc<Gateway>) -> Result<()> {
    let (witnessed, progress) = (&gateway.metrics.witnessed_size, gateway.ledger.scratch.join(PROGRESS_FILE));
    let witness = gateway.notary.schedule.lock().witness.clone();
    let Some((tenant, id)) = witness.filter(|_| (witnessed.get() as u64) < gateway.notary.agreed()) else {
        return Ok(());
    };
    let file = progress.clone();
    let (courier, taken, stored) = gateway
        .blocking(move |gateway| {
            let taken: u64 = std::fs::read_to_string(file).ok().and_then(|size| size.parse().ok()).unwrap_or(0);
            Ok((Courier::new(gateway, &tenant, &id)?, taken, gateway.checkpoints(None, BACKLOG)?))
        })
        .await?;
    witnessed.set(taken as i64);
    for checkpoint in stored.into_iter().rev().filter(|checkpoint| checkpoint.size > taken) {
        // A repair may lead to a second checkpoint of one size, which must not be taken for a repeat.
        let id = format!("checkpoint_{}", hex::encode(&hookledger_store::sha256(&checkpoint.note)[..16]));
        courier.post_text(&id, checkpoint.note).await?;
        witnessed.set(checkpoint.size as i64);
        let file = progress.clone();
        gateway
            .blocking(move |_| std::fs::write(file, checkpoint.size.to_string()).map_err(Error::unavailable))
            .await?;
    }
    Ok(())
}
