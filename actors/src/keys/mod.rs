//! The keyring's versions, and rotating from one to the next.
//!
//! Each step leaves the ledger whole and can be repeated: `KeyringRotated` is appended, the data keys are rewrapped,
//! and a version that then wraps none gets its `KeyringVersionRetired`.

mod keeper;

use std::collections::BTreeSet;

use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, KeyringRotated, KeyringVersionRetired};
use hookledger_schemas::words;
use hookledger_store::{Keyring, SealError, keyring_versions};
pub use keeper::Keeper;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Ledger, Result, SYSTEM};

/// A key that was being made during one pass over the data keys is caught by the next.
const REWRAP_PASSES: usize = 3;

words! {
    pub enum VersionState {
        /// Added to the keyring, and not rotated to yet.
        Pending = "pending",
        Wrapping = "wrapping",
        /// Still needed, until a rotation finishes.
        Retiring = "retiring",
        /// Needed only by backups.
        Retired = "retired",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VersionStatus {
    pub version: u32,
    pub state: VersionState,
    /// Tells the key from another of the same number. Null if this node's keyring lacks the version.
    pub fingerprint: Option<String>,
    /// How many it wraps.
    pub data_keys: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyringStatus {
    /// The version that wraps new data keys.
    pub wrapping: u32,
    pub versions: Vec<VersionStatus>,
}

impl KeyringStatus {
    pub fn of(&self, version: u32) -> Option<&VersionStatus> {
        self.versions.iter().find(|status| status.version == version)
    }

    pub fn in_state(&self, state: VersionState) -> impl Iterator<Item = u32> {
        self.versions.iter().filter(move |status| status.state == state).map(|status| status.version)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rotation {
    /// How many data keys this request rewrapped.
    pub rewrapped: u64,
    #[serde(flatten)]
    pub status: KeyringStatus,
}

impl Ledger {
    /// It reads every wrapped data key.
    pub fn keyring_status(&self) -> Result<KeyringStatus> {
        let (wrapping, fingerprints) =
            (self.sealer.keys.wrapping_version()?, self.sealer.keys.keyring().fingerprints());
        let (counts, registry) = (keyring_versions(&*self.store)?, self.projections.registry());
        let is_needed = |version| counts.contains_key(&version) || registry.keyring.versions.contains(&version);
        let describe = |&version: &u32| VersionStatus {
            version,
            state: match version.cmp(&wrapping) {
                std::cmp::Ordering::Greater => VersionState::Pending,
                std::cmp::Ordering::Equal => VersionState::Wrapping,
                std::cmp::Ordering::Less if is_needed(version) => VersionState::Retiring,
                std::cmp::Ordering::Less => VersionState::Retired,
            },
            fingerprint: fingerprints.get(&version).cloned(),
            data_keys: counts.get(&version).copied().unwrap_or(0),
        };
        let versions: BTreeSet<_> = fingerprints.keys().chain(counts.keys()).collect();
        Ok(KeyringStatus { wrapping, versions: versions.into_iter().map(describe).collect() })
    }

    /// Halfway through a rotation the digest key opens without the old version, and other data keys do not.
    pub(crate) fn check_keyring(&self) -> std::result::Result<(), SealError> {
        let (registry, keyring) = (self.projections.registry(), self.sealer.keys.keyring());
        for &version in registry.keyring.versions.iter().filter(|version| !keyring.has(**version)) {
            if keyring_versions(&*self.store)?.contains_key(&version) {
                return Err(SealError::MissingKeyringVersion(version));
            }
        }
        Ok(())
    }

    /// For a ledger that no gateway is serving.
    pub fn rotate_while_stopped(&self, keyring: Keyring, version: u32) -> Result<Rotation> {
        self.sealer.keys.set_keyring(keyring);
        self.rotate(version, |data| self.put_on_record(data, SYSTEM).map_err(Error::unavailable))
    }

    /// `record` returns once the event is durable and in the projections.
    fn rotate(&self, version: u32, record: impl Fn(Data) -> Result<()>) -> Result<Rotation> {
        let (keys, in_use) = (&self.sealer.keys, || self.projections.registry().keyring.versions.clone());
        let from = keys.wrapping_version()?;
        if version < from {
            let message = format_args!("version {from} wraps already, and a rotation cannot go back to {version}");
            return Err(Declined::conflict("older_version", message).into());
        }
        if version > from && !in_use().is_superset(&[from, version].into()) {
            record(Data::KeyringRotated(KeyringRotated { version, from }))?;
        }
        let (old, mut rewrapped): (Vec<_>, _) = (in_use().range(..version).copied().collect(), 0);
        for _ in 0..REWRAP_PASSES {
            rewrapped += keys.rewrap(version)?;
            let needed = keyring_versions(&*self.store)?;
            if !old.iter().any(|version| needed.contains_key(version)) {
                let retired = |version| Data::KeyringVersionRetired(KeyringVersionRetired { version });
                old.into_iter().map(retired).try_for_each(record)?;
                return Ok(Rotation { rewrapped, status: self.keyring_status()? });
            }
        }
        Err(Error::unavailable("some data keys still need an older version, so none was retired: rotate again"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hookledger_store::{EmbeddedOptions, EmbeddedStore};

    use super::*;

    #[test]
    fn a_rotation_without_a_gateway_writes_salted_lines() {
        let (folder, mut keyring) = (tempfile::tempdir().unwrap(), Keyring::generate());
        let store = Arc::new(EmbeddedStore::open(&folder.path().join("log"), EmbeddedOptions::default()).unwrap().0);
        let projections = folder.path().join("projections");
        let ledger = Ledger::open(store, keyring.clone(), &projections, Some("prod"), &mut |_| {}).unwrap();
        let version = keyring.add_version().unwrap();
        ledger.rotate_while_stopped(keyring, version).unwrap();
        let lines = ledger.records(1, 10).unwrap();
        let salted = lines.iter().map(|own| String::from_utf8_lossy(&own.line).contains(r#""salt":"#));
        assert_eq!(salted.collect::<Vec<_>>(), [true, true]);
    }
}
