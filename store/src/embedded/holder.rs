//! The file that holds a segment's parts: the segment itself, or a part file with those that erasures have left.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::archive::Archive;
use super::disk::{DiskFile, Folder};
use super::header::{HEADER_BYTES, Header, Magic, append_checksum, verified};
use super::segment::Window;
use super::{part, segment};
use crate::{PartId, StoreError};

pub(super) const SUFFIX: &str = ".parts";
const MAGIC: &Magic = b"HLSPARTS";
/// The part's number and its stored length.
const INDEX_ENTRY_BYTES: usize = 8 + 4;
const WRITE_BYTES: usize = 1 << 20;

pub(super) fn name(first: u64) -> String {
    format!("{first:020}{SUFFIX}")
}

pub(super) struct Holder {
    pub file: Arc<DiskFile>,
    /// In a part file, each part's number and where it ends. A part that is not listed was erased.
    index: Option<Vec<(u64, u64)>>,
}

impl Holder {
    /// `None` when the file has been lost.
    pub fn open(folder: &Folder, log_id: u64, first: u64) -> Result<Option<Holder>, StoreError> {
        // The segment goes only once the part file is there, so in this order one of them is always found.
        let segment = folder.open_if_there(&segment::name(first))?;
        let Some(file) = folder.open_if_there(&name(first))? else {
            return Ok(segment.map(|file| Holder { file: file.into(), index: None }));
        };
        let [_, _, index_offset, length] = Header::read_fields(&file, MAGIC, log_id)?;
        let index = file.read(index_offset..length)?;
        let entries = verified(&index, first).ok_or_else(|| file.damaged("the index fails its checksum"))?;
        let mut end = HEADER_BYTES;
        let index = entries.chunks_exact(INDEX_ENTRY_BYTES).map(|mut entry| {
            let number = entry.get_u64_le();
            end += u64::from(entry.get_u32_le());
            (number, end)
        });
        Ok(Some(Holder { index: Some(index.collect()), file: file.into() }))
    }

    pub fn listed(&self) -> usize {
        self.index.as_ref().map_or(0, Vec::len)
    }

    /// Where a part is now, given where it was written. `None` when it was erased and its space given back.
    pub fn locate(&self, id: PartId, in_segment: Range<u64>) -> Option<Range<u64>> {
        let Some(index) = &self.index else { return Some(in_segment) };
        let found = index.binary_search_by_key(&part::number(id), |(number, _)| *number).ok()?;
        Some(found.checked_sub(1).map_or(HEADER_BYTES, |before| index[before].1)..index[found].1)
    }

    /// The bytes that parts take in it, given those that they took in the segment.
    pub fn part_bytes(&self, in_segment: u64) -> u64 {
        self.index.as_ref().map_or(in_segment, |index| index.last().map_or(0, |(_, end)| end - HEADER_BYTES))
    }

    /// How many of them have been overwritten. A repeated erasure counts twice, which only brings a rewrite forward.
    pub fn erased_bytes(&self) -> u64 {
        Header::read(&self.file, self.magic()).map_or(0, |header| header.fields[1])
    }

    pub fn count_erased(&self, bytes: u64) -> Result<(), StoreError> {
        // A closed segment's parts can be read without its header, so they can be erased without it.
        let Ok(mut header) = Header::read(&self.file, self.magic()) else { return Ok(()) };
        header.fields[1] += bytes;
        header.write(&self.file, self.magic())
    }

    fn magic(&self) -> &'static Magic {
        if self.index.is_some() { MAGIC } else { segment::MAGIC }
    }

    /// Writes the part file anew with the parts that `events` name, less the erased and the doomed. A damaged part
    /// stays damaged. The caller syncs the folder.
    pub fn rewrite(
        &self,
        folder: &Folder,
        log_id: u64,
        events: &Archive,
        is_doomed: impl Fn(PartId) -> bool,
    ) -> Result<(), StoreError> {
        let first = events.blocks[0].first;
        folder.put(&name(first), |file| {
            let mut window = Window::new(&self.file)?;
            let (mut offset, mut waiting, mut index) = (HEADER_BYTES, Vec::new(), Vec::new());
            for &place in &events.blocks {
                for (id, in_segment) in events.read_block(place)?.parts().filter(|(id, _)| !is_doomed(*id)) {
                    let Some(range) = self.locate(id, in_segment) else { continue };
                    let stored = window.get(range)?.unwrap_or_default();
                    if !part::is_erased(stored) {
                        waiting.put_slice(stored);
                        index.put_u64_le(part::number(id));
                        index.put_u32_le(stored.len() as u32);
                    }
                    if waiting.len() >= WRITE_BYTES {
                        file.write(offset, &waiting)?;
                        offset += waiting.len() as u64;
                        waiting.clear();
                    }
                }
            }
            let index_offset = offset + waiting.len() as u64;
            append_checksum(&mut index, first);
            file.write(offset, &waiting)?;
            file.write(index_offset, &index)?;
            Header { log_id, fields: [first, 0, index_offset, index_offset + index.len() as u64] }.write(file, MAGIC)
        })
    }
}
