//! Dedup keys and nonces on disk. They are random and nearly every lookup misses, which suits an LSM tree: its filters
//! answer from memory. Each layer goes in as one sorted table, past the tree's own journal, since the log is ours.

use std::path::Path;
use std::sync::Arc;

use fjall::compaction::Leveled;
use fjall::config::PinningPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use hookledger_schemas::draft::Sighting;
use hookledger_schemas::{Key, Position};

use crate::damage::DamageNote;
use crate::layer::Layer;
use crate::{Mark, Result};

const CACHE_BYTES: u64 = 32 << 20;
/// Small tables keep the first level small, and every few saves rewrite that level whole.
const TABLE_BYTES: u64 = 4 << 20;
const OPEN_FILES: usize = 256;
/// Shorter than any key, and before them all.
const MARK_KEY: [u8; 1] = [0];

pub(crate) struct Sightings {
    keys: Keyspace,
    damage: DamageNote,
    _database: Database,
}

impl Sightings {
    pub fn open(folder: &Path, damage: DamageNote) -> Result<Self> {
        let builder = Database::builder(folder).cache_size(CACHE_BYTES).worker_threads(1);
        let database = builder.max_cached_files(Some(OPEN_FILES)).open()?;
        let keys = database.keyspace("keys", || {
            KeyspaceCreateOptions::default()
                .filter_block_pinning_policy(PinningPolicy::new([true, true, false]))
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
        })?;
        Ok(Self { keys, damage, _database: database })
    }

    pub fn mark(&self) -> Result<Mark> {
        Ok(self.keys.get(MARK_KEY)?.map(|mark| postcard::from_bytes(&mark)).transpose()?.unwrap_or_default())
    }

    pub fn get(&self, key: Key) -> Result<Option<Sighting>> {
        let stored = self.damage.watch(self.keys.get(key.0).map_err(Into::into))?;
        Ok(stored.map(|sighting| postcard::from_bytes(&sighting)).transpose()?)
    }

    pub fn starting_with(&self, prefix: [u8; 8]) -> Result<Vec<Position>> {
        self.keys.prefix(prefix).map(|entry| Ok(postcard::from_bytes::<Sighting>(&entry.value()?)?.position)).collect()
    }

    pub fn save(&self, layer: &Layer) -> Result<()> {
        let mut sorted: Vec<_> =
            layer.sightings.iter().map(|(key, sighting)| (u128::from_be_bytes(key.0), *sighting)).collect();
        sorted.sort_unstable_by_key(|(key, _)| *key);
        let mut table = self.keys.start_ingestion()?;
        table.write(MARK_KEY, postcard::to_stdvec(&layer.mark)?)?;
        let mut buffer = [0; 20];
        for (key, sighting) in sorted {
            table.write(key.to_be_bytes(), &*postcard::to_slice(&sighting, &mut buffer)?)?;
        }
        Ok(table.finish()?)
    }
}
