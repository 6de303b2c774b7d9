//! The log, read without changing a file.

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::catalog::Catalog;
use super::checkpoints::CheckpointFile;
use super::disk::{DiskFile, Folder};
use super::keys::KeyFile;
use super::manifest::{self, Manifest};
use super::{segment, survey, tail};
use crate::{AppendError, Entry, KeyId, Part, PartId, Record, Space, Store, StoreError, StoredCheckpoint};

/// A running store may replace a file between its being listed and opened, which looks like damage once.
const OPEN_TRIES: usize = 4;
const READ_ONLY: &str = "it was opened for reading only";

/// Works on read-only media. A torn tail is left out.
pub struct EmbeddedSnapshot {
    folder: Folder,
    view: RwLock<Arc<View>>,
    /// Keeps a store from opening the log meanwhile.
    lock: Option<DiskFile>,
}

struct View {
    catalog: Catalog,
    keys: KeyFile,
    checkpoints: CheckpointFile,
}

impl EmbeddedSnapshot {
    /// Takes no lock, so a store may be running. Its erasures may show at once, and all else with each [`Store::head`].
    pub fn open(log_dir: &Path) -> Result<EmbeddedSnapshot, StoreError> {
        let folder = Folder::read_only(log_dir);
        Ok(EmbeddedSnapshot { view: View::open(&folder)?.into(), folder, lock: None })
    }

    /// Refuses a log that a store has open.
    pub fn open_stopped(log_dir: &Path) -> Result<EmbeddedSnapshot, StoreError> {
        let lock = Folder::read_only(log_dir).open(manifest::NAME)?;
        if !lock.try_lock_shared()? {
            return Err(StoreError::Locked(log_dir.to_owned()));
        }
        Ok(EmbeddedSnapshot { lock: Some(lock), ..Self::open(log_dir)? })
    }

    fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }
}

impl View {
    fn open(folder: &Folder) -> Result<Arc<View>, StoreError> {
        super::check_not_under_repair(folder)?;
        let opened = (1..OPEN_TRIES).fold(Self::try_open(folder), |outcome, _| match outcome {
            Err(StoreError::Damaged { .. }) => Self::try_open(folder),
            outcome => outcome,
        });
        opened.map(Arc::new)
    }

    /// In this order, no checkpoint is past the head and no part lacks its key.
    fn try_open(folder: &Folder) -> Result<View, StoreError> {
        let manifest = Manifest::read(folder)?;
        let log_id = manifest.log_id;
        let checkpoints = CheckpointFile::open(folder, log_id)?;
        let (files, first) = survey::survey(folder, &manifest, 0)?;
        let file = Arc::new(segment::open(folder, log_id, first)?);
        let scan = tail::look(&file, log_id, segment::start(first))?;
        let catalog = Catalog::new(folder, log_id, files);
        catalog.add_segment(first, file);
        catalog.publish(&scan.frames, scan.end.head);
        Ok(View { catalog, keys: KeyFile::open(folder, log_id)?, checkpoints })
    }
}

fn refused<T>() -> Result<T, StoreError> {
    Err(StoreError::Setup(READ_ONLY.into()))
}

impl Store for EmbeddedSnapshot {
    fn head(&self) -> Result<u64, StoreError> {
        if self.lock.is_none() {
            let view = View::open(&self.folder)?;
            *self.view.write() = view;
        }
        Ok(self.view().catalog.head())
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.view().catalog.read(after, limit)
    }

    fn follow(&self) -> watch::Receiver<u64> {
        self.view().catalog.follow()
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.view().catalog.part(id)
    }

    fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        self.view().catalog.parts(ids)
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.view().keys.get(id))
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        Ok(self.view().keys.ids())
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        self.view().checkpoints.below(below, limit)
    }

    fn append(&self, _: u64, _: &[Entry], _: Space) -> Result<(), AppendError> {
        Err(AppendError::Failed(READ_ONLY.into()))
    }

    fn erase(&self, _: &[PartId]) -> Result<(), StoreError> {
        refused()
    }

    fn add_key(&self, _: KeyId, _: &[u8]) -> Result<Vec<u8>, StoreError> {
        refused()
    }

    fn put_keys(&self, _: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        refused()
    }

    fn add_checkpoint(&self, _: &StoredCheckpoint) -> Result<(), StoreError> {
        refused()
    }

    fn close(&self) -> Result<(), StoreError> {
        self.lock.as_ref().map_or(Ok(()), DiskFile::unlock)
    }
}
