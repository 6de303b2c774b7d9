//! Holds a whole log, as it streams by, against checkpoints.

use std::collections::BTreeMap;

use hookledger_schemas::Position;
use serde::Serialize;
use tlog_tiles::Hash;

use crate::{Checkpoint, Fault, Frontier};

/// Later ones are not listed, so that memory stays flat.
const LISTED_BREAKS: usize = 100;

/// An event which says that the log may have lost events before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Break {
    pub position: Position,
    pub r#type: &'static str,
}

/// What a check that passed has shown.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Coverage {
    pub events: u64,
    /// The root of the tree over all of the events.
    #[serde(with = "crate::proofs::base64_hash")]
    pub root: Hash,
    pub checkpoints: u64,
    /// The size of the largest checkpoint. Nothing vouches for later events.
    pub covered: u64,
    pub breaks: Vec<Break>,
}

#[derive(Default)]
pub struct History {
    tree: Frontier,
    due: BTreeMap<u64, Vec<Hash>>,
    checkpoints: u64,
    covered: u64,
    breaks: Vec<Break>,
}

impl History {
    pub fn size(&self) -> u64 {
        self.tree.size()
    }

    /// The checkpoint must be of the size reached so far, or larger.
    pub fn expect(&mut self, checkpoint: Checkpoint) -> Result<(), Fault> {
        self.due.entry(checkpoint.size).or_default().push(checkpoint.root);
        self.compare()
    }

    /// Takes the next event: the position and the type that it states, and its leaf's hash.
    pub fn push(&mut self, position: Position, kind: &str, leaf: Hash) -> Result<(), Fault> {
        let expected = self.size() + 1;
        if position != expected {
            let cause = format!("event {position} stands here: events were dropped, repeated or reordered");
            return Err(Fault::at(expected, cause));
        }
        let listed = ["LedgerRestored", "LedgerRepaired", "LogFoundShortened"].into_iter().find(|name| *name == kind);
        if let Some(r#type) = listed.filter(|_| self.breaks.len() < LISTED_BREAKS) {
            self.breaks.push(Break { position, r#type });
        }
        self.tree.push_leaf(leaf, |_, _| {});
        self.compare()
    }

    pub fn finish(self) -> Result<Coverage, Fault> {
        let events = self.size();
        if let Some((size, _)) = self.due.last_key_value() {
            let cause = format!(
                "the log ends after {events} events, and a checkpoint covers {size}: it was cut or rolled back"
            );
            return Err(Fault::at(events + 1, self.with_break(cause)));
        }
        let Self { tree, checkpoints, covered, breaks, .. } = self;
        Ok(Coverage { events, root: tree.root(), checkpoints, covered, breaks })
    }

    fn compare(&mut self) -> Result<(), Fault> {
        let size = self.size();
        let Some(roots) = self.due.remove(&size) else { return Ok(()) };
        let root = self.tree.root();
        if roots.iter().any(|signed| *signed != root) {
            let cause = format!("the events are not those that the checkpoint of size {size} signed");
            return Err(Fault::within(size.min(self.covered + 1), size, self.with_break(cause)));
        }
        (self.covered, self.checkpoints) = (size, self.checkpoints + roots.len() as u64);
        Ok(())
    }

    fn with_break(&self, cause: String) -> String {
        match self.breaks.iter().find(|listed| listed.position > self.covered) {
            Some(Break { position, r#type: kind }) => {
                format!("{cause} (the log records {kind} at position {position})")
            }
            None => cause,
        }
    }
}
