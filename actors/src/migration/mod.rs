//! Copying a ledger from any store into any other, through the port alone and without its keyring.
//!
//! The digest key is written last. No ledger opens without it, so half a copy cannot be served.

mod events;

use std::time::Duration;

use hookledger_proof::{Frontier, Hash};
use hookledger_schemas::Position;
use hookledger_schemas::lease::SILENT_LOOKS;
use hookledger_store::{AppendError, DIGEST_KEY, KeyId, Store, StoreError};

const EVENTS_PER_READ: usize = 1000;
const KEYS_PER_WRITE: usize = 1000;
const CHECKPOINTS_PER_READ: usize = 1000;
/// A node beats about this often.
const BEAT: Duration = Duration::from_secs(1);

/// What to do about a sealed part that is damaged or missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Stop,
    /// Copy it as an erased one, and count it.
    Skip,
}

#[derive(Clone, Debug)]
pub struct Copied {
    /// In the destination, those that it already had included.
    pub events: u64,
    /// Of both stores' trees over those events.
    pub root: Hash,
    pub skipped_parts: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("the source holds no whole ledger")]
    NoLedger,
    #[error("the destination holds another history, from event {0} on, and was left as it is")]
    OtherHistory(Position),
    #[error("event {position} cannot be read: {cause}")]
    BadEvent { position: Position, cause: serde_json::Error },
    #[error("a sealed part of event {0} is damaged or missing in the source")]
    LostPart(Position),
    #[error("the copy's tree root is {copy}, and the source's is {source_root}")]
    RootsDiffer { source_root: Hash, copy: Hash },
    #[error("the source: {0}")]
    Source(StoreError),
    #[error("the destination: {0}")]
    Destination(StoreError),
    #[error("the destination: {0}")]
    Append(#[from] AppendError),
}

type Result<T> = std::result::Result<T, CopyError>;

/// Copies what the destination lacks of the source, which may be growing meanwhile. The destination must be empty or
/// hold the start of the same log. `progress` is told each position reached. Neither store is closed.
pub fn copy(
    source: &dyn Store,
    destination: &dyn Store,
    damage: Damage,
    progress: &mut dyn FnMut(Position),
) -> Result<Copied> {
    let key = |id| source.key(id).map_err(CopyError::Source);
    if source.head().map_err(CopyError::Source)? == 0 || key(DIGEST_KEY)?.is_none() {
        return Err(CopyError::NoLedger);
    }
    let tree = common_start(source, destination, progress)?;
    // First too, since a destination that was whole before can be opened at any point of being brought up to date.
    copy_keys(source, destination)?;
    let (tree, skipped_parts) = events::copy(source, destination, tree, damage, progress)?;
    copy_keys(source, destination)?;
    copy_checkpoints(source, destination, tree.size())?;

    let (root, copy) = (tree.root(), root_of(destination).map_err(CopyError::Destination)?);
    if root != copy {
        return Err(CopyError::RootsDiffer { source_root: root, copy });
    }
    let digest_key = key(DIGEST_KEY)?.ok_or(CopyError::NoLedger)?;
    destination.put_keys(&[(DIGEST_KEY, digest_key)]).map_err(CopyError::Destination)?;
    Ok(Copied { events: tree.size(), root, skipped_parts })
}

/// Whether some node's beat moves. A node that was killed stays on the board, so the answer may take some seconds.
pub fn is_served(store: &dyn Store) -> std::result::Result<bool, StoreError> {
    let Some(board) = store.sharing() else { return Ok(false) };
    let first = board.presences()?;
    for _ in (0..SILENT_LOOKS).filter(|_| !first.is_empty()) {
        std::thread::sleep(BEAT);
        match board.presences()? {
            now if now.is_empty() => break,
            now if now.iter().any(|presence| !first.contains(presence)) => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}

/// The tree of the destination's events, all of which must be the source's.
fn common_start(source: &dyn Store, destination: &dyn Store, progress: &mut dyn FnMut(Position)) -> Result<Frontier> {
    let (mut tree, head) = (Frontier::default(), destination.head().map_err(CopyError::Destination)?);
    if head == 0 && destination.key(DIGEST_KEY).map_err(CopyError::Destination)?.is_some() {
        return Err(CopyError::OtherHistory(1));
    }
    while tree.size() < head {
        let held = destination.read(tree.size(), EVENTS_PER_READ).map_err(CopyError::Destination)?;
        let original = source.read(tree.size(), EVENTS_PER_READ).map_err(CopyError::Source)?;
        if held.is_empty() || original.is_empty() {
            return Err(CopyError::OtherHistory(tree.size() + 1));
        }
        for (held, original) in held.iter().zip(&original) {
            if held != original {
                return Err(CopyError::OtherHistory(original.position));
            }
            tree.push(&original.line);
        }
        progress(tree.size());
    }
    Ok(tree)
}

fn root_of(store: &dyn Store) -> std::result::Result<Hash, StoreError> {
    let mut tree = Frontier::default();
    loop {
        let records = store.read(tree.size(), EVENTS_PER_READ)?;
        if records.is_empty() {
            return Ok(tree.root());
        }
        records.iter().for_each(|record| tree.push(&record.line));
    }
}

/// All but the digest key.
fn copy_keys(source: &dyn Store, destination: &dyn Store) -> Result<()> {
    for ids in source.key_ids().map_err(CopyError::Source)?.chunks(KEYS_PER_WRITE) {
        let mut changed = Vec::<(KeyId, _)>::new();
        let held = destination.keys(ids).map_err(CopyError::Destination)?;
        let both = ids.iter().zip(held).zip(source.keys(ids).map_err(CopyError::Source)?);
        for ((&id, held), wrapped) in both.filter(|((id, _), _)| **id != DIGEST_KEY) {
            changed.extend(wrapped.filter(|wrapped| held.as_ref() != Some(wrapped)).map(|wrapped| (id, wrapped)));
        }
        if !changed.is_empty() {
            destination.put_keys(&changed).map_err(CopyError::Destination)?;
        }
    }
    Ok(())
}

/// A store lists them from the largest down and takes them from the smallest up, so the pages are read twice.
fn copy_checkpoints(source: &dyn Store, destination: &dyn Store, events: u64) -> Result<()> {
    let newest = destination.checkpoints(events + 1, 1).map_err(CopyError::Destination)?;
    let held = newest.first().map_or(0, |checkpoint| checkpoint.size);
    let page = |below| source.checkpoints(below, CHECKPOINTS_PER_READ).map_err(CopyError::Source);
    let mut bounds = vec![events + 1];
    while let Some(smallest) = page(bounds[bounds.len() - 1])?.pop().filter(|smallest| smallest.size > held) {
        bounds.push(smallest.size);
    }
    for below in bounds.into_iter().rev() {
        for checkpoint in page(below)?.iter().rev().filter(|checkpoint| checkpoint.size > held) {
            destination.add_checkpoint(checkpoint).map_err(CopyError::Destination)?;
        }
    }
    Ok(())
}
