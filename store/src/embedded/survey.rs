//! The checks of a start, up to the open segment: every file is there, and they join up.

use std::sync::Arc;

use super::archive::{self, Outline};
use super::catalog::{Files, LiveSegment};
use super::disk::{Folder, UNFINISHED_SUFFIX};
use super::manifest::Manifest;
use super::{holder, segment};
use crate::StoreError;

/// Removes what a crash left: unfinished files, and segments whose parts had already moved to a part file.
pub(super) fn tidy(folder: &Folder) -> Result<(), StoreError> {
    let names = folder.names()?;
    let (archived, moved) = (numbered(&names, archive::SUFFIX), numbered(&names, holder::SUFFIX));
    let is_spent = |first: &u64| archived.binary_search(first).is_ok() && moved.binary_search(first).is_ok();
    let spent = numbered(&names, segment::SUFFIX).into_iter().filter(is_spent).map(segment::name);
    let unfinished = names.iter().filter(|name| name.ends_with(UNFINISHED_SUFFIX)).cloned();
    spent.chain(unfinished).try_for_each(|name| folder.remove(&name))?;
    folder.sync()
}

/// Returns the closed segments, and the first position of the open one.
pub(super) fn survey(folder: &Folder, manifest: &Manifest, verify_bytes: u64) -> Result<(Files, u64), StoreError> {
    let names = folder.names()?;
    let [segments, archived, moved] =
        [segment::SUFFIX, archive::SUFFIX, holder::SUFFIX].map(|suffix| numbered(&names, suffix));
    let has_parts = |first: &u64| segments.binary_search(first).is_ok() || moved.binary_search(first).is_ok();
    // Segments are copied in order, so only the newest can be without an event file.
    let live = &segments[segments.partition_point(|first| Some(first) <= archived.last())..];
    let expect_at = |index: usize, first: u64| {
        if archived.get(index).or(live.first()) == Some(&first) {
            return Ok(());
        }
        let name = if has_parts(&first) { archive::name(first) } else { segment::name(first) };
        Err(folder.damaged(&name, "the file is missing"))
    };
    let Some(&open) = live.last().filter(|&&open| open >= manifest.newest_at_open) else {
        return Err(folder.damaged(&segment::name(manifest.newest_at_open), "the file is missing"));
    };
    expect_at(0, 1)?;

    let mut budget = verify_bytes;
    for (index, &first) in archived.iter().enumerate().rev() {
        let outline = Outline::open(folder, manifest.log_id, first)?;
        expect_at(index + 1, outline.last + 1)?;
        if !has_parts(&first) {
            tracing::error!(
                file = segment::name(first),
                "a file of payloads is missing: put it back, or run `hookledger repair`"
            );
        }
        let affordable = outline.length <= budget;
        budget = budget.saturating_sub(outline.length);
        if affordable {
            outline.load()?.verify()?;
        }
    }

    let closed = live.windows(2).map(|pair| scan_closed(folder, manifest.log_id, pair[0], pair[1]));
    Ok((Files { live: closed.collect::<Result<_, _>>()?, archived }, open))
}

pub(super) fn scan_closed(folder: &Folder, log_id: u64, first: u64, next: u64) -> Result<LiveSegment, StoreError> {
    let file = segment::open(folder, log_id, first)?;
    let scan = segment::scan(&file, log_id, segment::start(first))?;
    if scan.end.head + 1 != next {
        return Err(file.damaged(format!(
            "the sound events end with {} at byte {}, but the next segment present starts with {next}",
            scan.end.head, scan.end.offset
        )));
    }
    let mut segment = LiveSegment::new(first, Arc::new(file));
    segment.extend(&scan.frames);
    Ok(segment)
}

/// The first positions of the files with this suffix, in order.
pub(super) fn numbered(names: &[String], suffix: &str) -> Vec<u64> {
    let numbers = names.iter().filter_map(|name| name.strip_suffix(suffix)?.parse().ok());
    let mut firsts: Vec<u64> = numbers.filter(|&first| first > 0).collect();
    firsts.sort_unstable();
    firsts
}
