//! Keeps zeros ahead of the appends. Syncing into written blocks needs no commit of the file system's journal.

use std::ops::Range;

use parking_lot::{Mutex, MutexGuard};

use super::disk::{DiskFile, Folder, ZEROS_BYTES};
use super::segment;
use crate::StoreError;

const MIN_AHEAD_BYTES: u64 = 64 << 10;
const MAX_AHEAD_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Filler {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    segment_first: u64,
    /// The file below this is written or being written, and zeros never go there.
    length: u64,
    target: u64,
    /// By this process. The zeros run as far ahead as this, so a quiet ledger stays small.
    appended_bytes: u64,
}

impl Filler {
    /// Points at a segment of this length, and stops filling until the next claim.
    pub fn reset(&self, segment_first: u64, length: u64) {
        let mut state = self.state.lock();
        *state = State { segment_first, length, target: 0, ..*state };
    }

    /// Starts again from the few zeros that a quiet ledger has.
    pub fn calm_down(&self) {
        self.state.lock().appended_bytes = 0;
    }

    pub fn pause(&self) {
        self.state.lock().target = 0;
    }

    /// Keeps zeros out of a range that is about to be written. Returns the file's length before.
    pub fn claim(&self, range: Range<u64>) -> u64 {
        let mut state = self.state.lock();
        state.appended_bytes += range.end - range.start;
        let before = state.length;
        state.length = before.max(range.end);
        before
    }

    /// True when the zeros after `end` are running out and [`Filler::fill`] has work.
    pub fn plan(&self, end: u64, segment_bytes: u64) -> bool {
        let mut state = self.state.lock();
        let ahead = state.appended_bytes.clamp(MIN_AHEAD_BYTES, MAX_AHEAD_BYTES);
        let planned = state.length.max(state.target);
        let running_out = planned < (end + ahead / 2).min(segment_bytes);
        if running_out {
            state.target = (end + ahead).min(segment_bytes);
        }
        running_out
    }

    pub fn fill(&self, folder: &Folder) -> Result<(), StoreError> {
        let first = match &*self.state.lock() {
            state if state.length < state.target => state.segment_first,
            _ => return Ok(()),
        };
        let file = folder.open(&segment::name(first))?;
        while self.fill_piece(&file, first).inspect_err(|_| self.pause())? {}
        file.sync()
    }

    fn fill_piece(&self, file: &DiskFile, first: u64) -> Result<bool, StoreError> {
        let mut state = self.state.lock();
        if state.segment_first != first || state.length >= state.target {
            return Ok(false);
        }
        let end = state.target.min((state.length + 1).next_multiple_of(ZEROS_BYTES));
        file.write_zeros(state.length..end)?;
        state.length = end;
        MutexGuard::unlock_fair(state);
        Ok(true)
    }
}
