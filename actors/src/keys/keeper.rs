//! Keeps a serving node's keys current: it reads the keyring again, tells the other nodes which versions it holds, and
//! stores payload keys before they are needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookledger_schemas::command::Declined;
use hookledger_store::{Keyring, SealError};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{KeyringStatus, Rotation};
use crate::cluster::Presence;
use crate::{Error, Gateway, Result};

const ROUND: Duration = Duration::from_secs(1);
/// Long enough for every node to read a keyring that has just been changed, and for a dead one to count as gone.
const WAIT_FOR_NODES: Duration = Duration::from_secs(12);
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A presence has room for this many of the newest.
const PRESENTED_VERSIONS: usize = 3;

type ReadKeyring = dyn Fn() -> std::result::Result<Keyring, String> + Send + Sync;

pub struct Keeper {
    read: Box<ReadKeyring>,
    seen: Mutex<Seen>,
    one_rotation: Mutex<()>,
}

#[derive(Default)]
struct Seen {
    retired: Option<u32>,
    /// What was last reported, so that it is not reported every round.
    trouble: Option<String>,
}

impl Keeper {
    pub fn new(read: impl Fn() -> std::result::Result<Keyring, String> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { read: Box::new(read), seen: Mutex::default(), one_rotation: Mutex::default() })
    }

    /// Ends only with the reason why this node cannot go on.
    pub async fn run(self: Arc<Self>, gateway: Arc<Gateway>) -> Error {
        loop {
            tokio::time::sleep(ROUND).await;
            if let Err(error) = self.tend(&gateway).await {
                return error;
            }
        }
    }

    /// One round. It fails only if the ledger has been rotated to a version that this node lacks.
    pub async fn tend(self: &Arc<Self>, gateway: &Arc<Gateway>) -> Result<()> {
        let keeper = self.clone();
        gateway.blocking(move |gateway| keeper.round(gateway)).await
    }

    pub fn status(&self, gateway: &Gateway) -> Result<KeyringStatus> {
        self.round(gateway)?;
        gateway.ledger.keyring_status()
    }

    /// Rotates to `version`, or else to the newest in the keyring. It goes on if the caller hangs up.
    pub async fn rotate(self: &Arc<Self>, gateway: &Arc<Gateway>, version: Option<u32>, by: &str) -> Result<Rotation> {
        let (keeper, by) = (self.clone(), by.to_owned());
        let rotating = move |gateway: &Gateway| {
            let is_busy = || Declined::conflict("rotation_running", "a rotation is running on this node");
            let _turn = keeper.one_rotation.try_lock().ok_or_else(is_busy)?;
            keeper.round(gateway)?;
            let version = version.unwrap_or(gateway.ledger.sealer.keys.keyring().newest());
            wait_for_nodes(gateway, version)?;
            let record = |data| Handle::current().block_on(gateway.record(None, data, &by));
            let rotation = gateway.ledger.rotate(version, record)?;
            keeper.round(gateway).map(|()| rotation)
        };
        gateway.blocking(rotating).await
    }

    fn round(&self, gateway: &Gateway) -> Result<()> {
        let (mut seen, sealer, registry) = (self.seen.lock(), &gateway.ledger.sealer, gateway.registry());
        let taken_up = (self.read)().and_then(|keyring| take_up(gateway, keyring));
        let keyring = sealer.keys.keyring();
        let newest = keyring.fingerprints().into_iter().rev().take(PRESENTED_VERSIONS);
        gateway.cluster.present(|own| own.keyring = newest.collect());
        if registry.keyring.versions.last().is_some_and(|named| !keyring.has(*named))
            && let Ok(wrapping) = sealer.keys.wrapping_version()
            && !keyring.has(wrapping)
        {
            return Err(Error::unavailable(SealError::MissingKeyringVersion(wrapping)));
        }

        let retired = registry.keyring.last_retired;
        let prepared = sealer.prepare(retired.filter(|_| retired != seen.retired)).map(|()| seen.retired = retired);
        let trouble = match (taken_up, prepared) {
            (Err(cause), _) => Some(format!("the keyring in memory stays in force: {cause}")),
            (_, Err(cause)) => Some(format!("the next payload key cannot be stored yet: {cause}")),
            _ => None,
        };
        if let Some(new) = trouble.as_ref().filter(|_| trouble != seen.trouble) {
            tracing::error!("{new}");
        }
        seen.trouble = trouble;
        Ok(())
    }
}

/// Refuses a keyring that would lose a version which the ledger needs.
fn take_up(gateway: &Gateway, keyring: Keyring) -> std::result::Result<(), String> {
    let keys = &gateway.ledger.sealer.keys;
    let (held, offered) = (keys.keyring().fingerprints(), keyring.fingerprints());
    if held == offered {
        return Ok(());
    }
    let mut needed = gateway.registry().keyring.versions.clone();
    needed.insert(keys.wrapping_version().map_err(|error| error.to_string())?);
    let is_lost = |version: &&u32| held.get(*version).is_some_and(|own| offered.get(*version) != Some(own));
    if let Some(lost) = needed.iter().find(is_lost) {
        return Err(format!("the stored one has lost version {lost}, without which the next start will fail"));
    }
    tracing::info!(versions = ?offered.keys(), "the keyring has changed");
    keys.set_keyring(keyring);
    Ok(())
}

/// Until every live node holds the very key that this one has under `version`.
fn wait_for_nodes(gateway: &Gateway, version: u32) -> Result<()> {
    let held: BTreeMap<_, _> = gateway.ledger.sealer.keys.keyring().fingerprints();
    let own = held.get(&version).ok_or_else(|| {
        Declined::conflict("version_not_in_keyring", format_args!("the gateway's keyring lacks version {version}"))
    })?;
    let describe = |(node, presence): (uuid::Uuid, Presence)| match presence.keyring.get(&version) {
        Some(theirs) if theirs == own => None,
        Some(_) => Some(format!("{node} on {} has another key as version {version}", presence.host)),
        None => Some(format!("{node} on {} lacks version {version}", presence.host)),
    };
    let deadline = Instant::now() + WAIT_FOR_NODES;
    loop {
        let behind: Vec<_> = gateway.other_nodes_now()?.into_iter().filter_map(describe).collect();
        if behind.is_empty() {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let message = format!("{}. Give every node the same keyring, and rotate again", behind.join("; "));
            return Err(Declined::conflict("nodes_lack_version", message).into());
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
