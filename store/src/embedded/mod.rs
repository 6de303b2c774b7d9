//! The store in a local folder.
//!
//! A batch is one frame in the open segment, written once and synced once. When a segment closes, its events are
//! copied to a permanent event file, after which only its sealed parts matter.

mod archive;
mod background;
mod block;
mod catalog;
mod checkpoints;
mod disk;
mod eraser;
mod filler;
mod frame;
mod header;
mod holder;
mod keys;
mod manifest;
mod part;
mod repair;
mod reserve;
mod salvage;
mod segment;
mod snapshot;
mod strays;
mod survey;
mod tail;
mod volume;
mod writer;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use self::background::Bell;
pub use self::background::Chore;
use self::catalog::Catalog;
use self::checkpoints::CheckpointFile;
use self::disk::{DiskFile, Folder};
pub use self::disk::{FaultHook, Operation};
use self::eraser::Eraser;
use self::filler::Filler;
use self::keys::KeyFile;
use self::manifest::Manifest;
use self::reserve::Reserve;
pub use self::salvage::RepairOptions;
pub use self::snapshot::EmbeddedSnapshot;
pub use self::tail::TornTail;
use self::volume::FileSystem;
pub use self::volume::{Access, Volume, VolumeFile};
use self::writer::Writer;
use crate::{AppendError, Entry, KeyId, Part, PartId, Record, Space, Store, StoreError, StoredCheckpoint};

/// While this file is there, only a repair opens the log, so that no loss goes unrecorded.
const UNDER_REPAIR: &str = "under-repair";

#[derive(Clone)]
pub struct EmbeddedOptions {
    /// A segment takes no more batches once it has this size.
    pub segment_bytes: u64,
    /// Disk space kept back for [`Space::Reserve`].
    pub reserve_bytes: u64,
    /// How much of the newest event files a start reads in full.
    pub verify_bytes: u64,
    /// Lets tests fail or watch the disk.
    pub fault_hook: Option<FaultHook>,
    pub volume: Arc<dyn Volume>,
    /// Without them the caller chooses when each [`Chore`] is done.
    pub has_threads: bool,
}

impl Default for EmbeddedOptions {
    fn default() -> Self {
        EmbeddedOptions {
            segment_bytes: 64 << 20,
            reserve_bytes: 16 << 20,
            verify_bytes: 64 << 20,
            fault_hook: None,
            volume: Arc::new(FileSystem),
            has_threads: true,
        }
    }
}

/// What a start found and put right.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    pub torn_tail: Option<TornTail>,
}

/// Dropping it without [`Store::close`] leaves the files as a crash would.
pub struct EmbeddedStore {
    log: Arc<Log>,
    writer: Arc<Mutex<Writer>>,
    keys: KeyFile,
    checkpoints: CheckpointFile,
    eraser: Mutex<Eraser>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Shared by changes made beside the writer, so that closing waits for them.
    changing: RwLock<()>,
}

/// What the writer, the readers and the background threads share.
struct Log {
    folder: Folder,
    manifest: Manifest,
    catalog: Catalog,
    reserve: Reserve,
    filler: Filler,
    segment_bytes: u64,
    upkeep: Bell,
    archiver: Bell,
    /// Held while an event file is written.
    archiving: Mutex<()>,
    /// An erasure at this position or after may have set-aside files to remove.
    strays_from: AtomicU64,
    /// What follows the durable head on disk is unknown, and must be read again.
    in_doubt: AtomicBool,
    stopping: AtomicBool,
    closed: AtomicBool,
}

impl Log {
    fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(Ordering::SeqCst)
    }

    fn check_open(&self) -> Result<(), StoreError> {
        if self.closed.load(Ordering::SeqCst) { Err(StoreError::Closed) } else { Ok(()) }
    }
}

fn check_not_under_repair(folder: &Folder) -> Result<(), StoreError> {
    match folder.open_if_there(UNDER_REPAIR)? {
        Some(marker) => Err(marker.damaged("a repair was begun and has not been finished")),
        None => Ok(()),
    }
}

/// After a failed sync the cache can hold bytes that no later sync writes, so they are written again first.
fn make_header_durable(file: &DiskFile) -> Result<(), StoreError> {
    match file.write(0, &file.read(0..header::HEADER_BYTES)?) {
        // A copy-on-write file system needs room even for this, and a full disk must not keep the log shut.
        Ok(()) | Err(StoreError::Full(_)) => file.sync(),
        failed => failed,
    }
}

impl EmbeddedStore {
    /// Whether there is a log in the folder, even a damaged one. A folder that cannot be listed may hold one.
    pub fn exists(log_dir: &Path) -> bool {
        match FileSystem.names(log_dir) {
            Ok(names) => names.iter().any(|name| manifest::is_log_file(name)),
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    /// Opens the log, or creates it, and locks it against other processes.
    pub fn open(log_dir: &Path, options: EmbeddedOptions) -> Result<(EmbeddedStore, Recovery), StoreError> {
        let folder = Folder::create(log_dir, &options)?;
        check_not_under_repair(&folder)?;
        Self::open_in(folder, &options)
    }

    fn open_in(folder: Folder, options: &EmbeddedOptions) -> Result<(EmbeddedStore, Recovery), StoreError> {
        let manifest = Manifest::open(&folder)?;
        // The last process may have died between renaming a file and syncing the folder.
        folder.sync()?;
        let (files, open_segment) = survey::survey(&folder, &manifest, options.verify_bytes)?;
        let keys = KeyFile::open(&folder, manifest.log_id)?;
        // It may also have died between writing one of these headers and syncing it.
        for name in [manifest::NAME, keys::NAME] {
            make_header_durable(&folder.open(name)?)?;
        }
        let checkpoints = CheckpointFile::open(&folder, manifest.log_id)?;
        survey::tidy(&folder)?;
        let log = Arc::new(Log {
            catalog: Catalog::new(&folder, manifest.log_id, files),
            reserve: Reserve::open(&folder, options.reserve_bytes)?,
            filler: Filler::default(),
            segment_bytes: options.segment_bytes,
            upkeep: Bell::default(),
            archiver: Bell::default(),
            archiving: Mutex::default(),
            strays_from: AtomicU64::new(0),
            in_doubt: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            folder,
            manifest,
        });
        let (writer, torn_tail) = Writer::open(log.clone(), open_segment)?;
        if let Err(error) = log.reserve.refill() {
            tracing::warn!(%error, "ordinary appends are refused until there is room for the disk reserve");
        }

        let writer = Arc::new(Mutex::new(writer));
        let store = EmbeddedStore {
            log,
            writer,
            keys,
            checkpoints,
            eraser: Mutex::default(),
            threads: Mutex::default(),
            changing: RwLock::default(),
        };
        if options.has_threads {
            let writer = store.writer.clone();
            store.spawn("log-upkeep", move |log| background::run_upkeep(log, &writer))?;
            store.spawn("log-archiver", background::run_archiver)?;
        }
        Ok((store, Recovery { torn_tail }))
    }

    pub fn do_chore(&self, chore: Chore) -> Result<(), StoreError> {
        self.log.check_open()?;
        chore.run(&self.log, &self.writer)
    }

    fn spawn(&self, name: &str, run: impl FnOnce(&Log) + Send + 'static) -> Result<(), StoreError> {
        let log = self.log.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&log)).map_err(|error| {
            let file = self.log.folder.path().to_owned();
            StoreError::Io { action: "start a thread for", file, cause: error.to_string() }
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    /// Changes a file beside the writer, on a full disk too.
    fn change<T>(&self, attempt: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let _changing = self.changing.read();
        self.log.check_open()?;
        self.log.reserve.spend(attempt)
    }

    fn stop_threads(&self) {
        self.log.stopping.store(true, Ordering::SeqCst);
        self.log.upkeep.ring();
        self.log.archiver.ring();
        for thread in self.threads.lock().drain(..) {
            if thread.join().is_err() {
                tracing::error!("a background thread of the log panicked");
            }
        }
    }
}

impl Drop for EmbeddedStore {
    fn drop(&mut self) {
        self.stop_threads();
        // Closing the file would release the lock too, but not while a child being started has a copy of it.
        _ = self.log.manifest.unlock();
    }
}

impl Store for EmbeddedStore {
    fn head(&self) -> Result<u64, StoreError> {
        if self.log.is_in_doubt() {
            self.writer.lock().settle()?;
        }
        Ok(self.log.catalog.head())
    }

    fn append(&self, expected_head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError> {
        self.writer.lock().append(expected_head, batch, space)
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.log.catalog.read(after, limit)
    }

    fn follow(&self) -> watch::Receiver<u64> {
        self.log.catalog.follow()
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.log.catalog.part(id)
    }

    fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        self.log.catalog.parts(ids)
    }

    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        let _changing = self.changing.read();
        self.eraser.lock().erase(&self.log, &self.writer, ids)
    }

    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        self.change(|| self.keys.put(keys))
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.keys.get(id))
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        Ok(self.keys.ids())
    }

    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.change(|| self.keys.add(id, wrapped))
    }

    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        self.change(|| self.checkpoints.add(checkpoint))
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        self.checkpoints.below(below, limit)
    }

    /// Marks a clean shutdown and releases the lock. Later changes are refused; reads still work.
    fn close(&self) -> Result<(), StoreError> {
        self.stop_threads();
        let _no_other_changes = self.changing.write();
        let mut writer = self.writer.lock();
        if self.log.check_open().is_err() {
            return Ok(());
        }
        let finished = writer.finish();
        self.log.closed.store(true, Ordering::SeqCst);
        // What cannot be copied now is still in its segment, and the next start takes it up.
        while background::archive_oldest(&self.log) == Ok(true) {}
        finished.and(self.log.manifest.unlock())
    }

    /// Checks every event on disk, using a tenth of one thread's time. Sealed parts are checked when they are read.
    /// Ends early, without an error, when the store is closed.
    fn scrub(&self) -> Result<(), StoreError> {
        background::scrub(&self.log)
    }
}
