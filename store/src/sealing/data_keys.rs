//! The store's wrapped data keys, and changing the keyring version that wraps them.
//!
//! A new key is wrapped with the digest key's version, and a rewrapping begins with the digest key. Whoever makes a
//! key looks at the digest key again once it is stored, so either the rewrapping finds the key or its maker sees the
//! new version. That holds across nodes, however long one of them was paused.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::keyring::{Secret, wrapping_version};
use super::{Keyring, SealError, random};
use crate::{KeyId, Store};

/// A log that lacks it cannot be opened.
pub const DIGEST_KEY: KeyId = KeyId([0; 16]);
const KEYS_AT_ONCE: usize = 1000;

/// How many of the store's data keys each keyring version wraps. It needs no keyring.
pub fn keyring_versions(store: &dyn Store) -> Result<BTreeMap<u32, u64>, SealError> {
    let mut counts = BTreeMap::new();
    for ids in store.key_ids()?.chunks(KEYS_AT_ONCE) {
        for (&id, found) in ids.iter().zip(store.keys(ids)?) {
            *counts.entry(wrapping_version(&required(id, found)?)?).or_default() += 1;
        }
    }
    Ok(counts)
}

fn wrapped(store: &dyn Store, id: KeyId) -> Result<Vec<u8>, SealError> {
    required(id, store.key(id)?)
}

fn required(id: KeyId, found: Option<Vec<u8>>) -> Result<Vec<u8>, SealError> {
    found.ok_or(if id == DIGEST_KEY { SealError::MissingDigestKey } else { SealError::MissingKey(id) })
}

pub struct DataKeys {
    store: Arc<dyn Store>,
    keyring: RwLock<Arc<Keyring>>,
}

impl DataKeys {
    /// Makes the digest key if the log is empty. Of nodes that do so together, all get the first one's.
    pub(super) fn open(store: Arc<dyn Store>, keyring: Keyring) -> Result<DataKeys, SealError> {
        if store.head()? == 0 {
            store.add_key(DIGEST_KEY, &keyring.wrap_new_secret(DIGEST_KEY))?;
        }
        Ok(DataKeys { store, keyring: RwLock::new(Arc::new(keyring)) })
    }

    pub fn keyring(&self) -> Arc<Keyring> {
        self.keyring.read().clone()
    }

    pub fn set_keyring(&self, keyring: Keyring) {
        *self.keyring.write() = Arc::new(keyring);
    }

    /// The keyring version that wraps new data keys.
    pub fn wrapping_version(&self) -> Result<u32, SealError> {
        wrapping_version(&wrapped(&*self.store, DIGEST_KEY)?)
    }

    /// Wraps with `version` every key that has an older one from the keyring, and returns how many those were. Once
    /// it has returned, no key is put to use under an older version.
    pub fn rewrap(&self, version: u32) -> Result<u64, SealError> {
        let first = self.rewrap_some(version, &[DIGEST_KEY])?;
        let ids = self.store.key_ids()?;
        ids.chunks(KEYS_AT_ONCE).try_fold(first, |count, ids| Ok(count + self.rewrap_some(version, ids)?))
    }

    fn rewrap_some(&self, version: u32, ids: &[KeyId]) -> Result<u64, SealError> {
        let (keyring, mut rewrapped) = (self.keyring(), Vec::new());
        for (&id, found) in ids.iter().zip(self.store.keys(ids)?) {
            let old = required(id, found)?;
            let old_version = wrapping_version(&old)?;
            if old_version < version && keyring.has(old_version) {
                rewrapped.push((id, keyring.wrap(version, id, &keyring.unwrap(id, &old)?)?));
            }
        }
        if !rewrapped.is_empty() {
            self.store.put_keys(&rewrapped)?;
        }
        Ok(rewrapped.len() as u64)
    }

    pub(super) fn secret(&self, id: KeyId) -> Result<Secret, SealError> {
        self.keyring().unwrap(id, &wrapped(&*self.store, id)?)
    }

    /// Those that can be had now. Asking for one of the others alone gives the reason.
    pub(super) fn secrets(&self, ids: &[KeyId]) -> impl Iterator<Item = (KeyId, Secret)> {
        let (keyring, found) = (self.keyring(), self.store.keys(ids).unwrap_or_default());
        ids.iter().zip(found).filter_map(move |(&id, found)| Some((id, keyring.unwrap(id, &found?).ok()?)))
    }

    /// Stores a new key, and gives it with the first version that wrapped it.
    pub(super) fn make(&self) -> Result<(KeyId, Secret, u32), SealError> {
        let (id, secret, first) = (KeyId(random()), Secret::new(random()), self.wrapping_version()?);
        let mut version = first;
        loop {
            self.store.put_keys(&[(id, self.keyring().wrap(version, id, &secret)?)])?;
            match self.wrapping_version()? {
                same if same == version => return Ok((id, secret, first)),
                newer => version = newer,
            }
        }
    }
}
