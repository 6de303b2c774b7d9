//! Removing the objects of batches that can no longer land: those whose first position another batch has taken.
//!
//! No clock is involved, so a node may be paused between its objects and its events for any time.

use futures_util::{StreamExt, TryStreamExt, stream};
use hookledger_store::StoreError;

use crate::event::{Batch, LINES_SUFFIX, POSITIONS_PER_FOLDER, folder_of, sortable};
use crate::log::Log;
use crate::objects::REQUESTS_AT_ONCE;

const OBJECTS_PER_STEP: usize = 1000;
/// An object may arrive after its position was looked at. So one sweep in this many goes on round the whole log.
const SWEEPS_PER_OLD_STEP: u64 = 30;

/// Each is a position up to which the objects have been looked at.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    recent: u64,
    old: u64,
    sweeps: u64,
}

pub(crate) async fn sweep(log: &Log, progress: Option<Progress>) -> Result<Progress, StoreError> {
    let head = log.head().await?;
    // Beginning anywhere gives all of a long log its share, however often nodes restart.
    let mut progress = progress.unwrap_or_else(|| Progress {
        recent: head.saturating_sub(POSITIONS_PER_FOLDER),
        old: fastrand::u64(..=head),
        sweeps: 0,
    });
    progress.sweeps += 1;
    progress.recent = step(log, progress.recent, head).await?;
    if progress.sweeps.is_multiple_of(SWEEPS_PER_OLD_STEP) {
        progress.old = step(log, if progress.old < head { progress.old } else { 0 }, head).await?;
    }
    Ok(progress)
}

/// Looks at some of the batches that begin after `after`, and returns how far it came.
async fn step(log: &Log, after: u64, head: u64) -> Result<u64, StoreError> {
    if after >= head {
        return Ok(after);
    }
    let folder = folder_of(after + 1);
    let names = log.objects.list(&folder, &sortable(after + 1)).await?;
    let mut objects: Vec<_> = names.iter().filter_map(|name| Some((Batch::of_file(name)?, name))).collect();
    let folder_end = ((after + 1) / POSITIONS_PER_FOLDER + 1) * POSITIONS_PER_FOLDER - 1;
    let end = objects.get(OBJECTS_PER_STEP).map_or(folder_end, |(batch, _)| batch.first.min(folder_end)).min(head);
    objects.retain(|(batch, _)| batch.first <= end);

    let firsts = log.events_at(objects.iter().map(|(batch, _)| batch.first).collect()).await?;
    // The head is only ever at the end of a whole batch, so the lines of those up to it have served.
    objects.retain(|(batch, name)| {
        firsts.get(&batch.first).is_some_and(|event| event.id != batch.id || name.contains(LINES_SUFFIX))
    });
    let folder = &folder;
    let remove = |(_, name)| async move { log.objects.remove(&format!("{folder}/{name}")).await };
    stream::iter(objects).map(remove).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    Ok(end)
}
