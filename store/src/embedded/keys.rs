//! The file of wrapped data keys. Its header says how much of it is committed, so any fault within that is damage.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use parking_lot::{Mutex, RwLock};

use super::disk::{DiskFile, Folder};
use super::header::{CHECKSUM_BYTES, HEADER_BYTES, Header, Magic, append_checksum, verified};
use super::strays::Aside;
use crate::{KeyId, StoreError};

pub(super) const NAME: &str = "data-keys";
const MAGIC: &Magic = b"HLDATKEY";

type Wrapped = BTreeMap<KeyId, Vec<u8>>;

pub(super) struct KeyFile {
    folder: Folder,
    log_id: u64,
    /// `None` after a failed write, when the file is in doubt and the next change writes it anew.
    committed: Mutex<Option<Committed>>,
    wrapped: RwLock<Wrapped>,
}

#[derive(Clone, Copy)]
struct Committed {
    end: u64,
}

const EMPTY: Committed = Committed { end: HEADER_BYTES };

impl KeyFile {
    pub fn create(folder: &Folder, log_id: u64) -> Result<(), StoreError> {
        write_anew(folder, log_id, &Wrapped::new()).map(drop)
    }

    pub fn open(folder: &Folder, log_id: u64) -> Result<KeyFile, StoreError> {
        let file = folder.open(NAME)?;
        let [end, ..] = Header::read_fields(&file, MAGIC, log_id)?;
        let records = file.read(HEADER_BYTES..end)?;
        let committed = Committed { end };
        let wrapped = decode(&records).ok_or_else(|| file.damaged("the data keys fail their checksum"))?;
        Ok(KeyFile { folder: folder.clone(), log_id, committed: Mutex::new(Some(committed)), wrapped: wrapped.into() })
    }

    /// Writes the file anew with every record that is sound, wherever it lies.
    pub fn salvage(folder: &Folder, log_id: u64) -> Result<(), StoreError> {
        let bytes =
            folder.open_if_there(NAME)?.map(|file| file.read(0..file.length()?)).transpose()?.unwrap_or_default();
        let keys = (0..bytes.len()).filter_map(|start| take_record(&mut &bytes[start..])).collect();
        write_anew(folder, log_id, &keys).map(drop)
    }

    pub fn get(&self, id: KeyId) -> Option<Vec<u8>> {
        self.wrapped.read().get(&id).cloned()
    }

    pub fn ids(&self) -> Vec<KeyId> {
        self.wrapped.read().keys().copied().collect()
    }

    /// Stores the key unless its id has one, and returns the one that it has now.
    pub fn add(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        let mut committed = self.committed.lock();
        match self.get(id) {
            Some(existing) => Ok(existing),
            None => self.commit(&mut committed, &[(id, wrapped.to_vec())]).map(|()| wrapped.to_vec()),
        }
    }

    pub fn put(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        self.commit(&mut self.committed.lock(), keys)
    }

    /// Keeps a copy of the file, and leaves these keys out of it.
    pub fn set_aside(&self, ids: &[KeyId]) -> Result<(), StoreError> {
        let mut committed = self.committed.lock();
        Aside::new(&self.folder).copy(NAME)?;
        let mut kept = self.wrapped.read().clone();
        ids.iter().for_each(|id| _ = kept.remove(id));
        *committed = None;
        *committed = Some(write_anew(&self.folder, self.log_id, &kept)?);
        *self.wrapped.write() = kept;
        Ok(())
    }

    /// New keys are appended. Replacing one writes the file anew, so that its old wrapping is gone.
    fn commit(&self, committed: &mut Option<Committed>, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        let added: Wrapped = keys.iter().cloned().collect();
        let replaces = added.keys().any(|id| self.wrapped.read().contains_key(id));
        *committed = Some(match committed.take() {
            Some(before) if !replaces => append(&self.folder.open(NAME)?, self.log_id, before, &added)?,
            _ => {
                let mut all = self.wrapped.read().clone();
                all.extend(added.clone());
                write_anew(&self.folder, self.log_id, &all)?
            }
        });
        self.wrapped.write().extend(added);
        Ok(())
    }
}

impl Committed {
    fn after(self, records: &[u8]) -> Committed {
        Committed { end: self.end + records.len() as u64 }
    }

    fn write(self, file: &DiskFile, log_id: u64) -> Result<(), StoreError> {
        Header { log_id, fields: [self.end, 0, 0, 0] }.write(file, MAGIC)
    }
}

fn append(file: &DiskFile, log_id: u64, before: Committed, keys: &Wrapped) -> Result<Committed, StoreError> {
    let records = encode(keys);
    file.write(before.end, &records)?;
    file.sync()?;
    let committed = before.after(&records);
    committed.write(file, log_id)?;
    file.sync()?;
    Ok(committed)
}

fn write_anew(folder: &Folder, log_id: u64, keys: &Wrapped) -> Result<Committed, StoreError> {
    let records = encode(keys);
    let committed = EMPTY.after(&records);
    folder.put(NAME, |file| file.write(HEADER_BYTES, &records).and_then(|()| committed.write(file, log_id)))?;
    folder.sync()?;
    Ok(committed)
}

fn encode(keys: &Wrapped) -> Vec<u8> {
    let mut records = Vec::new();
    for (id, wrapped) in keys {
        let mut record = id.0.to_vec();
        record.put_u64_le(wrapped.len() as u64);
        record.put_slice(wrapped);
        append_checksum(&mut record, 0);
        records.extend(record);
    }
    records
}

fn decode(mut records: &[u8]) -> Option<Wrapped> {
    let mut keys = Wrapped::new();
    while !records.is_empty() {
        keys.extend([take_record(&mut records)?]);
    }
    Some(keys)
}

fn take_record(records: &mut &[u8]) -> Option<(KeyId, Vec<u8>)> {
    let mut fields = *records;
    let id = KeyId(fields.try_get_u128().ok()?.to_be_bytes());
    let length = fields.try_get_u64_le().ok()? as usize;
    let wrapped = fields.split_off(..length)?;
    verified(records.split_off(..records.len() - fields.len() + CHECKSUM_BYTES)?, 0)?;
    Some((id, wrapped.to_vec()))
}
