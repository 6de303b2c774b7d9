//! What `object_store` lacks on a file system: conditional replacement, and sight of the drafts that a crash leaves.
//!
//! It writes `name` as `name#1`, or the next free number, and then moves that into place.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::{Error, ObjectStoreExt, Result, UpdateVersion};
use tokio::runtime::Handle;

const LOCK_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Folder {
    root: PathBuf,
    pub store: Arc<LocalFileSystem>,
}

impl Folder {
    pub fn open(root: &Path) -> io::Result<Self> {
        if !root.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(root)?;
            File::open(root.join(".."))?.sync_all()?;
        }
        let store = LocalFileSystem::new_with_prefix(root)?.with_fsync(true);
        Ok(Self { root: root.canonicalize()?, store: Arc::new(store) })
    }

    /// All on one thread, so that a caller who gives up does not release the lock while the write goes on.
    pub async fn replace(&self, name: &str, version: UpdateVersion, bytes: Bytes) -> Result<bool> {
        let (store, name, path) = (self.store.clone(), name.to_owned(), self.root.join(name));
        blocking(move || {
            let file = File::options().write(true).open(&path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(LOCK_PAUSE);
                    return Ok(false);
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
            // If the version is still the one that was read, then the locked file is still the one at this path.
            let location = name.as_str().into();
            if Handle::current().block_on(store.head(&location))?.e_tag != version.e_tag {
                return Ok(false);
            }
            let mut number = 1;
            while remove(format!("{}#{number}", path.display()).as_ref())? {
                number += 1;
            }
            Handle::current().block_on(store.put(&location, bytes.into()))?;
            Ok(true)
        })
        .await
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        blocking(move || remove(&path).map(drop)).await
    }

    /// Drafts included.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.root.join(folder);
        blocking(move || match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error),
        })
        .await
    }
}

/// Whether it was there.
fn remove(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|error| match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) => Error::Generic { store: "folder", source: error.into() },
    })
}
