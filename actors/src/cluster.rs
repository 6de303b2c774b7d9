//! The nodes that share a log, and the lease that says which of them sends, erases and makes checkpoints.
//!
//! Each node shows a beat on the store's board. When the holder's stands still, another takes the lease by an event,
//! after which `decide` refuses the old holder's work. A process that has its store to itself is always on duty.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, LeaseTaken};
use hookledger_schemas::lease::{Lease, Pulses, SILENT_LOOKS};
use hookledger_schemas::queue::Slot;
use hookledger_schemas::{DEFAULT_TENANT, Key, Position, Text, Time};
use hookledger_store::{Sharing, StoreError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use crate::{Error, Gateway, Ledger, Result, SYSTEM, clock};

const ROUND: Duration = Duration::from_secs(1);
/// A holder that has not renewed for this long begins no more tries: it is less than the others wait.
const SURE_FOR: Duration = Duration::from_secs(SILENT_LOOKS as u64 - 2);
/// A node that has been silent this long is taken off the board.
const FORGOTTEN_LOOKS: u32 = 60;
const REFILL_ROUNDS: u32 = 4;
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const FORMAT_VERSION: u8 = 1;
/// Holds the id of the last node that ran in this data folder.
const NODE_FILE: &str = "node";

/// What a node tells the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    pub beat: u64,
    pub clock: Time,
    pub host: Text,
    pub version: Text,
    /// Where other nodes reach its API.
    pub url: Option<String>,
    /// A keyed digest of what its file declares; none until it has.
    pub file: Option<Key>,
    /// The fingerprints of the newest versions in its keyring.
    pub keyring: BTreeMap<u32, String>,
}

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
    trouble: bool,
    swept: Option<Instant>,
}

impl Cluster {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let own = Presence { version: env!("CARGO_PKG_VERSION").into(), ..Presence::default() };
        Self {
            node: ledger.store.sharing().map_or(Uuid::nil(), |store| succeed(store, &ledger.scratch.join(NODE_FILE))),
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
    pub fn is_sure_of_duty(&self) -> bool {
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

/// Gives a new id. The node that last had this data folder is dead, since this one has its lock, so it is taken off the
/// board at once. Should that fail, it is only found dead a few seconds later.
fn succeed(store: &dyn Sharing, file: &Path) -> Uuid {
    if let Some(former) = std::fs::read_to_string(file).ok().and_then(|text| text.parse().ok()) {
        drop(store.set_presence(former, None));
    }
    let node = Uuid::now_v7();
    drop(std::fs::write(file, node.to_string()));
    node
}

/// The lease actor's work: one round.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let began = Instant::now();
    let renewed = gateway.renew(began).await;
    if std::mem::replace(&mut gateway.cluster.board.lock().trouble, renewed.is_err()) != renewed.is_err() {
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

    /// Tells the other nodes of this one's file, and says whether any of them has another.
    pub(crate) async fn show_file(self: &Arc<Self>, file: Key) -> Result<bool> {
        self.cluster.present(|own| own.file = Some(file));
        self.blocking(Self::beat).await?;
        self.is_disputed(file).await
    }

    /// Whether a live node has declared another file than this.
    pub(crate) async fn is_disputed(self: &Arc<Self>, file: Key) -> Result<bool> {
        let others = self.blocking(Self::other_nodes_now).await?;
        Ok(others.iter().any(|(_, other)| other.file.is_some_and(|own| own != file)))
    }

    /// The other nodes that may be alive, by the board as it is now and not at the last round. Blocks.
    pub(crate) fn other_nodes_now(&self) -> Result<Vec<(Uuid, Presence)>> {
        let (mut others, board) = (self.read_board()?, self.cluster.board.lock());
        others.retain(|(node, _)| board.pulses.silence(*node).is_none_or(|looks| looks < SILENT_LOOKS));
        Ok(others)
    }

    /// Lets another node take over at once.
    pub(crate) fn leave_cluster(&self) {
        drop(self.ledger.store.sharing().map(|store| store.set_presence(self.cluster.node, None)));
    }

    async fn renew(self: &Arc<Self>, began: Instant) -> Result<()> {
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

    /// A database that restarts may come back with an empty board, on which the others need a few rounds to appear.
    fn is_board_whole(&self) -> Result<bool> {
        let Some(store) = self.ledger.store.sharing() else { return Ok(true) };
        let has_shown = self.cluster.board.lock().has_shown;
        let shown = store.presences().map_err(|error| self.end_if_gone_back(error))?;
        let is_wiped = has_shown && !shown.iter().any(|(node, _)| *node == self.cluster.node);
        let mut board = self.cluster.board.lock();
        board.rounds_to_refill = if is_wiped { REFILL_ROUNDS } else { board.rounds_to_refill.saturating_sub(1) };
        Ok(board.rounds_to_refill == 0)
    }

    fn look_at(&self, others: Vec<(Uuid, Presence)>) {
        let (holder, mut board) = (self.registry().lease.node, self.cluster.board.lock());
        let was_on_the_board = board.pulses.silence(holder).is_some();
        board.pulses.look(others.iter().map(|(node, other)| (*node, other.beat)));
        if let Some((_, holder)) =
            others.iter().find(|(node, _)| *node == holder && board.pulses.silence(holder) == Some(0))
            && was_on_the_board
        {
            self.eraser.clock.saw(holder.clock);
        }
        board.others = others;
    }

    async fn take_if_vacant(&self, lease: Lease) -> Result<()> {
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
        tokio::task::spawn_blocking(move || {
            let Some(store) = gateway.ledger.store.sharing() else { return };
            if let Err(error) =
                dead.iter().try_for_each(|node| store.set_presence(*node, None)).and_then(|()| store.sweep())
            {
                tracing::warn!(%error, "the store cannot be swept now");
            }
        });
    }

    /// A presence says where tokens are forwarded to, so one that was not written with the keys does not count.
    fn seal_of(&self, node: Uuid, json: &[u8]) -> Key {
        self.ledger.key("presence", &[node.as_bytes(), json])
    }

    fn beat(&self) -> Result<()> {
        let (Some(store), node) = (self.ledger.store.sharing(), self.cluster.node) else { return Ok(()) };
        self.cluster.present(|own| (own.beat, own.clock) = (own.beat + 1, clock::now()));
        let json = serde_json::to_vec(&self.cluster.board.lock().own).map_err(Error::unavailable)?;
        let presence = [&[FORMAT_VERSION], &self.seal_of(node, &json).0[..], &json].concat();
        store.set_presence(node, Some(&presence)).map_err(|error| self.end_if_gone_back(error))?;
        self.cluster.board.lock().has_shown = true;
        Ok(())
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

    fn read_board(&self) -> Result<Vec<(Uuid, Presence)>> {
        let Some(store) = self.ledger.store.sharing() else { return Ok(Vec::new()) };
        let open = |(node, bytes): (Uuid, Vec<u8>)| {
            let (seal, json) = bytes.strip_prefix(&[FORMAT_VERSION])?.split_first_chunk()?;
            let is_others = node != self.cluster.node && Key(*seal) == self.seal_of(node, json);
            Some((node, serde_json::from_slice(json).ok().filter(|_| is_others)?))
        };
        Ok(store.presences()?.into_iter().filter_map(open).collect())
    }
}
