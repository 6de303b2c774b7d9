//! Files and their folder. Every error names its file, and every change passes the fault hook.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, pwritev, retry_on_intr};

use crate::StoreError;

pub(super) const UNFINISHED_SUFFIX: &str = ".unfinished";
pub(super) const ZEROS_BYTES: u64 = 64 << 10;
const PIECE_BYTES: usize = 2 << 20;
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
    hook: Option<FaultHook>,
    is_writable: bool,
}

impl Folder {
    pub fn create(path: &Path, hook: Option<FaultHook>) -> Result<Folder, StoreError> {
        create_synced(path).map_err(|error| failure("create", path, &error))?;
        Ok(Folder { path: path.to_owned(), hook, is_writable: true })
    }

    pub fn read_only(path: &Path) -> Folder {
        Folder { path: path.to_owned(), hook: None, is_writable: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn names(&self) -> Result<Vec<String>, StoreError> {
        names_in(&self.path).map_err(|error| failure("list", &self.path, &error))
    }

    /// Opens a file that must be there.
    pub fn open(&self, name: &str) -> Result<DiskFile, StoreError> {
        self.open_with(name, &mut OpenOptions::new())
    }

    pub fn open_if_there(&self, name: &str) -> Result<Option<DiskFile>, StoreError> {
        match self.open(name) {
            Err(StoreError::Damaged { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn open_or_create(&self, name: &str) -> Result<DiskFile, StoreError> {
        self.open_with(name, OpenOptions::new().create(true))
    }

    /// Writes and syncs a file, and only then gives it its name. The caller syncs the folder.
    pub fn put(&self, name: &str, write: impl FnOnce(&DiskFile) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let unfinished = format!("{name}{UNFINISHED_SUFFIX}");
        let file = self.open_with(&unfinished, OpenOptions::new().create(true).truncate(true))?;
        let outcome = write(&file)
            .and_then(|()| file.sync())
            .and_then(|()| file.change(Operation::Rename, || fs::rename(&file.path, self.path.join(name))));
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
        change(self.hook.as_ref(), Operation::Remove, &path, || match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        change(self.hook.as_ref(), Operation::Sync, &self.path, || File::open(&self.path)?.sync_all())
    }

    pub fn damaged(&self, name: &str, detail: impl Into<String>) -> StoreError {
        StoreError::Damaged { file: self.path.join(name), detail: detail.into() }
    }

    fn open_with(&self, name: &str, options: &mut OpenOptions) -> Result<DiskFile, StoreError> {
        let path = self.path.join(name);
        match options.read(true).write(self.is_writable).mode(0o600).open(&path) {
            Ok(file) => Ok(DiskFile { file, path, hook: self.hook.clone() }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.damaged(name, "the file is missing")),
            Err(error) => Err(failure("open", &path, &error)),
        }
    }
}

/// The kernel reports a failed write-back once to each open file, so each thread that syncs opens its own.
pub(super) struct DiskFile {
    file: File,
    path: PathBuf,
    hook: Option<FaultHook>,
}

impl DiskFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn length(&self) -> Result<u64, StoreError> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(|error| failure("measure", &self.path, &error))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>, StoreError> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match self.file.read_exact_at(&mut bytes, range.start) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.damaged("the file is cut short")),
            Err(error) => Err(failure("read", &self.path, &error)),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), StoreError> {
        self.change(Operation::Write, || self.file.write_all_at(bytes, offset))
    }

    pub fn copy_to(&self, copy: &DiskFile) -> Result<(), StoreError> {
        pieces(0..self.length()?, PIECE_BYTES as u64).try_for_each(|piece| copy.write(piece.start, &self.read(piece)?))
    }

    pub fn write_vectored(&self, mut offset: u64, mut slices: &mut [IoSlice<'_>]) -> Result<(), StoreError> {
        self.change(Operation::Write, || {
            while !slices.is_empty() {
                let written = match slices.iter().position(|slice| slice.len() > PIECE_BYTES) {
                    Some(0) => self.write_ahead_of_sync(offset, &slices[0][..PIECE_BYTES])?,
                    large => retry_on_intr(|| pwritev(&self.file, &slices[..large.unwrap_or(slices.len())], offset))?,
                };
                if written == 0 {
                    return Err(ErrorKind::WriteZero.into());
                }
                offset += written as u64;
                IoSlice::advance_slices(&mut slices, written);
            }
            Ok(())
        })
    }

    /// Has the disk start on one piece of a large part while the next is copied. Every other append waits for both.
    fn write_ahead_of_sync(&self, offset: u64, piece: &[u8]) -> io::Result<usize> {
        self.file.write_all_at(piece, offset)?;
        self.release_cache(offset);
        Ok(piece.len())
    }

    pub fn write_zeros(&self, range: Range<u64>) -> Result<(), StoreError> {
        pieces(range, ZEROS_BYTES)
            .try_for_each(|piece| self.write(piece.start, &ZEROS[..(piece.end - piece.start) as usize]))
    }

    /// Takes disk space for a range that holds no data.
    pub fn allocate(&self, range: Range<u64>) -> Result<(), StoreError> {
        let allocate =
            || rustix::fs::fallocate(&self.file, FallocateFlags::empty(), range.start, range.end - range.start);
        let supported = self.change(Operation::Allocate, || match retry_on_intr(allocate) {
            Err(Errno::OPNOTSUPP) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        })?;
        if supported { Ok(()) } else { self.write_zeros(range) }
    }

    pub fn truncate(&self, length: u64) -> Result<(), StoreError> {
        self.change(Operation::Truncate, || self.file.set_len(length))
    }

    pub fn sync(&self) -> Result<(), StoreError> {
        self.change(Operation::Sync, || self.file.sync_data())
    }

    /// Lets the kernel reuse the cached pages from `offset` on, and starts writing back the dirty ones. It is only advice.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn release_cache(&self, offset: u64) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&self.file, offset, None, rustix::fs::Advice::DontNeed);
    }

    /// False when someone else holds the lock.
    pub fn try_lock(&self) -> Result<bool, StoreError> {
        self.was_locked(self.file.try_lock())
    }

    pub fn try_lock_shared(&self) -> Result<bool, StoreError> {
        self.was_locked(self.file.try_lock_shared())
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

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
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

/// Makes a folder and its missing parents, each durable in the one above.
fn create_synced(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
