//! The versioned keys that wrap data keys.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use bytes::{Buf, BufMut};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use zeroize::Zeroizing;

use super::{SealError, random};
use crate::KeyId;

const TEXT_PREFIX: &str = "hookledger-keyring-v";
const TEXT_FORMAT: u32 = 1;
const WRAP_FORMAT: u8 = 1;
const KEY_BYTES: usize = 32;
const NONCE_BYTES: usize = 24;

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
}

/// The highest version wraps; any version unwraps.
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

    pub(super) fn wrap(&self, id: KeyId, secret: &Secret) -> Vec<u8> {
        let (version, key) = self.keys.last_key_value().expect("a keyring is never empty");
        let nonce: [u8; NONCE_BYTES] = random();
        let payload = Payload { msg: secret.as_slice(), aad: &id.0 };
        let mut wrapped = vec![WRAP_FORMAT];
        wrapped.put_u32_le(*version);
        wrapped.put_slice(&nonce);
        wrapped.extend(cipher(key).encrypt(&nonce.into(), payload).expect("a key is short enough to encrypt"));
        wrapped
    }

    pub(super) fn unwrap(&self, id: KeyId, mut wrapped: &[u8]) -> Result<Secret, SealError> {
        let format = wrapped.try_get_u8().map_err(|_| SealError::Malformed)?;
        if format != WRAP_FORMAT {
            return Err(SealError::UnknownFormat(format));
        }
        let version = wrapped.try_get_u32_le().map_err(|_| SealError::Malformed)?;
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

fn parse_entry(entry: &str) -> Option<(u32, Secret)> {
    let (version, digits) = entry.split_once('=')?;
    let mut key = Secret::default();
    hex::decode_to_slice(digits.trim(), key.as_mut_slice()).ok()?;
    Some((version.trim().parse().ok()?, key))
}

fn cipher(key: &[u8; KEY_BYTES]) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(key.into())
}
