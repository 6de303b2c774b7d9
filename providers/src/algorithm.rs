//! The algorithms that providers sign with.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use secrecy::zeroize::Zeroizing;
use sha1::Sha1;
use sha2::{Digest as _, Sha256};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use crate::Secret;
use crate::encoding::KeyEncoding;
use crate::secret::{Digest, Key, Proof};

/// Each takes a pass over the body, so no more of a request's signatures are tried against a public key.
pub const MAX_PUBLIC_KEY_SIGNATURES: usize = 8;

/// The pieces of a signed text, in order.
pub(crate) type Parts<'a> = [Cow<'a, [u8]>];

/// The first three are HMACs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Sha1,
    Sha256,
    Sha512,
    Ed25519,
    /// Plain Ed25519 over the SHA-256 of the text.
    Ed25519OfSha256,
    /// With SHA-256, in DER.
    EcdsaP256,
    RsaSha1,
    RsaSha256,
}

impl Algorithm {
    pub const NAMED: [(&str, Self); 3] = [("sha1", Self::Sha1), ("sha256", Self::Sha256), ("sha512", Self::Sha512)];

    pub fn detail(self, signs_time: bool, signs_body: bool) -> &'static str {
        macro_rules! detail {
            ($name:literal) => {
                match (signs_time, signs_body) {
                    (false, true) => $name,
                    (true, true) => concat!($name, "+timestamp"),
                    (false, false) => concat!($name, ", body not signed"),
                    (true, false) => concat!($name, "+timestamp, body not signed"),
                }
            };
        }
        match self {
            Self::Sha1 => detail!("hmac-sha1"),
            Self::Sha256 => detail!("hmac-sha256"),
            Self::Sha512 => detail!("hmac-sha512"),
            Self::Ed25519 | Self::Ed25519OfSha256 => detail!("ed25519"),
            Self::EcdsaP256 => detail!("ecdsa-p256"),
            Self::RsaSha1 => detail!("rsa-sha1"),
            Self::RsaSha256 => detail!("rsa-sha256"),
        }
    }

    pub fn is_symmetric(self) -> bool {
        self.verifier().is_none()
    }

    pub fn fits(self, signature: &[u8]) -> bool {
        let lengths = match self {
            Self::Sha1 => 20..=20,
            Self::Sha256 => 32..=32,
            Self::Sha512 | Self::Ed25519 | Self::Ed25519OfSha256 => 64..=64,
            Self::EcdsaP256 => 8..=72,
            Self::RsaSha1 | Self::RsaSha256 => 256..=1024,
        };
        lengths.contains(&signature.len())
    }

    /// None if the secret is not a key of this kind. `whpk_` marks a public key, so it never makes an HMAC key.
    pub fn key(self, encoding: KeyEncoding, secret: &Secret) -> Option<Zeroizing<Vec<u8>>> {
        let bytes = encoding.decode(secret.expose(), if self.is_symmetric() { "whsec_" } else { "whpk_" })?;
        match self {
            Self::Sha1 | Self::Sha256 | Self::Sha512 => Some(bytes),
            Self::Ed25519 | Self::Ed25519OfSha256 => (bytes.len() == 32).then_some(bytes),
            Self::EcdsaP256 | Self::RsaSha1 | Self::RsaSha256 => public_key(&bytes).map(Zeroizing::new),
        }
    }

    /// None if this is no HMAC, or the secret no key.
    pub fn mac(self, encoding: KeyEncoding, secret: &Secret, parts: &Parts) -> Option<Vec<u8>> {
        let mut parts = parts.iter().map(|part| &**part);
        match (self, encoding) {
            (Self::Sha256, KeyEncoding::Text) => Some(secret.key()?.sign(parts).into()),
            (Self::Sha256, _) => Some(Key::new(&self.key(encoding, secret)?).sign(parts).into()),
            (Self::Sha1, _) => {
                let keyed = Hmac::<Sha1>::new_from_slice(&self.key(encoding, secret)?).ok()?;
                Some(parts.fold(keyed, Mac::chain_update).finalize().into_bytes().to_vec())
            }
            (Self::Sha512, _) => {
                let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA512, &self.key(encoding, secret)?);
                let mut state = ring::hmac::Context::with_key(&key);
                parts.by_ref().for_each(|part| state.update(part));
                Some(state.sign().as_ref().into())
            }
            _ => None,
        }
    }

    /// If one of the proofs is right, something that only this signed text gives.
    pub fn prove(self, encoding: KeyEncoding, secret: &Secret, parts: &Parts, proofs: &[Proof]) -> Option<Vec<u8>> {
        let Some(verifier) = self.verifier() else {
            return self.mac(encoding, secret, parts).filter(|mac| proofs.iter().any(|proof| proof.is(mac)));
        };
        let (key, text) = (UnparsedPublicKey::new(verifier, self.key(encoding, secret)?), parts.concat());
        let digest: Digest = Sha256::digest(&text).into();
        let signed = if self == Self::Ed25519OfSha256 { &digest[..] } else { &text };
        let mut tried = proofs.iter().take(MAX_PUBLIC_KEY_SIGNATURES);
        tried.any(|proof| proof.verifies(&key, signed)).then(|| digest.into())
    }

    fn verifier(self) -> Option<&'static dyn VerificationAlgorithm> {
        match self {
            Self::Sha1 | Self::Sha256 | Self::Sha512 => None,
            Self::Ed25519 | Self::Ed25519OfSha256 => Some(&signature::ED25519),
            Self::EcdsaP256 => Some(&signature::ECDSA_P256_SHA256_ASN1),
            Self::RsaSha1 => Some(&signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY),
            Self::RsaSha256 => Some(&signature::RSA_PKCS1_2048_8192_SHA256),
        }
    }
}

/// The key in a SubjectPublicKeyInfo or a certificate.
fn public_key(der: &[u8]) -> Option<Vec<u8>> {
    if let Ok(info) = SubjectPublicKeyInfoRef::from_der(der) {
        return Some(info.subject_public_key.raw_bytes().into());
    }
    let certificate = Certificate::from_der(der).ok()?;
    Some(certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes().into())
}
