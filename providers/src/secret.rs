//! Secrets, and the proofs of them that requests carry. Neither can be printed or compared with `==`.

use std::fmt;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use ring::signature::UnparsedPublicKey;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use crate::REDACTED;

pub(crate) type Digest = [u8; 32];

/// A shared secret or a public key, wiped from memory when its last clone is dropped.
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

    /// The text as a key. An empty one would prove nothing.
    pub(crate) fn key(&self) -> Option<&Key> {
        (!self.expose().is_empty()).then_some(&self.0.key)
    }

    pub fn is_same(&self, other: &Secret) -> bool {
        Proof::from_token(self.expose().as_bytes()).is_token(other)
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
pub(crate) struct Proof(Vec<u8>);

impl Proof {
    pub(crate) fn new(signature: Vec<u8>) -> Proof {
        Proof(signature)
    }

    /// Tokens are compared as hashes, so that timing does not tell their length either.
    pub(crate) fn from_token(token: &[u8]) -> Proof {
        Proof(Sha256::digest(token).to_vec())
    }

    pub(crate) fn is(&self, expected: &[u8]) -> bool {
        self.0.ct_eq(expected).into()
    }

    pub(crate) fn is_token(&self, secret: &Secret) -> bool {
        self.is(&Sha256::digest(secret.expose()))
    }

    pub(crate) fn verifies(&self, key: &UnparsedPublicKey<impl AsRef<[u8]>>, text: &[u8]) -> bool {
        key.verify(text, &self.0).is_ok()
    }
}
