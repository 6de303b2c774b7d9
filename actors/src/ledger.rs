//! The log, its keys and its projections, opened together.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hookledger_projections::{News, Projections};
use hookledger_proof::Growth;
use hookledger_schemas::draft::{Draft, Past};
use hookledger_schemas::event::{Data, Event, LedgerCreated};
use hookledger_schemas::{Key, Position, Time};
use hookledger_store::{AppendError, Entry, Keyring, Record, SealError, Sealer, Space, Store, StoreError};

use crate::ingest::{MOST_UNSAVABLE_EVENTS, SAVE_AFTER_EVENTS};
use crate::{Error, Result, SYSTEM, clock, saved};

const FOLD_BATCH: usize = 2048;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("this ledger was made for the environment {ledger:?}, and the configuration says {asked:?}")]
    OtherEnvironment { ledger: String, asked: String },
    #[error("the log does not begin with LedgerCreated")]
    NoIdentity,
    #[error("cannot write the first event: {0}")]
    Create(#[from] AppendError),
    #[error(transparent)]
    Keys(#[from] SealError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Projections(#[from] hookledger_projections::Error),
    #[error(transparent)]
    Fold(#[from] Error),
}

pub struct Ledger {
    pub identity: LedgerCreated,
    pub projections: Projections,
    /// The folder of the projections, where other disposable things may be kept.
    pub(crate) scratch: PathBuf,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) sealer: Sealer,
}

/// Events that have been read, decoded and hashed, and wait to be folded.
struct Batch {
    events: Vec<Event>,
    last: Record,
    growth: Growth,
}

impl Ledger {
    /// Opens the ledger, or begins one in an empty store, and folds what the projections lack. `environment` is what
    /// the caller insists on; `progress` is told each position reached.
    pub fn open(
        store: Arc<dyn Store>,
        keyring: Keyring,
        projections: &Path,
        environment: Option<&str>,
        progress: &mut dyn FnMut(Position),
    ) -> std::result::Result<Self, OpenError> {
        let first = store.read(0, 1)?.pop();
        let identity = match first.as_ref().map(decode).transpose()?.map(|event| event.data) {
            Some(Data::LedgerCreated(identity)) => identity,
            Some(_) => return Err(OpenError::NoIdentity),
            None => LedgerCreated {
                ledger: crate::host::fresh_id(),
                environment: environment.ok_or(OpenError::NoIdentity)?.into(),
            },
        };
        if let Some(asked) = environment.filter(|asked| identity.environment != *asked) {
            return Err(OpenError::OtherEnvironment { ledger: identity.environment.to_string(), asked: asked.into() });
        }
        let sealer = Sealer::open(store.clone(), keyring.clone(), identity.ledger, &identity.environment)?;
        if first.is_none() {
            let data = Data::LedgerCreated(identity.clone());
            let line = Event { position: 1, at: clock::now(), tenant: None, by: SYSTEM.into(), data }.to_line();
            match store.append(0, &[Entry { line, parts: Vec::new() }], Space::Ordinary) {
                // Another node has begun the ledger.
                Err(AppendError::Conflict) => return Self::open(store, keyring, projections, environment, progress),
                appended => appended?,
            }
        }
        let scratch = projections.to_owned();
        let projections = saved::open(&*store, identity.ledger, projections)?;
        let ledger = Self { identity, projections, scratch, store, sealer };
        ledger.fold_backlog(progress)?;
        ledger.check_keyring()?;
        if ledger.projections.head() == 1 {
            ledger.keep_first_checkpoint()?;
        }
        Ok(ledger)
    }

    /// Decoding with hashing, folding and saving overlap, each on a thread of its own.
    fn fold_backlog(&self, progress: &mut dyn FnMut(Position)) -> Result<()> {
        std::thread::scope(|scope| {
            let (decoded, batches) = std::sync::mpsc::sync_channel(4);
            let head = self.store.head()?;
            scope.spawn(move || self.batches_through(head).try_for_each(|batch| decoded.send(batch).ok()));
            let (mut saver, mut saved_at) = (None::<std::thread::ScopedJoinHandle<_>>, self.projections.head());
            for batch in batches {
                self.fold(batch?)?;
                let head = self.projections.head();
                progress(head);
                if head - saved_at >= 2 * SAVE_AFTER_EVENTS as u64 {
                    let saved: std::result::Result<(), hookledger_projections::Error> =
                        saver.take().map_or(Ok(()), |saver| saver.join().expect("saving does not panic"));
                    // A full disk must not keep the ledger shut: only an open one can be erased from.
                    let may_go_on = self.projections.unsaved_events() < MOST_UNSAVABLE_EVENTS;
                    saved.or_else(|error| if may_go_on && !error.is_damage() { Ok(()) } else { Err(error) })?;
                    (saver, saved_at) = (Some(scope.spawn(|| self.projections.save())), head);
                }
            }
            Ok(())
        })
    }

    /// Whether other nodes may append too, and reading is a call over the network.
    pub fn is_shared(&self) -> bool {
        self.store.sharing().is_some()
    }

    /// Folds events that this process did not decide, or did not learn the fate of, and tells of the work they queue.
    pub(crate) fn catch_up(&self, head: Position, mut announce: impl FnMut(News) -> Result<()>) -> Result<()> {
        self.batches_through(head).try_for_each(|batch| announce(self.fold(batch?)?))
    }

    /// Whether these very lines follow `after`. Two nodes may well write one line alike, so all are compared.
    pub(crate) fn holds(&self, after: Position, entries: &[Entry]) -> Result<bool> {
        let records = self.records(after, entries.len())?;
        Ok(records.iter().map(|record| &record.line[..]).eq(entries.iter().map(|entry| &entry.line[..])))
    }

    /// What the projections lack. It reads at least once, and does not chase a log that keeps growing past `head`.
    fn batches_through(&self, head: Position) -> impl Iterator<Item = Result<Batch>> {
        let (mut tree, mut is_done) = (self.projections.tree(), false);
        let mut next = move || {
            let mut records = if is_done { Vec::new() } else { self.store.read(tree.size(), FOLD_BATCH)? };
            let events = records.iter().map(decode).collect::<Result<Vec<_>>>()?;
            let growth = tree.clone().grown(records.iter().map(|record| &record.line[..]));
            tree = growth.frontier.clone();
            is_done = tree.size() >= head && events.len() < FOLD_BATCH;
            Ok(records.pop().map(|last| Batch { events, last, growth }))
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn fold(&self, Batch { events, last, growth }: Batch) -> Result<News> {
        let mut draft = Draft::new(&self.projections, events.len());
        events.into_iter().try_for_each(|event| draft.apply(event))?;
        Ok(self.projections.adopt(draft.finish(), &last.line, growth))
    }

    /// Saves the projections whole, so that the next start has nothing to fold.
    pub fn save(&self) -> Result<()> {
        while self.projections.unsaved_events() > 0 {
            self.projections.save()?;
        }
        Ok(())
    }

    /// The `limit` events that follow `after`, as they are stored. There are fewer only where the log ends.
    pub fn records(&self, after: Position, limit: usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        // A store may stop short, at the end of a page or before damage.
        while records.len() < limit {
            match self.store.read(after + records.len() as u64, limit - records.len())? {
                more if more.is_empty() => break,
                more => records.extend(more),
            }
        }
        Ok(records)
    }

    pub fn record(&self, position: Position) -> Result<Record> {
        self.records(position - 1, 1)?
            .pop()
            .ok_or_else(|| Error::unavailable(format_args!("the log lacks event {position}")))
    }

    pub fn event(&self, position: Position) -> Result<Event> {
        decode(&self.record(position)?)
    }

    /// The last event that the index has under a key.
    pub(crate) fn latest_under(&self, key: Key) -> Result<Option<Data>> {
        self.projections.sighting(key)?.map(|sighting| Ok(self.event(sighting.position)?.data)).transpose()
    }

    /// The events at these ascending positions. Neighbours are read together.
    pub fn events_at(&self, positions: &[Position]) -> Result<Vec<Event>> {
        const NEAR: u64 = 64;
        let mut events = Vec::with_capacity(positions.len());
        for mut run in positions.chunk_by(|one, next| next - one <= NEAR) {
            while let (Some(first), Some(last)) = (run.first(), run.last()) {
                let records = self.records(first - 1, FOLD_BATCH.min((last - first + 1) as usize))?;
                let reached = records.last().ok_or_else(|| Error::unavailable("the log is shorter than its index"))?;
                let (read, rest) = run.split_at(run.partition_point(|position| *position <= reached.position));
                for position in read {
                    events.push(decode(&records[(position - first) as usize])?);
                }
                run = rest;
            }
        }
        Ok(events)
    }

    /// The position of the last event at or before a time.
    pub fn position_at(&self, time: Time) -> Result<Position> {
        Ok(self.last_event_during(Time(0)..=time, 0)?.map_or(0, |event| event.position))
    }

    /// The last event past `after` that has one of these times, which must be open at one end.
    pub(crate) fn last_event_during(&self, times: RangeInclusive<Time>, after: Position) -> Result<Option<Event>> {
        let Some(stretch) = self.projections.last_stretch_during(&times) else { return Ok(None) };
        let (after, through) =
            (after.max(stretch.start().saturating_sub(1)), self.projections.head().min(*stretch.end()));
        let records = if after < through { self.records(after, (through - after) as usize)? } else { Vec::new() };
        for record in records.iter().rev() {
            let event = decode(record)?;
            if times.contains(&event.at) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }
}

fn decode(record: &Record) -> Result<Event> {
    let unreadable = |error| Error::unavailable(format_args!("event {} cannot be read: {error}", record.position));
    Event::from_line(&record.line).map_err(unreadable)
}
