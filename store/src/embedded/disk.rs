//! Files and their folder. Every error names its file, and every change passes the fault hook.

use std::fs::TryLockError;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::EmbeddedOptions;
use super::volume::{Access, FileSystem, Volume, VolumeFile};
use crate::StoreError;

pub(super) const UNFINISHED_SUFFIX: &str = ".unfinished";
pub(super) const ZEROS_BYTES: u64 = 64 << 10;
const COPY_BYTES: u64 = 2 << 20;
/// A range may come from the file itself, so memory for a longer one is taken only if the file is that long.
const UNCHECKED_READ_BYTES: u64 = 1 << 20;
static ZEROS: [u8; ZEROS_BYTES as usize] = [0; ZEROS_BYTES as usize];

/// A change to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Write,
    Sync,
    Allocate,
    Truncate,
    Rename,
    Remove,
}

/// Runs before each change to the disk; an error from it takes the place of the change.
pub type FaultHook = Arc<dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Folder {
    path: PathBuf,
    volume: Arc<dyn Volume>,
    hook: Option<FaultHook>,
    is_writable: bool,
}

impl Folder {
    pub fn create(path: &Path, options: &EmbeddedOptions) -> Result<Folder, StoreError> {
        let (volume, hook) = (options.volume.clone(), options.fault_hook.clone());
        volume.create_folder(path).map_err(|error| failure("create", path, &error))?;
        Ok(Folder { path: path.to_owned(), volume, hook, is_writable: true })
    }

    pub fn read_only(path: &Path) -> Folder {
        Folder { path: path.to_owned(), volume: Arc::new(FileSystem), hook: None, is_writable: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn names(&self) -> Result<Vec<String>, StoreError> {
        self.volume.names(&self.path).map_err(|error| failure("list", &self.path, &error))
    }

    /// Opens a file that must be there.
    pub fn open(&self, name: &str) -> Result<DiskFile, StoreError> {
        self.open_with(name, Access::Write)
    }

    pub fn open_if_there(&self, name: &str) -> Result<Option<DiskFile>, StoreError> {
        match self.open(name) {
            Err(StoreError::Damaged { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn open_or_create(&self, name: &str) -> Result<DiskFile, StoreError> {
        self.open_with(name, Access::Create)
    }

    /// Writes and syncs a file, and only then gives it its name. The caller syncs the folder.
    pub fn put(&self, name: &str, write: impl FnOnce(&DiskFile) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let unfinished = format!("{name}{UNFINISHED_SUFFIX}");
        let file = self.open_with(&unfinished, Access::Replace)?;
        let outcome = write(&file)
            .and_then(|()| file.sync())
            .and_then(|()| file.change(Operation::Rename, || self.volume.rename(&file.path, &self.path.join(name))));
        if outcome.is_err()
            && let Err(error) = self.remove(&unfinished)
        {
            tracing::warn!(%error, "an unfinished file of the log stays until the next start");
        }
        outcome
    }

    /// The file need not be there. The caller syncs the folder.
    pub fn remove(&self, name: &str) -> Result<(), StoreError> {
        let path = self.path.join(name);
        change(self.hook.as_ref(), Operation::Remove, &path, || match self.volume.remove(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        change(self.hook.as_ref(), Operation::Sync, &self.path, || self.volume.sync_folder(&self.path))
    }

    pub fn damaged(&self, name: &str, detail: impl Into<String>) -> StoreError {
        StoreError::Damaged { file: self.path.join(name), detail: detail.into() }
    }

    fn open_with(&self, name: &str, access: Access) -> Result<DiskFile, StoreError> {
        let path = self.path.join(name);
        match self.volume.open(&path, if self.is_writable { access } else { Access::Read }) {
            Ok(file) => Ok(DiskFile { file, path, hook: self.hook.clone() }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.damaged(name, "the file is missing")),
            Err(error) => Err(failure("open", &path, &error)),
        }
    }
}

/// The kernel reports a failed write-back once to each open file, so each thread that syncs opens its own.
pub(super) struct DiskFile {
    file: Box<dyn VolumeFile>,
    path: PathBuf,
    hook: Option<FaultHook>,
}

impl DiskFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn length(&self) -> Result<u64, StoreError> {
        self.file.length().map_err(|error| failure("measure", &self.path, &error))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>, StoreError> {
        let size = range.end.checked_sub(range.start).ok_or_else(|| self.damaged("a piece ends before it starts"))?;
        if size > UNCHECKED_READ_BYTES && range.end > self.length()? {
            return Err(self.damaged("the file is cut short"));
        }
        let mut bytes = vec![0; size as usize];
        match self.file.read(range.start, &mut bytes) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.damaged("the file is cut short")),
            Err(error) => Err(failure("read", &self.path, &error)),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), StoreError> {
        self.write_vectored(offset, &mut [IoSlice::new(bytes)])
    }

    pub fn copy_to(&self, copy: &DiskFile) -> Result<(), StoreError> {
        pieces(0..self.length()?, COPY_BYTES).try_for_each(|piece| copy.write(piece.start, &self.read(piece)?))
    }

    pub fn write_vectored(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> Result<(), StoreError> {
        self.change(Operation::Write, || self.file.write(offset, slices))
    }

    pub fn write_zeros(&self, range: Range<u64>) -> Result<(), StoreError> {
        pieces(range, ZEROS_BYTES)
            .try_for_each(|piece| self.write(piece.start, &ZEROS[..(piece.end - piece.start) as usize]))
    }

    /// Takes disk space for a range that holds no data.
    pub fn allocate(&self, range: Range<u64>) -> Result<(), StoreError> {
        let supported = self.change(Operation::Allocate, || self.file.allocate(range.clone()))?;
        if supported { Ok(()) } else { self.write_zeros(range) }
    }

    pub fn truncate(&self, length: u64) -> Result<(), StoreError> {
        self.change(Operation::Truncate, || self.file.truncate(length))
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        self.change(Operation::Sync, || self.file.sync())
    }

    pub fn release_cache(&self, offset: u64) {
        self.file.release_cache(offset);
    }

    /// False when someone else holds the lock.
    pub fn try_lock(&self) -> Result<bool, StoreError> {
        self.was_locked(self.file.try_lock(false))
    }

    pub fn try_lock_shared(&self) -> Result<bool, StoreError> {
        self.was_locked(self.file.try_lock(true))
    }

    fn was_locked(&self, outcome: Result<(), TryLockError>) -> Result<bool, StoreError> {
        match outcome {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(failure("lock", &self.path, &error)),
        }
    }

    pub fn unlock(&self) -> Result<(), StoreError> {
        self.file.unlock().map_err(|error| failure("unlock", &self.path, &error))
    }

    pub fn damaged(&self, detail: impl Into<String>) -> StoreError {
        StoreError::Damaged { file: self.path.clone(), detail: detail.into() }
    }

    fn change<T>(&self, operation: Operation, run: impl FnOnce() -> io::Result<T>) -> Result<T, StoreError> {
        change(self.hook.as_ref(), operation, &self.path, run)
    }
}

/// Cuts a range into consecutive ranges of at most `size`.
pub(super) fn pieces(range: Range<u64>, size: u64) -> impl DoubleEndedIterator<Item = Range<u64>> {
    let count = range.end.saturating_sub(range.start).div_ceil(size);
    (0..count).map(move |index| range.start + index * size..range.end.min(range.start + (index + 1) * size))
}

fn change<T>(
    hook: Option<&FaultHook>,
    operation: Operation,
    path: &Path,
    run: impl FnOnce() -> io::Result<T>,
) -> Result<T, StoreError> {
    let action = match operation {
        Operation::Write => "write",
        Operation::Sync => "sync",
        Operation::Allocate => "take space for",
        Operation::Truncate => "truncate",
        Operation::Rename => "rename",
        Operation::Remove => "remove",
    };
    hook.map_or(Ok(()), |hook| hook(operation, path))
        .and_then(|()| run())
        .map_err(|error| failure(action, path, &error))
}

fn failure(action: &'static str, path: &Path, error: &io::Error) -> StoreError {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => StoreError::Full(path.to_owned()),
        _ => StoreError::Io { action, file: path.to_owned(), cause: error.to_string() },
    }
}
