//! An event file: the permanent copy of a closed segment's events, as blocks followed by their index.

use bytes::{Buf, BufMut};

use super::block::{Block, BlockBuilder, BlockPlace};
use super::disk::{DiskFile, Folder};
use super::frame;
use super::header::{HEADER_BYTES, Header, Magic, append_checksum, verified};
use crate::StoreError;

pub(super) const SUFFIX: &str = ".events";
const MAGIC: &Magic = b"HLEVENTS";
/// Before compression. Reading one event costs decompressing this much.
const BLOCK_BYTES: usize = 32 << 10;
/// First position and stored length.
const INDEX_ENTRY_BYTES: usize = 8 + 4;

pub(super) fn name(first: u64) -> String {
    format!("{first:020}{SUFFIX}")
}

/// An event file of which the header and the size have been checked.
pub(super) struct Outline {
    file: DiskFile,
    first: u64,
    index_offset: u64,
    pub last: u64,
    pub length: u64,
}

impl Outline {
    pub fn open(folder: &Folder, log_id: u64, first: u64) -> Result<Outline, StoreError> {
        let file = folder.open(&name(first))?;
        let [found, last, index_offset, length] = Header::read_fields(&file, MAGIC, log_id)?;
        if found != first {
            return Err(file.damaged(format!("the file starts at event {found}")));
        }
        match file.length()? {
            actual if actual == length => Ok(Outline { file, first, index_offset, last, length }),
            actual => Err(file.damaged(format!("the file has {actual} bytes and was written with {length}"))),
        }
    }

    pub fn load(self) -> Result<Archive, StoreError> {
        let index = self.file.read(self.index_offset..self.length)?;
        let entries = verified(&index, self.first).ok_or_else(|| self.file.damaged("the index fails its checksum"))?;
        let mut offset = HEADER_BYTES;
        let blocks = entries.chunks_exact(INDEX_ENTRY_BYTES).map(|mut entry| {
            let place = BlockPlace { first: entry.get_u64_le(), offset, length: entry.get_u32_le() };
            offset = place.end();
            place
        });
        Ok(Archive { blocks: blocks.collect(), file: self.file })
    }
}

pub(super) struct Archive {
    pub file: DiskFile,
    pub blocks: Vec<BlockPlace>,
}

impl Archive {
    /// In an event file, part offsets count from the start of the segment.
    pub fn read_block(&self, place: BlockPlace) -> Result<Block, StoreError> {
        place.read(&self.file, 0)
    }

    pub fn verify(&self) -> Result<(), StoreError> {
        self.blocks.iter().try_for_each(|place| place.read_verified(&self.file).map(drop))
    }
}

/// Copies the events of a closed segment, which has at least one frame. The file appears whole or not at all.
pub(super) fn write(folder: &Folder, log_id: u64, segment: &DiskFile, frames: &[BlockPlace]) -> Result<(), StoreError> {
    let first = frames[0].first;
    folder.put(&name(first), |file| {
        let mut output = Output { file, offset: HEADER_BYTES, index: Vec::new(), builder: new_builder(first) };
        for &place in frames {
            let block = frame::read_block(segment, place)?;
            for event in block.positions().map(|position| block.event(position)) {
                if output.builder.plain_bytes() >= BLOCK_BYTES {
                    output.finish_block()?;
                }
                output.builder.push(event.line, event.parts_offset, event.part_lengths());
            }
        }
        output.finish_block()?;
        let Output { offset, mut index, builder, .. } = output;
        append_checksum(&mut index, first);
        file.write(offset, &index)?;
        let last = builder.positions().end - 1;
        Header { log_id, fields: [first, last, offset, offset + index.len() as u64] }.write(file, MAGIC)
    })?;
    folder.sync()
}

struct Output<'a> {
    file: &'a DiskFile,
    offset: u64,
    index: Vec<u8>,
    builder: BlockBuilder,
}

impl Output<'_> {
    fn finish_block(&mut self) -> Result<(), StoreError> {
        let stored = self.builder.encode();
        let positions = self.builder.positions();
        self.file.write(self.offset, &stored)?;
        self.offset += stored.len() as u64;
        self.index.put_u64_le(positions.start);
        self.index.put_u32_le(stored.len() as u32);
        self.builder = new_builder(positions.end);
        Ok(())
    }
}

fn new_builder(first: u64) -> BlockBuilder {
    BlockBuilder::new(first, 2 * BLOCK_BYTES)
}
