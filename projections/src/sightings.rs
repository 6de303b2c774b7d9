//! Dedup keys and nonces on disk. They are random and nearly every lookup misses, which suits an LSM tree: its filters
//! answer from memory. Each layer goes in as one sorted table, past the tree's own journal, since the log is ours.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fjall::compaction::Leveled;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use hookledger_schemas::draft::Sighting;
use hookledger_schemas::{Key, Position};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use crate::damage::DamageNote;
use crate::layer::Layer;
use crate::{Mark, Result};

const CACHE_BYTES: u64 = 20 << 20;
/// Small tables keep the first level small, and every few saves rewrite that level whole.
const TABLE_BYTES: u64 = 4 << 20;
const OPEN_FILES: usize = 256;
/// Shorter than any key, and before them all.
const MARK_KEY: [u8; 1] = [0];

pub(crate) struct Sightings {
    folder: PathBuf,
    /// None only after it could not be opened again.
    tree: RwLock<Option<Tree>>,
    damage: DamageNote,
}

struct Tree {
    keys: Keyspace,
    database: Database,
}

impl Tree {
    fn open(folder: &Path) -> Result<Self> {
        let builder = Database::builder(folder).cache_size(CACHE_BYTES).worker_threads(1);
        let database = builder.max_cached_files(Some(OPEN_FILES)).open()?;
        let keys = database.keyspace("keys", || {
            KeyspaceCreateOptions::default()
                // Below the first two levels a cache miss then reads 4 KiB, not a whole table's filter or index.
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, false, true]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, false, true]))
                .filter_block_pinning_policy(PinningPolicy::new([true, true, false]))
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
        })?;
        Ok(Self { keys, database })
    }

    /// One failed compaction, as on a full disk, ends fjall's worker for good, and ingestion would not notice.
    fn still_compacts(&self) -> bool {
        !matches!(self.database.persist(PersistMode::Buffer), Err(fjall::Error::Poisoned))
    }
}

impl Sightings {
    pub fn open(folder: &Path, damage: DamageNote) -> Result<Self> {
        Ok(Self { folder: folder.to_owned(), tree: RwLock::new(Some(Tree::open(folder)?)), damage })
    }

    fn with_keys<T>(&self, work: impl FnOnce(&Keyspace) -> Result<T>) -> Result<T> {
        let tree = self.tree.read();
        self.damage.watch(work(&tree.as_ref().ok_or(fjall::Error::Poisoned)?.keys))
    }

    fn value<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.with_keys(|keys| Ok(keys.get(key)?.map(|value| postcard::from_bytes(&value)).transpose()?))
    }

    pub fn mark(&self) -> Result<Mark> {
        Ok(self.value(&MARK_KEY)?.unwrap_or_default())
    }

    pub fn get(&self, key: Key) -> Result<Option<Sighting>> {
        self.value(&key.0)
    }

    pub fn starting_with(&self, prefix: [u8; 8]) -> Result<Vec<Position>> {
        self.with_keys(|keys| {
            keys.prefix(prefix).map(|entry| Ok(postcard::from_bytes::<Sighting>(&entry.value()?)?.position)).collect()
        })
    }

    pub fn save(&self, layer: &Layer) -> Result<()> {
        if !self.tree.read().as_ref().is_some_and(Tree::still_compacts) {
            tracing::warn!("opening the dedup index again after a failed compaction");
            let mut tree = self.tree.write();
            *tree = None;
            *tree = Some(self.damage.watch(Tree::open(&self.folder))?);
        }
        let mut sorted: Vec<_> =
            layer.sightings.iter().map(|(key, sighting)| (u128::from_be_bytes(key.0), *sighting)).collect();
        sorted.sort_unstable_by_key(|(key, _)| *key);
        self.with_keys(|keys| {
            let mut table = keys.start_ingestion()?;
            table.write(MARK_KEY, postcard::to_stdvec(&layer.mark)?)?;
            let mut buffer = [0; 20];
            for (key, sighting) in sorted {
                table.write(key.to_be_bytes(), &*postcard::to_slice(&sighting, &mut buffer)?)?;
            }
            Ok(table.finish()?)
        })
    }
}
