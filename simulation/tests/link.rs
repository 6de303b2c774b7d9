//! One process's way to the database. Where that is shared, calls and answers get lost and appends come late.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hookledger_store::*;
use tokio::sync::watch;
use uuid::Uuid;

use crate::database::{Append, Database};
use crate::stage::Fault;

pub struct Link {
    database: Arc<Database>,
    process: u64,
    /// The head as this process has heard of it.
    heard: watch::Sender<u64>,
    cut_until: AtomicU64,
}

impl Link {
    pub fn new(database: &Arc<Database>, process: u64) -> Self {
        Self { database: database.clone(), process, heard: watch::Sender::new(0), cut_until: AtomicU64::new(0) }
    }

    pub fn cut_for(&self, milliseconds: u64) {
        self.cut_until.store(self.database.stage.now() + milliseconds, Ordering::Relaxed);
    }

    pub fn hear_of_appends(&self) {
        if let Some(head) = self.database.head().filter(|_| !self.is_cut()) {
            self.heard.send_if_modified(|heard| std::mem::replace(heard, head) != head);
        }
    }

    pub fn is_cut(&self) -> bool {
        self.database.stage.now() < self.cut_until.load(Ordering::Relaxed)
    }

    fn strikes(&self, fault: Fault, one_in: u64) -> bool {
        self.database.is_shared && self.database.stage.strikes(fault, one_in)
    }

    fn call<T>(&self, work: impl FnOnce(&EmbeddedStore) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let away = |cause: &str| StoreError::Unavailable(cause.into());
        let store = self.database.store().filter(|_| !self.is_cut()).ok_or_else(|| away("there is no connection"))?;
        if self.strikes(Fault::DroppedCall, 400) {
            return Err(away("the call was lost"));
        }
        match work(&store) {
            _ if self.strikes(Fault::DroppedCall, 400) => Err(away("the answer was lost")),
            Err(error @ StoreError::Io { .. }) if self.database.is_shared => Err(away(&error.to_string())),
            outcome => outcome,
        }
    }
}

impl Store for Link {
    fn append(&self, head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError> {
        if self.is_cut() {
            return Err(AppendError::Failed("there is no connection".into()));
        }
        let (database, append) = (&self.database, Append { process: self.process, head, batch: batch.into(), space });
        if self.strikes(Fault::UnknownAndLanded, 40) {
            _ = database.append(append);
        } else if self.strikes(Fault::UnknownAndLate, 40) {
            database.late.lock().push(append);
        } else if !self.strikes(Fault::UnknownAndLost, 40) {
            return database.append(append).inspect(|()| self.hear_of_appends());
        }
        // Often the connection has gone for good, so that the caller cannot find out.
        if database.stage.one_in(2) {
            self.cut_for(database.stage.roll(1..100));
        }
        Err(AppendError::Unknown("there was no answer".into()))
    }

    fn follow(&self) -> watch::Receiver<u64> {
        let own = self.database.store().filter(|_| !self.database.is_shared);
        own.map_or_else(|| self.heard.subscribe(), |store| store.follow())
    }

    fn head(&self) -> Result<u64, StoreError> {
        self.call(Store::head)
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.call(|store| store.read(after, limit))
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.call(|store| store.part(id))
    }

    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        self.call(|store| store.erase(ids))
    }

    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.call(|store| store.add_key(id, wrapped))
    }

    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        self.call(|store| store.put_keys(keys))
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        self.call(|store| store.key(id))
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        self.call(Store::key_ids)
    }

    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        self.call(|store| store.add_checkpoint(checkpoint))
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        self.call(|store| store.checkpoints(below, limit))
    }

    fn close(&self) -> Result<(), StoreError> {
        if self.database.is_shared { Ok(()) } else { self.call(Store::close) }
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        self.database.is_shared.then_some(self as &dyn Sharing)
    }
}

impl Sharing for Link {
    /// Turns only make appends fair, so none is ever given.
    fn wait_for_turn(&self) {}

    fn set_presence(&self, node: Uuid, presence: Option<&[u8]>) -> Result<(), StoreError> {
        self.call(|_| {
            let mut board = self.database.board.lock();
            board.remove(&node);
            board.extend(presence.map(|presence| (node, presence.to_vec())));
            Ok(())
        })
    }

    /// Nothing is migrated here.
    fn set_moved(&self, _: bool) -> Result<(), StoreError> {
        Err(StoreError::Setup("a simulated ledger cannot move".into()))
    }

    fn moved_mark(&self) -> Result<Option<String>, StoreError> {
        self.call(|_| Ok(None))
    }

    fn presences(&self) -> Result<Vec<(Uuid, Vec<u8>)>, StoreError> {
        self.call(|_| Ok(self.database.board.lock().clone().into_iter().collect()))
    }
}
