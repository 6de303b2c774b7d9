//! Events about restoring and repairing the ledger.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Position, Time};

/// Sending and retention wait from here until `WorkResumed`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LedgerRestored {
    /// The last event of the backup.
    pub through: Position,
    pub backed_up_at: Time,
    /// The events that follow by `restore` are the erasures and revocations of a later export.
    pub with_export: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkResumed {}

/// Stands where an event was lost, so that those after it keep their positions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EventLost {}

/// Consecutive positions, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stretch {
    pub first: Position,
    pub last: Position,
}

impl Stretch {
    pub fn positions(self) -> RangeInclusive<Position> {
        self.first..=self.last
    }
}

/// If events were lost, sending and retention wait from here until `WorkResumed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LedgerRepaired {
    pub events_lost: Vec<Stretch>,
    /// Every event here that has sealed parts has lost one at least, unless they were erased.
    pub parts_lost: Vec<Stretch>,
    /// Data keys that the keyring did not open.
    pub keys_lost: u64,
    /// Ids seen before are no longer known as duplicates, and checkpoints are signed with a new key.
    pub digest_key_replaced: bool,
    /// Checkpoints of this size or larger no longer held, and were set aside.
    pub checkpoints_lost_from: Option<u64>,
    /// Copies of the files that were changed, in the log's folder.
    pub set_aside: Vec<String>,
}

impl LedgerRepaired {
    /// Given the event's own position, since it can excuse nothing that came after it.
    pub fn parts_lost_before(&self, position: Position) -> impl Iterator<Item = Position> {
        self.parts_lost.iter().flat_map(move |stretch| stretch.first..=stretch.last.min(position))
    }
}
