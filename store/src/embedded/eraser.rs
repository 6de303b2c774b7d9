//! Destroys parts and gives their space back.
//!
//! Parts are overwritten where they lie until half of their file is erased. Then the rest is copied to a part file and
//! the old file goes, so that a byte is copied once on average however the erasures come.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::disk::UNFINISHED_SUFFIX;
use super::holder::{self, Holder};
use super::writer::Writer;
use super::{Log, background, part, segment, strays};
use crate::{PartId, StoreError};

/// The open segment is closed early only to give back this much, since each one leaves files behind for good.
const EARLY_CLOSE_BYTES: u64 = 256 << 10;

/// Parts of one segment in order, each with where it was written.
type Doomed = [(PartId, Range<u64>)];

#[derive(Default)]
pub(super) struct Eraser {
    /// A segment whose rewrite may have left a second copy of its parts.
    untidy: Option<u64>,
    /// Segments that there was no room to rewrite.
    put_off: BTreeSet<u64>,
}

impl Eraser {
    pub fn erase(&mut self, log: &Log, writer: &Mutex<Writer>, ids: &[PartId]) -> Result<(), StoreError> {
        let by_segment = log.catalog.locate(ids)?;
        let newest = by_segment.values().flatten().next_back().map(|(id, _)| id.position);
        writer.lock().prove(newest.unwrap_or(0))?;
        self.tidy(log)?;
        let put_off = std::mem::take(&mut self.put_off);
        let mut damage = Ok(());
        for (&first, doomed) in &by_segment {
            match self.give_space_back(log, writer, first, doomed).and_then(|()| overwrite(log, first, doomed)) {
                // The other files can still be erased.
                damaged @ Err(StoreError::Damaged { .. }) => damage = damage.and(damaged),
                erased => erased?,
            }
        }
        damage?;
        for first in put_off.into_iter().filter(|first| !by_segment.contains_key(first)) {
            self.give_space_back(log, writer, first, &[])?;
        }
        match newest {
            Some(newest) if newest >= log.strays_from.load(Ordering::SeqCst) => strays::remove(log, newest),
            _ => Ok(()),
        }
    }

    /// A rewrite that fails is no failure of the erasure, which can overwrite instead.
    fn give_space_back(
        &mut self,
        log: &Log,
        writer: &Mutex<Writer>,
        first: u64,
        doomed: &Doomed,
    ) -> Result<(), StoreError> {
        let Some(holder) = Holder::open(&log.folder, log.manifest.log_id, first)? else { return Ok(()) };
        let erased = holder.erased_bytes() + total(&locate(&holder, doomed));
        let kept = holder.part_bytes(log.catalog.part_bytes(first)?).saturating_sub(erased);
        let least = if log.catalog.is_open(first) { EARLY_CLOSE_BYTES } else { 1 };
        if erased < kept.max(least) {
            return Ok(());
        }
        self.untidy = Some(first);
        let closed = writer.lock().close_segment(first);
        let rewritten = closed.and_then(|()| background::archive_through(log, first)).and_then(|()| {
            let events = log.catalog.archive(first)?;
            let is_doomed = |id| doomed.binary_search_by_key(&id, |(id, _)| *id).is_ok();
            log.reserve.spend_for(kept, || holder.rewrite(&log.folder, log.manifest.log_id, &events, is_doomed))
        });
        match rewritten {
            Ok(()) => {}
            Err(StoreError::Full(_)) => _ = self.put_off.insert(first),
            Err(error) => tracing::warn!(%error, "cannot give back the space of erased payloads"),
        }
        self.tidy(log)
    }

    fn tidy(&mut self, log: &Log) -> Result<(), StoreError> {
        let Some(first) = self.untidy else { return Ok(()) };
        log.catalog.forget_holder(first);
        log.folder.remove(&format!("{}{UNFINISHED_SUFFIX}", holder::name(first)))?;
        if log.folder.open_if_there(&holder::name(first))?.is_some() {
            log.folder.sync()?;
            log.folder.remove(&segment::name(first))?;
        }
        log.folder.sync()?;
        self.untidy = None;
        Ok(())
    }
}

fn overwrite(log: &Log, first: u64, doomed: &Doomed) -> Result<(), StoreError> {
    let Some(holder) = Holder::open(&log.folder, log.manifest.log_id, first)? else { return Ok(()) };
    let ranges = locate(&holder, doomed);
    if ranges.is_empty() {
        return Ok(());
    }
    log.reserve.spend(|| holder.count_erased(total(&ranges)))?;
    log.reserve.spend(|| part::erase(&holder.file, &ranges))
}

fn locate(holder: &Holder, doomed: &Doomed) -> Vec<Range<u64>> {
    doomed.iter().filter_map(|(id, in_segment)| holder.locate(*id, in_segment.clone())).collect()
}

fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}
