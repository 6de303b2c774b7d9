//! The supervisor and the actors: thin shells round the pure code, joined into a [`Gateway`].

pub mod apps;
mod backoff;
pub mod clock;
pub mod cluster;
pub mod configuration;
pub mod erasing;
pub mod evidence;
mod gateway;
pub mod host;
mod ingest;
pub mod intake;
mod journal;
pub mod keys;
mod ledger;
pub mod metrics;
pub mod migration;
pub mod people;
pub mod queues;
mod quotas;
pub mod recovery;
mod replay;
mod saved;
pub mod sealed;
pub mod search;
pub mod sending;
pub mod supervisor;
pub mod trace;
mod watchdog;

pub use gateway::Gateway;
use hookledger_schemas::command::Declined;
use hookledger_schemas::draft::StateError;
use hookledger_schemas::settings::Invalid;
use hookledger_store::{SealError, StoreError};
use host::cores;
pub use ledger::{Ledger, OpenError};
pub use quotas::{StreamPermit, Turn};
pub use saved::discard_projections;

/// Why something asked of the gateway was not done.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Declined(#[from] Declined),
    /// A sealed part is damaged or gone, which trying again will not mend.
    #[error("the sealed part cannot be read: {0}")]
    Unreadable(String),
    #[error("the payload has been erased")]
    Erased,
    /// It may work later. An append may have landed all the same.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Declined(invalid.into())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::DamagedPart(_) => Self::Unreadable(error.to_string()),
            _ => Self::unavailable(error),
        }
    }
}

impl From<SealError> for Error {
    fn from(error: SealError) -> Self {
        match error {
            SealError::Store(error) => error.into(),
            _ => Self::Unreadable(error.to_string()),
        }
    }
}

impl From<hookledger_projections::Error> for Error {
    fn from(error: hookledger_projections::Error) -> Self {
        Self::unavailable(format_args!(
            "{error}{}",
            if error.is_damage() { "; a restart folds them again" } else { "" }
        ))
    }
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        Self::unavailable(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::unavailable(error)
    }
}

/// The `by` of what the gateway does on its own.
pub const SYSTEM: &str = "system";
