//! The blocking port over the async parts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hookledger_store::{
    AppendError, Bridge, Entry, KeyId, Part, PartId, Record, Sharing, Space, Store, StoreError, StoredCheckpoint,
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::append::{Attempt, Doubts};
use crate::cache::Cache;
use crate::database::Database;
use crate::log::Log;
use crate::objects::Objects;
use crate::turns::Turns;
use crate::{checkpoints, pairing, sweep};

/// For a call, or for each `SHARE` of the parts or keys that it names.
const CALL_TIME: Duration = Duration::from_secs(60);
const SHARE: usize = 1024;
const TOO_SLOW: &str = "KurrentDB or the place of the sealed parts did not answer in time";
/// The client's subscriptions spin for ever if the server ends one without an error, so the head is polled.
const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Node {
    pub log: Log,
    pub cache: Cache,
    pub turns: Turns,
}

pub(crate) struct KurrentStore {
    bridge: Bridge,
    node: Arc<Node>,
    follower: JoinHandle<()>,
    doubts: Doubts,
    swept: Mutex<Option<sweep::Progress>>,
    is_closed: AtomicBool,
}

impl KurrentStore {
    pub fn open(database: Database, objects: Objects) -> Result<Self, StoreError> {
        let log = Log::new(database, objects);
        let node = Arc::new(Node { log, cache: Cache::default(), turns: Turns::new() });
        let bridge = Bridge::new("sealed-parts")?;
        let opening = async {
            pairing::check(&node.log).await?;
            node.cache.refresh(&node.log.database).await?;
            node.log.head().await
        };
        bridge.wait(CALL_TIME, opening).ok_or_else(too_slow)??;
        let follower = bridge.spawn(follow(node.clone()));
        Ok(Self { bridge, node, follower, doubts: Doubts::default(), swept: Mutex::new(None), is_closed: false.into() })
    }

    fn call<T>(&self, work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(StoreError::Closed);
        }
        self.bridge.wait(CALL_TIME, work).ok_or_else(too_slow)?
    }
}

async fn follow(node: Arc<Node>) {
    loop {
        tokio::time::sleep(FOLLOW_PAUSE).await;
        if node.log.followed.receiver_count() > 0 {
            // Those who use the store hear of its failures themselves.
            drop(tokio::time::timeout(CALL_TIME, node.log.head()).await);
        }
    }
}

fn too_slow() -> StoreError {
    StoreError::Unavailable(TOO_SLOW.into())
}

impl Store for KurrentStore {
    fn head(&self) -> Result<u64, StoreError> {
        self.call(self.node.log.head())
    }

    fn append(&self, expected_head: u64, batch: &[Entry], _: Space) -> Result<(), AppendError> {
        let attempt = Attempt::new(expected_head, batch, &self.doubts)?;
        let outcome = match self.call(async { Ok(self.node.append(&attempt).await) }) {
            Ok(outcome) => outcome,
            Err(StoreError::Closed) if !attempt.is_repeat => Err(AppendError::Failed(StoreError::Closed.to_string())),
            Err(error) => Err(AppendError::Unknown(error.to_string())),
        };
        if matches!(outcome, Err(AppendError::Unknown(_))) && !attempt.is_repeat {
            self.doubts.remember(attempt.batch, batch);
        }
        outcome
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.call(self.node.log.read(after, limit))
    }

    fn follow(&self) -> watch::Receiver<u64> {
        self.node.log.followed.subscribe()
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.call(self.node.parts(&[id]))?.remove(0)
    }

    fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        let mut parts = Vec::with_capacity(ids.len());
        for share in ids.chunks(SHARE) {
            match self.call(self.node.parts(share)) {
                Ok(found) => parts.extend(found),
                Err(error) => {
                    parts.resize(ids.len(), Err(error));
                    break;
                }
            }
        }
        parts
    }

    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        // Neighbours share a pack, which is then rewritten once.
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        ids.chunks(SHARE).try_for_each(|share| self.call(self.node.erase(share)))
    }

    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.call(self.node.add_key(id, wrapped))
    }

    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        keys.chunks(SHARE).try_for_each(|share| self.call(self.node.put_keys(share)))
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        self.call(self.node.key(id))
    }

    fn keys(&self, ids: &[KeyId]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let shares = ids.chunks(SHARE).map(|share| self.call(self.node.keys(share)));
        Ok(shares.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        self.call(self.node.key_ids())
    }

    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        self.call(checkpoints::add(&self.node.log.database, checkpoint))
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        self.call(checkpoints::largest(&self.node.log.database, below, limit))
    }

    fn close(&self) -> Result<(), StoreError> {
        self.is_closed.store(true, Ordering::Relaxed);
        self.follower.abort();
        self.bridge.wait(CALL_TIME, self.node.turns.leave(&self.node.log.database));
        Ok(())
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}

impl Sharing for KurrentStore {
    fn wait_for_turn(&self) {
        self.bridge.wait(CALL_TIME, self.node.turns.wait(&self.node.log.database));
    }

    fn set_presence(&self, node: Uuid, presence: Option<&[u8]>) -> Result<(), StoreError> {
        self.call(self.node.set_presence(node, presence))
    }

    fn presences(&self) -> Result<Vec<(Uuid, Vec<u8>)>, StoreError> {
        self.call(self.node.presences())
    }

    fn set_moved(&self, is_moved: bool) -> Result<(), StoreError> {
        self.call(self.node.set_moved(is_moved))
    }

    fn moved_mark(&self) -> Result<Option<String>, StoreError> {
        self.call(self.node.moved_mark())
    }

    fn sweep(&self) -> Result<(), StoreError> {
        let progress = *self.swept.lock();
        let progress = self.call(sweep::sweep(&self.node.log, progress))?;
        *self.swept.lock() = Some(progress);
        Ok(())
    }
}
