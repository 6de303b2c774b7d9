//! Wrapped keys and presences, one object each. KurrentDB would keep every version of them until it is scavenged.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hookledger_store::{KeyId, StoreError};
use uuid::Uuid;

use crate::objects::REQUESTS_AT_ONCE;
use crate::store::Node;

pub(crate) const KEYS: &str = "keys";
const NODES: &str = "nodes";
/// It is there once the ledger has been migrated to another store.
const MOVED: &str = "moved";

fn key_name(id: KeyId) -> String {
    format!("{KEYS}/{id}")
}

fn presence_name(node: Uuid) -> String {
    format!("{NODES}/{node}")
}

impl Node {
    pub async fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.log.objects.get(&key_name(id)).await?.map(|object| object.bytes.into()))
    }

    pub async fn keys(&self, ids: &[KeyId]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        stream::iter(ids).map(|id| self.key(*id)).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    pub async fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        let name = key_name(id);
        if self.log.objects.create(&name, Bytes::copy_from_slice(wrapped)).await? {
            return Ok(wrapped.to_vec());
        }
        self.key(id).await?.ok_or_else(|| self.log.objects.damaged(&name, "it has been deleted"))
    }

    pub async fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        let puts = stream::iter(keys).map(|(id, wrapped)| self.put_key(*id, Bytes::copy_from_slice(wrapped)));
        puts.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn put_key(&self, id: KeyId, wrapped: Bytes) -> Result<(), StoreError> {
        let (objects, name) = (&self.log.objects, key_name(id));
        loop {
            let is_put = match objects.get(&name).await? {
                Some(old) => objects.replace(&name, old.version, wrapped.clone()).await?,
                None => objects.create(&name, wrapped.clone()).await?,
            };
            if is_put {
                return Ok(());
            }
        }
    }

    pub async fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        Ok(self.ids_in(KEYS).await?.into_iter().map(|id| KeyId(id.into_bytes())).collect())
    }

    pub async fn set_presence(&self, node: Uuid, presence: Option<&[u8]>) -> Result<(), StoreError> {
        let Some(presence) = presence else { return self.log.objects.remove(&presence_name(node)).await };
        // A node that is cut off from the log must not look alive to the others.
        self.log.check_continuity().await?;
        self.log.objects.overwrite(&presence_name(node), Bytes::copy_from_slice(presence)).await
    }

    pub async fn presences(&self) -> Result<Vec<(Uuid, Vec<u8>)>, StoreError> {
        let read = |node| async move {
            let object = self.log.objects.get(&presence_name(node)).await?;
            Ok::<_, StoreError>(object.map(|object| (node, object.bytes.into())))
        };
        let nodes = self.ids_in(NODES).await?;
        let board: Vec<_> = stream::iter(nodes).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(board.into_iter().flatten().collect())
    }

    pub async fn set_moved(&self, is_moved: bool) -> Result<(), StoreError> {
        let objects = &self.log.objects;
        match is_moved {
            true => objects.create(MOVED, "This ledger has been migrated to another store.\n".into()).await.map(drop),
            false => objects.remove(MOVED).await,
        }
    }

    pub async fn moved_mark(&self) -> Result<Option<String>, StoreError> {
        Ok(self.log.objects.get(MOVED).await?.map(|_| format!("delete `{MOVED}` in --sealed")))
    }

    async fn ids_in(&self, folder: &str) -> Result<Vec<Uuid>, StoreError> {
        let names = self.log.objects.list(folder, "").await?;
        if names.is_empty() {
            self.log.objects.check_marker(folder).await?;
        }
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}
