//! Reading and erasing sealed parts.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt, stream};
use hookledger_store::{Part, PartId, StoreError};

use crate::cache::Cache;
use crate::objects::REQUESTS_AT_ONCE;
use crate::pack::Pack;
use crate::store::Node;

type Outcome = Result<Part, StoreError>;

#[derive(Default)]
struct Located {
    /// The parts that went into each pack, in order.
    packs: BTreeMap<String, Vec<PartId>>,
    /// Those that never did.
    others: HashMap<PartId, Outcome>,
}

impl Node {
    pub async fn parts(&self, ids: &[PartId]) -> Result<Vec<Outcome>, StoreError> {
        self.cache.refresh(&self.log.database).await?;
        let cached: Vec<_> = ids.iter().map(|id| self.cache.part(*id)).collect();
        let wanted: Vec<_> = ids.iter().zip(&cached).filter(|(_, part)| part.is_none()).map(|(id, _)| *id).collect();
        let Located { packs, others: mut found } = self.locate(wanted).await?;
        let reads = stream::iter(&packs).map(|(name, ids)| self.read_pack(name, ids));
        let mut reads = reads.buffer_unordered(REQUESTS_AT_ONCE);
        while let Some(parts) = reads.next().await {
            found.extend(parts?);
        }
        Ok(ids.iter().zip(cached).map(|(id, cached)| cached.map_or_else(|| found[id].clone(), Ok)).collect())
    }

    async fn read_pack(&self, name: &str, ids: &[PartId]) -> Result<Vec<(PartId, Outcome)>, StoreError> {
        let erasures = self.cache.erasures();
        // Erasure leaves an empty object, so one that is missing has been lost.
        let Some(pack) = self.log.objects.get(name).await?.and_then(|object| Pack::decode(object.bytes)) else {
            return Ok(ids.iter().map(|id| (*id, Err(StoreError::DamagedPart(*id)))).collect());
        };
        let parts = ids.iter().map(|id| (*id, pack.part(*id).unwrap_or(Ok(Part::Erased)))).collect();
        self.cache.insert(erasures, pack);
        Ok(parts)
    }

    pub async fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        let packs = self.locate(ids.to_vec()).await?.packs;
        if packs.is_empty() {
            return Ok(());
        }
        let erasures = stream::iter(&packs).map(|(name, ids)| self.erase_in_pack(name, ids));
        let outcomes: Vec<_> = erasures.buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        // Also when nothing was left to do: whoever did it may have died before saying so.
        Cache::announce_erasure(&self.log.database).await?;
        outcomes.into_iter().collect()
    }

    async fn erase_in_pack(&self, name: &str, ids: &[PartId]) -> Result<(), StoreError> {
        while let Some(object) = self.log.objects.get(name).await? {
            let damaged = || self.log.objects.damaged(name, "its index cannot be read: restore it, or delete it");
            let Some(rest) = Pack::decode(object.bytes).ok_or_else(damaged)?.without(ids) else { break };
            if self.log.objects.replace(name, object.version, rest).await? {
                break;
            }
        }
        Ok(())
    }

    async fn locate(&self, mut ids: Vec<PartId>) -> Result<Located, StoreError> {
        ids.sort_unstable();
        ids.dedup();
        let events = self.log.events_at(ids.iter().map(|id| id.position).collect()).await?;
        let mut located = Located::default();
        for id in ids {
            let placement = events.get(&id.position).map(|event| self.log.placement(event)).transpose()?.flatten();
            match placement.and_then(|placement| Some((placement.batch, *placement.packs.get(usize::from(id.slot))?))) {
                Some((batch, Some(number))) => located.packs.entry(batch.object(number)).or_default().push(id),
                Some((_, None)) => drop(located.others.insert(id, Ok(Part::Erased))),
                None => drop(located.others.insert(id, Ok(Part::Missing))),
            }
        }
        Ok(located)
    }
}
