//! Makes a damaged log whole again: every sound event keeps its position, and a stand-in takes that of each lost one.
//!
//! A file is copied aside before it is replaced. Each step can be done again after a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::archive::{self, Outline};
use super::block::Block;
use super::checkpoints::CheckpointFile;
use super::disk::{DiskFile, Folder};
use super::frame::Frame;
use super::header::{HEADER_BYTES, Header};
use super::holder::{self, Holder};
use super::keys::{self, KeyFile};
use super::manifest::{self, Manifest};
use super::strays::Aside;
use super::{segment, survey, tail};
use crate::{StoreError, random};

/// What a repair must be told, since the store does not know what events mean.
pub struct RepairOptions<'a> {
    /// The log is known to have been this long, so no position up to here is given out again.
    pub reached: u64,
    /// The line that takes the place of a lost event.
    pub stand_in: &'a dyn Fn(u64) -> Result<Vec<u8>, StoreError>,
}

struct Salvage<'a> {
    folder: &'a Folder,
    log_id: u64,
    options: &'a RepairOptions<'a>,
    aside: Aside<'a>,
}

pub(super) fn salvage(folder: &Folder, options: &RepairOptions<'_>) -> Result<(), StoreError> {
    let lock = Manifest::lock(folder)?;
    let names = folder.names()?;
    let salvage = Salvage { folder, log_id: log_id(folder, &names), options, aside: Aside::new(folder) };
    let outcome = salvage.run(&lock, &names);
    outcome.and(lock.unlock())
}

/// The id that most files give.
fn log_id(folder: &Folder, names: &[String]) -> u64 {
    let mut votes = BTreeMap::<u64, usize>::new();
    for name in names.iter().filter(|name| manifest::is_log_file(name)) {
        if let Some(id) = folder.open(name).ok().as_ref().and_then(Header::log_id) {
            *votes.entry(id).or_default() += 1;
        }
    }
    votes.into_iter().max_by_key(|(_, count)| *count).map_or_else(|| u64::from_le_bytes(random()), |(id, _)| id)
}

/// `None` for damage. Any other error, such as a refused permission, is no reason to give anything up.
fn sound<T>(outcome: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match outcome {
        Err(StoreError::Damaged { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Salvage<'_> {
    fn run(&self, manifest_file: &DiskFile, names: &[String]) -> Result<(), StoreError> {
        let (folder, log_id) = (self.folder, self.log_id);
        let announced = sound(Manifest::read(folder))?.filter(|manifest| manifest.log_id == log_id);
        let announced = announced.map(|manifest| manifest.newest_at_open);
        let signed = sound(CheckpointFile::open(folder, log_id))?.map_or(0, |file| file.largest());
        if sound(KeyFile::open(folder, log_id))?.is_none() {
            self.aside.copy(keys::NAME)?;
            KeyFile::salvage(folder, log_id)?;
        }

        let numbered = [segment::SUFFIX, archive::SUFFIX, holder::SUFFIX].map(|suffix| survey::numbered(names, suffix));
        let mut firsts: BTreeSet<u64> = numbered.into_iter().flatten().chain([1]).chain(announced).collect();
        let mut newest = 1;
        while let Some(first) = firsts.pop_first() {
            newest = first;
            let next = match (self.sound_event_file(first)?, firsts.first()) {
                (Some(next), _) => next,
                (None, Some(&next)) => self.mend_closed(first, next)?,
                (None, None) => match self.mend_open(first, signed.max(self.options.reached))? {
                    Some(next) => next,
                    None => break,
                },
            };
            self.mend_holder(first)?;
            firsts.insert(next);
        }

        CheckpointFile::salvage(folder, log_id, u64::MAX, &self.aside)?;
        if announced.is_none() && manifest_file.length()? > 0 {
            self.aside.copy(manifest::NAME)?;
        }
        if announced != Some(newest) {
            manifest::announce(folder, manifest_file, log_id, newest)?;
        }
        Ok(())
    }

    /// The position after its last event.
    fn sound_event_file(&self, first: u64) -> Result<Option<u64>, StoreError> {
        sound(Outline::open(self.folder, self.log_id, first).and_then(|outline| {
            let next = outline.last + 1;
            outline.load()?.verify().map(|()| next)
        }))
    }

    fn mend_closed(&self, first: u64, next: u64) -> Result<u64, StoreError> {
        match sound(survey::scan_closed(self.folder, self.log_id, first, next))? {
            // It was only waiting for its event file.
            Some(segment) if self.folder.open_if_there(&archive::name(first))?.is_none() => {
                archive::copy(self.folder, self.log_id, &segment)?;
            }
            _ => self.rebuild(first..next, self.sources(first)?)?,
        }
        Ok(next)
    }

    /// Leaves a sound open segment alone. Otherwise closes it, and returns where the next begins.
    fn mend_open(&self, first: u64, reached: u64) -> Result<Option<u64>, StoreError> {
        let scan = segment::open(self.folder, self.log_id, first)
            .and_then(|file| tail::look(&file, self.log_id, segment::start(first)));
        if sound(scan)?.is_some_and(|scan| scan.end.head >= reached) {
            return Ok(None);
        }
        let sources = self.sources(first)?;
        let shown = sources.iter().filter_map(|source| source.frames.last()).map(|frame| frame.end().head);
        let next = match shown.max().filter(|&head| head >= reached) {
            Some(head) => head + 1,
            // The end is gone, so one more stand-in takes the place of whatever came after the last event known of.
            None => reached.max(first - 1) + 2,
        };
        // First, or after a crash the new segment would itself seem lost.
        self.aside.copy(&segment::name(next))?;
        segment::create(self.folder, self.log_id, next)?;
        self.rebuild(first..next, sources).map(|()| Some(next))
    }

    fn sources(&self, first: u64) -> Result<Vec<Source>, StoreError> {
        let mut sources = Vec::new();
        for (name, is_segment) in [(archive::name(first), false), (segment::name(first), true)] {
            if let Some(file) = self.folder.open_if_there(&name)? {
                let frames = tail::frames_in(&file, self.log_id, HEADER_BYTES..file.length()?)?;
                sources.push(Source { file, frames, is_segment });
            }
        }
        Ok(sources)
    }

    /// Writes the event file from whichever of the old one and the segment has each event.
    fn rebuild(&self, positions: Range<u64>, sources: Vec<Source>) -> Result<(), StoreError> {
        let (first, mut has_lost) = (positions.start, false);
        self.aside.copy(&archive::name(first))?;
        archive::write(self.folder, self.log_id, first, |output| {
            let mut position = first;
            while position < positions.end {
                let found = sources.iter().find_map(|source| source.block_with(position).transpose()).transpose()?;
                if let Some(block) = found {
                    let end = block.positions().end.min(positions.end);
                    (position..end).try_for_each(|position| output.copy(&block.event(position)))?;
                    position = end;
                    continue;
                }
                has_lost = true;
                output.push(&(self.options.stand_in)(position)?, 0, std::iter::empty())?;
                position += 1;
            }
            Ok(())
        })?;
        if has_lost { self.move_unnamed_parts_aside(first) } else { Ok(()) }
    }

    /// The parts of lost events must not stay among the others, where no erasure would find them.
    fn move_unnamed_parts_aside(&self, first: u64) -> Result<(), StoreError> {
        let Some(holder) = sound(Holder::open(self.folder, self.log_id, first))?.flatten() else { return Ok(()) };
        [segment::name(first), holder::name(first)].iter().try_for_each(|name| self.aside.copy(name))?;
        let events = Outline::open(self.folder, self.log_id, first)?.load()?;
        holder.rewrite(self.folder, self.log_id, &events, |_| false)?;
        self.folder.sync()?;
        self.folder.remove(&segment::name(first))
    }

    /// An empty segment takes the place of one whose parts cannot be found, so that they read as damaged.
    fn mend_holder(&self, first: u64) -> Result<(), StoreError> {
        if sound(Holder::open(self.folder, self.log_id, first))?.flatten().is_some() {
            return Ok(());
        }
        self.aside.copy(&holder::name(first))?;
        if self.folder.open_if_there(&segment::name(first))?.is_none() {
            segment::create(self.folder, self.log_id, first)?;
        }
        self.folder.remove(&holder::name(first))
    }
}

/// A damaged file, and the frames whose headers are sound.
struct Source {
    file: DiskFile,
    frames: Vec<Frame>,
    is_segment: bool,
}

impl Source {
    fn block_with(&self, position: u64) -> Result<Option<Block>, StoreError> {
        let found = self.frames.get(self.frames.partition_point(|frame| frame.end().head < position));
        let Some(place) = found.map(|frame| frame.block).filter(|place| place.first <= position) else {
            return Ok(None);
        };
        sound(place.read(&self.file, if self.is_segment { place.end() } else { 0 }))
    }
}
