//! The real embedded store on the simulated disk. One node has it to itself, or several reach it over a network.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use hookledger_store::{AppendError, Chore, EmbeddedOptions, EmbeddedStore, Entry, Space, Store, StoreError};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::disk::Disk;
use crate::stage::{Fault, Stage};

const RESERVE_BYTES: u64 = 96 << 10;

#[derive(Clone)]
pub struct Append {
    pub process: u64,
    pub head: u64,
    pub batch: Vec<Entry>,
    pub space: Space,
}

/// Which process asked for a line to be appended, and with what sealed parts.
pub type Origins = HashMap<Vec<u8>, (u64, Vec<Vec<u8>>)>;

pub struct Database {
    pub stage: Arc<Stage>,
    pub disk: Disk,
    pub is_shared: bool,
    pub board: Mutex<BTreeMap<Uuid, Vec<u8>>>,
    /// Appends that are still on their way, though their callers have given up.
    pub late: Mutex<Vec<Append>>,
    pub origins: Mutex<Origins>,
    /// Why a start found the log damaged, which no fault here may cause.
    pub damage: Mutex<Option<StoreError>>,
    store: Mutex<Option<Arc<EmbeddedStore>>>,
    segment_bytes: u64,
}

impl Database {
    pub fn new(stage: &Arc<Stage>, is_shared: bool) -> Self {
        Self {
            stage: stage.clone(),
            disk: Disk::new(stage.clone()),
            is_shared,
            board: Mutex::default(),
            late: Mutex::default(),
            origins: Mutex::default(),
            damage: Mutex::default(),
            store: Mutex::default(),
            segment_bytes: *stage.pick(&[4 << 10, 16 << 10, 64 << 10]),
        }
    }

    pub fn open(&self) -> Result<Arc<EmbeddedStore>, StoreError> {
        let options = EmbeddedOptions {
            segment_bytes: self.segment_bytes,
            reserve_bytes: RESERVE_BYTES,
            volume: Arc::new(self.disk.clone()),
            has_threads: false,
            ..EmbeddedOptions::default()
        };
        let (store, recovery) = EmbeddedStore::open(Path::new("log"), options).inspect_err(|error| {
            self.stage.note(format_args!("the log does not open: {error}"));
            if matches!(error, StoreError::Damaged { .. }) {
                self.damage.lock().get_or_insert(error.clone());
            }
        })?;
        self.stage.note(format_args!("the log opens at {:?}, {recovery:?}", store.head()));
        Ok(self.store.lock().insert(Arc::new(store)).clone())
    }

    pub fn store(&self) -> Option<Arc<EmbeddedStore>> {
        self.store.lock().clone().filter(|_| !self.disk.is_halted())
    }

    pub fn head(&self) -> Option<u64> {
        self.store().map(|store| *store.follow().borrow())
    }

    /// Ends the process that has the log open.
    pub fn crash(&self, loses_power: bool) {
        self.stage.note(format_args!("the log's process ends"));
        *self.store.lock() = None;
        self.disk.end_process();
        if loses_power {
            self.disk.lose_power();
        }
        if self.is_shared && self.stage.strikes(Fault::WipedBoard, 2) {
            self.board.lock().clear();
        }
    }

    pub fn append(&self, Append { process, head, batch, space }: Append) -> Result<(), AppendError> {
        let store = self.store().ok_or_else(|| AppendError::Failed("the database is down".into()))?;
        let appended = store.append(head, &batch, space);
        for Entry { line, parts } in batch {
            self.stage.note(format_args!("process {process}: {appended:?} {}", String::from_utf8_lossy(&line)));
            self.origins.lock().insert(line, (process, parts));
        }
        appended
    }

    /// What goes on beside the nodes' calls. A chore that fails is tried again, as on its own thread.
    pub fn take_a_turn(&self) {
        let arriving: Vec<_> = self.late.lock().extract_if(.., |_| self.stage.one_in(3)).collect();
        arriving.into_iter().for_each(|append| _ = self.append(append));
        if let Some(store) = self.store().filter(|_| self.stage.one_in(2)) {
            _ = store.do_chore(*self.stage.pick(&[Chore::Fill, Chore::Mark, Chore::Archive]));
        }
    }
}
