//! Copying events with their sealed parts, a bounded batch at a time.

use hookledger_proof::Frontier;
use hookledger_schemas::Position;
use hookledger_schemas::event::Event;
use hookledger_store::{Entry, Part, PartId, Record, Space, Store, StoreError};
use roaring::RoaringTreemap;

use super::{CopyError, Damage, EVENTS_PER_READ, Result};
use crate::recovery::parts_accounted_for;

/// Well under the 1 MiB that some KurrentDB servers take in one append.
const BATCH_LINE_BYTES: usize = 512 << 10;
const BATCH_PAYLOAD_BYTES: u64 = 16 << 20;

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    parts: Vec<PartId>,
    /// What its events put on record as erased.
    erased: Vec<PartId>,
}

struct Copier<'a> {
    source: &'a dyn Store,
    destination: &'a dyn Store,
    damage: Damage,
    tree: Frontier,
    skipped_parts: u64,
    has_met_erasure: bool,
    /// Looked for only once a part cannot be read.
    accounted_for: Option<RoaringTreemap>,
}

/// Appends the events that follow `tree`. Returns the tree of all, and how many parts were skipped.
pub(super) fn copy(
    source: &dyn Store,
    destination: &dyn Store,
    tree: Frontier,
    damage: Damage,
    progress: &mut dyn FnMut(Position),
) -> Result<(Frontier, u64)> {
    let mut copier =
        Copier { source, destination, damage, tree, skipped_parts: 0, has_met_erasure: true, accounted_for: None };
    // A part may have been erased since the head was read, and then the copy needs the event that says so.
    while std::mem::take(&mut copier.has_met_erasure) {
        let head = source.head().map_err(CopyError::Source)?;
        while copier.tree.size() < head {
            let limit = EVENTS_PER_READ.min((head - copier.tree.size()) as usize);
            let mut records = source.read(copier.tree.size(), limit).map_err(CopyError::Source)?.into_iter();
            while records.len() > 0 {
                copier.append(next_batch(&mut records)?)?;
                progress(copier.tree.size());
            }
        }
    }
    Ok((copier.tree, copier.skipped_parts))
}

fn next_batch(records: &mut impl Iterator<Item = Record>) -> Result<Batch> {
    let (mut batch, mut line_bytes, mut payload_bytes) = (Batch::default(), 0, 0);
    while line_bytes < BATCH_LINE_BYTES
        && payload_bytes < BATCH_PAYLOAD_BYTES
        && let Some(Record { position, line }) = records.next()
    {
        let data = Event::from_line(&line).map_err(|cause| CopyError::BadEvent { position, cause })?.data;
        line_bytes += line.len();
        payload_bytes += data.payload().map_or(0, |payload| payload.payload_size);
        let slots = data.sealed_names().len();
        batch.parts.extend((0..slots as u8).map(|slot| PartId { position, slot }));
        batch.erased.extend(data.erases().into_iter().map(|(position, slot)| PartId { position, slot }));
        batch.entries.push(Entry { line: line.to_vec(), parts: vec![Vec::new(); slots] });
    }
    Ok(batch)
}

impl Copier<'_> {
    fn append(&mut self, Batch { mut entries, mut parts, mut erased }: Batch) -> Result<()> {
        let head = self.tree.size();
        erased.sort_unstable();
        parts.retain(|id| erased.binary_search(id).is_err());
        for (id, part) in parts.iter().zip(self.source.parts(&parts)) {
            entries[(id.position - head - 1) as usize].parts[usize::from(id.slot)] = self.bytes_of(*id, part)?;
        }
        // Before the append, after which a resumed copy would not come back to them.
        erased.retain(|id| id.position <= head);
        if !erased.is_empty() {
            self.destination.erase(&erased).map_err(CopyError::Destination)?;
        }
        self.destination.append(head, &entries, Space::Ordinary)?;
        entries.iter().for_each(|entry| self.tree.push(&entry.line));
        Ok(())
    }

    /// Whether the log records the part's erasure or loss.
    fn is_accounted_for(&mut self, id: PartId) -> Result<bool> {
        let known = self.accounted_for.take().map_or_else(|| parts_accounted_for(self.source), Ok);
        Ok(self.accounted_for.insert(known.map_err(CopyError::Source)?).contains(id.position))
    }

    /// None stand for an erased part.
    fn bytes_of(&mut self, id: PartId, part: std::result::Result<Part, StoreError>) -> Result<Vec<u8>> {
        match part {
            Ok(Part::Stored(bytes)) => return Ok(bytes),
            Ok(Part::Erased) => self.has_met_erasure = true,
            Ok(Part::Missing) | Err(StoreError::DamagedPart(_)) if self.is_accounted_for(id)? => {}
            Ok(Part::Missing) | Err(StoreError::DamagedPart(_)) => match self.damage {
                Damage::Stop => return Err(CopyError::LostPart(id.position)),
                Damage::Skip => self.skipped_parts += 1,
            },
            Err(error) => return Err(CopyError::Source(error)),
        }
        Ok(Vec::new())
    }
}
