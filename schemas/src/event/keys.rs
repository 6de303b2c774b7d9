//! Events about the keyring, and what they add up to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// From here on `version` wraps the data keys.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyringRotated {
    pub version: u32,
    pub from: u32,
}

/// No data key is wrapped with the version any more.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyringVersionRetired {
    pub version: u32,
}

/// Empty until the first rotation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyringUse {
    /// More than one while a rotation is unfinished.
    pub versions: BTreeSet<u32>,
    pub last_retired: Option<u32>,
}

impl KeyringUse {
    pub(crate) fn rotate(&mut self, rotated: &KeyringRotated) {
        self.versions.extend([rotated.from, rotated.version]);
    }

    pub(crate) fn retire(&mut self, retired: &KeyringVersionRetired) {
        self.versions.remove(&retired.version);
        self.last_retired = Some(retired.version);
    }
}
