//! The checkpoint key, and the one rule of its use: it signs no tree that disagrees with what it signed before.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use hookledger_proof::{Checkpoint, Fault, Frontier, Prover, PublicKey, SigningKey, TILE_EVENTS};
use hookledger_schemas::command::Declined;
use hookledger_store::{Sealer, StoredCheckpoint};
use parking_lot::Mutex;
use secrecy::zeroize::Zeroizing;
use uuid::Uuid;

use super::proofs::Tiles;
use super::stored::{ANY_SIZE, extend};
use super::{Schedule, newest_checkpoint};
use crate::{Error, Gateway, Ledger, Result};

pub(crate) struct Notary {
    pub(super) key: SigningKey,
    pub(super) schedule: Mutex<Schedule>,
    /// The size of the largest stored checkpoint, once the tree has been found to agree with it.
    agreed: AtomicU64,
    /// Once there is one, this process signs nothing more.
    contradiction: OnceLock<Fault>,
}

/// Every node with the keyring derives the same key, and a rotation leaves it alone.
pub(super) fn signing_key(sealer: &Sealer, ledger: Uuid) -> SigningKey {
    SigningKey::new(ledger, &Zeroizing::new(sealer.digest("checkpoint key", &[ledger.as_bytes()])))
}

pub(super) fn open_stored(key: &PublicKey, stored: &StoredCheckpoint) -> std::result::Result<Checkpoint, Fault> {
    let refused = |cause: &dyn std::fmt::Display| {
        Fault::new(format_args!("the stored checkpoint of size {} is refused: {cause}", stored.size))
    };
    let checkpoint = key.open(&stored.note).map_err(|error| refused(&error))?;
    if checkpoint.size == stored.size { Ok(checkpoint) } else { Err(refused(&"it states another size")) }
}

impl Notary {
    pub fn new(ledger: &Ledger) -> Self {
        Self {
            key: signing_key(&ledger.sealer, ledger.identity.ledger),
            schedule: Mutex::default(),
            agreed: AtomicU64::new(0),
            contradiction: OnceLock::new(),
        }
    }

    pub(super) fn agreed(&self) -> u64 {
        self.agreed.load(Ordering::Relaxed)
    }

    pub(super) fn refuses(&self) -> bool {
        self.contradiction.get().is_some()
    }
}

impl Ledger {
    /// Signs the log if it has no checkpoint. Every ledger thus has one, and `verify` can tell that all were deleted.
    pub(crate) fn keep_first_checkpoint(&self) -> Result<()> {
        if newest_checkpoint(&*self.store)?.is_none() {
            let (key, tree) = (signing_key(&self.sealer, self.identity.ledger), self.projections.tree());
            let note = key.sign(Checkpoint { size: tree.size(), root: tree.root() }).into();
            self.store.add_checkpoint(&StoredCheckpoint { size: tree.size(), note })?;
        }
        Ok(())
    }
}

impl Gateway {
    pub fn checkpoint_key(&self) -> &PublicKey {
        self.notary.key.public()
    }

    /// Signs the log as it is now.
    pub fn checkpoint(&self) -> Result<String> {
        Ok(self.notary.key.sign(self.tree_head()?))
    }

    /// The `limit` largest stored checkpoints, or those under a size.
    pub fn checkpoints(&self, below: Option<u64>, limit: usize) -> Result<Vec<StoredCheckpoint>> {
        Ok(self.ledger.store.checkpoints(below.unwrap_or(ANY_SIZE), limit)?)
    }

    /// The tree as it is now, provided that it may be signed.
    pub(super) fn tree_head(&self) -> Result<Checkpoint> {
        if let Some(fault) = self.notary.contradiction.get() {
            return Err(refusal(fault));
        }
        // Each stored checkpoint was held against the one before it, so the largest stands for all.
        let (newest, tree) = (newest_checkpoint(&*self.ledger.store)?, self.ledger.projections.tree());
        if let Some(newest) = newest.filter(|newest| newest.size != self.notary.agreed()) {
            let signed = open_stored(self.checkpoint_key(), &newest).map_err(|fault| self.contradicted(fault))?;
            self.hold_against(signed, &tree)?;
            self.note_agreed(signed.size);
        }
        Ok(Checkpoint { size: tree.size(), root: tree.root() })
    }

    fn hold_against(&self, Checkpoint { size, root }: Checkpoint, tree: &Frontier) -> Result<()> {
        let store = &*self.ledger.store;
        let own = if size <= tree.size() {
            Prover::new(&Tiles::new(&self.ledger, tree.size()), tree.size()).root(size)?
        } else {
            let head = store.head()?;
            if head < size {
                let cause = format!("the log ends after {head} events, and a stored checkpoint covers {size}");
                return Err(self.contradicted(Fault::at(head + 1, cause)));
            }
            // Another node has signed events that this one is about to fold.
            let mut ahead = tree.clone();
            extend(&mut ahead, store, size)?;
            ahead.root()
        };
        if own == root {
            return Ok(());
        }
        Err(self.contradicted(Fault::within(1, size, "the events are not those that a stored checkpoint signed")))
    }

    /// Signs the log and stores that, unless it has not grown.
    pub(super) fn keep_checkpoint(&self) -> Result<()> {
        let head @ Checkpoint { size, root } = self.tree_head()?;
        if size <= self.notary.agreed() {
            return Ok(());
        }
        // A checkpoint is for good, so the store must still end as the tree does.
        if Prover::new(&Tiles::new(&self.ledger, size), size).root(size)? != root {
            return Err(self.changed_since_folding(size));
        }
        self.ledger.store.add_checkpoint(&StoredCheckpoint { size, note: self.notary.key.sign(head).into() })?;
        self.note_agreed(size);
        Ok(())
    }

    fn note_agreed(&self, size: u64) {
        let largest = self.notary.agreed.fetch_max(size, Ordering::Relaxed).max(size);
        self.metrics.checkpoint_size.set(largest as i64);
    }

    /// The tile that holds this position no longer hashes as it did.
    pub(super) fn changed_since_folding(&self, position: u64) -> Error {
        let first = (position - 1) / TILE_EVENTS * TILE_EVENTS + 1;
        let last = self.ledger.projections.head().min(first + TILE_EVENTS - 1);
        self.contradicted(Fault::within(first, last, "the events are not those that the projections were folded from"))
    }

    fn contradicted(&self, fault: Fault) -> Error {
        refusal(self.notary.contradiction.get_or_init(|| {
            self.metrics.log_contradicted.set(1);
            tracing::error!(
                %fault,
                "the log has been cut or rewritten: webhooks are still taken, but nothing more is signed. Run \
                 `hookledger verify`, then `restore` or `repair`"
            );
            fault
        }))
    }
}

fn refusal(fault: &Fault) -> Error {
    let message = format!("the log has been cut or rewritten, so nothing is signed: {fault}");
    Declined::Conflict { code: "log_contradicted", message }.into()
}
