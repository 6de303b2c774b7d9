//! Events about deliveries. Each names its delivery at `data.delivery`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ChatMessage;
use crate::{DeliveryId, Digest, Key, Position, Text, Time, words};

words! {
    pub enum Status {
        Pending = "pending",
        Processed = "processed",
        Failed = "failed",
        Ignored = "ignored",
        Unknown = "unknown",
    }
}

words! {
    pub enum Family {
        Webhook = "webhook",
        Queue = "queue",
    }
}

words! {
    pub enum TrustMode {
        Signed = "signed",
        Token = "token",
        Open = "open",
        Queue = "queue",
    }
}

impl TrustMode {
    pub fn family(self) -> Family {
        if self == Self::Queue { Family::Queue } else { Family::Webhook }
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Received {
    pub delivery: DeliveryId,
    pub source: Text,
    pub provider: Text,
    pub family: Family,
    pub trust_mode: TrustMode,
    pub verified: bool,
    pub verify_detail: Text,
    /// `pending`, `ignored` or `unknown`.
    pub status: Status,
    /// The id that the provider assigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<Text>,
    /// The sender chose the id, so it is in the sealed part.
    #[serde(default, skip_serializing_if = "is_false")]
    pub id_is_sealed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_type: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Text>,
    pub payload_size: u64,
    /// SHA-256 of a salt from the sealed part and the body. It is also the sealed part's name.
    pub sealed: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_key: Option<Key>,
    /// For a batch whose items are signed one by one, the dedup key that each would have alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub item_keys: Vec<Key>,
    /// The position of the delivery that had this key before: until its dedup window passed, or in another tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_last_used: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce: Option<Key>,
    /// The signed timestamp, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_at: Option<i64>,
    /// A keyed fingerprint of the secret that verified it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_version: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejected {
    /// Null when the request named no source that exists.
    pub source: Option<Text>,
    pub reason: Text,
    pub count: u64,
    pub hint: Text,
    /// The start of the window that `count` covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Duplicated {
    /// Null when a flood had more deliveries than are counted apart.
    pub delivery: Option<DeliveryId>,
    pub count: u64,
    /// The delivery had failed and is pending again.
    #[serde(default, skip_serializing_if = "is_false")]
    pub requeued: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce: Option<Key>,
}

/// Another body that came under a delivery's id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Variant {
    pub sealed: Digest,
    pub payload_size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Routed {
    pub delivery: DeliveryId,
    /// The position of the last change to the tenant's routes.
    pub routes_version: Position,
    pub targets: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub target: Text,
    /// The position at which the target was made, which tells it from a later one of the same name.
    pub generation: Position,
    /// Null when a replay named the target itself.
    pub route: Option<Text>,
    /// The position of the `RouteSaved` whose template shapes the body.
    pub template: Option<Position>,
    pub order_key: Option<Key>,
}

/// Written before each try of a target that is not idempotent, so that a crash cannot cause a second one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SendStarted {
    pub delivery: DeliveryId,
    pub target: Text,
}

words! {
    pub enum SendStatus {
        Pending = "pending",
        Delivered = "delivered",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tried {
    pub delivery: DeliveryId,
    pub target: Text,
    /// Counts from 1, again after each replay.
    pub number: u32,
    /// Where the try left the send.
    pub outcome: SendStatus,
    /// The HTTP status.
    pub status: Option<u16>,
    pub category: Option<Text>,
    pub duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_at: Option<Time>,
    /// The try did not use up a step of the retry schedule.
    #[serde(default, skip_serializing_if = "is_false")]
    pub excused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<ChatMessage>,
}

/// What a target's answer said of its rate limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RateLimit {
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    pub reset: Option<u64>,
    pub retry_after_ms: Option<u64>,
}

/// A send that ended without a further try.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Abandoned {
    pub delivery: DeliveryId,
    pub target: Text,
    pub reason: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Processed {
    pub delivery: DeliveryId,
    pub targets: Vec<Text>,
    /// Given when the routes named no target, so that there is no `DeliveryRouted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes_version: Option<Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failed {
    pub delivery: DeliveryId,
    pub reason: Text,
    /// The route that could not be evaluated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    pub delivery: DeliveryId,
    pub to: Reach,
    /// The replay of a filter that this is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Text>,
}

/// Which targets a delivery is routed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// All that the routes name.
    All,
    /// Those that did not get it.
    Missed,
    Targets(Vec<Text>),
}

words! {
    pub enum ReadPurpose {
        Download = "download",
        Search = "search",
        RouteTest = "route_test",
        Bundle = "bundle",
        Pull = "pull",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PayloadRead {
    /// Null when one request read many.
    pub delivery: Option<DeliveryId>,
    pub count: u64,
    pub purpose: ReadPurpose,
}
