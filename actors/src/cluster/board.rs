//! The store's board, on which each node shows that it is alive and what it has.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hookledger_schemas::lease::SILENT_LOOKS;
use hookledger_schemas::{Key, Text, Time};
use hookledger_store::Sharing;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::erasing::Reading;
use crate::{Error, Gateway, Result, clock, host};

const FORMAT_VERSION: u8 = 1;
const REFILL_ROUNDS: u32 = 4;
/// Holds the id of the last node that ran in this data folder.
const NODE_FILE: &str = "node";

/// What a node tells the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    pub beat: u64,
    pub clock: Time,
    /// Unlike `clock`, retention may go by it.
    pub checked_clock: Reading,
    pub host: Text,
    pub version: Text,
    /// Where other nodes reach its API.
    pub url: Option<String>,
    /// A keyed digest of what its file declares; none until it has.
    pub file: Option<Key>,
    /// The fingerprints of the newest versions in its keyring.
    pub keyring: BTreeMap<u32, String>,
}

/// Gives a new id. The node that last had this data folder is dead, since this one has its lock, so it is taken off the
/// board at once. Should that fail, it is only found dead a few seconds later.
pub(super) fn new_node(store: &dyn Sharing, folder: &Path) -> Uuid {
    let file = &folder.join(NODE_FILE);
    if let Some(former) = std::fs::read_to_string(file).ok().and_then(|text| text.parse().ok()) {
        drop(store.set_presence(former, None));
    }
    let node = host::fresh_id();
    drop(std::fs::write(file, node.to_string()));
    node
}

impl Gateway {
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

    /// A database that restarts may come back with an empty board, on which the others need a few rounds to appear.
    pub(super) fn is_board_whole(&self) -> Result<bool> {
        let Some(store) = self.ledger.store.sharing() else { return Ok(true) };
        let has_shown = self.cluster.board.lock().has_shown;
        let shown = store.presences().map_err(|error| self.end_if_gone_back(error))?;
        let is_wiped = has_shown && !shown.iter().any(|(node, _)| *node == self.cluster.node);
        let mut board = self.cluster.board.lock();
        board.rounds_to_refill = if is_wiped { REFILL_ROUNDS } else { board.rounds_to_refill.saturating_sub(1) };
        Ok(board.rounds_to_refill == 0)
    }

    /// A presence says where tokens are forwarded to, so one that was not written with the keys does not count.
    fn seal_of(&self, node: Uuid, json: &[u8]) -> Key {
        self.ledger.key("presence", &[node.as_bytes(), json])
    }

    pub(super) fn beat(&self) -> Result<()> {
        let (Some(store), node) = (self.ledger.store.sharing(), self.cluster.node) else { return Ok(()) };
        let checked = self.eraser.clock.reading();
        self.cluster.present(|own| (own.beat, own.clock, own.checked_clock) = (own.beat + 1, clock::now(), checked));
        let json = serde_json::to_vec(&self.cluster.board.lock().own).map_err(Error::unavailable)?;
        let presence = [&[FORMAT_VERSION], &self.seal_of(node, &json).0[..], &json].concat();
        store.set_presence(node, Some(&presence)).map_err(|error| self.end_if_gone_back(error))?;
        self.cluster.board.lock().has_shown = true;
        Ok(())
    }

    pub(super) fn read_board(&self) -> Result<Vec<(Uuid, Presence)>> {
        let Some(store) = self.ledger.store.sharing() else { return Ok(Vec::new()) };
        let open = |(node, bytes): (Uuid, Vec<u8>)| {
            let (seal, json) = bytes.strip_prefix(&[FORMAT_VERSION])?.split_first_chunk()?;
            let is_others = node != self.cluster.node && Key(*seal) == self.seal_of(node, json);
            Some((node, serde_json::from_slice(json).ok().filter(|_| is_others)?))
        };
        Ok(store.presences()?.into_iter().filter_map(open).collect())
    }
}
