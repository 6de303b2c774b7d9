//! The system calls that the log makes, as a port, so that a simulation can put a disk of its own under it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, pwritev, retry_on_intr};

const PIECE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Makes the file if it is missing.
    Create,
    /// Also empties it.
    Replace,
}

pub trait Volume: Send + Sync {
    /// Makes a folder and its missing parents, each durable in the one above.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    fn names(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn VolumeFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub trait VolumeFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    /// After an error any part of it may have been written.
    fn write(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()>;
    /// The range must reach the end of the file, which macOS cuts there. False where space cannot be taken without writing.
    fn allocate(&self, range: Range<u64>) -> io::Result<bool>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Lets the kernel reuse the cached pages from `offset` on, and starts writing back the dirty ones. It is only advice.
    fn release_cache(&self, offset: u64);
    fn try_lock(&self, is_shared: bool) -> Result<(), TryLockError>;
    fn unlock(&self) -> io::Result<()>;
}

pub(super) struct FileSystem;

impl Volume for FileSystem {
    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let path = std::path::absolute(folder)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_folder(parent))
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let mut options = OpenOptions::new();
        options.read(true).write(access != Access::Read).mode(0o600);
        options.create(matches!(access, Access::Create | Access::Replace)).truncate(access == Access::Replace);
        Ok(Box::new(SystemFile(options.open(path)?)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

struct SystemFile(File);

impl SystemFile {
    /// Has the disk start on one piece of a large part while the next is copied. Every other append waits for both.
    fn write_ahead_of_sync(&self, offset: u64, piece: &[u8]) -> io::Result<usize> {
        self.0.write_all_at(piece, offset)?;
        self.release_cache(offset);
        Ok(piece.len())
    }
}

impl VolumeFile for SystemFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, offset)
    }

    fn write(&self, mut offset: u64, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        if let [only] = slices {
            return self.0.write_all_at(only, offset);
        }
        while !slices.is_empty() {
            let written = match slices.iter().position(|slice| slice.len() > PIECE_BYTES) {
                Some(0) => self.write_ahead_of_sync(offset, &slices[0][..PIECE_BYTES])?,
                large => retry_on_intr(|| pwritev(&self.0, &slices[..large.unwrap_or(slices.len())], offset))?,
            };
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut slices, written);
        }
        Ok(())
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        let allocate = || rustix::fs::fallocate(&self.0, FallocateFlags::empty(), range.start, range.end - range.start);
        match retry_on_intr(allocate) {
            // Two numbers on macOS.
            Err(errno) if [Errno::OPNOTSUPP, Errno::NOTSUP].contains(&errno) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.0.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn release_cache(&self, offset: u64) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&self.0, offset, None, rustix::fs::Advice::DontNeed);
    }

    fn try_lock(&self, is_shared: bool) -> Result<(), TryLockError> {
        if is_shared { self.0.try_lock_shared() } else { self.0.try_lock() }
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }
}
