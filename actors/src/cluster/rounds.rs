//! The lease actor: it beats, looks at the other nodes, and takes the lease once its holder has gone.

use std::sync::Arc;
use std::time::Duration;

use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, LeaseTaken};
use hookledger_schemas::lease::Lease;
use tokio::time::Instant;
use uuid::Uuid;

use super::Presence;
use crate::{Error, Gateway, Result, SYSTEM, host};

const ROUND: Duration = Duration::from_secs(1);
/// A node that has been silent this long is taken off the board.
const FORGOTTEN_LOOKS: u32 = 60;
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let began = Instant::now();
    let renewed = gateway.renew(began).await;
    if std::mem::replace(&mut gateway.cluster.board.lock().is_out_of_touch, renewed.is_err()) != renewed.is_err() {
        match renewed {
            Err(error) => tracing::error!(%error, "this node is out of touch with the others"),
            Ok(()) => tracing::info!("this node is in touch with the others again"),
        }
    }
    // A whole round even after a slow one, since the others' silence is counted in rounds.
    tokio::time::sleep(ROUND).await;
    Ok(())
}

impl Gateway {
    pub(super) async fn renew(self: &Arc<Self>, began: Instant) -> Result<()> {
        let is_board_whole =
            self.blocking(|gateway| gateway.is_board_whole().and_then(|is| gateway.beat().map(|()| is))).await?;
        self.sync().await?;
        *self.cluster.renewed.lock() = began;
        // The board is read after the lease, or a holder that has only just come would seem absent.
        let registry = self.registry();
        self.look_at(self.blocking(Self::read_board).await?);
        if is_board_whole {
            self.take_if_vacant(registry.lease).await?;
        }
        self.forget_removed();
        self.start_all_verifiers();

        let nodes = self.cluster.nodes();
        let is_other =
            |(_, other): &&(Uuid, Presence)| nodes[0].1.file.zip(other.file).is_some_and(|(own, other)| own != other);
        let differing: Vec<_> =
            nodes.iter().filter(is_other).map(|(node, other)| format!("{node} on {}", other.host)).collect();
        self.metrics.nodes.set(nodes.len() as i64);
        if self.metrics.files_differ.set((!differing.is_empty()).into()) == 0 && !differing.is_empty() {
            tracing::warn!(
                nodes = differing.join(", "),
                "configuration files differ between nodes: until they agree, the last one read is in force and nothing is withdrawn"
            );
        }
        if is_board_whole && differing.is_empty() {
            self.settle_file(registry.file_version).await?;
        }
        self.tidy_up();
        Ok(())
    }

    fn look_at(&self, others: Vec<(Uuid, Presence)>) {
        let (holder, mut board) = (self.registry().lease.node, self.cluster.board.lock());
        let was_on_the_board = board.pulses.silence(holder).is_some();
        board.pulses.look(others.iter().map(|(node, other)| (*node, other.beat)));
        if let Some((_, holder)) =
            others.iter().find(|(node, _)| *node == holder && board.pulses.silence(holder) == Some(0))
            && was_on_the_board
        {
            self.eraser.clock.saw(holder.checked_clock);
        }
        board.others = others;
    }

    pub(super) async fn take_if_vacant(&self, lease: Lease) -> Result<()> {
        let node = self.cluster.node;
        let is_held = lease.node == node || self.cluster.board.lock().pulses.is_alive(lease.node);
        if is_held || !self.cluster.standing.lock().is_started || self.dispatch.is_stopping() {
            return Ok(());
        }
        match self.record(None, Data::LeaseTaken(LeaseTaken { node, follows: lease.since }), SYSTEM).await {
            // Another node was quicker.
            Err(Error::Declined(Declined::Stale)) => Ok(()),
            taken => taken,
        }
    }

    /// The holder clears the board of dead nodes, and the store of orphans. Its beat does not wait for that.
    fn tidy_up(self: &Arc<Self>) {
        let mut board = self.cluster.board.lock();
        if !self.cluster.is_on_duty() || board.swept.is_some_and(|swept| swept.elapsed() < SWEEP_EVERY) {
            return;
        }
        board.swept = Some(Instant::now());
        let is_dead = |node: &Uuid| board.pulses.silence(*node) > Some(FORGOTTEN_LOOKS);
        let (dead, gateway): (Vec<_>, _) =
            (board.others.iter().map(|(node, _)| *node).filter(is_dead).collect(), self.clone());
        host::spawn_blocking(move || {
            let Some(store) = gateway.ledger.store.sharing() else { return };
            if let Err(error) =
                dead.iter().try_for_each(|node| store.set_presence(*node, None)).and_then(|()| store.sweep())
            {
                tracing::warn!(%error, "the store cannot be swept now");
            }
        });
    }
}
