//! What this node's file declares. Its secrets exist only in memory.

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use hookledger_schemas::Key;
use hookledger_schemas::command::{Command, Declaration};
use hookledger_schemas::event::{Data, Origin};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::settings::Retention;

use super::{Credentials, Prepared};
use crate::{Error, Gateway, Result};

/// The `by` of what the file declares.
const FILE: &str = "file";
/// The name of a set of credentials begins with this much of a digest of the object that they belong to.
pub(super) const OWNER_BYTES: usize = 8;

type Owner = [u8; OWNER_BYTES];

#[derive(Default)]
pub(crate) struct Vault {
    declared: ArcSwap<Declared>,
    /// Kept where other nodes may declare something else.
    file: tokio::sync::Mutex<Option<Declaration>>,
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
        if let Some(digest) = digest {
            fresh.by_owner = fresh.by_name.iter().map(|(key, own)| (owner(key), own.clone())).collect();
            file.is_disputed = self.is_disputed(digest).await?;
        }
        // Both sets are needed until the change is known to have landed.
        let earlier = self.vault.declared.load_full();
        let by_name = earlier.by_name.clone().into_iter().chain(fresh.by_name.clone()).collect();
        self.vault.declared.store(Arc::new(Declared { by_name, by_owner: earlier.by_owner.clone() }));
        let copy = digest.map(|_| file.clone());
        self.reconfigure(Command::Declare(Box::new(file)), Vec::new(), FILE).await?;
        let has_new_secrets = fresh.by_name.keys().any(|key| !earlier.by_name.contains_key(key));
        self.vault.declared.store(Arc::new(fresh));
        if let Some(digest) = digest {
            self.cluster.present(|own| own.file = Some(digest));
            if has_new_secrets {
                // Another node may have declared them first, so no new version tells those who use the old ones.
                self.verifiers.kits.prune(&Registry::default());
                self.restart_duty();
                self.queues.new_credentials.send_replace(());
            }
        }
        *kept = copy;
        Ok(())
    }

    /// Declares the file again, whole, once the nodes that had another have changed theirs or gone.
    pub(crate) async fn settle_dispute(self: &Arc<Self>, is_disputed: bool) -> Result<()> {
        // A declaration under way looks at the other nodes itself.
        let Ok(mut kept) = self.vault.file.try_lock() else { return Ok(()) };
        let Some(file) = kept.as_mut() else { return Ok(()) };
        if file.is_disputed && !is_disputed {
            let agreed = Declaration { is_disputed, ..file.clone() };
            match self.reconfigure(Command::Declare(Box::new(agreed)), Vec::new(), FILE).await {
                Err(Error::Declined(cause)) => tracing::error!(%cause, "the file that all nodes have cannot be taken"),
                declared => declared?,
            }
        }
        file.is_disputed = is_disputed;
        Ok(())
    }

    fn digest_of(&self, file: &Declaration) -> Result<Key> {
        let events: Vec<_> =
            file.objects.iter().map(|object| object.event()).chain([Data::RetentionSet(file.retention)]).collect();
        Ok(self.ledger.key("file", &[&serde_json::to_vec(&events).map_err(Error::unavailable)?]))
    }
}
