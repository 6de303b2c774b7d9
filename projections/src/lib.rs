//! Read models folded from events, and their queries.
//!
//! A durable batch's changes go into a layer in memory, where every query sees them at once. Now and then the layer is
//! saved, with its position, to SQLite and to an LSM tree that holds the random dedup keys. A delivery that was
//! received and processed between two saves is written once. What a crash loses is folded from the log again.

mod damage;
mod deliveries;
mod format;
mod layer;
mod postings;
mod queues;
mod sightings;
mod tables;
mod tree;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use damage::DamageNote;
pub use deliveries::{Examined, Filter};
use foldhash::HashMap;
use hookledger_proof::{Frontier, Growth};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::{Changes, Past, Sighting, StateError};
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::tally::Counts;
use hookledger_schemas::{Key, Position, Text};
use layer::Layer;
use parking_lot::{Mutex, RwLock};
use postings::Edit;
pub use postings::{Field, Order, Term};
use serde::{Deserialize, Serialize};
use sightings::Sightings;
use tables::Tables;
use zones::Zones;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the projections' tables: {0}")]
    Tables(#[from] rusqlite::Error),
    #[error("the projections' dedup index: {0}")]
    Sightings(#[from] fjall::Error),
    #[error("a projection cannot be decoded: {0}")]
    Row(#[from] postcard::Error),
    #[error("the saved configuration cannot be decoded: {0}")]
    Registry(#[from] serde_json::Error),
    #[error("an index cannot be decoded: {0}")]
    Bitmap(std::io::Error),
    #[error("the projections: {0}")]
    Io(#[from] std::io::Error),
    #[error("the projections reflect event {reached}, which the log does not hold")]
    NotOfThisLog { reached: Position, ledger: Option<hookledger_schemas::event::LedgerCreated> },
    #[error("the projections {0}")]
    Unusable(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for StateError {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

/// The last event that something saved reflects. Its bytes tell whether the log is still the same one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mark {
    pub position: Position,
    pub line: Vec<u8>,
}

/// What adopted events mean for those who wait on them.
#[derive(Default)]
pub struct News {
    /// The earliest new slot of each worked queue.
    pub arrivals: BTreeMap<Queue, Slot>,
    /// The tenants whose configuration changed; none stands for the deployment.
    pub reconfigured: BTreeSet<Option<Text>>,
}

pub struct Projections {
    memory: RwLock<Memory>,
    registry: ArcSwap<Registry>,
    tables: Tables,
    sightings: Sightings,
    one_saver: Mutex<()>,
}

#[derive(Default)]
struct Memory {
    head: Position,
    live: Layer,
    /// The layer on its way to disk. Every change in it is idempotent, so a reader may meet it on disk too.
    saving: Option<Arc<Layer>>,
    counts: HashMap<Text, Counts>,
    /// The length of each worked queue that is not empty.
    lengths: HashMap<Queue, u64>,
    zones: Zones,
    tree: Frontier,
}

impl Memory {
    fn oldest_first(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.saving.as_deref().into_iter().chain([&self.live])
    }

    fn newest<T>(&self, find: impl FnMut(&Layer) -> Option<T>) -> Option<T> {
        self.oldest_first().rev().find_map(find)
    }
}

impl Projections {
    /// Opens what was saved, provided that `is_in_log` holds for it. After damage the folder can simply be deleted.
    pub fn open(folder: &Path, is_in_log: impl Fn(&Mark) -> std::io::Result<bool>) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let damage = DamageNote::open(folder)?;
        let tables = Tables::open(&folder.join("tables.sqlite"), damage.clone())?;
        let sightings = Sightings::open(&folder.join("dedup"), damage)?;
        let (saved, mark, registry) = tables.load()?;
        let index_mark = sightings.mark()?;
        if index_mark.position < mark.position {
            return Err(Error::Unusable("have lost part of their dedup index"));
        }
        for mark in [index_mark, mark] {
            if mark.position > 0 && !is_in_log(&mark)? {
                return Err(Error::NotOfThisLog { reached: mark.position, ledger: registry.ledger });
            }
        }
        let registry = ArcSwap::from_pointee(registry);
        Ok(Self { memory: RwLock::new(saved), registry, tables, sightings, one_saver: Mutex::new(()) })
    }

    /// Takes in the changes of durable events, the last of which is `line`, and what they made of [`Self::tree`].
    pub fn adopt(&self, changes: Changes, line: &[u8], growth: Growth) -> News {
        let (memory, mut news) = (&mut *self.memory.write(), News::default());
        let Some(last) = changes.events.last() else { return news };
        assert_eq!(growth.frontier.size(), last.position, "the tree has a leaf for each event");
        (memory.head, memory.tree) = (last.position, growth.frontier);
        memory.live.nodes.extend(growth.nodes);
        memory.live.mark = Mark { position: last.position, line: line.to_vec() };
        if changes.registry.version != self.registry.load().version {
            memory.live.registry = Some(changes.registry.clone());
            self.registry.store(changes.registry);
            let configuring = changes.events.iter().filter(|event| Registry::is_changed_by(&event.data));
            news.reconfigured = configuring.map(|event| event.tenant.clone()).collect();
        }
        for event in &changes.events {
            memory.live.note_event(event, &mut memory.zones);
            let about = event.data.delivery().and_then(|id| changes.deliveries.get(&id.position()));
            if let Some(revision) = about.filter(|revision| revision.after.has_long_history()) {
                memory.live.post(Field::About, &Text::of(revision.after.position()), Edit::add(event.position));
            }
        }
        for (scope, tally) in changes.tallies {
            memory.counts.insert(scope.clone(), tally.counts);
            memory.live.note_tally(scope, tally);
        }
        memory.live.sightings.extend(changes.sightings);
        for (position, revision) in changes.deliveries {
            postings::index(&mut memory.live, &revision);
            queues::index(memory, &revision, &mut news.arrivals);
            memory.live.deliveries.insert(position, revision.after);
        }
        news
    }

    /// The events whose effects are only in memory.
    pub fn unsaved_events(&self) -> usize {
        self.memory.read().oldest_first().map(|layer| layer.events).sum()
    }

    /// Writes the oldest layer to disk. After a failure it stays in memory, and the next call tries it again.
    pub fn save(&self) -> Result<()> {
        let _turn = self.one_saver.lock();
        let layer = {
            let memory = &mut *self.memory.write();
            if memory.saving.is_none() && memory.live.events > 0 {
                memory.live.tree = memory.tree.clone();
                memory.saving = Some(Arc::new(memory.live.hand_over()));
            }
            memory.saving.clone()
        };
        let Some(layer) = layer else { return Ok(()) };
        // The index goes first: folding events into it twice is harmless, and missing some is not.
        self.sightings.save(&layer)?;
        self.tables.save(&layer)?;
        self.memory.write().saving = None;
        Ok(())
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.load_full()
    }

    pub fn head(&self) -> Position {
        self.memory.read().head
    }

    pub fn delivery(&self, position: Position) -> Result<Option<Arc<Delivery>>> {
        let recent = self.memory.read().newest(|layer| layer.deliveries.get(&position).cloned());
        recent.map_or_else(|| Ok(self.tables.delivery(position)?.map(Arc::new)), |delivery| Ok(Some(delivery)))
    }

    /// A tenant's counts, or the whole ledger's, with the head that they go with.
    pub fn counts(&self, scope: &str) -> (Position, Counts) {
        let memory = self.memory.read();
        (memory.head, memory.counts.get(scope).copied().unwrap_or_default())
    }

    pub fn counts_as_of(&self, scope: &str, position: Position) -> Result<Counts> {
        let memory = self.memory.read();
        let saved = self.tables.first_tally_after(scope, position)?;
        let unsaved = memory.oldest_first().filter(|layer| layer.mark.position > position);
        let tally = saved.as_ref().or_else(|| unsaved.filter_map(|layer| layer.tallies.get(scope)).next());
        let unchanged = || memory.counts.get(scope).copied().unwrap_or_default();
        Ok(tally.map_or_else(unchanged, |tally| tally.counts.rewound(&tally.movements, position)))
    }
}

impl Past for Projections {
    fn head(&self) -> Position {
        self.head()
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry()
    }

    fn delivery(&self, position: Position) -> std::result::Result<Option<Arc<Delivery>>, StateError> {
        Ok(self.delivery(position)?)
    }

    fn sighting(&self, key: Key) -> std::result::Result<Option<Sighting>, StateError> {
        let recent = self.memory.read().newest(|layer| layer.sightings.get(&key).copied());
        recent.map_or_else(|| Ok(self.sightings.get(key)?), |sighting| Ok(Some(sighting)))
    }

    fn counts(&self, tenant: &str) -> Counts {
        self.counts(tenant).1
    }
}
