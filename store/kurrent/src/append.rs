//! Appending a batch: its objects first, then its events.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use bytes::Bytes;
use futures_util::future::{join, join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use hookledger_store::{AppendError, Entry, MAX_PARTS, StoreError};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::database::Stream;
use crate::event::{Batch, Event, LINES_SUFFIX, MAX_LINE_BYTES, Placement, encode_lines, fitting, next_append};
use crate::objects::REQUESTS_AT_ONCE;
use crate::pack::{self, Pack};
use crate::store::Node;

const REMEMBERED_DOUBTS: usize = 64;

/// The batches whose outcome was unknown, so that appending one again uses the same ids and objects.
#[derive(Default)]
pub(crate) struct Doubts {
    hashing: RandomState,
    batches: Mutex<VecDeque<(Batch, u64)>>,
}

impl Doubts {
    pub fn recall(&self, first: u64, entries: &[Entry]) -> Option<Batch> {
        let batches = self.batches.lock();
        let mut candidates = batches.iter().filter(|(batch, _)| batch.first == first).peekable();
        let digest = candidates.peek().map(|_| self.digest(entries))?;
        candidates.find(|(_, doubted)| *doubted == digest).map(|(batch, _)| *batch)
    }

    pub fn remember(&self, batch: Batch, entries: &[Entry]) {
        let mut batches = self.batches.lock();
        batches.truncate(REMEMBERED_DOUBTS - 1);
        batches.push_front((batch, self.digest(entries)));
    }

    fn digest(&self, entries: &[Entry]) -> u64 {
        let mut hasher = self.hashing.build_hasher();
        entries.iter().for_each(|entry| (&entry.line, &entry.parts).hash(&mut hasher));
        hasher.finish()
    }
}

pub(crate) struct Attempt<'a> {
    pub batch: Batch,
    /// An earlier attempt at this batch may have landed, or may still.
    pub is_repeat: bool,
    entries: &'a [Entry],
}

impl<'a> Attempt<'a> {
    pub fn new(expected_head: u64, entries: &'a [Entry], doubts: &Doubts) -> Result<Self, AppendError> {
        if entries.iter().any(|entry| entry.parts.len() > MAX_PARTS) {
            return Err(AppendError::Failed(format!("an event has more than {MAX_PARTS} sealed parts")));
        }
        if entries.iter().any(|entry| entry.line.len() > MAX_LINE_BYTES) {
            return Err(AppendError::Failed(format!("an event in KurrentDB holds {MAX_LINE_BYTES} bytes at most")));
        }
        let first = expected_head.checked_add(1).ok_or(AppendError::Conflict)?;
        let doubted = doubts.recall(first, entries);
        let batch = doubted.unwrap_or_else(|| Batch { first, id: Uuid::new_v4() });
        Ok(Self { batch, is_repeat: doubted.is_some(), entries })
    }

    fn expected_head(&self) -> u64 {
        self.batch.first - 1
    }

    fn last(&self) -> u64 {
        self.expected_head() + self.entries.len() as u64
    }

    fn events(&self, packs: &[Vec<Option<usize>>], until: Option<u64>) -> Vec<Event<'a>> {
        let event = |(position, (entry, packs)): (u64, (&'a Entry, &Vec<_>))| {
            let until = until.filter(|until| position < *until);
            Event { line: &entry.line, metadata: Placement { batch: self.batch, packs: packs.clone(), until }.encode() }
        };
        (self.batch.first..).zip(self.entries.iter().zip(packs)).map(event).collect()
    }
}

impl Node {
    pub async fn append(&self, attempt: &Attempt<'_>) -> Result<(), AppendError> {
        let outcome = self.append_in_turn(attempt).await;
        if outcome.is_ok() {
            self.turns.leave(&self.log.database).await;
        }
        match outcome {
            Err(error) if !attempt.is_repeat => Err(error),
            Err(AppendError::Conflict) => self.settle(attempt.batch).await,
            Err(error @ (AppendError::Full | AppendError::Failed(_))) => Err(AppendError::Unknown(error.to_string())),
            outcome => outcome,
        }
    }

    /// Looking first spares the objects of a batch that cannot land, and makes an outage a certain failure.
    async fn append_in_turn(&self, attempt: &Attempt<'_>) -> Result<(), AppendError> {
        let check_head = || async {
            let head = self.log.head().await.map_err(failed)?;
            if head == attempt.expected_head() { Ok(()) } else { Err(AppendError::Conflict) }
        };
        if attempt.entries.is_empty() {
            return check_head().await;
        }
        let database = &self.log.database;
        let (checked, must_wait) = join(check_head(), self.turns.is_anothers(database)).await;
        checked?;
        if must_wait {
            self.turns.wait(database).await;
            check_head().await?;
        }
        self.turns.keep_during(database, self.write(attempt)).await
    }

    async fn write(&self, attempt: &Attempt<'_>) -> Result<(), AppendError> {
        let (batch, erasures) = (attempt.batch, self.cache.erasures());
        let (packs, placed) = pack::split(batch.first, attempt.entries);
        let mut objects: Vec<(String, Bytes)> = (0..).map(|number| batch.object(number)).zip(packs.clone()).collect();
        let mut events = attempt.events(&placed, None);
        let is_split = fitting(&events) < events.len();
        if is_split {
            events = attempt.events(&placed, Some(attempt.last()));
            objects.push((batch.object(LINES_SUFFIX), encode_lines(&events)));
        }

        let creations = stream::iter(&objects).map(|(name, bytes)| self.log.objects.create(name, bytes.clone()));
        creations.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await.map_err(failed)?;
        let events = next_append(batch, batch.first, &events);
        match self.log.database.append(Stream::Ledger, Some(attempt.expected_head()), events).await {
            Ok(()) => {}
            Err(error @ (AppendError::Conflict | AppendError::Failed(_))) if !attempt.is_repeat => {
                // A sweep takes what this leaves.
                join_all(objects.iter().map(|(name, _)| self.log.objects.remove(name))).await;
                return Err(error);
            }
            Err(error) => return Err(error),
        }
        if is_split {
            self.log.head().await.map_err(unknown)?;
        }
        packs.into_iter().filter_map(Pack::decode).for_each(|pack| self.cache.insert(erasures, pack));
        self.log.advance(attempt.last());
        Ok(())
    }

    /// The head has moved since a batch was left in doubt: by that batch, or by a rival?
    async fn settle(&self, batch: Batch) -> Result<(), AppendError> {
        match self.log.has_landed(batch).await.map_err(unknown)? {
            Some(true) => self.log.head().await.map(drop).map_err(unknown),
            Some(false) => Err(AppendError::Conflict),
            None => Err(AppendError::Unknown("the batch's position is not settled yet".into())),
        }
    }
}

fn failed(error: StoreError) -> AppendError {
    match error {
        StoreError::Full(_) => AppendError::Full,
        error => AppendError::Failed(error.to_string()),
    }
}

fn unknown(error: StoreError) -> AppendError {
    AppendError::Unknown(error.to_string())
}
