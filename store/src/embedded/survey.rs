//! The checks of a start, up to the open segment: every file is there, and they join up.

use std::sync::Arc;

use super::archive::{self, Outline};
use super::catalog::{Files, LiveSegment};
use super::disk::{Folder, UNFINISHED_SUFFIX};
use super::manifest::Manifest;
use super::segment;
use crate::StoreError;

/// Returns the closed segments, and the first position of the open one.
pub(super) fn survey(folder: &Folder, manifest: &Manifest, verify_bytes: u64) -> Result<(Files, u64), StoreError> {
    let names = folder.names()?;
    names.iter().filter(|name| name.ends_with(UNFINISHED_SUFFIX)).for_each(|name| folder.discard(name));
    let segments = numbered(&names, segment::SUFFIX);
    let archived = numbered(&names, archive::SUFFIX);

    let ends = [1, manifest.newest_at_open];
    if let Some(first) = archived.iter().chain(&ends).find(|first| segments.binary_search(first).is_err()) {
        return Err(folder.damaged(&segment::name(*first), "the file is missing"));
    }
    // Segments are copied in order, so only the newest can be without an event file.
    if let Some((first, _)) = segments.iter().zip(&archived).find(|(segment, archive)| segment != archive) {
        return Err(folder.damaged(&archive::name(*first), "the file is missing"));
    }

    let mut budget = verify_bytes;
    for (index, &first) in archived.iter().enumerate().rev() {
        let outline = Outline::open(folder, manifest.log_id, first)?;
        if segments.get(index + 1) != Some(&(outline.last + 1)) {
            return Err(folder.damaged(&segment::name(outline.last + 1), "the file is missing"));
        }
        let affordable = outline.length <= budget;
        budget = budget.saturating_sub(outline.length);
        if affordable {
            outline.load()?.verify()?;
        }
    }

    let closed = segments[archived.len()..].windows(2);
    let live = closed.map(|pair| scan_closed(folder, manifest.log_id, pair[0], pair[1])).collect::<Result<_, _>>()?;
    Ok((Files { archived, live }, segments[segments.len() - 1]))
}

fn scan_closed(folder: &Folder, log_id: u64, first: u64, next: u64) -> Result<LiveSegment, StoreError> {
    let file = segment::open(folder, log_id, first)?;
    let scan = segment::scan(&file, log_id, segment::start(first))?;
    if scan.end.head + 1 != next {
        return Err(file.damaged(format!(
            "the sound events end with {} at byte {}, but the next segment present starts with {next}",
            scan.end.head, scan.end.offset
        )));
    }
    Ok(LiveSegment { first, file: Arc::new(file), blocks: scan.blocks })
}

/// The first positions of the files with this suffix, in order.
fn numbered(names: &[String], suffix: &str) -> Vec<u64> {
    let numbers = names.iter().filter_map(|name| name.strip_suffix(suffix)?.parse().ok());
    let mut firsts: Vec<u64> = numbers.filter(|&first| first > 0).collect();
    firsts.sort_unstable();
    firsts
}
