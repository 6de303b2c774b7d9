//! The nodes that share a log, and the lease that says which of them sends, erases and makes checkpoints.
//!
//! Each node shows a beat on the store's board. When the holder's stands still, another takes the lease by an event,
//! after which `decide` refuses the old holder's work. A process that has its store to itself is always on duty.

mod board;
mod rounds;

use std::sync::Arc;
use std::time::Duration;

pub use board::Presence;
use hookledger_schemas::lease::{Pulses, SILENT_LOOKS};
use hookledger_schemas::queue::Slot;
use hookledger_schemas::{DEFAULT_TENANT, Position};
use hookledger_store::StoreError;
use parking_lot::Mutex;
pub(crate) use rounds::run;
use tokio::sync::watch;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{Error, Gateway, Ledger, Result, clock};

/// A holder that has not renewed for this long begins no more tries: it is less than the others wait.
const SURE_FOR: Duration = Duration::from_secs(SILENT_LOOKS as u64 - 2);

pub struct Cluster {
    /// Nil where the store is not shared.
    pub node: Uuid,
    duty: watch::Sender<bool>,
    standing: Mutex<Standing>,
    /// When the last round began that showed a beat and found the lease still held.
    renewed: Mutex<Instant>,
    board: Mutex<Board>,
}

#[derive(Default)]
struct Standing {
    is_started: bool,
    /// The takeover that this node is working under.
    term: Option<Position>,
}

#[derive(Default)]
struct Board {
    own: Presence,
    others: Vec<(Uuid, Presence)>,
    pulses: Pulses,
    has_shown: bool,
    rounds_to_refill: u32,
    is_out_of_touch: bool,
    swept: Option<Instant>,
}

impl Cluster {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let own = Presence { version: env!("CARGO_PKG_VERSION").into(), ..Presence::default() };
        Self {
            node: ledger.store.sharing().map_or(Uuid::nil(), |store| board::new_node(store, &ledger.scratch)),
            duty: watch::Sender::new(false),
            standing: Mutex::default(),
            renewed: Mutex::new(Instant::now()),
            board: Mutex::new(Board { own, ..Board::default() }),
        }
    }

    /// Whether this node holds the lease, as far as it knows, as that changes.
    pub fn duty(&self) -> watch::Receiver<bool> {
        self.duty.subscribe()
    }

    pub fn is_on_duty(&self) -> bool {
        *self.duty.borrow()
    }

    pub(crate) async fn until_on_duty(&self) {
        drop(self.duty().wait_for(|is_on_duty| *is_on_duty).await);
    }

    /// For work that others can see: a node that was paused, or cut off from the store, may have lost the lease unawares.
    pub(crate) fn is_sure_of_duty(&self) -> bool {
        self.is_on_duty() && (self.node.is_nil() || self.renewed.lock().elapsed() < SURE_FOR)
    }

    /// The duty does not change during `work`.
    pub(crate) fn with_duty<T>(&self, work: impl FnOnce(bool) -> T) -> T {
        let standing = self.standing.lock();
        work(standing.term.is_some())
    }

    /// Changes what this node tells the others from its next beat on.
    pub fn present(&self, change: impl FnOnce(&mut Presence)) {
        change(&mut self.board.lock().own);
    }

    /// The live nodes, this one first.
    pub fn nodes(&self) -> Vec<(Uuid, Presence)> {
        let board = self.board.lock();
        let own = (self.node, Presence { clock: clock::now(), ..board.own.clone() });
        [own].into_iter().chain(board.others.iter().filter(|(node, _)| board.pulses.is_alive(*node)).cloned()).collect()
    }
}

impl Gateway {
    /// Offers this node for duty. It waits for the file to be declared, whose secrets are stored nowhere else.
    pub async fn start_sending(self: &Arc<Self>) -> Result<()> {
        self.cluster.standing.lock().is_started = true;
        self.metrics.nodes.set(1);
        if self.ledger.is_shared() {
            // The lease actor goes on trying.
            drop(self.renew(Instant::now()).await);
        } else {
            self.take_if_vacant(self.registry().lease).await?;
        }
        self.review_duty();
        Ok(())
    }

    /// Begins or ends the sending, by what the log says of the lease.
    pub(crate) fn review_duty(&self) {
        let mut standing = self.cluster.standing.lock();
        let lease = self.registry().lease;
        let term = (standing.is_started && lease.node == self.cluster.node).then_some(lease.since);
        if std::mem::replace(&mut standing.term, term) != term {
            if self.ledger.is_shared() {
                tracing::info!(node = %self.cluster.node, holder = %lease.node, on_duty = term.is_some(), "the lease has moved");
            }
            self.cluster.duty.send_replace(term.is_some());
            self.open_lanes(term.is_some());
        }
    }

    fn open_lanes(&self, is_on_duty: bool) {
        self.dispatch.stand_down();
        if is_on_duty {
            self.dispatch.wake(&self.actors, &DEFAULT_TENANT.into());
            let backlog = self.ledger.projections.backlog();
            self.dispatch.ring(&self.actors, backlog.into_iter().map(|(queue, _)| (queue, Slot::default())));
        }
    }

    /// What this node has folded no longer holds then. It is saved first: the next start learns of the loss from it.
    pub(crate) fn end_if_gone_back(&self, error: StoreError) -> Error {
        if matches!(error, StoreError::WentBack(_)) {
            tracing::error!(%error, "this node must end, and its next start will record the loss");
            drop(self.ledger.save());
            self.actors.given_up.cancel();
        }
        error.into()
    }
}
