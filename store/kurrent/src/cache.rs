//! The packs that were written or read last.
//!
//! Any erasure, on any node, empties it. The eraser appends to a stream and then waits for as long as a node trusts
//! its last look at that stream, so no node serves a part once its erasure has returned.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookledger_store::{Part, PartId, StoreError};
use parking_lot::Mutex;

use crate::database::{Database, Stream, json_event};
use crate::pack::Pack;

const CACHE_BYTES: usize = 32 << 20;
/// What a pack costs beyond its bytes, so that many tiny ones are bounded too.
const PACK_OVERHEAD: usize = 256;
const TRUST_TIME: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Cache(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// How many erasures there had been at the last look, and when that look began.
    erasures: u64,
    looked: Option<Instant>,
    by_first_part: BTreeMap<PartId, Arc<Pack>>,
    oldest_first: VecDeque<PartId>,
    size: usize,
}

impl Cache {
    /// Comes before `part`.
    pub async fn refresh(&self, database: &Database) -> Result<(), StoreError> {
        if self.0.lock().looked.is_some_and(|looked| looked.elapsed() < TRUST_TIME) {
            return Ok(());
        }
        let began = Instant::now();
        let erasures = database.length(Stream::Erasures).await?;
        let mut contents = self.0.lock();
        if erasures > contents.erasures {
            *contents = Contents { erasures, ..Contents::default() };
        }
        contents.looked = contents.looked.max(Some(began));
        Ok(())
    }

    /// Returns once no node's cache can give a part that was erased before the call.
    pub async fn announce_erasure(database: &Database) -> Result<(), StoreError> {
        database.try_append(Stream::Erasures, None, vec![json_event("PartsErased", &serde_json::json!({}))]).await?;
        tokio::time::sleep(TRUST_TIME).await;
        Ok(())
    }

    /// To be taken before a pack is read or appended, and given to `insert` with it.
    pub fn erasures(&self) -> u64 {
        self.0.lock().erasures
    }

    pub fn insert(&self, erasures: u64, pack: Pack) {
        let mut contents = self.0.lock();
        let is_wanted = erasures == contents.erasures && pack.size <= CACHE_BYTES / 4;
        let Some(first) = pack.first().filter(|first| is_wanted && !contents.by_first_part.contains_key(first)) else {
            return;
        };
        contents.size += pack.size + PACK_OVERHEAD;
        contents.by_first_part.insert(first, Arc::new(pack));
        contents.oldest_first.push_back(first);
        while contents.size > CACHE_BYTES
            && let Some(oldest) = contents.oldest_first.pop_front()
            && let Some(pack) = contents.by_first_part.remove(&oldest)
        {
            contents.size -= pack.size + PACK_OVERHEAD;
        }
    }

    /// Only a sound part: a damaged object may have been restored since.
    pub fn part(&self, id: PartId) -> Option<Part> {
        let pack = self.0.lock().by_first_part.range(..=id).next_back()?.1.clone();
        pack.part(id)?.ok()
    }
}

#[cfg(test)]
mod tests {
    use hookledger_store::Entry;

    use super::*;

    fn pack(position: u64, size: usize) -> Pack {
        let entry = Entry { line: Vec::new(), parts: vec![vec![1; size]] };
        Pack::decode(crate::pack::split(position, &[entry]).0.remove(0)).unwrap()
    }

    #[test]
    fn keeps_the_newest_packs_that_fit_and_none_from_before_an_erasure() {
        let cache = Cache::default();
        let holds = |position| cache.part(PartId { position, slot: 0 }).is_some();
        (1..=8).for_each(|position| cache.insert(0, pack(position, CACHE_BYTES / 8)));
        assert!(!holds(1) && (2..=8).all(holds));
        cache.insert(0, pack(9, CACHE_BYTES / 4));
        assert!(holds(2) && !holds(9));
        cache.0.lock().erasures = 1;
        cache.insert(0, pack(10, 1));
        assert!(!holds(10));
    }
}
