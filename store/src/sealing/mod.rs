//! Keys, and what is sealed with them.

mod data_keys;
mod keyring;
mod sealer;

use ring::digest::{Context, SHA256};

pub use data_keys::{DIGEST_KEY, DataKeys, keyring_versions};
pub use keyring::{KeyError, Keyring};
pub use sealer::{SealError, Sealer, Unsealer};

/// SHA-256 of the salt and then the body. Once the salt is erased, the body cannot be guessed from it.
pub fn commitment(salt: &[u8; 16], body: &[u8]) -> [u8; 32] {
    hash(&[salt, body])
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    hash(&[bytes])
}

#[cfg(feature = "simulation")]
thread_local! {
    /// Takes the generator's place on this thread, so that a seed decides every key and salt.
    pub static SIMULATED_RANDOM: std::cell::Cell<Option<Fill>> = const { std::cell::Cell::new(None) };
}

#[cfg(feature = "simulation")]
type Fill = fn(&mut [u8]);

/// Bytes from this thread's cryptographic generator, which the system seeds.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    #[cfg(feature = "simulation")]
    if let Some(fill) = SIMULATED_RANDOM.get() {
        fill(&mut bytes);
        return bytes;
    }
    rand::fill(&mut bytes[..]);
    bytes
}

fn hash(pieces: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    pieces.iter().for_each(|piece| context.update(piece));
    context.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes")
}
