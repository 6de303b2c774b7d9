//! Events about erasing payloads, and about what keeps them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DeliveryId, Key, Position, Text, Time, words};

words! {
    pub enum ErasureCause {
        Retention = "retention",
        Request = "request",
    }
}

/// From here on the request cannot be read. Its bytes are gone by the next `PayloadsDestroyed`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PayloadErased {
    pub delivery: DeliveryId,
    pub cause: ErasureCause,
    /// The events that its variants were sealed beside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Position>,
    /// The erasure of a filter that this is part of, which has the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Text>,
    /// The name of the sealed part that holds the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Key>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PayloadsDestroyed {
    /// The store no longer holds the bytes of any `PayloadErased` up to this position.
    pub through: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErasureAdvanced {
    pub id: Text,
    /// Deliveries up to this position have been dealt with.
    pub through: Position,
    pub erased: u64,
    pub held: u64,
    /// Payloads that could not be searched for the filter's term, and were left.
    pub unreadable: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HoldPlaced {
    pub id: Text,
    /// The name of the sealed parts that hold the filter and the reason.
    pub sealed: Key,
}

/// The clock read `to` when `from` was expected. The gateway may just have been stopped for that long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClockJump {
    pub from: Time,
    pub to: Time,
}

/// Someone has said that the time of every jump so far did pass.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClockConfirmed {}
