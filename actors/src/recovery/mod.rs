//! Backups, restoring and repair. All but resuming works without a gateway, and blocks.

mod backup;
mod export;
mod losses;
mod lost_deliveries;
mod repair;
mod restore;
mod revocations;
mod scribe;
mod torn;

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use backup::{MANIFEST_FILE, Manifest, back_up};
use hookledger_schemas::Position;
use hookledger_schemas::event::{Data, Event, LedgerCreated, WorkResumed};
use hookledger_store::{AppendError, SealError, Store, StoreError};
pub(crate) use losses::parts_accounted_for;
pub use lost_deliveries::{LostDeliveries, LostDelivery};
pub use repair::{Keys, Repair, Repaired};
pub use restore::{Applied, Restore, Restored};
pub use revocations::Change;

use crate::evidence::CheckError;
use crate::migration::CopyError;
use crate::{Error, Gateway, OpenError};

/// The folders within a data folder.
pub const LOG_FOLDER: &str = "log";
pub const PROJECTIONS_FOLDER: &str = "projections";
const EVENTS_PER_READ: usize = 1024;

/// Is told the step, and the position that it has reached.
pub type Progress<'a> = &'a mut dyn FnMut(&'static str, Position);

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    /// Nothing is wrong with the program's work, but it was asked for something that it must not do.
    #[error("{0}")]
    Refused(String),
    #[error("the backup does not verify: {0}")]
    Unsound(#[from] CheckError),
    #[error("line {line} of the export: {cause}")]
    BadExport { line: Position, cause: String },
    #[error("event {position} cannot be read: {cause}")]
    BadEvent { position: Position, cause: serde_json::Error },
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Copy(#[from] CopyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Append(#[from] AppendError),
    #[error(transparent)]
    Keys(#[from] SealError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Ledger(#[from] Error),
}

type Result<T> = std::result::Result<T, RecoveryError>;

impl Gateway {
    /// Lets sending and retention go on after a restore or a repair. Says whether they had been waiting.
    pub async fn resume(&self, by: &str) -> crate::Result<bool> {
        if !self.registry().is_expiry_paused() {
            return Ok(false);
        }
        self.record(None, Data::WorkResumed(WorkResumed {}), by).await.map(|()| true)
    }
}

/// At most `limit` of the events that follow `after`.
fn events_after(store: &dyn Store, after: Position, limit: usize) -> Result<Vec<Event>> {
    let decode = |record: hookledger_store::Record| {
        Event::from_line(&record.line).map_err(|cause| RecoveryError::BadEvent { position: record.position, cause })
    };
    store.read(after, limit)?.into_iter().map(decode).collect()
}

fn identity_of(store: &dyn Store) -> Result<LedgerCreated> {
    match events_after(store, 0, 1)?.pop().map(|event| event.data) {
        Some(Data::LedgerCreated(identity)) => Ok(identity),
        _ => Err(OpenError::NoIdentity.into()),
    }
}

fn cannot<T>(action: &'static str, path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| RecoveryError::File { action, path: path.to_owned(), cause })
}

fn make_folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    cannot("make", path, made.and_then(|()| File::open(path.join(".."))?.sync_all()))
}

fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() { cannot("remove", path, std::fs::remove_dir_all(path)) } else { Ok(()) }
}

/// Durably.
fn rename(from: &Path, to: &Path) -> Result<()> {
    cannot("rename", from, std::fs::rename(from, to).and_then(|()| File::open(to.with_file_name("."))?.sync_all()))
}
