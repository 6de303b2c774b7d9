//! Finds events and parts. No lock here is held across a write, so a read never waits for a sync.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::archive::{Archive, Outline};
use super::block::{Block, BlockPlace};
use super::disk::{DiskFile, Folder};
use super::frame::{self, Frame};
use super::holder::Holder;
use super::part;
use crate::cache::Cache;
use crate::{Part, PartId, Record, StoreError};

const CACHED_BLOCK_BYTES: usize = 2 << 20;
/// Of event files and of segments, each.
const CACHED_FILES: usize = 32;
/// A part file whose index has this many entries counts as one more file.
const ENTRIES_PER_FILE: usize = 16 << 10;
/// A call for more parts than this is a scan, and what it reads is not cached.
const FEW_PARTS: usize = 8;

/// Parts by the first position of their segment, in order, each with where it was written.
pub(super) type BySegment = BTreeMap<u64, Vec<(PartId, Range<u64>)>>;

/// A segment that has no event file yet.
#[derive(Clone)]
pub(super) struct LiveSegment {
    pub first: u64,
    pub file: Arc<DiskFile>,
    pub blocks: Vec<BlockPlace>,
    part_bytes: u64,
}

impl LiveSegment {
    pub fn new(first: u64, file: Arc<DiskFile>) -> LiveSegment {
        LiveSegment { first, file, blocks: Vec::new(), part_bytes: 0 }
    }

    pub fn extend(&mut self, frames: &[Frame]) {
        self.blocks.extend(frames.iter().map(|frame| frame.block));
        self.part_bytes += frames.iter().map(|frame| frame.parts_bytes).sum::<u64>();
    }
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
    holders: Cache<u64, Holder>,
    /// Shared while a holder is loaded, so that one that has been replaced cannot slip back into the cache.
    loading: RwLock<()>,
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
            holders: Cache::new(CACHED_FILES, |holder| (1 + holder.listed() / ENTRIES_PER_FILE).min(CACHED_FILES / 2)),
            loading: RwLock::default(),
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
        self.files.write().live.push_back(LiveSegment::new(first, file));
    }

    /// Spares the followers reading back what was just written.
    pub fn remember(&self, block: Block) {
        self.blocks.insert(BlockKey::Frame(block.positions().start), Arc::new(block));
    }

    /// Shows durable frames of the open segment to readers.
    pub fn publish(&self, frames: &[Frame], head: u64) {
        self.files.write().live.back_mut().expect("a segment is open").extend(frames);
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

    pub fn is_open(&self, first: u64) -> bool {
        self.files.read().live.back().is_some_and(|segment| segment.first == first)
    }

    pub fn is_live(&self, first: u64) -> bool {
        self.files.read().live.iter().any(|segment| segment.first == first)
    }

    /// What the parts of a segment took when they were written.
    pub fn part_bytes(&self, first: u64) -> Result<u64, StoreError> {
        let live = self.files.read().live.iter().find(|segment| segment.first == first).map(|live| live.part_bytes);
        live.map_or_else(|| self.archive(first).map(|archive| archive.part_bytes), Ok)
    }

    pub fn archive(&self, first: u64) -> Result<Arc<Archive>, StoreError> {
        self.archives.get_or_load(first, || Outline::open(&self.folder, self.log_id, first)?.load())
    }

    /// The segment's parts may have moved.
    pub fn forget_holder(&self, first: u64) {
        drop(self.loading.write());
        self.holders.remove(first);
    }

    /// Damage ends the records early, and is the error of the call that starts at it.
    pub fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let count = self.head().saturating_sub(after).min(limit as u64);
        let mut records = Vec::with_capacity(count as usize);
        while (records.len() as u64) < count {
            let next = after + 1 + records.len() as u64;
            // Only the first block is cached, so that a scan leaves the cache to the work in progress.
            let block = match self.find(next, records.is_empty()) {
                Err(_) if !records.is_empty() => break,
                found => found?.block,
            };
            let positions = next..block.positions().end.min(after + 1 + count);
            records.extend(positions.map(|position| Record { position, line: block.line(position) }));
        }
        Ok(records)
    }

    pub fn part(&self, id: PartId) -> Result<Part, StoreError> {
        match Finder::new(self, 1).place(id)? {
            Place::At(file, range) => part::read(&file, id, range),
            Place::Nowhere(part) => Ok(part),
        }
    }

    /// Reads in the order of the log, since a search asks for the newest first and a disk reads ahead only forwards.
    pub fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        let mut asked: Vec<_> = ids.iter().copied().zip(0..ids.len()).collect();
        asked.sort_unstable();
        let (ascending, places): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let mut parts = vec![Ok(Part::Missing); ids.len()];
        places.into_iter().zip(self.ascending_parts(&ascending)).for_each(|(place, part)| parts[place] = part);
        parts
    }

    /// Reads each run of neighbours with one system call.
    fn ascending_parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        let mut finder = Finder::new(self, ids.len());
        let mut places = ids.iter().map(|&id| (id, finder.place(id))).peekable();
        let mut parts = Vec::with_capacity(ids.len());
        while let Some((id, place)) = places.next() {
            match place {
                Ok(Place::At(file, mut run)) => {
                    let mut members = vec![(id, run.clone())];
                    while let Some((id, Ok(Place::At(_, next)))) = places.next_if(|(_, place)| {
                        matches!(place, Ok(Place::At(other, next)) if Arc::ptr_eq(&file, other) && part::joins(&run, next))
                    }) {
                        run.end = next.end;
                        members.push((id, next));
                    }
                    part::read_run(&file, run, members, &mut parts);
                }
                Ok(Place::Nowhere(part)) => parts.push(Ok(part)),
                Err(error) => parts.push(Err(error)),
            }
        }
        parts
    }

    /// Passes over ids that name nothing.
    pub fn locate(&self, ids: &[PartId]) -> Result<BySegment, StoreError> {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        ids.dedup();
        let (mut finder, mut by_segment) = (Finder::new(self, ids.len()), BySegment::new());
        for id in ids {
            if let Some((first, range)) = finder.as_written(id)? {
                by_segment.entry(first).or_default().push((id, range));
            }
        }
        Ok(by_segment)
    }

    /// `position` is between 1 and the head.
    fn find(&self, position: u64, is_cached: bool) -> Result<Found, StoreError> {
        let block = |key, load: &dyn Fn() -> Result<Block, StoreError>| match is_cached {
            true => self.blocks.get_or_load(key, load),
            false => self.blocks.peek(key).map_or_else(|| load().map(Arc::new), Ok),
        };
        let files = self.files.read();
        if let Some(live) = files.live.iter().rfind(|segment| segment.first <= position) {
            let (segment_first, file, place) =
                (live.first, live.file.clone(), BlockPlace::find(&live.blocks, position));
            drop(files);
            let block = block(BlockKey::Frame(place.first), &|| frame::read_block(&file, place))?;
            return Ok(Found { block, segment_first, live_file: Some(file) });
        }
        let first = files.archived[files.archived.partition_point(|&first| first <= position) - 1];
        drop(files);
        let archive = self.archive(first)?;
        let place = BlockPlace::find(&archive.blocks, position);
        let block = block(BlockKey::Archived(place.first), &|| archive.read_block(place))?;
        Ok(Found { block, segment_first: first, live_file: None })
    }

    fn holder(&self, first: u64, id: PartId) -> Result<Arc<Holder>, StoreError> {
        let _loading = self.loading.read();
        self.holders.get_or_load(first, || match Holder::open(&self.folder, self.log_id, first) {
            Ok(Some(holder)) => Ok(holder),
            Ok(None) | Err(StoreError::Damaged { .. }) => Err(StoreError::DamagedPart(id)),
            Err(error) => Err(error),
        })
    }
}

enum Place {
    At(Arc<DiskFile>, Range<u64>),
    Nowhere(Part),
}

/// Finds parts one after another, keeping the last one's block at hand.
struct Finder<'a> {
    catalog: &'a Catalog,
    is_cached: bool,
    last: Option<Found>,
}

impl<'a> Finder<'a> {
    fn new(catalog: &'a Catalog, count: usize) -> Self {
        Finder { catalog, is_cached: count <= FEW_PARTS, last: None }
    }

    /// The first position of the part's segment, and the part's bytes in it.
    fn as_written(&mut self, id: PartId) -> Result<Option<(u64, Range<u64>)>, StoreError> {
        let found = match self.last.take().filter(|last| last.block.positions().contains(&id.position)) {
            Some(last) => last,
            None if (1..=self.catalog.head()).contains(&id.position) => {
                self.catalog.find(id.position, self.is_cached)?
            }
            None => return Ok(None),
        };
        let found = self.last.insert(found);
        Ok(found.block.event(id.position).parts().nth(id.slot.into()).map(|range| (found.segment_first, range)))
    }

    fn place(&mut self, id: PartId) -> Result<Place, StoreError> {
        let Some((first, range)) = self.as_written(id)? else { return Ok(Place::Nowhere(Part::Missing)) };
        if let Some(file) = self.last.as_ref().and_then(|last| last.live_file.clone()) {
            return Ok(Place::At(file, range));
        }
        let holder = self.catalog.holder(first, id)?;
        Ok(holder.locate(id, range).map_or(Place::Nowhere(Part::Erased), |range| Place::At(holder.file.clone(), range)))
    }
}
