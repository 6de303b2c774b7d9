//! Finds events and parts. No lock here is held across a disk operation, so a read never waits for a sync.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::archive::{Archive, Outline};
use super::block::{Block, BlockPlace};
use super::disk::{DiskFile, Folder};
use super::{frame, part, segment};
use crate::cache::Cache;
use crate::{Part, PartId, Record, StoreError};

const CACHED_BLOCK_BYTES: usize = 2 << 20;
/// Of event files and of segments, each.
const CACHED_FILES: usize = 32;

/// A segment that has no event file yet.
#[derive(Clone)]
pub(super) struct LiveSegment {
    pub first: u64,
    pub file: Arc<DiskFile>,
    pub blocks: Vec<BlockPlace>,
}

#[derive(Clone)]
pub(super) struct Files {
    /// The first positions of the segments that have event files. All are older than the live ones.
    pub archived: Vec<u64>,
    /// The last one is open.
    pub live: VecDeque<LiveSegment>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum BlockKey {
    Frame(u64),
    Archived(u64),
}

struct Found {
    block: Arc<Block>,
    segment_first: u64,
    live_file: Option<Arc<DiskFile>>,
}

pub(super) struct Catalog {
    folder: Folder,
    log_id: u64,
    files: RwLock<Files>,
    head: watch::Sender<u64>,
    blocks: Cache<BlockKey, Block>,
    archives: Cache<u64, Archive>,
    segments: Cache<u64, DiskFile>,
}

impl Catalog {
    pub fn new(folder: &Folder, log_id: u64, files: Files) -> Catalog {
        Catalog {
            folder: folder.clone(),
            log_id,
            files: RwLock::new(files),
            head: watch::Sender::new(0),
            blocks: Cache::new(CACHED_BLOCK_BYTES, Block::memory_bytes),
            archives: Cache::new(CACHED_FILES, |_| 1),
            segments: Cache::new(CACHED_FILES, |_| 1),
        }
    }

    pub fn head(&self) -> u64 {
        *self.head.borrow()
    }

    pub fn follow(&self) -> watch::Receiver<u64> {
        self.head.subscribe()
    }

    pub fn files(&self) -> Files {
        self.files.read().clone()
    }

    pub fn add_segment(&self, first: u64, file: Arc<DiskFile>) {
        self.files.write().live.push_back(LiveSegment { first, file, blocks: Vec::new() });
    }

    /// Spares the followers reading back what was just written.
    pub fn remember(&self, block: Block) {
        self.blocks.insert(BlockKey::Frame(block.positions().start), Arc::new(block));
    }

    /// Shows durable frames of the open segment to readers.
    pub fn publish(&self, blocks: &[BlockPlace], head: u64) {
        self.files.write().live.back_mut().expect("a segment is open").blocks.extend_from_slice(blocks);
        self.head.send_if_modified(|current| std::mem::replace(current, head) != head);
    }

    pub fn oldest_closed(&self) -> Option<LiveSegment> {
        let files = self.files.read();
        (files.live.len() > 1).then(|| files.live[0].clone())
    }

    /// Returns the first position of the segment that was archived before it.
    pub fn oldest_closed_was_archived(&self) -> Option<u64> {
        let mut files = self.files.write();
        let (previous, first) = (files.archived.last().copied(), files.live.pop_front().map(|segment| segment.first));
        files.archived.extend(first);
        previous
    }

    pub fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let count = self.head().saturating_sub(after).min(limit as u64);
        let mut records = Vec::with_capacity(count as usize);
        while (records.len() as u64) < count {
            let next = after + 1 + records.len() as u64;
            let block = self.find(next)?.block;
            let positions = next..block.positions().end.min(after + 1 + count);
            records.extend(positions.map(|position| Record { position, line: block.line(position) }));
        }
        Ok(records)
    }

    pub fn part(&self, id: PartId) -> Result<Part, StoreError> {
        let Some((found, range)) = self.find_part(id)? else { return Ok(Part::Missing) };
        let first = found.segment_first;
        let file = match found.live_file {
            Some(file) => file,
            None => self.segments.get_or_load(first, || self.folder.open(&segment::name(first)))?,
        };
        part::read(&file, id, range)
    }

    /// The first position of the part's segment, and the part's bytes in it.
    pub fn locate(&self, id: PartId) -> Result<Option<(u64, Range<u64>)>, StoreError> {
        Ok(self.find_part(id)?.map(|(found, range)| (found.segment_first, range)))
    }

    fn find_part(&self, id: PartId) -> Result<Option<(Found, Range<u64>)>, StoreError> {
        if !(1..=self.head()).contains(&id.position) {
            return Ok(None);
        }
        let found = self.find(id.position)?;
        let range = found.block.event(id.position).parts().nth(id.slot.into());
        Ok(range.map(|range| (found, range)))
    }

    /// `position` is between 1 and the head.
    fn find(&self, position: u64) -> Result<Found, StoreError> {
        let files = self.files.read();
        if let Some(live) = files.live.iter().rfind(|segment| segment.first <= position) {
            let (segment_first, file, place) =
                (live.first, live.file.clone(), BlockPlace::find(&live.blocks, position));
            drop(files);
            let block = self.blocks.get_or_load(BlockKey::Frame(place.first), || frame::read_block(&file, place))?;
            return Ok(Found { block, segment_first, live_file: Some(file) });
        }
        let first = files.archived[files.archived.partition_point(|&first| first <= position) - 1];
        drop(files);
        let archive = self.archives.get_or_load(first, || Outline::open(&self.folder, self.log_id, first)?.load())?;
        let place = BlockPlace::find(&archive.blocks, position);
        let block = self.blocks.get_or_load(BlockKey::Archived(place.first), || archive.read_block(place))?;
        Ok(Found { block, segment_first: first, live_file: None })
    }
}
