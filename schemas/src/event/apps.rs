//! Events about GitHub Apps, and about targets' OAuth connections.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Key, Position, Text, Time, words};

words! {
    pub enum BindingCause {
        /// The tenant's `owners` name the account.
        Owners = "owners",
        /// It is the source's `tenant`.
        Default = "default",
        /// It was made for the installation.
        NewTenant = "new_tenant",
        /// Someone showed that the installation is theirs.
        Claim = "claim",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InstallationBound {
    pub installation: u64,
    pub source: Text,
    /// The source's App, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<u64>,
    pub cause: BindingCause,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InstallationUnbound {
    pub installation: u64,
    pub source: Text,
    /// It is gone from GitHub, and so is never bound again by a webhook that comes late.
    pub deleted: bool,
}

/// A webhook has said that the installation changed, and GitHub is to be asked how it stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InstallationReported {
    pub installation: u64,
    pub source: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InstallationChecked {
    pub installation: u64,
    pub source: Text,
    /// The last report or binding that the check took in.
    pub through: Position,
}

/// GitHub has been asked to send again a webhook that the ledger lacks.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RedeliveryRequested {
    pub source: Text,
    /// Its GUID.
    pub external_id: Text,
    /// GitHub's own number for it, as text since it is past 2^53.
    pub github_id: Text,
    pub delivered_at: Time,
    pub attempt: u32,
    /// The status with which GitHub turned the request down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<u16>,
}

words! {
    pub enum ConnectionState {
        Active = "active",
        ReauthorizationRequired = "reauthorization_required",
        Revoked = "revoked",
        Disconnected = "disconnected",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConnectionSaved {
    pub target: Text,
    /// The position at which the target was made.
    pub generation: Position,
    pub state: ConnectionState,
    /// A keyed digest of the provider, the client, the scopes and the target. It is the name of the sealed tokens.
    pub binding: Key,
    pub has_tokens: bool,
    /// For a refresh, the version that it began from. A person's decision replaces whatever there is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Position>,
}
