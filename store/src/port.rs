//! What every back end offers.

use std::fmt;
use std::path::PathBuf;

use bytes::Bytes;
use tokio::sync::watch;
use uuid::Uuid;

/// The most sealed parts that one event may have.
pub const MAX_PARTS: usize = u8::MAX as usize;

/// Names a sealed part by its event, so that moving the bytes leaves the name alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartId {
    pub position: u64,
    pub slot: u8,
}

/// One event line, without a newline, and its sealed parts. A part's slot is its index.
/// An empty part stands for one that has been erased, as when a ledger is copied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub line: Vec<u8>,
    pub parts: Vec<Vec<u8>>,
}

/// Which disk space an append may take, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Ordinary,
    /// For outcomes, of which a backlog has more than any reserve could take.
    HalfOfReserve,
    /// For erasures and reads, which must be recorded on a full disk too.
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
    /// The batch may have landed, as a whole, or may still. Appending it again is safe: it lands once at most.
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
    #[error("the log is damaged: {}: {detail}. Put the file back as it was, or see `hookledger repair`", file.display())]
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
    /// It may work later.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A bad URL, a refused login or a missing right, which waiting will not mend.
    #[error("the store cannot be used: {0}")]
    Setup(String),
    /// It has lost something that this process saw in it. Every call is refused until it has that again.
    #[error("the store has gone back in time, as after a restore or a failover that lost commits: {0}")]
    WentBack(String),
    #[error("the log is closed")]
    Closed,
}

/// A signed tree head, kept beside the log so that making one does not make the log grow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredCheckpoint {
    /// How many events it covers.
    pub size: u64,
    pub note: Vec<u8>,
}

/// One totally ordered log, with positions dense from 1.
///
/// Every call blocks, for a bounded time, and may come from any thread, one of an async runtime included.
pub trait Store: Send + Sync + 'static {
    /// The last durable position, whoever appended it.
    fn head(&self) -> Result<u64, StoreError>;

    /// Appends the whole batch or nothing, if the head is still `expected_head`. Durable on `Ok`. An empty batch only
    /// checks the head.
    fn append(&self, expected_head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError>;

    /// At most `limit` durable events from `after + 1` on. With a limit above zero, empty only at the head.
    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError>;

    /// The durable head as it moves. It shows this process's appends at once, and others' soon after.
    fn follow(&self) -> watch::Receiver<u64>;

    fn part(&self, id: PartId) -> Result<Part, StoreError>;

    /// Several parts in the order asked for, which spares a remote store a round trip for each.
    fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        ids.iter().map(|id| self.part(*id)).collect()
    }

    /// Destroys the parts' bytes and gives their space back, passing over ids that name nothing.
    ///
    /// After a crash or an error a part may read as erased while its bytes are still there: repeat the call until it
    /// has returned `Ok`.
    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError>;

    /// Stores a wrapped data key unless the id has one, and returns the one that it has now. Durable on `Ok`.
    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError>;

    /// Adds or replaces wrapped data keys, and destroys the wrappings that they replace. Durable on `Ok`; after an
    /// error each key is wrapped in the old way or the new.
    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError>;

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError>;

    /// Several keys in the order asked for, which spares a remote store a round trip for each.
    fn keys(&self, ids: &[KeyId]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        ids.iter().map(|id| self.key(*id)).collect()
    }

    /// In ascending order.
    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError>;

    /// Keeps a checkpoint for good, unless there is one of that size or a larger. Durable on `Ok`.
    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError>;

    /// The `limit` largest checkpoints with a size under `below`, largest first.
    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError>;

    /// Looks for damage that reads have not met yet, slowly. Ends early, without an error, when the store is closed.
    fn scrub(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Ends the use of the store in good order.
    fn close(&self) -> Result<(), StoreError>;

    /// What nodes need in order to share the log; none if this process has it to itself.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }
}

/// The part of a store that several processes use at once. Nothing in it is history.
pub trait Sharing: Send + Sync {
    /// Asks the other nodes to hold their appends until this one's next, so that nodes that contend take turns. It is
    /// best effort, and a turn that is not used soon lapses: only the expected head makes an append safe.
    fn wait_for_turn(&self);

    /// Replaces the node's few hundred bytes on a board that all nodes read, or with none removes them.
    fn set_presence(&self, node: Uuid, presence: Option<&[u8]>) -> Result<(), StoreError>;

    fn presences(&self) -> Result<Vec<(Uuid, Vec<u8>)>, StoreError>;

    /// Marks the ledger as migrated to another store, or takes the mark away. Durable on `Ok`.
    fn set_moved(&self, is_moved: bool) -> Result<(), StoreError>;

    /// If the mark is there, how a person would take it away.
    fn moved_mark(&self) -> Result<Option<String>, StoreError>;

    /// Does a bounded share of the work of removing sealed parts whose appends can no longer land. One node calls it
    /// every few seconds.
    fn sweep(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
