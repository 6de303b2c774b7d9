//! Checks a whole ledger from its store alone: positions, the tree, every checkpoint and every sealed part.
//!
//! Workers take stretches of the log in turn, and one thread joins what they find in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use hookledger_proof::{Checkpoint, Coverage, Fault, Hash, History, PublicKey, leaf_hash};
use hookledger_schemas::Position;
use hookledger_schemas::event::{BODY_SLOT, Data, Event, NOTE_SLOT};
use hookledger_schemas::registry::Registry;
use hookledger_store::{Keyring, Record, SealError, Sealer, Store, StoreError};
use roaring::RoaringTreemap;
use serde::Serialize;

use super::newest_checkpoint;
use super::notary::{open_stored, signing_key};
use super::parts::{Findings, check_parts};
use super::stored::{checkpoints_between, records_between};

const STRETCH_EVENTS: u64 = 1024;
/// Each may hold the largest payload twice.
const MOST_WORKERS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    /// The ledger is not sound. With the other errors, that could not be told.
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Keys(#[from] SealError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, CheckError>;

#[derive(Debug, Serialize)]
pub struct LedgerReport {
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Bodies, variants included, that are as their events commit to.
    pub payloads: u64,
    pub payload_bytes: u64,
    /// Bodies that are gone, with their erasure on record.
    pub erased: u64,
    /// Bodies whose erasure is on record, and which are still there: the gateway destroys them when it next runs.
    pub still_stored: u64,
    /// What repairs have put on record as lost.
    pub events_lost: u64,
    pub payloads_lost: u64,
}

pub fn checkpoint_key(store: &Arc<dyn Store>, keyring: Keyring) -> Result<PublicKey> {
    Ok(Checker::open(store, keyring)?.key)
}

/// Writes nothing. `outside` are checkpoints that were kept elsewhere; `progress` is told each position reached.
pub fn check_ledger(
    store: &Arc<dyn Store>,
    keyring: Keyring,
    outside: &[Checkpoint],
    progress: &mut dyn FnMut(Position),
) -> Result<LedgerReport> {
    let (checker, mut tally) = (Checker::open(store, keyring)?, Tally::default());
    // In this order, since a shared store may be in use.
    let (newest, head) = (newest_checkpoint(&**store)?, store.head()?);
    if let Some(beyond) = newest.filter(|newest| newest.size > head) {
        tally.history.expect(open_stored(&checker.key, &beyond)?)?;
    }
    outside.iter().try_for_each(|checkpoint| tally.history.expect(*checkpoint))?;
    let (workers, checker) = (crate::cores().min(MOST_WORKERS), &checker);
    std::thread::scope(|scope| {
        let start = |worker: usize| {
            let (sender, stretches) = sync_channel(2);
            let mut own = (0..head).step_by(STRETCH_EVENTS as usize).skip(worker).step_by(workers);
            scope.spawn(move || own.try_for_each(|after| sender.send(checker.stretch(after, head)).ok()));
            stretches
        };
        let stretches: Vec<_> = (0..workers).map(start).collect();
        for stretch in stretches.iter().cycle().map_while(|own| own.recv().ok()) {
            tally.add(stretch)?;
            progress(tally.history.size());
        }
        Ok::<_, CheckError>(())
    })?;
    tally.finish(checker)
}

struct Checker<'a> {
    store: &'a dyn Store,
    sealer: Sealer,
    key: PublicKey,
}

/// What a worker found. It stops at the first event that it cannot read.
#[derive(Default)]
struct Stretch {
    checkpoints: Vec<Checkpoint>,
    leaves: Vec<(Position, &'static str, Hash)>,
    /// The events that erase something, or may put a note out of use.
    erasing: Vec<Event>,
    parts: Findings,
    /// The events whose body is not to be had.
    bodiless: Vec<Position>,
    error: Option<CheckError>,
}

impl<'a> Checker<'a> {
    fn open(store: &'a Arc<dyn Store>, keyring: Keyring) -> Result<Self> {
        let first = store.read(0, 1).map_err(|error| damage(1, error))?.pop();
        let first = first.ok_or_else(|| Fault::at(1, "the log is empty"))?;
        let Data::LedgerCreated(identity) = decode(&first)?.data else {
            return Err(Fault::at(1, "the log does not begin with LedgerCreated").into());
        };
        let sealer = Sealer::open(store.clone(), keyring, identity.ledger, &identity.environment)?;
        Ok(Self { store: &**store, key: signing_key(&sealer, identity.ledger).public().clone(), sealer })
    }

    fn stretch(&self, after: Position, head: Position) -> Stretch {
        let mut stretch = Stretch::default();
        stretch.error = self.fill(&mut stretch, after, head.min(after + STRETCH_EVENTS)).err();
        stretch
    }

    fn fill(&self, stretch: &mut Stretch, after: Position, through: Position) -> Result<()> {
        for stored in checkpoints_between(self.store, after, through)? {
            stretch.checkpoints.push(open_stored(&self.key, &stored)?);
        }
        let mut events = Vec::with_capacity((through - after) as usize);
        let mut take = |records: Vec<Record>| {
            records.iter().try_for_each(|record| {
                let event = decode(record)?;
                stretch.leaves.push((event.position, event.data.name(), leaf_hash(&record.line)));
                events.push(event);
                Ok::<_, CheckError>(())
            })
        };
        match records_between(self.store, after, through) {
            Ok(records) => take(records)?,
            // One at a time, to find the first that cannot be read.
            Err(_) => (after + 1..=through).try_for_each(|position| {
                take(records_between(self.store, position - 1, position).map_err(|error| damage(position, error))?)
            })?,
        }
        stretch.parts = check_parts(self.store, &self.sealer, &events)?;
        let flawed = stretch.parts.flaws.iter().filter(|(id, _)| id.slot == BODY_SLOT).map(|(id, _)| id.position);
        let has_body = |position: &Position| {
            let event = position.checked_sub(after + 1).and_then(|index| events.get(index as usize));
            event.is_some_and(|event| event.data.payload().is_some())
        };
        stretch.bodiless = flawed.filter(has_body).collect();
        events.retain(|event| Registry::is_changed_by(&event.data) || !event.data.erases().is_empty());
        stretch.erasing = events;
        Ok(())
    }

    fn event(&self, position: Position) -> Result<Event> {
        Ok(decode(&records_between(self.store, position - 1, position)?[0])?)
    }

    /// Looks at a part again, since the reasons for millions of them are not kept.
    fn explain(&self, position: Position, slot: u8, others: u64) -> Result<Fault> {
        let event = self.event(position)?;
        let what = match (event.data.payload(), event.data.delivery()) {
            (Some(_), Some(delivery)) => format!("the payload of delivery {delivery}"),
            _ => format!("the sealed part of this {}", event.data.name()),
        };
        let flaw = check_parts(self.store, &self.sealer, &[event])?.flaws.into_iter().find(|(id, _)| id.slot == slot);
        let why = flaw.map_or_else(|| "it could not be read at first".into(), |(_, flaw)| flaw.to_string());
        let others = if others > 0 { format!("; later events whose parts fail too: {others}") } else { String::new() };
        Ok(Fault::at(position, format_args!("{what} fails: {why}{others}")))
    }
}

fn decode(record: &Record) -> std::result::Result<Event, Fault> {
    Event::from_line(&record.line).map_err(|error| Fault::at(record.position, format_args!("it is no event: {error}")))
}

fn damage(position: Position, error: StoreError) -> CheckError {
    if matches!(error, StoreError::Damaged { .. }) { Fault::at(position, error).into() } else { error.into() }
}

/// The positions of some parts, for each slot. Ten million take a few megabytes.
type PartSet = BTreeMap<u8, RoaringTreemap>;

#[derive(Default)]
struct Tally {
    history: History,
    registry: Registry,
    flawed: PartSet,
    recorded: PartSet,
    /// The positions whose parts repairs have recorded as lost.
    lost: RoaringTreemap,
    events_lost: u64,
    /// The first stand-in for a lost event that no repair has followed yet.
    unrecorded: Option<Position>,
    bodiless: RoaringTreemap,
    payloads: u64,
    payload_bytes: u64,
}

impl Tally {
    fn add(&mut self, stretch: Stretch) -> Result<()> {
        stretch.checkpoints.into_iter().try_for_each(|checkpoint| self.history.expect(checkpoint))?;
        stretch.leaves.into_iter().try_for_each(|(position, kind, leaf)| self.history.push(position, kind, leaf))?;
        stretch.error.map_or(Ok(()), Err)?;
        self.payloads += stretch.parts.payloads;
        self.payload_bytes += stretch.parts.payload_bytes;
        self.bodiless.extend(stretch.bodiless);
        for (id, _) in stretch.parts.flaws {
            self.flawed.entry(id.slot).or_default().insert(id.position);
        }
        stretch.erasing.iter().for_each(|event| self.note_erasures(event));
        Ok(())
    }

    fn note_erasures(&mut self, event: &Event) {
        self.registry.apply(event);
        for (position, slot) in event.data.erases() {
            self.recorded.entry(slot).or_default().insert(position);
        }
        match &event.data {
            Data::EventLost(_) => _ = self.unrecorded.get_or_insert(event.position),
            Data::LedgerRepaired(repaired) => {
                self.unrecorded = None;
                self.events_lost += repaired.events_lost.iter().map(|own| own.positions().count() as u64).sum::<u64>();
                self.lost.extend(repaired.parts_lost_before(event.position));
            }
            _ => {}
        }
    }

    /// For each slot, the parts that are not to be had and whose erasure the log does not account for.
    fn unexplained(&self) -> PartSet {
        let mut left = self.flawed.clone();
        for (slot, positions) in &mut left {
            self.recorded.get(slot).into_iter().for_each(|recorded| *positions -= recorded);
            *positions -= &self.lost;
        }
        // A note that is out of use is erased first, and that is put on record afterwards.
        if let Some(notes) = left.get_mut(&NOTE_SLOT) {
            *notes -= self.registry.spent_notes.iter().copied().collect::<RoaringTreemap>();
        }
        left.retain(|_, positions| !positions.is_empty());
        left
    }

    fn finish(mut self, checker: &Checker) -> Result<LedgerReport> {
        let coverage = std::mem::take(&mut self.history).finish()?;
        if let Some(position) = self.unrecorded {
            return Err(Fault::at(position, "the event is lost, and no repair records that").into());
        }
        let still_stored = self.recorded.get(&BODY_SLOT).map_or(0, |recorded| {
            self.flawed.get(&BODY_SLOT).map_or(recorded.len(), |flawed| recorded.difference_len(flawed))
        });
        if !self.unexplained().is_empty() {
            // In a store that is in use, parts may have been erased since the check began.
            let head = checker.store.head()?;
            for after in (coverage.events..head).step_by(STRETCH_EVENTS as usize) {
                for record in records_between(checker.store, after, head.min(after + STRETCH_EVENTS))? {
                    self.note_erasures(&decode(&record)?);
                }
            }
        }
        let left = self.unexplained();
        if let Some((position, slot)) = left.iter().filter_map(|(slot, own)| Some((own.min()?, *slot))).min() {
            let events = left.into_values().fold(RoaringTreemap::new(), |all, own| all | own).len();
            return Err(checker.explain(position, slot, events - 1)?.into());
        }
        let Self { payloads, payload_bytes, bodiless, events_lost, recorded, .. } = self;
        let erased = recorded.get(&BODY_SLOT).map_or(0, |recorded| bodiless.intersection_len(recorded));
        let payloads_lost = bodiless.len() - erased;
        Ok(LedgerReport { coverage, payloads, payload_bytes, erased, still_stored, events_lost, payloads_lost })
    }
}
