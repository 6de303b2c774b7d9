//! What every back end offers.

use std::fmt;
use std::path::PathBuf;

use bytes::Bytes;
use tokio::sync::watch;

/// The most sealed parts that one event may have.
pub const MAX_PARTS: usize = u8::MAX as usize;

/// Names a sealed part by its event, so that moving the bytes leaves the name alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartId {
    pub position: u64,
    pub slot: u8,
}

/// One event line, without a newline, and its sealed parts. A part's slot is its index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub line: Vec<u8>,
    pub parts: Vec<Vec<u8>>,
}

/// Which disk space an append may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Ordinary,
    /// For outcomes and erasures, which must be recorded on a full disk too.
    Reserve,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("the log's head is not the expected one")]
    Conflict,
    /// The batch certainly did not land.
    #[error("the disk is full")]
    Full,
    /// The batch certainly did not land.
    #[error("the append failed: {0}")]
    Failed(String),
    /// The batch may have landed, as a whole. [`Store::head`] settles it.
    #[error("the outcome of the append is unknown: {0}")]
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub position: u64,
    /// May share a buffer with its neighbours: copy a line that is kept for long.
    pub line: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Stored(Vec<u8>),
    Erased,
    /// There is no such event, or it has no such slot.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyId(pub [u8; 16]);

impl fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the log is damaged: {}: {detail}", file.display())]
    Damaged { file: PathBuf, detail: String },
    #[error("sealed part {} of event {} is damaged", .0.slot, .0.position)]
    DamagedPart(PartId),
    #[error("{} has format {found}, and this hookledger reads up to {supported}: run a newer one", file.display())]
    NewerFormat { file: PathBuf, found: u32, supported: u32 },
    #[error("another process is using the log in {}", .0.display())]
    Locked(PathBuf),
    #[error("the disk is full: cannot write {}", .0.display())]
    Full(PathBuf),
    #[error("cannot {action} {}: {cause}", file.display())]
    Io { action: &'static str, file: PathBuf, cause: String },
    #[error("the log is closed")]
    Closed,
}

/// One totally ordered log, with positions dense from 1. Every call blocks.
pub trait Store: Send + Sync + 'static {
    /// The last durable position. After an unknown outcome this finds out what landed and makes it durable, or errs.
    fn head(&self) -> Result<u64, StoreError>;

    /// Appends the whole batch or nothing, if the head is still `expected_head`. Durable on `Ok`.
    fn append(&self, expected_head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError>;

    /// At most `limit` durable events from `after + 1` on. With a limit above zero, empty only at the head.
    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError>;

    /// The durable head as it moves.
    fn follow(&self) -> watch::Receiver<u64>;

    fn part(&self, id: PartId) -> Result<Part, StoreError>;

    /// Destroys the parts' bytes, passing over ids that name nothing.
    ///
    /// After a crash or an error a part may read as erased while its bytes are still there: repeat the call until it
    /// has returned `Ok`.
    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError>;

    /// Adds or replaces wrapped data keys, all or none. Durable on `Ok`.
    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError>;

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError>;

    /// In ascending order.
    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError>;
}
