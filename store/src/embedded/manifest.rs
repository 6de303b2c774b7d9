//! The manifest names the newest segment, so that losing it cannot pass for a shorter log. It also carries the lock.

use super::checkpoints::{self, CheckpointFile};
use super::disk::{DiskFile, Folder};
use super::header::{HEADER_BYTES, Header, Magic};
use super::keys::{self, KeyFile};
use super::{archive, holder, segment};
use crate::{StoreError, random};

pub(super) const NAME: &str = "manifest";
const MAGIC: &Magic = b"HLMANFST";

pub(super) struct Manifest {
    file: DiskFile,
    pub log_id: u64,
    /// A crash while a segment was being started leaves a newer one than this.
    pub newest_at_open: u64,
}

pub(super) fn is_log_file(name: &str) -> bool {
    name == NAME || holds_data(name)
}

fn holds_data(name: &str) -> bool {
    [keys::NAME, checkpoints::NAME].contains(&name)
        || [segment::SUFFIX, archive::SUFFIX, holder::SUFFIX].iter().any(|suffix| name.ends_with(suffix))
}

impl Manifest {
    /// Takes the lock, and makes a new log when the folder has none.
    pub fn open(folder: &Folder) -> Result<Manifest, StoreError> {
        let file = Self::lock(folder)?;
        // A power cut can leave a first write as zeros.
        if file.read(0..file.length()?.min(HEADER_BYTES))?.iter().all(|&byte| byte == 0) {
            create_log(folder, &file)?;
        }
        Self::parse(file)
    }

    pub fn read(folder: &Folder) -> Result<Manifest, StoreError> {
        Self::parse(folder.open(NAME)?)
    }

    pub fn lock(folder: &Folder) -> Result<DiskFile, StoreError> {
        let file = folder.open_or_create(NAME)?;
        if file.try_lock()? { Ok(file) } else { Err(StoreError::Locked(folder.path().to_owned())) }
    }

    fn parse(file: DiskFile) -> Result<Manifest, StoreError> {
        let Header { log_id, fields: [newest_at_open, ..] } = Header::read(&file, MAGIC)?;
        if newest_at_open == 0 {
            return Err(file.damaged("it names no segment"));
        }
        Ok(Manifest { file, log_id, newest_at_open })
    }

    /// Makes a new segment's name durable, and then records it.
    pub fn announce(&self, folder: &Folder, first: u64) -> Result<(), StoreError> {
        announce(folder, &self.file, self.log_id, first)
    }

    pub fn unlock(&self) -> Result<(), StoreError> {
        self.file.unlock()
    }
}

/// The manifest is written last, so an interrupted creation has only bare headers and can start over.
fn create_log(folder: &Folder, manifest: &DiskFile) -> Result<(), StoreError> {
    for name in folder.names()?.into_iter().filter(|name| holds_data(name)) {
        let is_initial = [keys::NAME, checkpoints::NAME, &segment::name(1)].contains(&name.as_str());
        if !is_initial || folder.open(&name)?.length()? > HEADER_BYTES {
            return Err(manifest.damaged("the file is missing or empty"));
        }
    }
    let log_id = u64::from_le_bytes(random());
    KeyFile::create(folder, log_id)?;
    CheckpointFile::create(folder, log_id)?;
    segment::create(folder, log_id, 1)?;
    announce(folder, manifest, log_id, 1)
}

pub(super) fn announce(folder: &Folder, manifest: &DiskFile, log_id: u64, first: u64) -> Result<(), StoreError> {
    folder.sync()?;
    Header { log_id, fields: [first, 0, 0, 0] }.write(manifest, MAGIC)?;
    manifest.sync()
}
