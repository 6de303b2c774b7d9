//! Proofs from the running ledger. Each is checked before it is given out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use hookledger_proof::{
    Checkpoint, Consistency, Hash, Inclusion, Node, ProvenEvent, Prover, TILE_EVENTS, TreeSource, leaf_hash,
};
use hookledger_schemas::Position;
use hookledger_schemas::command::Declined;
use hookledger_schemas::settings::Invalid;
use hookledger_store::Record;

use super::stored::records_between;
use crate::{Error, Gateway, Ledger, Result};

const REMEMBERED_TILES: usize = 8;

/// The tree's upper nodes from the projections, and its lower ones from the log.
pub(super) struct Tiles<'a> {
    ledger: &'a Ledger,
    size: u64,
    /// By the position before each.
    read: RefCell<BTreeMap<Position, Rc<[Record]>>>,
}

impl<'a> Tiles<'a> {
    pub fn new(ledger: &'a Ledger, size: u64) -> Self {
        Self { ledger, size, read: RefCell::default() }
    }

    fn tile_after(&self, after: Position) -> Result<Rc<[Record]>> {
        let mut read = self.read.borrow_mut();
        if let Some(tile) = read.get(&after) {
            return Ok(tile.clone());
        }
        if read.len() == REMEMBERED_TILES {
            read.clear();
        }
        let tile = records_between(&*self.ledger.store, after, self.size.min(after + TILE_EVENTS))?;
        Ok(read.entry(after).or_insert(tile.into()).clone())
    }

    fn line(&self, position: Position) -> Result<String> {
        let offset = (position - 1) % TILE_EVENTS;
        let tile = self.tile_after(position - 1 - offset)?;
        // Bytes that are not UTF-8 were not written by the gateway, and will fail the proof.
        Ok(String::from_utf8_lossy(&tile[offset as usize].line).into_owned())
    }
}

impl TreeSource for &Tiles<'_> {
    type Error = Error;

    fn node(&self, node: Node) -> Result<Hash> {
        Ok(self.ledger.projections.tree_node(node)?)
    }

    fn leaves(&self, leaves: Range<u64>) -> Result<Vec<Hash>> {
        Ok(self.tile_after(leaves.start)?.iter().map(|record| leaf_hash(&record.line)).collect())
    }
}

/// Proves events against one tree head.
pub(super) struct Proving<'a> {
    gateway: &'a Gateway,
    head: Checkpoint,
    tiles: &'a Tiles<'a>,
    prover: Prover<&'a Tiles<'a>>,
}

impl Proving<'_> {
    pub fn with<T>(gateway: &Gateway, head: Checkpoint, work: impl FnOnce(&Proving) -> Result<T>) -> Result<T> {
        let tiles = &Tiles::new(&gateway.ledger, head.size);
        work(&Proving { gateway, head, tiles, prover: Prover::new(tiles, head.size) })
    }

    pub fn event(&self, position: Position) -> Result<ProvenEvent> {
        let proven =
            ProvenEvent { position, event: self.tiles.line(position)?, proof: self.prover.inclusion(position)? };
        proven.check(self.head).map_err(|_| self.blame(position))?;
        Ok(proven)
    }

    fn consistency(&self, older: Checkpoint) -> Result<Consistency> {
        let (proof, checkpoint) = (self.prover.consistency(older.size)?, self.gateway.notary.key.sign(self.head));
        let consistency = Consistency { from: older.size, to: self.head.size, proof, checkpoint };
        consistency.check(older, self.head).map_err(|_| self.blame(older.size))?;
        Ok(consistency)
    }

    /// A proof reads two tiles: that of its position, and the last.
    fn blame(&self, position: Position) -> Error {
        let is_last_sound = self.prover.root(self.head.size).is_ok_and(|root| root == self.head.root);
        self.gateway.changed_since_folding(if is_last_sound { position } else { self.head.size })
    }
}

impl Gateway {
    /// The position is one that the projections have reached.
    pub fn inclusion(&self, position: Position) -> Result<Inclusion> {
        let head = self.tree_head()?;
        let proven = Proving::with(self, head, |proving| proving.event(position))?;
        Ok(Inclusion { proven, size: head.size, checkpoint: self.notary.key.sign(head) })
    }

    /// From one size of the log to another, or to the present.
    pub fn consistency(&self, from: u64, to: Option<u64>) -> Result<Consistency> {
        let head = self.tree_head()?;
        let to = to.unwrap_or(head.size);
        Invalid::unless(to <= head.size, "to", format_args!("the log has only {} events", head.size))?;
        Invalid::unless((1..=to).contains(&from), "from", format_args!("must be from 1 to {to}"))?;
        let (older, newer) = (self.earlier_head(head, from)?, self.earlier_head(head, to)?);
        Proving::with(self, newer, |proving| proving.consistency(older))
    }

    /// Between two checkpoints that someone holds, or from one to the present.
    pub fn consistency_of(&self, notes: &[u8]) -> Result<Consistency> {
        let mut held = self.checkpoint_key().open_all(notes).map_err(|error| Invalid::new("checkpoint", error))?;
        Invalid::unless(held.len() <= 2, "checkpoint", "send one or two")?;
        held.sort_by_key(|checkpoint| checkpoint.size);
        let head = self.tree_head()?;
        for checkpoint in &held {
            if checkpoint.size > head.size || self.earlier_head(head, checkpoint.size)? != *checkpoint {
                let message = format!("the log does not begin with the {} events of this checkpoint", checkpoint.size);
                return Err(Declined::Conflict { code: "other_history", message }.into());
            }
        }
        Proving::with(self, held.get(1).copied().unwrap_or(head), |proving| proving.consistency(held[0]))
    }

    /// It is shown to lead to the present one, so that it may be signed too.
    fn earlier_head(&self, head: Checkpoint, size: u64) -> Result<Checkpoint> {
        if size == head.size {
            return Ok(head);
        }
        Proving::with(self, head, |proving| {
            let earlier = Checkpoint { size, root: proving.prover.root(size)? };
            proving.consistency(earlier).map(|_| earlier)
        })
    }
}
