//! An event file: the permanent copy of a closed segment's events, as frames without parts followed by their index.

use bytes::{Buf, BufMut};

use super::block::{Block, BlockBuilder, BlockPlace, Event};
use super::catalog::LiveSegment;
use super::disk::{DiskFile, Folder};
use super::frame::{self, Cursor, FRAME_HEADER_BYTES, Frame};
use super::header::{HEADER_BYTES, Header, LARGEST_NUMBER, Magic, append_checksum, verified};
use super::part;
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
        if found != first || last < first {
            return Err(file.damaged(format!("the file starts at event {found} and ends at {last}")));
        }
        match file.length()? {
            actual if actual == length => Ok(Outline { file, first, index_offset, last, length }),
            actual => Err(file.damaged(format!("the file has {actual} bytes and was written with {length}"))),
        }
    }

    pub fn load(self) -> Result<Archive, StoreError> {
        let index = self.file.read(self.index_offset..self.length)?;
        let index = verified(&index, self.first).ok_or_else(|| self.file.damaged("the index fails its checksum"))?;
        let (part_bytes, blocks) =
            self.parse(index).ok_or_else(|| self.file.damaged("the index does not fit the file"))?;
        Ok(Archive { blocks, file: self.file, part_bytes })
    }

    /// None unless the blocks hold each of the file's events once.
    fn parse(&self, mut index: &[u8]) -> Option<(u64, Vec<BlockPlace>)> {
        let part_bytes = index.try_get_u64_le().ok().filter(|bytes| *bytes <= LARGEST_NUMBER)?;
        let mut entries =
            index.chunks_exact(INDEX_ENTRY_BYTES).map(|mut entry| (entry.get_u64_le(), entry.get_u32_le())).peekable();
        let (mut blocks, mut end) = (Vec::with_capacity(entries.len()), HEADER_BYTES);
        while let Some((first, length)) = entries.next() {
            let next = entries.peek().map_or(self.last + 1, |(next, _)| *next);
            let count = u32::try_from(next.checked_sub(first)?).ok().filter(|count| *count > 0)?;
            let place = BlockPlace { first, count, offset: end + FRAME_HEADER_BYTES, length };
            end = place.end();
            blocks.push(place);
        }
        (blocks.first()?.first == self.first).then_some((part_bytes, blocks))
    }
}

pub(super) struct Archive {
    pub file: DiskFile,
    pub blocks: Vec<BlockPlace>,
    /// What the parts took in the segment.
    pub part_bytes: u64,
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

/// Copies the events of a closed segment.
pub(super) fn copy(folder: &Folder, log_id: u64, segment: &LiveSegment) -> Result<(), StoreError> {
    write(folder, log_id, segment.first, |output| {
        segment.blocks.iter().try_for_each(|&place| {
            let block = frame::read_block(&segment.file, place)?;
            block.positions().try_for_each(|position| output.copy(&block.event(position)))
        })
    })
}

/// `fill` gives at least one event. The file appears whole or not at all.
pub(super) fn write(
    folder: &Folder,
    log_id: u64,
    first: u64,
    fill: impl FnOnce(&mut Output<'_>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    folder.put(&name(first), |file| {
        let builder = new_builder(first);
        let mut output = Output { file, log_id, offset: HEADER_BYTES, entries: Vec::new(), builder, part_bytes: 0 };
        fill(&mut output)?;
        output.finish_block()?;
        let Output { offset, entries, builder, part_bytes, .. } = output;
        let mut index = [&part_bytes.to_le_bytes(), entries.as_slice()].concat();
        append_checksum(&mut index, first);
        file.write(offset, &index)?;
        let last = builder.positions().end - 1;
        Header { log_id, fields: [first, last, offset, offset + index.len() as u64] }.write(file, MAGIC)
    })?;
    folder.sync()
}

pub(super) struct Output<'a> {
    file: &'a DiskFile,
    log_id: u64,
    offset: u64,
    entries: Vec<u8>,
    builder: BlockBuilder,
    part_bytes: u64,
}

impl Output<'_> {
    pub fn copy(&mut self, event: &Event<'_>) -> Result<(), StoreError> {
        self.part_bytes += event.part_lengths().map(|length| part::stored_bytes(length as usize)).sum::<u64>();
        self.push(event.line, event.parts_offset, event.part_lengths())
    }

    pub fn push(
        &mut self,
        line: &[u8],
        parts_offset: u64,
        part_lengths: impl ExactSizeIterator<Item = u32>,
    ) -> Result<(), StoreError> {
        if self.builder.plain_bytes() >= BLOCK_BYTES {
            self.finish_block()?;
        }
        self.builder.push(line, parts_offset, part_lengths);
        Ok(())
    }

    /// Only a repair reads the frame's header: it finds the blocks without the index.
    fn finish_block(&mut self) -> Result<(), StoreError> {
        let stored = self.builder.encode();
        let positions = self.builder.positions();
        let start = Cursor { offset: self.offset, head: positions.start - 1 };
        let frame = Frame::new(start, (positions.end - positions.start) as u32, stored.len() as u32, 0);
        self.file.write(self.offset, &[frame.header(self.log_id), stored].concat())?;
        self.offset = frame.end().offset;
        self.entries.put_u64_le(positions.start);
        self.entries.put_u32_le(frame.block.length);
        self.builder = new_builder(positions.end);
        Ok(())
    }
}

fn new_builder(first: u64) -> BlockBuilder {
    BlockBuilder::new(first, 2 * BLOCK_BYTES)
}
