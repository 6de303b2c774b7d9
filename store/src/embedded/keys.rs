//! The file of wrapped data keys. Its header says how much of it is committed, so any fault within that is damage.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use parking_lot::{Mutex, RwLock};

use super::disk::{DiskFile, Folder};
use super::header::{HEADER_BYTES, Header, Magic};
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
    checksum: u32,
}

const EMPTY: Committed = Committed { end: HEADER_BYTES, checksum: 0 };

impl KeyFile {
    pub fn create(folder: &Folder, log_id: u64) -> Result<(), StoreError> {
        write_anew(folder, log_id, &Wrapped::new()).map(drop)
    }

    pub fn open(folder: &Folder, log_id: u64) -> Result<KeyFile, StoreError> {
        let file = folder.open(NAME)?;
        let [end, checksum, ..] = Header::read_fields(&file, MAGIC, log_id)?;
        let records = file.read(HEADER_BYTES..end)?;
        let committed = EMPTY.after(&records);
        let wrapped = decode(&records).filter(|_| u64::from(committed.checksum) == checksum);
        let wrapped = wrapped.ok_or_else(|| file.damaged("the data keys fail their checksum"))?;
        // The last process may have died between writing a key and syncing it.
        file.sync()?;
        Ok(KeyFile { folder: folder.clone(), log_id, committed: Mutex::new(Some(committed)), wrapped: wrapped.into() })
    }

    pub fn get(&self, id: KeyId) -> Option<Vec<u8>> {
        self.wrapped.read().get(&id).cloned()
    }

    pub fn ids(&self) -> Vec<KeyId> {
        self.wrapped.read().keys().copied().collect()
    }

    /// New keys are appended. Replacing one writes the file anew, so that its old wrapping is gone.
    pub fn put(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        let mut committed = self.committed.lock();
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
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(records);
        Committed { end: self.end + records.len() as u64, checksum: hasher.finalize() }
    }

    fn write(self, file: &DiskFile, log_id: u64) -> Result<(), StoreError> {
        Header { log_id, fields: [self.end, self.checksum.into(), 0, 0] }.write(file, MAGIC)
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
        records.put_slice(&id.0);
        records.put_u64_le(wrapped.len() as u64);
        records.put_slice(wrapped);
    }
    records
}

fn decode(mut records: &[u8]) -> Option<Wrapped> {
    let mut keys = Wrapped::new();
    while !records.is_empty() {
        let id = KeyId(records.try_get_u128().ok()?.to_be_bytes());
        let length = records.try_get_u64_le().ok()? as usize;
        keys.insert(id, records.split_off(..length)?.to_vec());
    }
    Some(keys)
}
