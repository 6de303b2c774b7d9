//! Events about the ledger, its configuration and its health.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::settings::{Quota, Token};
use crate::{Digest, Key, Position, Text, Time, words};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LedgerCreated {
    #[schema(value_type = String, format = "uuid")]
    pub ledger: Uuid,
    pub environment: Text,
}

/// A write that a crash cut short was found at the log's end.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TornTailSetAside {
    pub bytes: u64,
    pub file: String,
}

/// The projections had reached further than the log now does.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogFoundShortened {
    pub reached: Position,
}

/// Credentials that were replaced or deleted, and filters that are no longer needed, are gone from the store.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NotesErased {
    /// The events that they were sealed beside.
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Named {
    pub id: Text,
}

words! {
    pub enum Origin {
        File = "file",
        Api = "api",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Saved<T> {
    pub id: Text,
    pub origin: Origin,
    pub settings: T,
    /// A keyed digest of the object's secrets and URLs. The API's are sealed under this name; the file's are not stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Key>,
}

impl<T> Saved<T> {
    pub fn sealed_credentials(&self) -> Option<&Key> {
        self.credentials.as_ref().filter(|_| self.origin == Origin::Api)
    }
}

words! {
    pub enum Kind {
        Tenant = "tenant",
        Source = "source",
        Target = "target",
        Route = "route",
        Token = "token",
    }
}

/// An object left the file. It is disabled, and its pending work held, until it comes back or is deleted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Withdrawn {
    pub kind: Kind,
    pub id: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenIssued {
    pub id: Text,
    pub hash: Digest,
    pub token: Token,
    /// The name of the sealed part that holds what the token is called.
    pub sealed: Key,
}

/// Someone paused or resumed a target, or reset its circuits.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Intervention {
    pub target: Text,
    /// The name of the sealed part that holds the reason.
    pub sealed: Option<Key>,
}

words! {
    pub enum CircuitSide {
        /// Health probes.
        Read = "read",
        /// Deliveries.
        Write = "write",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CircuitChanged {
    pub target: Text,
    pub circuit: CircuitSide,
    pub category: Option<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobStarted {
    pub id: Text,
    /// The name of the sealed parts that hold the filter and, for an erasure, the reason.
    pub sealed: Key,
    pub total: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReplayAdvanced {
    pub id: Text,
    /// Deliveries up to this position have been dealt with.
    pub through: Position,
    pub replayed: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QuotaExceeded {
    pub quota: Quota,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overdue {
    /// Null for deliveries that wait to be routed.
    pub target: Option<Text>,
    pub waiting: u64,
    pub due_since: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Quiet {
    pub source: Text,
    pub since: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActorRestarted {
    pub actor: Text,
    /// `killed`, `failed` or `stopped`. The message is in the process's log, since it might quote a payload.
    pub reason: Text,
    pub restarts: u64,
}

/// From here on only this node's sending and retention are recorded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeaseTaken {
    #[schema(value_type = String, format = "uuid")]
    pub node: Uuid,
    /// The position of the takeover before, or 0.
    pub follows: Position,
}
