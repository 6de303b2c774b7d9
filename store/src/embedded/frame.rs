//! One batch in a segment: a header, a block of events, then the parts. A frame without events is a mark.

use std::io::IoSlice;

use bytes::{Buf, BufMut};

use super::block::{Block, BlockBuilder, BlockPlace};
use super::disk::DiskFile;
use super::header::{CHECKSUM_BYTES, LARGEST_NUMBER, append_checksum, verified};
use super::part::{self, Trailer};
use crate::{AppendError, Entry, MAX_PARTS, PartId, StoreError};

pub(super) const FRAME_MAGIC: &[u8; 4] = b"\xf7HLF";
/// Magic, first position, event count, block length, length of the parts, checksum.
pub(super) const FRAME_HEADER_BYTES: u64 = 4 + 8 + 4 + 4 + 8 + CHECKSUM_BYTES as u64;
/// For one part, and for one batch's lines together. Their lengths are stored in 32 bits.
const MAX_PIECE_BYTES: usize = 1 << 30;

/// Where the next frame goes.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub offset: u64,
    pub head: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub block: BlockPlace,
    pub parts_bytes: u64,
}

impl Frame {
    pub fn new(start: Cursor, count: u32, block_bytes: u32, parts_bytes: u64) -> Frame {
        let offset = start.offset + FRAME_HEADER_BYTES;
        Frame { block: BlockPlace { first: start.head + 1, count, offset, length: block_bytes }, parts_bytes }
    }

    pub fn mark(start: Cursor) -> Frame {
        Frame::new(start, 0, 0, 0)
    }

    /// The checksum covers the log's id and the offset, so that a payload cannot pass for a frame.
    pub fn parse(bytes: &[u8], log_id: u64, offset: u64) -> Option<Frame> {
        let mut fields =
            verified(bytes.get(..FRAME_HEADER_BYTES as usize)?, log_id ^ offset)?.strip_prefix(FRAME_MAGIC)?;
        let start = Cursor { offset, head: fields.get_u64_le().checked_sub(1)? };
        let frame = Frame::new(start, fields.get_u32_le(), fields.get_u32_le(), fields.get_u64_le());
        (frame.block.first.max(frame.parts_bytes) <= LARGEST_NUMBER).then_some(frame)
    }

    pub fn header(self, log_id: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(FRAME_HEADER_BYTES as usize);
        bytes.put_slice(FRAME_MAGIC);
        bytes.put_u64_le(self.block.first);
        bytes.put_u32_le(self.block.count);
        bytes.put_u32_le(self.block.length);
        bytes.put_u64_le(self.parts_bytes);
        append_checksum(&mut bytes, log_id ^ self.start().offset);
        bytes
    }

    pub fn is_mark(self) -> bool {
        self.block.count == 0
    }

    pub fn start(self) -> Cursor {
        Cursor { offset: self.block.offset - FRAME_HEADER_BYTES, head: self.block.first - 1 }
    }

    pub fn end(self) -> Cursor {
        Cursor { offset: self.block.end() + self.parts_bytes, head: self.start().head + u64::from(self.block.count) }
    }
}

/// In a frame, part offsets count from the end of the block.
pub(super) fn read_block(segment: &DiskFile, place: BlockPlace) -> Result<Block, StoreError> {
    place.read(segment, place.end())
}

/// A batch ready to be written. The parts are borrowed, never copied.
pub(super) struct EncodedBatch<'a> {
    pub frame: Frame,
    pub block: Block,
    header: Vec<u8>,
    stored_block: Vec<u8>,
    parts: Vec<(&'a [u8], Trailer)>,
}

impl<'a> EncodedBatch<'a> {
    pub fn new(batch: &'a [Entry], log_id: u64, start: Cursor) -> Result<Self, AppendError> {
        let mut builder = BlockBuilder::new(start.head + 1, checked_block_bytes(batch)?);
        let mut parts = Vec::with_capacity(batch.iter().map(|entry| entry.parts.len()).sum());
        let mut parts_bytes = 0;
        for (position, entry) in (start.head + 1..).zip(batch) {
            builder.push(&entry.line, parts_bytes, entry.parts.iter().map(|bytes| bytes.len() as u32));
            for (slot, bytes) in (0..=u8::MAX).zip(&entry.parts) {
                parts.push((bytes.as_slice(), part::trailer(PartId { position, slot }, bytes)));
                parts_bytes += part::stored_bytes(bytes.len());
            }
        }
        let stored_block = builder.encode();
        let frame = Frame::new(start, batch.len() as u32, stored_block.len() as u32, parts_bytes);
        let block = builder.into_block(frame.block.end());
        Ok(EncodedBatch { frame, block, header: frame.header(log_id), stored_block, parts })
    }

    /// The frame, then zeros that keep room for a mark however full the disk becomes.
    pub fn slices(&self) -> Vec<IoSlice<'_>> {
        let mut slices = Vec::with_capacity(3 + 2 * self.parts.len());
        slices.extend([IoSlice::new(&self.header), IoSlice::new(&self.stored_block)]);
        slices.extend(self.parts.iter().flat_map(|(bytes, trailer)| [IoSlice::new(bytes), IoSlice::new(trailer)]));
        slices.push(IoSlice::new(&[0; FRAME_HEADER_BYTES as usize]));
        slices
    }
}

fn checked_block_bytes(batch: &[Entry]) -> Result<usize, AppendError> {
    if batch.iter().any(|entry| entry.parts.len() > MAX_PARTS) {
        return Err(AppendError::Failed(format!("an event has more than {MAX_PARTS} sealed parts")));
    }
    let block_bytes = batch.iter().map(|entry| BlockBuilder::event_bytes(entry.line.len(), entry.parts.len())).sum();
    let part_lengths = batch.iter().flat_map(|entry| &entry.parts).map(Vec::len);
    if part_lengths.chain([block_bytes]).any(|length| length > MAX_PIECE_BYTES) {
        return Err(AppendError::Failed(format!("a sealed part or a batch's events pass {MAX_PIECE_BYTES} bytes")));
    }
    Ok(block_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    // The zeroed vectors are never touched, so they take no memory.
    #[test]
    fn parts_and_lines_are_limited_at_their_edges() {
        let fits =
            |line, part| checked_block_bytes(&[Entry { line: vec![0; line], parts: vec![vec![0; part]] }]).is_ok();
        assert!(fits(1, MAX_PIECE_BYTES));
        assert!(!fits(1, MAX_PIECE_BYTES + 1));
        let longest_line = MAX_PIECE_BYTES - BlockBuilder::event_bytes(0, 1);
        assert!(fits(longest_line, 1));
        assert!(!fits(longest_line + 1, 1));
    }
}
