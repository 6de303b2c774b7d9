//! The versioned keys that wrap data keys.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use bytes::{Buf, BufMut};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use zeroize::Zeroizing;

use super::{SealError, hash, random};
use crate::KeyId;

const TEXT_PREFIX: &str = "hookledger-keyring-v";
const TEXT_FORMAT: u32 = 1;
const WRAP_FORMAT: u8 = 1;
const KEY_BYTES: usize = 32;
const NONCE_BYTES: usize = 24;
const FINGERPRINT_BYTES: usize = 8;

pub(super) type Secret = Zeroizing<[u8; KEY_BYTES]>;

/// None of these repeats the text, which is secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("this is not a keyring: one starts with `{TEXT_PREFIX}{TEXT_FORMAT}:`")]
    NotAKeyring,
    #[error("the keyring has format {0}, and this hookledger reads up to {TEXT_FORMAT}: run a newer one")]
    NewerFormat(u32),
    #[error("entry {0} of the keyring is not a version number, `=` and 64 hexadecimal digits")]
    BadEntry(usize),
    #[error("the keyring has version {0} twice")]
    RepeatedVersion(u32),
    #[error("the keyring has used up its version numbers")]
    NoVersionLeft,
}

/// Never empty. Any version unwraps; which one wraps is the ledger's to say.
#[derive(Clone)]
pub struct Keyring {
    keys: BTreeMap<u32, Secret>,
}

impl Keyring {
    pub fn generate() -> Keyring {
        Keyring { keys: BTreeMap::from([(1, Secret::new(random()))]) }
    }

    /// Reads `hookledger-keyring-v1:1=<hex>,2=<hex>`.
    pub fn parse(text: &str) -> Result<Keyring, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let (format, entries) =
            text.strip_prefix(TEXT_PREFIX).and_then(|rest| rest.split_once(':')).ok_or(KeyError::NotAKeyring)?;
        match format.parse() {
            Ok(TEXT_FORMAT) => {}
            Ok(found) if found > TEXT_FORMAT => return Err(KeyError::NewerFormat(found)),
            _ => return Err(KeyError::NotAKeyring),
        }
        let mut keys = BTreeMap::new();
        for (index, entry) in entries.split(',').enumerate() {
            let (version, key) = parse_entry(entry).ok_or(KeyError::BadEntry(index + 1))?;
            if keys.insert(version, key).is_some() {
                return Err(KeyError::RepeatedVersion(version));
            }
        }
        Ok(Keyring { keys })
    }

    /// One line, with no line ending.
    pub fn to_text(&self) -> Zeroizing<String> {
        // Room for all of it at once: growing would leave copies behind.
        let mut text = Zeroizing::new(String::with_capacity((self.keys.len() + 1) * KEY_BYTES * 3));
        text.push_str(TEXT_PREFIX);
        let mut separator = format!("{TEXT_FORMAT}:");
        for (version, key) in &self.keys {
            let digits = Zeroizing::new(hex::encode(key.as_slice()));
            write!(text, "{separator}{version}={}", digits.as_str()).expect("a string takes any text");
            separator = ",".into();
        }
        text
    }

    pub fn has(&self, version: u32) -> bool {
        self.keys.contains_key(&version)
    }

    pub fn newest(&self) -> u32 {
        *self.keys.last_key_value().expect("a keyring is never empty").0
    }

    /// For each version, what tells its key from another of the same number. They are not secret.
    pub fn fingerprints(&self) -> BTreeMap<u32, String> {
        let fingerprint = |key: &Secret| {
            hex::encode(&hash(&[b"hookledger keyring fingerprint", key.as_slice()])[..FINGERPRINT_BYTES])
        };
        self.keys.iter().map(|(version, key)| (*version, fingerprint(key))).collect()
    }

    /// A secret for one purpose that only the holders of this version can make.
    pub fn derive(&self, version: u32, purpose: &str) -> Option<[u8; KEY_BYTES]> {
        self.keys.get(&version).map(|key| hash(&[b"hookledger derived key", purpose.as_bytes(), key.as_slice()]))
    }

    /// Adds a random key as the next version.
    pub fn add_version(&mut self) -> Result<u32, KeyError> {
        let version = self.newest().checked_add(1).ok_or(KeyError::NoVersionLeft)?;
        self.keys.insert(version, Secret::new(random()));
        Ok(version)
    }

    /// Adds the other's versions. The two may have a version in common only if it is the same key.
    pub fn merge(&mut self, other: Keyring) -> Result<(), KeyError> {
        other.keys.into_iter().try_for_each(|(version, key)| {
            let is_same = *self.keys.entry(version).or_insert_with(|| key.clone()) == key;
            if is_same { Ok(()) } else { Err(KeyError::RepeatedVersion(version)) }
        })
    }

    /// Takes a version out, as a keyring of its own. The newest cannot be.
    pub fn split_off(&mut self, version: u32) -> Option<Keyring> {
        let key = (version != self.newest()).then(|| self.keys.remove(&version))??;
        Some(Keyring { keys: BTreeMap::from([(version, key)]) })
    }

    /// A fresh random data key, wrapped with the newest version.
    pub fn wrap_new_secret(&self, id: KeyId) -> Vec<u8> {
        self.wrap(self.newest(), id, &Secret::new(random())).expect("it has its newest version")
    }

    pub fn opens(&self, id: KeyId, wrapped: &[u8]) -> bool {
        self.unwrap(id, wrapped).is_ok()
    }

    pub(super) fn wrap(&self, version: u32, id: KeyId, secret: &Secret) -> Result<Vec<u8>, SealError> {
        let key = self.keys.get(&version).ok_or(SealError::MissingKeyringVersion(version))?;
        let nonce: [u8; NONCE_BYTES] = random();
        let payload = Payload { msg: secret.as_slice(), aad: &id.0 };
        let mut wrapped = vec![WRAP_FORMAT];
        wrapped.put_u32_le(version);
        wrapped.put_slice(&nonce);
        wrapped.extend(cipher(key).encrypt(&nonce.into(), payload).expect("a key is short enough to encrypt"));
        Ok(wrapped)
    }

    pub(super) fn unwrap(&self, id: KeyId, mut wrapped: &[u8]) -> Result<Secret, SealError> {
        let version = take_version(&mut wrapped)?;
        let (nonce, encrypted) = wrapped.split_first_chunk::<NONCE_BYTES>().ok_or(SealError::Malformed)?;
        let key = self.keys.get(&version).ok_or(SealError::MissingKeyringVersion(version))?;
        let plain = cipher(key).decrypt(nonce.into(), Payload { msg: encrypted, aad: &id.0 });
        let plain = Zeroizing::new(plain.map_err(|_| SealError::WrongKeyring)?);
        plain.as_slice().try_into().map(Secret::new).map_err(|_| SealError::Malformed)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Keyring").field("versions", &self.keys.keys()).finish()
    }
}

pub(super) fn wrapping_version(mut wrapped: &[u8]) -> Result<u32, SealError> {
    take_version(&mut wrapped)
}

fn take_version(wrapped: &mut &[u8]) -> Result<u32, SealError> {
    match wrapped.try_get_u8().map_err(|_| SealError::Malformed)? {
        WRAP_FORMAT => wrapped.try_get_u32_le().map_err(|_| SealError::Malformed),
        format => Err(SealError::UnknownFormat(format)),
    }
}

fn parse_entry(entry: &str) -> Option<(u32, Secret)> {
    let (version, digits) = entry.split_once('=')?;
    let mut key = Secret::default();
    hex::decode_to_slice(digits.trim(), key.as_mut_slice()).ok()?;
    Some((version.trim().parse().ok()?, key))
}

fn cipher(key: &[u8; KEY_BYTES]) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(key.into())
}
