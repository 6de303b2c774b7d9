//! The work that no append waits for.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Log;
use super::archive::{self, Outline};
use super::block::BlockPlace;
use super::catalog::LiveSegment;
use super::disk::DiskFile;
use super::writer::Writer;
use crate::StoreError;

/// How long the head stands still before the last batch is marked.
const IDLE_AFTER: Duration = Duration::from_millis(200);
const ARCHIVE_RETRY: Duration = Duration::from_secs(30);
const SCRUB_STRIDE_BYTES: u64 = 1 << 20;
/// A scrub rests this many times as long as it worked.
const SCRUB_REST_FACTOR: u32 = 9;

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    /// Writes zeros ahead of the appends.
    Fill,
    /// Shows that the last batch was synced.
    Mark,
    /// Gives the oldest closed segment its event file.
    Archive,
}

impl Chore {
    pub(super) fn run(self, log: &Log, writer: &Mutex<Writer>) -> Result<(), StoreError> {
        match self {
            Self::Fill => log.filler.fill(&log.folder),
            Self::Mark => writer.lock().prove(u64::MAX),
            Self::Archive => archive_oldest(log).map(drop),
        }
    }
}

/// Wakes a thread. A ring is kept until it is heard.
#[derive(Default)]
pub(super) struct Bell {
    rung: Mutex<bool>,
    condition: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rung.lock() = true;
        self.condition.notify_one();
    }

    /// False when the time ran out.
    fn wait(&self, timeout: Option<Duration>) -> bool {
        let mut rung = self.rung.lock();
        match timeout {
            Some(timeout) => _ = self.condition.wait_while_for(&mut rung, |rung| !*rung, timeout),
            None => self.condition.wait_while(&mut rung, |rung| !*rung),
        }
        std::mem::take(&mut *rung)
    }
}

/// Fills zeros ahead, and marks the last batch once the appends pause.
pub(super) fn run_upkeep(log: &Log, writer: &Mutex<Writer>) {
    let mut watched_head = None;
    loop {
        let rung = log.upkeep.wait(watched_head.map(|_| IDLE_AFTER));
        if log.stopping.load(Ordering::SeqCst) {
            return;
        }
        // The zeros only save time, and an append reports the same fault if it lasts.
        if let Err(error) = Chore::Fill.run(log, writer) {
            tracing::debug!(%error, "cannot prepare the open segment");
        }
        let head = log.catalog.head();
        if rung || watched_head != Some(head) {
            watched_head = Some(head);
            continue;
        }
        watched_head = None;
        if let Err(error) = Chore::Mark.run(log, writer) {
            tracing::warn!(%error, "cannot mark the end of the log");
        }
    }
}

pub(super) fn run_archiver(log: &Log) {
    while !log.stopping.load(Ordering::SeqCst) {
        match archive_oldest(log) {
            Ok(true) => {}
            Ok(false) => _ = log.archiver.wait(None),
            Err(error) => {
                tracing::error!(%error, "cannot copy a closed segment's events; they stay in the segment for now");
                log.archiver.wait(Some(ARCHIVE_RETRY));
            }
        }
    }
}

/// False when no closed segment is waiting.
pub(super) fn archive_oldest(log: &Log) -> Result<bool, StoreError> {
    let _alone = log.archiving.lock();
    let Some(segment) = log.catalog.oldest_closed() else { return Ok(false) };
    log.reserve.refill()?;
    archive::copy(&log.folder, log.manifest.log_id, &segment)?;
    retire_oldest(log);
    Ok(true)
}

/// Gives a closed segment its event file now, with the reserve if need be, because an erasure is about to free more.
pub(super) fn archive_through(log: &Log, first: u64) -> Result<(), StoreError> {
    let is_waiting = |segment: &LiveSegment| segment.first <= first;
    while log.catalog.is_live(first) {
        let _alone = log.archiving.lock();
        let Some(segment) = log.catalog.oldest_closed().filter(is_waiting) else { break };
        let bytes = segment.blocks.iter().map(|place| u64::from(place.length)).sum();
        log.reserve.spend_for(bytes, || archive::copy(&log.folder, log.manifest.log_id, &segment))?;
        retire_oldest(log);
    }
    Ok(())
}

fn retire_oldest(log: &Log) {
    // Older payloads are seldom read. Left in the cache they push the projections out, and make appends fault in
    // fresh memory. The newest closed segment stays, for senders that are a little behind.
    if let Some(previous) = log.catalog.oldest_closed_was_archived()
        && let Ok(file) = log.folder.open(&super::segment::name(previous))
    {
        file.release_cache(0);
    }
}

pub(super) fn scrub(log: &Log) -> Result<(), StoreError> {
    let files = log.catalog.files();
    let mut scrub = Scrub { log, bytes: 0, since: Instant::now() };
    for segment in &files.live {
        scrub.check(&segment.file, &segment.blocks)?;
    }
    for &first in files.archived.iter().take_while(|_| log.check_open().is_ok()) {
        let archive = Outline::open(&log.folder, log.manifest.log_id, first)?.load()?;
        scrub.check(&archive.file, &archive.blocks)?;
    }
    Ok(())
}

struct Scrub<'a> {
    log: &'a Log,
    bytes: u64,
    since: Instant,
}

impl Scrub<'_> {
    fn check(&mut self, file: &DiskFile, blocks: &[BlockPlace]) -> Result<(), StoreError> {
        for place in blocks.iter().take_while(|_| self.log.check_open().is_ok()) {
            place.read_verified(file)?;
            self.bytes += u64::from(place.length);
            if self.bytes >= SCRUB_STRIDE_BYTES {
                thread::sleep(self.since.elapsed() * SCRUB_REST_FACTOR);
                (self.bytes, self.since) = (0, Instant::now());
            }
        }
        Ok(())
    }
}
