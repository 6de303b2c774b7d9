//! What this node's file declares. Its secrets exist only in memory.

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use hookledger_schemas::command::{Command, Declaration};
use hookledger_schemas::event::{Data, Origin};
use hookledger_schemas::registry::{BY_FILE, Registry};
use hookledger_schemas::settings::Retention;
use hookledger_schemas::{Key, Position};
use tokio::sync::watch;

use super::{Credentials, Prepared};
use crate::{Error, Gateway, Result};

/// The name of a set of credentials begins with this much of a digest of the object that they belong to.
pub(super) const OWNER_BYTES: usize = 8;

type Owner = [u8; OWNER_BYTES];

#[derive(Default)]
pub(crate) struct Vault {
    declared: ArcSwap<Declared>,
    /// Kept where other nodes may declare something else.
    file: tokio::sync::Mutex<Option<Kept>>,
    renewed: watch::Sender<()>,
}

struct Kept {
    file: Declaration,
    digest: Key,
    /// The registry's `file_version` when the file was last in force whole.
    settled_at: Option<Position>,
}

#[derive(Default)]
struct Declared {
    by_name: HashMap<Key, Arc<Credentials>>,
    /// Only on a shared store.
    by_owner: HashMap<Owner, Arc<Credentials>>,
}

fn owner(key: &Key) -> Owner {
    std::array::from_fn(|index| key.0[index])
}

impl Vault {
    /// Marked when this node's credentials for an object change, and the object's version does not.
    pub fn renewals(&self) -> watch::Receiver<()> {
        self.renewed.subscribe()
    }

    /// While a changed secret is rolled out, a node that still has the old file goes on with the old secret. Refusing
    /// would drop webhooks.
    pub(super) fn credentials(&self, key: Key) -> Option<Arc<Credentials>> {
        let declared = self.declared.load();
        declared.by_name.get(&key).or_else(|| declared.by_owner.get(&owner(&key))).cloned()
    }
}

impl Gateway {
    /// Makes the ledger's configuration follow the file's. On an error the one in force stays.
    pub async fn declare(self: &Arc<Self>, declared: Vec<Prepared>, retention: Retention) -> Result<()> {
        let mut kept = self.vault.file.lock().await;
        let (mut file, mut fresh) = (Declaration { retention, ..Declaration::default() }, Declared::default());
        for Prepared { mut object, credentials } in declared {
            let key = self.name_credentials(&mut object, &credentials, Origin::File);
            fresh.by_name.extend(key.map(|key| (key, Arc::new(credentials))));
            file.objects.push(object);
        }
        let digest = self.ledger.is_shared().then(|| self.digest_of(&file)).transpose()?;
        if digest.is_some() {
            fresh.by_owner = fresh.by_name.iter().map(|(key, own)| (owner(key), own.clone())).collect();
        }
        // Both sets are needed until the change is known to have landed.
        let earlier = self.vault.declared.load_full();
        let by_name = earlier.by_name.clone().into_iter().chain(fresh.by_name.clone()).collect();
        self.vault.declared.store(Arc::new(Declared { by_name, by_owner: earlier.by_owner.clone() }));
        let copy = digest.map(|digest| Kept { file: file.clone(), digest, settled_at: None });
        let declared = async {
            if let Some(digest) = digest {
                // Shown first, or another node would take what is declared here for a leftover, and undo it.
                file.is_disputed = self.show_file(digest).await?;
            }
            self.reconfigure(Command::Declare(Box::new(file)), Vec::new(), BY_FILE).await
        };
        if let Err(error) = declared.await {
            self.cluster.present(|own| own.file = kept.as_ref().map(|kept| kept.digest));
            return Err(error);
        }
        let has_new_secrets = fresh.by_name.keys().any(|key| !earlier.by_name.contains_key(key));
        self.vault.declared.store(Arc::new(fresh));
        if digest.is_some() && has_new_secrets {
            // Another node may have declared them first, so no new version tells those who use the old ones.
            self.verifiers.kits.prune(&Registry::default());
            self.vault.renewed.send_replace(());
        }
        *kept = copy;
        Ok(())
    }

    /// Declares the file again, whole, when no live node has another. `seen` is the registry's `file_version` from
    /// before that was found out.
    pub(crate) async fn settle_file(self: &Arc<Self>, seen: Position) -> Result<()> {
        // A declaration under way looks at the other nodes itself.
        let Ok(mut kept) = self.vault.file.try_lock() else { return Ok(()) };
        let Some(kept) = kept.as_mut().filter(|kept| kept.settled_at != Some(seen)) else { return Ok(()) };
        if self.is_disputed(kept.digest).await? {
            return Ok(());
        }
        match self.reconfigure(Command::Declare(Box::new(kept.file.clone())), Vec::new(), BY_FILE).await {
            Err(Error::Declined(cause)) => tracing::error!(%cause, "the file that all nodes have cannot be taken"),
            declared => declared?,
        }
        kept.settled_at = Some(seen);
        Ok(())
    }

    fn digest_of(&self, file: &Declaration) -> Result<Key> {
        let events: Vec<_> =
            file.objects.iter().map(|object| object.event()).chain([Data::RetentionSet(file.retention)]).collect();
        Ok(self.ledger.key("file", &[&serde_json::to_vec(&events).map_err(Error::unavailable)?]))
    }
}
