//! Secrets, and the proofs of them that requests carry. Neither can be printed or compared with `==`.

use std::fmt;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use crate::REDACTED;

pub(crate) type Digest = [u8; 32];

/// A shared secret, wiped from memory when its last clone is dropped.
#[derive(Clone)]
pub struct Secret(Arc<Material>);

struct Material {
    text: SecretString,
    key: Key,
}

impl Secret {
    pub fn new(text: &str) -> Secret {
        Secret(Arc::new(Material { text: text.into(), key: Key::new(text.as_bytes()) }))
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.text.expose_secret()
    }

    pub(crate) fn key(&self) -> &Key {
        &self.0.key
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Secret({REDACTED})")
    }
}

/// An HMAC-SHA256 key, with its padding already hashed.
pub(crate) struct Key(Hmac<Sha256>);

impl Key {
    pub(crate) fn new(bytes: &[u8]) -> Key {
        Key(Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length"))
    }

    pub(crate) fn sign<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        let mut state = self.0.clone();
        parts.into_iter().for_each(|part| state.update(part));
        state.finalize().into_bytes().into()
    }
}

/// A signature or a token that a request carries.
pub(crate) struct Proof(Digest);

impl Proof {
    pub(crate) fn from_hex(text: &[u8]) -> Option<Proof> {
        let mut digest = Digest::default();
        hex::decode_to_slice(text, &mut digest).ok()?;
        Some(Proof(digest))
    }

    pub(crate) fn from_token(token: &[u8]) -> Proof {
        Proof(token_digest(token))
    }
}

/// Tokens are compared as hashes, so that timing does not tell their length either.
pub(crate) fn token_digest(token: &[u8]) -> Digest {
    Sha256::digest(token).into()
}

/// The index of the first secret for which one of `proofs` is what is `expected`. An empty secret proves nothing.
pub(crate) fn first_proven(
    secrets: &[Secret],
    proofs: &[Proof],
    expected: impl Fn(&Secret) -> Digest,
) -> Option<usize> {
    secrets.iter().position(|secret| {
        let expected = expected(secret);
        !secret.expose().is_empty() && proofs.iter().any(|proof| proof.0.ct_eq(&expected).into())
    })
}
