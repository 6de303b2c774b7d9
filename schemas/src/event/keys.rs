//! Events about the keyring.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyringVersion {
    pub version: u32,
}
