//! Consecutive events, compressed together with the places of their parts. Frames and event files both hold blocks.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use lz4_flex::block::{compress_prepend_size, decompress, uncompressed_size};

use super::disk::DiskFile;
use super::header::{LARGEST_NUMBER, append_checksum, verified};
use super::part;
use crate::{PartId, StoreError};

/// Line length and part count.
const EVENT_HEADER_BYTES: usize = 4 + 1;
/// No byte of LZ4 stands for more.
const HIGHEST_EXPANSION: usize = 255;

/// Where a stored block is.
#[derive(Clone, Copy)]
pub(super) struct BlockPlace {
    pub first: u64,
    /// Of its events.
    pub count: u32,
    pub offset: u64,
    pub length: u32,
}

impl BlockPlace {
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.length)
    }

    /// The one among `places`, which are in order, that holds `position`.
    pub fn find(places: &[BlockPlace], position: u64) -> BlockPlace {
        places[places.partition_point(|place| place.first <= position) - 1]
    }

    /// Reads the block and checks it, leaving it compressed.
    pub fn read_verified(self, file: &DiskFile) -> Result<Vec<u8>, StoreError> {
        let mut stored = file.read(self.offset..self.end())?;
        let length = verified(&stored, self.first).ok_or_else(|| self.damaged(file))?.len();
        stored.truncate(length);
        Ok(stored)
    }

    /// `parts_base` is what the block's part offsets count from.
    pub fn read(self, file: &DiskFile, parts_base: u64) -> Result<Block, StoreError> {
        let block =
            decompressed(&self.read_verified(file)?).and_then(|plain| Block::parse(self.first, parts_base, plain));
        block.filter(|block| block.starts.len() == self.count as usize).ok_or_else(|| self.damaged(file))
    }

    fn damaged(self, file: &DiskFile) -> StoreError {
        file.damaged(format!("the events from {} on, at byte {}, fail their checksum", self.first, self.offset))
    }
}

fn decompressed(stored: &[u8]) -> Option<Vec<u8>> {
    let (size, compressed) = uncompressed_size(stored).ok()?;
    (size <= HIGHEST_EXPANSION * compressed.len()).then(|| decompress(compressed, size).ok())?
}

/// The caller keeps the block under 4 GiB and an event's parts within `MAX_PARTS`.
pub(super) struct BlockBuilder {
    first: u64,
    plain: Vec<u8>,
    starts: Vec<u32>,
}

impl BlockBuilder {
    pub fn new(first: u64, capacity: usize) -> Self {
        BlockBuilder { first, plain: Vec::with_capacity(capacity), starts: Vec::new() }
    }

    pub fn event_bytes(line_length: usize, part_count: usize) -> usize {
        EVENT_HEADER_BYTES + part_table_bytes(part_count) + line_length
    }

    /// An event's parts lie one after another from `parts_offset` on.
    pub fn push(&mut self, line: &[u8], parts_offset: u64, part_lengths: impl ExactSizeIterator<Item = u32>) {
        self.starts.push(self.plain.len() as u32);
        self.plain.put_u32_le(line.len() as u32);
        self.plain.put_u8(part_lengths.len() as u8);
        if part_lengths.len() > 0 {
            self.plain.put_u64_le(parts_offset);
        }
        part_lengths.for_each(|length| self.plain.put_u32_le(length));
        self.plain.extend_from_slice(line);
    }

    pub fn positions(&self) -> Range<u64> {
        self.first..self.first + self.starts.len() as u64
    }

    pub fn plain_bytes(&self) -> usize {
        self.plain.len()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut stored = compress_prepend_size(&self.plain);
        append_checksum(&mut stored, self.first);
        stored
    }

    /// What reading the encoded block back would give.
    pub fn into_block(self, parts_base: u64) -> Block {
        Block { first: self.first, parts_base, plain: self.plain.into(), starts: self.starts }
    }
}

pub(super) struct Block {
    first: u64,
    parts_base: u64,
    plain: Bytes,
    starts: Vec<u32>,
}

impl Block {
    fn parse(first: u64, parts_base: u64, plain: Vec<u8>) -> Option<Block> {
        let mut starts = Vec::new();
        let mut rest = plain.as_slice();
        while !rest.is_empty() {
            starts.push((plain.len() - rest.len()) as u32);
            Event::take(&mut rest, parts_base)?;
        }
        Some(Block { first, parts_base, plain: plain.into(), starts })
    }

    pub fn positions(&self) -> Range<u64> {
        self.first..self.first + self.starts.len() as u64
    }

    pub fn event(&self, position: u64) -> Event<'_> {
        let start = self.starts[(position - self.first) as usize] as usize;
        Event::take(&mut &self.plain[start..], self.parts_base).expect("the block was parsed or built whole")
    }

    /// Every part in order, with where in the segment it was written.
    pub fn parts(&self) -> impl Iterator<Item = (PartId, Range<u64>)> {
        self.positions().flat_map(|position| {
            (0..=u8::MAX).map(move |slot| PartId { position, slot }).zip(self.event(position).parts())
        })
    }

    pub fn line(&self, position: u64) -> Bytes {
        self.plain.slice_ref(self.event(position).line)
    }

    pub fn memory_bytes(&self) -> usize {
        // Twice over for the allocations and the cache entry that go with a block.
        2 * size_of::<Block>() + self.plain.len() + size_of_val(self.starts.as_slice())
    }
}

pub(super) struct Event<'a> {
    pub line: &'a [u8],
    /// From the start of the segment.
    pub parts_offset: u64,
    part_lengths: &'a [[u8; 4]],
}

impl<'a> Event<'a> {
    fn take(rest: &mut &'a [u8], parts_base: u64) -> Option<Event<'a>> {
        let line_length = rest.try_get_u32_le().ok()? as usize;
        let part_count = rest.try_get_u8().ok()?;
        let mut table = rest.split_off(..part_table_bytes(part_count.into()))?;
        let parts_offset =
            parts_base.checked_add(table.try_get_u64_le().unwrap_or(0)).filter(|offset| *offset <= LARGEST_NUMBER)?;
        Some(Event { line: rest.split_off(..line_length)?, parts_offset, part_lengths: table.as_chunks().0 })
    }

    pub fn part_lengths(&self) -> impl ExactSizeIterator<Item = u32> + use<'a> {
        self.part_lengths.iter().map(|length| u32::from_le_bytes(*length))
    }

    /// Where in the segment each part is, with its trailer.
    pub fn parts(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        self.part_lengths().scan(self.parts_offset, |offset, length| {
            let start = *offset;
            *offset += part::stored_bytes(length as usize);
            Some(start..*offset)
        })
    }
}

fn part_table_bytes(part_count: usize) -> usize {
    if part_count == 0 { 0 } else { 8 + 4 * part_count }
}
