//! The event log, sealed storage and the keyring. Nothing here knows what an event means.
//!
//! `docs/storage.md` has the file formats and the rules of recovery.

mod bridge;
mod cache;
mod embedded;
mod port;
mod sealing;

pub use bridge::Bridge;
pub use embedded::{
    Access, Chore, EmbeddedOptions, EmbeddedSnapshot, EmbeddedStore, FaultHook, Operation, Recovery, RepairOptions,
    TornTail, Volume, VolumeFile,
};
pub use port::{
    AppendError, Entry, KeyId, MAX_PARTS, Part, PartId, Record, Sharing, Space, Store, StoreError, StoredCheckpoint,
};
#[cfg(feature = "simulation")]
pub use sealing::SIMULATED_RANDOM;
pub use sealing::{
    DIGEST_KEY, DataKeys, KeyError, Keyring, SealError, Sealer, Unsealer, commitment, keyring_versions, random, sha256,
};
