//! Compresses and encrypts parts, each bound to its place.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use lz4_flex::block::{compress_into, decompress, get_maximum_output_size};
use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use uuid::Uuid;

use super::keyring::Secret;
use super::{Keyring, hash, random};
use crate::cache::Cache;
use crate::{KeyId, Store, StoreError};

const FORMAT: u8 = 1;
/// Format, compression, data key id, counter, plain length.
const HEADER_BYTES: usize = 1 + 1 + 16 + 4 + 4;
const DIGEST_KEY: KeyId = KeyId([0; 16]);
const PARTS_PER_KEY: u32 = 1 << 20;
const CACHED_KEYS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SealError {
    #[error("the keyring does not open this ledger's data keys: these are the wrong keys")]
    WrongKeyring,
    #[error("the keyring lacks version {0}, which this ledger needs: these are old or wrong keys")]
    MissingKeyringVersion(u32),
    #[error("the log has events but its digest key is missing")]
    MissingDigestKey,
    #[error("data key {0} is missing from the store")]
    MissingKey(KeyId),
    #[error("the sealed part does not open: it was altered, or belongs to another record, ledger or environment")]
    DoesNotOpen,
    #[error("the sealed bytes have format {0}, which this hookledger does not read")]
    UnknownFormat(u8),
    #[error("the sealed bytes are malformed")]
    Malformed,
    #[error("a sealed part holds less than 4 GiB")]
    TooLarge,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Sealer {
    store: Arc<dyn Store>,
    keyring: Keyring,
    /// A hash of the ledger's id and environment.
    scope: [u8; 32],
    digest_key: hmac::Key,
    /// Made by this process and never loaded, so that no counter is used twice.
    payload_key: Mutex<Option<KeyUse>>,
    unwrapped: Cache<KeyId, LessSafeKey>,
}

/// The right to encrypt once.
#[derive(Clone)]
struct KeyUse {
    id: KeyId,
    cipher: Arc<LessSafeKey>,
    counter: u32,
}

impl Sealer {
    /// Opens the store's digest key, or makes it when the log is empty.
    pub fn open(store: Arc<dyn Store>, keyring: Keyring, ledger: Uuid, environment: &str) -> Result<Sealer, SealError> {
        let secret = match store.key(DIGEST_KEY)? {
            Some(wrapped) => keyring.unwrap(DIGEST_KEY, &wrapped)?,
            None if store.head()? == 0 => store_new_secret(&*store, &keyring, DIGEST_KEY)?,
            None => return Err(SealError::MissingDigestKey),
        };
        Ok(Sealer {
            store,
            keyring,
            scope: hash(&[ledger.as_bytes(), environment.as_bytes()]),
            digest_key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_slice()),
            payload_key: Mutex::new(None),
            unwrapped: Cache::new(CACHED_KEYS, |_| 1),
        })
    }

    /// Seals under the shared payload key. The first call, and one in a million after it, waits for the store.
    pub fn seal(&self, record: &[u8], slot: u8, plain: &[u8]) -> Result<Vec<u8>, SealError> {
        self.seal_with(&self.next_payload_key_use()?, record, slot, plain)
    }

    /// Seals under a data key of its own. Always waits for the store.
    pub fn seal_alone(&self, record: &[u8], slot: u8, plain: &[u8]) -> Result<Vec<u8>, SealError> {
        self.seal_with(&self.new_key()?, record, slot, plain)
    }

    pub fn unseal(&self, record: &[u8], slot: u8, mut sealed: Vec<u8>) -> Result<Vec<u8>, SealError> {
        let mut header = sealed.get(..HEADER_BYTES).ok_or(SealError::Malformed)?;
        let associated = self.associated_data(header, record, slot);
        let format = header.get_u8();
        if format != FORMAT {
            return Err(SealError::UnknownFormat(format));
        }
        let compressed = header.get_u8() != 0;
        let id = KeyId(header.get_u128().to_be_bytes());
        let nonce = nonce(header.get_u32_le());
        let plain_length = header.get_u32_le() as usize;

        let cipher = self.unwrapped.get_or_load(id, || {
            let wrapped = self.store.key(id)?.ok_or(SealError::MissingKey(id))?;
            self.keyring.unwrap(id, &wrapped).map(|secret| cipher(&secret))
        })?;
        let opened =
            cipher.open_within(nonce, associated, &mut sealed, HEADER_BYTES..).map_err(|_| SealError::DoesNotOpen)?;
        if compressed {
            return decompress(opened, plain_length).map_err(|_| SealError::Malformed);
        }
        sealed.truncate(plain_length);
        Ok(sealed)
    }

    /// HMAC-SHA256 over the purpose and the pieces, each after its length.
    pub fn digest(&self, purpose: &str, pieces: &[&[u8]]) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.digest_key);
        for piece in [purpose.as_bytes()].iter().chain(pieces) {
            context.update(&(piece.len() as u64).to_le_bytes());
            context.update(piece);
        }
        context.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    fn seal_with(&self, key: &KeyUse, record: &[u8], slot: u8, plain: &[u8]) -> Result<Vec<u8>, SealError> {
        let plain_length = u32::try_from(plain.len()).map_err(|_| SealError::TooLarge)?;
        let mut sealed = vec![0; HEADER_BYTES + get_maximum_output_size(plain.len()) + MAX_TAG_LEN];
        let (header, body) = sealed.split_at_mut(HEADER_BYTES);
        let length = compress_into(plain, body).expect("the buffer has the maximum size").min(plain.len());
        let compressed = length < plain.len();
        let body = &mut body[..length];
        if !compressed {
            body.copy_from_slice(plain);
        }

        let mut fields = &mut *header;
        fields.put_slice(&[FORMAT, compressed.into()]);
        fields.put_slice(&key.id.0);
        fields.put_u32_le(key.counter);
        fields.put_u32_le(plain_length);

        let associated = self.associated_data(header, record, slot);
        let tag = key.cipher.seal_in_place_separate_tag(nonce(key.counter), associated, body);
        sealed.truncate(HEADER_BYTES + length);
        sealed.extend_from_slice(tag.map_err(|_| SealError::TooLarge)?.as_ref());
        sealed.shrink_to_fit();
        Ok(sealed)
    }

    /// Only the record varies in length, so this reads one way only.
    fn associated_data(&self, header: &[u8], record: &[u8], slot: u8) -> Aad<Vec<u8>> {
        Aad::from([header, &self.scope, &[slot], record].concat())
    }

    fn next_payload_key_use(&self) -> Result<KeyUse, SealError> {
        let mut last = self.payload_key.lock();
        match &mut *last {
            Some(key) if key.counter + 1 < PARTS_PER_KEY => {
                key.counter += 1;
                Ok(key.clone())
            }
            _ => Ok(last.insert(self.new_key()?).clone()),
        }
    }

    fn new_key(&self) -> Result<KeyUse, SealError> {
        let id = KeyId(random());
        let secret = store_new_secret(&*self.store, &self.keyring, id)?;
        Ok(KeyUse { id, cipher: Arc::new(cipher(&secret)), counter: 0 })
    }
}

fn store_new_secret(store: &dyn Store, keyring: &Keyring, id: KeyId) -> Result<Secret, StoreError> {
    let secret = Secret::new(random());
    store.put_keys(&[(id, keyring.wrap(id, &secret))])?;
    Ok(secret)
}

fn cipher(secret: &Secret) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, secret.as_slice()).expect("AES-256 takes 32 bytes"))
}

fn nonce(counter: u32) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes.as_mut_slice().put_u32_le(counter);
    Nonce::assume_unique_for_key(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EmbeddedOptions, EmbeddedStore};

    #[test]
    fn the_payload_key_is_replaced_after_its_last_counter() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _) = EmbeddedStore::open(folder.path(), EmbeddedOptions::default()).unwrap();
        let sealer = Sealer::open(Arc::new(store), Keyring::generate(), Uuid::nil(), "prod").unwrap();
        let first = sealer.next_payload_key_use().unwrap();
        sealer.payload_key.lock().as_mut().unwrap().counter = PARTS_PER_KEY - 2;

        let last = sealer.next_payload_key_use().unwrap();
        assert_eq!((last.id, last.counter), (first.id, PARTS_PER_KEY - 1));
        let next = sealer.next_payload_key_use().unwrap();
        assert_ne!(next.id, first.id);
        assert_eq!(next.counter, 0);
    }
}
