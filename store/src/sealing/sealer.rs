//! Compresses and encrypts parts, each bound to its place.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use lz4_flex::block::{compress_into, decompress, get_maximum_output_size};
use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use uuid::Uuid;

use super::keyring::Secret;
use super::{DIGEST_KEY, DataKeys, Keyring, hash};
use crate::cache::Cache;
use crate::{KeyId, Part, Store, StoreError};

const FORMAT: u8 = 2;
/// Format, compression, data key id, counter, plain length, and a hint each of the ledger, environment and record.
const HEADER_BYTES: usize = 1 + 1 + 16 + 4 + 4 + 3 * 2;
const KEY_ID_OFFSET: usize = 2;
const PARTS_PER_KEY: u32 = 1 << 20;
const CACHED_KEYS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SealError {
    #[error("the keyring does not open this ledger's data keys: these are the wrong keys")]
    WrongKeyring,
    #[error("the keyring lacks version {0}, which this ledger needs: these are old or wrong keys")]
    MissingKeyringVersion(u32),
    #[error(
        "the log has events but no digest key: a migration or backup into it has not finished, or its data keys are lost"
    )]
    MissingDigestKey,
    #[error("data key {0} is missing from the store")]
    MissingKey(KeyId),
    #[error("the sealed part is marked as another ledger's")]
    OtherLedger,
    #[error("the sealed part is marked as another environment's")]
    OtherEnvironment,
    #[error("the sealed part is marked as another record's")]
    OtherRecord,
    #[error("the sealed part does not open: it was altered")]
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
    pub keys: DataKeys,
    /// A hash of the ledger's id and environment.
    scope: [u8; 32],
    ledger_hint: u16,
    environment_hint: u16,
    digest_key: hmac::Key,
    payload_keys: Mutex<PayloadKeys>,
    /// Held while a payload key is made, which `payload_keys` never is.
    one_maker: Mutex<()>,
    unwrapped: Cache<KeyId, LessSafeKey>,
}

/// Opens several parts, with their keys fetched beforehand.
pub struct Unsealer<'a> {
    sealer: &'a Sealer,
    fetched: HashMap<KeyId, Secret>,
}

impl Unsealer<'_> {
    pub fn unseal(&self, record: &[u8], slot: u8, sealed: Vec<u8>) -> Result<Vec<u8>, SealError> {
        self.sealer.unseal_with(&self.fetched, record, slot, sealed)
    }
}

/// Made by this process and never loaded, so that no counter is used twice. Each has its next counter.
#[derive(Default)]
struct PayloadKeys(VecDeque<KeyUse>);

impl PayloadKeys {
    fn take(&mut self) -> Option<KeyUse> {
        let key = self.0.front_mut()?;
        let taken = key.clone();
        key.counter += 1;
        if key.counter == PARTS_PER_KEY {
            self.0.pop_front();
        }
        Some(taken)
    }

    /// The uses that are left of the keys that only versions above `retired` have wrapped.
    fn uses_left(&self, retired: Option<u32>) -> u32 {
        self.0.iter().filter(|key| Some(key.first_version) > retired).map(|key| PARTS_PER_KEY - key.counter).sum()
    }
}

/// The right to encrypt once.
#[derive(Clone)]
struct KeyUse {
    id: KeyId,
    cipher: Arc<LessSafeKey>,
    counter: u32,
    first_version: u32,
}

impl Sealer {
    /// Opens the store's digest key, or makes it when the log is empty.
    pub fn open(store: Arc<dyn Store>, keyring: Keyring, ledger: Uuid, environment: &str) -> Result<Sealer, SealError> {
        let keys = DataKeys::open(store, keyring)?;
        Ok(Sealer {
            scope: hash(&[ledger.as_bytes(), environment.as_bytes()]),
            ledger_hint: hint(ledger.as_bytes(), 0),
            environment_hint: hint(environment.as_bytes(), 0),
            digest_key: hmac::Key::new(hmac::HMAC_SHA256, keys.secret(DIGEST_KEY)?.as_slice()),
            payload_keys: Mutex::default(),
            one_maker: Mutex::default(),
            unwrapped: Cache::new(CACHED_KEYS, |_| 1),
            keys,
        })
    }

    /// Stores a payload key if there is none or the last is half used, so that [`Self::seal`] need not. It also gives
    /// up those that the keyring version `retired`, or an older one, has ever wrapped.
    pub fn prepare(&self, retired: Option<u32>) -> Result<(), SealError> {
        let _turn = self.one_maker.lock();
        if self.payload_keys.lock().uses_left(retired) <= PARTS_PER_KEY / 2 {
            let fresh = self.new_key()?;
            let mut keys = self.payload_keys.lock();
            keys.0.retain(|key| Some(key.first_version) > retired);
            keys.0.push_back(fresh);
        }
        Ok(())
    }

    /// Seals under the shared payload key. It waits for the store only if [`Self::prepare`] was not called in time.
    pub fn seal(&self, record: &[u8], slot: u8, plain: &[u8]) -> Result<Vec<u8>, SealError> {
        self.seal_with(&self.next_payload_key_use()?, record, slot, plain)
    }

    /// Seals under a data key of its own. Always waits for the store.
    pub fn seal_alone(&self, record: &[u8], slot: u8, plain: &[u8]) -> Result<Vec<u8>, SealError> {
        self.seal_with(&self.new_key()?, record, slot, plain)
    }

    pub fn unseal(&self, record: &[u8], slot: u8, sealed: Vec<u8>) -> Result<Vec<u8>, SealError> {
        self.unseal_with(&HashMap::default(), record, slot, sealed)
    }

    /// Asks the store once for all the keys that these parts need and that are not at hand.
    pub fn unsealer(&self, parts: &[Result<Part, StoreError>]) -> Unsealer<'_> {
        let key_of = |part: &Result<Part, StoreError>| match part {
            Ok(Part::Stored(sealed)) => Some(KeyId(*sealed.get(KEY_ID_OFFSET..)?.first_chunk()?)),
            _ => None,
        };
        let mut ids: Vec<_> = parts.iter().filter_map(key_of).collect();
        ids.dedup();
        ids.retain(|id| self.unwrapped.peek(*id).is_none());
        let fetched = if ids.len() > 1 { self.keys.secrets(&ids).collect() } else { HashMap::default() };
        Unsealer { sealer: self, fetched }
    }

    fn unseal_with(
        &self,
        fetched: &HashMap<KeyId, Secret>,
        record: &[u8],
        slot: u8,
        mut sealed: Vec<u8>,
    ) -> Result<Vec<u8>, SealError> {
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

        let places = [
            (self.ledger_hint, SealError::OtherLedger),
            (self.environment_hint, SealError::OtherEnvironment),
            (hint(record, slot), SealError::OtherRecord),
        ];
        places.into_iter().try_for_each(|(own, error)| if header.get_u16_le() == own { Ok(()) } else { Err(error) })?;

        let cipher = self.unwrapped.get_or_load(id, || match fetched.get(&id) {
            Some(secret) => Ok(cipher(secret)),
            None => self.keys.secret(id).map(|secret| cipher(&secret)),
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
        [self.ledger_hint, self.environment_hint, hint(record, slot)]
            .into_iter()
            .for_each(|hint| fields.put_u16_le(hint));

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
        loop {
            if let Some(key) = self.payload_keys.lock().take() {
                return Ok(key);
            }
            self.prepare(None)?;
        }
    }

    fn new_key(&self) -> Result<KeyUse, SealError> {
        let (id, secret, first_version) = self.keys.make()?;
        Ok(KeyUse { id, cipher: Arc::new(cipher(&secret)), counter: 0, first_version })
    }
}

/// Only names what is wrong with a misplaced part. What keeps it shut is the associated data.
fn hint(name: &[u8], slot: u8) -> u16 {
    crc32fast::hash(name) as u16 ^ u16::from(slot)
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
    fn the_next_payload_key_is_stored_halfway_and_takes_over_after_the_last_counter() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(EmbeddedStore::open(folder.path(), EmbeddedOptions::default()).unwrap().0);
        let sealer = Sealer::open(store.clone(), Keyring::generate(), Uuid::nil(), "prod").unwrap();
        let first = sealer.next_payload_key_use().unwrap();
        for (counter, stored) in [(PARTS_PER_KEY / 2 - 1, 2), (PARTS_PER_KEY / 2, 3), (PARTS_PER_KEY - 1, 3)] {
            sealer.payload_keys.lock().0[0].counter = counter;
            sealer.prepare(None).unwrap();
            assert_eq!(store.key_ids().unwrap().len(), stored);
        }
        store.close().unwrap();

        let last = sealer.next_payload_key_use().unwrap();
        assert_eq!((last.id, last.counter), (first.id, PARTS_PER_KEY - 1));
        let next = sealer.next_payload_key_use().unwrap();
        assert_ne!(next.id, first.id);
        assert_eq!(next.counter, 0);
    }
}
