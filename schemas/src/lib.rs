//! Events, ids, configuration and the pure `decide` and `apply` functions.
//!
//! Nothing here does I/O or reads a clock: time, randomness and stored state are arguments, so that live work and
//! recovery run the same code.

pub mod access;
pub mod command;
pub mod connections;
mod decide;
pub mod delivery;
pub mod draft;
pub mod event;
pub mod flood;
mod ids;
pub mod installations;
pub mod jobs;
pub mod keeping;
pub mod lease;
pub mod limits;
pub mod queue;
pub mod registry;
pub mod retry;
pub mod settings;
pub mod tally;
mod text;
mod time;
mod units;

pub use decide::{check_declarations, destination};
pub use ids::{DeliveryId, Digest, Key, Position};
pub use text::Text;
pub use time::Time;
pub use units::{Rate, Size, Span};

/// The tenant that always exists.
pub const DEFAULT_TENANT: &str = "default";
pub const DEFAULT_ENVIRONMENT: &str = "prod";
