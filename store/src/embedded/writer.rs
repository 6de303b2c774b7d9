//! The one appender of the open segment.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::disk::DiskFile;
use super::frame::{Cursor, EncodedBatch, FRAME_HEADER_BYTES, Frame};
use super::header::HEADER_BYTES;
use super::tail::{Tail, TornTail};
use super::{Log, segment};
use crate::{AppendError, Entry, Space, StoreError};

pub(super) struct Writer {
    log: Arc<Log>,
    file: Arc<DiskFile>,
    segment_first: u64,
    /// Everything before this is durable.
    end: Cursor,
    /// The first position of the last batch, while nothing after it shows that it was synced.
    unproven_from: Option<u64>,
    /// A segment whose file has been made, and which must be taken up before anything else is written.
    next_segment: Option<u64>,
}

impl Writer {
    pub fn open(log: Arc<Log>, first: u64) -> Result<(Writer, Option<TornTail>), StoreError> {
        let file = Arc::new(segment::open(&log.folder, log.manifest.log_id, first)?);
        if first != log.manifest.newest_at_open {
            log.reserve.spend(|| log.manifest.announce(&log.folder, first))?;
        }
        log.catalog.add_segment(first, file.clone());
        let end = segment::start(first);
        let mut writer = Writer { log, file, segment_first: first, end, unproven_from: None, next_segment: None };
        let torn = writer.read_tail()?;
        Ok((writer, torn))
    }

    pub fn append(&mut self, expected_head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError> {
        self.settle().map_err(not_landed)?;
        if expected_head != self.end.head {
            return Err(AppendError::Conflict);
        }
        if batch.is_empty() {
            return Ok(());
        }
        if space == Space::Ordinary {
            self.log.reserve.refill().map_err(not_landed)?;
        }
        self.start_segment_if_due().map_err(not_landed)?;

        let encoded = EncodedBatch::new(batch, self.log.manifest.log_id, self.end)?;
        let frame = encoded.frame;
        let range = self.end.offset..frame.end().offset + FRAME_HEADER_BYTES;
        self.commit(range, space, || encoded.slices()).map_err(|error| {
            if self.log.is_in_doubt() { AppendError::Unknown(error.to_string()) } else { not_landed(error) }
        })?;

        self.end = frame.end();
        self.log.catalog.remember(encoded.block);
        self.log.catalog.publish(&[frame], self.end.head);
        let was_idle = self.unproven_from.replace(frame.block.first).is_none();
        let needs_zeros = self.log.reserve.is_whole() && self.log.filler.plan(self.end.offset, self.log.segment_bytes);
        if was_idle || needs_zeros {
            self.log.upkeep.ring();
        }
        Ok(())
    }

    /// Finishes whatever an earlier failure left open. Nothing is written until this succeeds.
    pub fn settle(&mut self) -> Result<(), StoreError> {
        self.log.check_open()?;
        if self.log.is_in_doubt()
            && let Some(torn) = self.read_tail()?
        {
            tracing::warn!(bytes = torn.bytes, saved_as = %torn.saved_as.display(), "set aside a failed append");
        }
        self.take_up_next_segment()
    }

    /// Makes sure that a crash cannot make a torn tail of the batch that holds `position`.
    pub fn prove(&mut self, position: u64) -> Result<(), StoreError> {
        self.settle()?;
        if self.unproven_from.is_some_and(|first| first <= position) { self.mark() } else { Ok(()) }
    }

    /// Starts a new segment, if the one that starts at `first` is still open. It holds at least one event.
    pub fn close_segment(&mut self, first: u64) -> Result<(), StoreError> {
        self.settle()?;
        if self.segment_first != first {
            return Ok(());
        }
        let (log, next) = (&self.log, self.end.head + 1);
        log.reserve.spend(|| segment::create(&log.folder, log.manifest.log_id, next))?;
        log.filler.calm_down();
        self.next_segment = Some(next);
        self.take_up_next_segment()
    }

    /// Marks the end and drops the zeros after it.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        self.prove(self.end.head)?;
        self.log.filler.reset(self.segment_first, self.end.offset);
        self.file.truncate(self.end.offset)?;
        self.file.sync()
    }

    fn mark(&mut self) -> Result<(), StoreError> {
        let mark = Frame::mark(self.end);
        let header = mark.header(self.log.manifest.log_id);
        self.commit(self.end.offset..mark.end().offset, Space::Reserve, || vec![IoSlice::new(&header)])?;
        self.end = mark.end();
        self.unproven_from = None;
        Ok(())
    }

    /// Writes and syncs. After an error, either nothing is left of the write or the log is in doubt.
    fn commit<'a>(
        &self,
        range: Range<u64>,
        space: Space,
        slices: impl Fn() -> Vec<IoSlice<'a>>,
    ) -> Result<(), StoreError> {
        let attempt = || {
            let length_before = self.log.filler.claim(range.clone());
            self.file.write_vectored(range.start, &mut slices()).inspect_err(|_| {
                if self.undo(length_before).is_err() {
                    self.log.in_doubt.store(true, Ordering::SeqCst);
                }
            })
        };
        match space {
            Space::Ordinary => attempt()?,
            Space::HalfOfReserve => self.log.reserve.spend_half(attempt)?,
            Space::Reserve => self.log.reserve.spend(attempt)?,
        }
        self.file.sync().inspect_err(|_| self.log.in_doubt.store(true, Ordering::SeqCst))?;
        // An attempt that could not be undone has now been overwritten by the same bytes.
        self.log.in_doubt.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// Removes what a failed write left, keeping the room for a mark.
    fn undo(&self, length_before: u64) -> Result<(), StoreError> {
        let length = length_before.min(self.end.offset + FRAME_HEADER_BYTES);
        self.log.filler.reset(self.segment_first, length);
        self.file.truncate(length)?;
        let kept = self.end.offset..length;
        if self.file.read(kept.clone())?.iter().any(|&byte| byte != 0) {
            self.file.write_zeros(kept)?;
        }
        self.file.sync()
    }

    fn read_tail(&mut self) -> Result<Option<TornTail>, StoreError> {
        let log = self.log.clone();
        log.filler.pause();
        let tail = Tail { folder: &log.folder, reserve: &log.reserve, file: &self.file, log_id: log.manifest.log_id };
        let recovered = tail.recover(self.end);
        log.strays_from.store(0, Ordering::SeqCst);
        let (scan, torn) = recovered?;
        log.filler.reset(self.segment_first, self.file.length()?);
        self.end = scan.end;
        log.catalog.publish(&scan.frames, self.end.head);
        log.in_doubt.store(false, Ordering::SeqCst);

        let is_proven = self.end.offset == HEADER_BYTES || scan.last.is_some_and(Frame::is_mark);
        self.unproven_from = (!is_proven).then_some(self.segment_first);
        match if is_proven { Ok(()) } else { self.mark() } {
            // A full disk must not keep the log shut. Whatever needs the mark asks for it again.
            Err(StoreError::Full(_)) if !log.is_in_doubt() => Ok(torn),
            outcome => outcome.map(|()| torn),
        }
    }

    fn start_segment_if_due(&mut self) -> Result<(), StoreError> {
        let first = self.end.head + 1;
        if self.end.offset < self.log.segment_bytes || first == self.segment_first {
            return Ok(());
        }
        match segment::create(&self.log.folder, self.log.manifest.log_id, first) {
            Ok(()) => self.next_segment = Some(first),
            // The open segment can go on, with the reserve if need be.
            Err(StoreError::Full(_)) => {}
            Err(error) => return Err(error),
        }
        self.take_up_next_segment()
    }

    fn take_up_next_segment(&mut self) -> Result<(), StoreError> {
        let Some(first) = self.next_segment else { return Ok(()) };
        let log = &self.log;
        let file = Arc::new(segment::open(&log.folder, log.manifest.log_id, first)?);
        log.reserve.spend(|| log.manifest.announce(&log.folder, first))?;
        log.catalog.add_segment(first, file.clone());
        log.filler.reset(first, HEADER_BYTES);
        log.archiver.ring();
        self.file = file;
        self.segment_first = first;
        self.end = segment::start(first);
        self.unproven_from = None;
        self.next_segment = None;
        Ok(())
    }
}

fn not_landed(error: StoreError) -> AppendError {
    match error {
        StoreError::Full(_) => AppendError::Full,
        error => AppendError::Failed(error.to_string()),
    }
}
