//! Events about restoring, repairing and moving the ledger.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Position;

/// Sending and retention wait from here until `WorkResumed`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LedgerRestored {
    /// The last event of the backup.
    pub through: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkResumed {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LedgerRepaired {}
