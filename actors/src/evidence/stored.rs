//! Reading events and checkpoints straight from a store.

use hookledger_proof::{Checkpoint, Frontier, TILE_EVENTS};
use hookledger_schemas::Position;
use hookledger_store::{Record, Store, StoreError, StoredCheckpoint};

pub const EXPORT_PIECE_EVENTS: u64 = 1024;
const CHECKPOINT_PAGE: usize = 64;
/// The checkpoints within this many events are in memory at once.
const CHECKPOINT_WINDOW: u64 = 16_384;
/// Above any size, and within what every store can compare.
pub(super) const ANY_SIZE: u64 = i64::MAX as u64;

/// The lines as an export has them.
pub fn as_export(records: &[Record]) -> Vec<u8> {
    let mut piece = Vec::with_capacity(records.iter().map(|record| record.line.len() + 1).sum());
    for record in records {
        piece.extend_from_slice(&record.line);
        piece.push(b'\n');
    }
    piece
}

pub fn newest_checkpoint(store: &dyn Store) -> Result<Option<StoredCheckpoint>, StoreError> {
    Ok(store.checkpoints(ANY_SIZE, 1)?.pop())
}

/// Every event from `after + 1` to `through`, where one read may give fewer.
pub(super) fn records_between(
    store: &dyn Store,
    after: Position,
    through: Position,
) -> Result<Vec<Record>, StoreError> {
    let mut records = Vec::new();
    while let reached = after + records.len() as u64
        && reached < through
    {
        let read = store.read(reached, (through - reached) as usize)?;
        if read.is_empty() {
            return Err(StoreError::Unavailable(format!("the log lacks event {}", reached + 1)));
        }
        records.extend(read);
    }
    Ok(records)
}

/// Those with sizes from `after + 1` to `through`, smallest first.
pub(super) fn checkpoints_between(
    store: &dyn Store,
    after: u64,
    through: u64,
) -> Result<Vec<StoredCheckpoint>, StoreError> {
    let (mut found, mut below) = (Vec::new(), through + 1);
    while below > after + 1 {
        let page = store.checkpoints(below, CHECKPOINT_PAGE)?;
        below = page.last().map_or(0, |smallest| smallest.size);
        found.extend(page.into_iter().filter(|stored| stored.size > after));
    }
    found.reverse();
    Ok(found)
}

/// Adds the log's events to a tree until it has this size.
pub(super) fn extend(tree: &mut Frontier, store: &dyn Store, size: u64) -> Result<(), StoreError> {
    while tree.size() < size {
        let records = records_between(store, tree.size(), size.min(tree.size() + TILE_EVENTS))?;
        records.iter().for_each(|record| tree.push(&record.line));
    }
    Ok(())
}

/// The size of the smallest stored checkpoint that has another root than the log, or lies beyond its end. It needs no
/// keys, and so does not look at signatures.
pub(crate) fn first_contradicted_checkpoint(store: &dyn Store) -> Result<Option<u64>, StoreError> {
    let (head, mut tree) = (store.head()?, Frontier::default());
    let largest = newest_checkpoint(store)?.map_or(0, |newest| newest.size);
    for after in (0..largest.min(head)).step_by(CHECKPOINT_WINDOW as usize) {
        for StoredCheckpoint { size, note } in checkpoints_between(store, after, head.min(after + CHECKPOINT_WINDOW))? {
            extend(&mut tree, store, size)?;
            if Checkpoint::claimed_by(&note) != Ok(Checkpoint { size, root: tree.root() }) {
                return Ok(Some(size));
            }
        }
    }
    Ok(checkpoints_between(store, head, largest)?.first().map(|beyond| beyond.size))
}
