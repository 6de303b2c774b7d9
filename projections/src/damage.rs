//! Damage deep in the saved projections shows only when it is read. It is noted in a file, so that the next start
//! folds the log again.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct DamageNote(PathBuf);

impl DamageNote {
    /// Fails if there is one already.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("damaged");
        if path.exists() { Err(Error::Unusable("were found damaged")) } else { Ok(Self(path)) }
    }

    pub fn watch<T>(&self, result: Result<T>) -> Result<T> {
        if let Some(error) = result.as_ref().err().filter(|error| error.is_damage())
            && std::fs::File::create_new(&self.0).is_ok()
        {
            tracing::error!(%error, "the projections are damaged; the next start will fold them again");
        }
        result
    }
}

impl Error {
    /// Another process has them open, such as one that has closed the log and not yet ended.
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Sightings(fjall::Error::Locked))
    }

    /// As against a fault that may pass, such as a full disk.
    pub fn is_damage(&self) -> bool {
        use fjall::LsmError;
        match self {
            Self::Tables(error) => {
                use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
                matches!(error.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | Unknown))
            }
            Self::Sightings(error) => {
                use fjall::Error::{Io, Locked, Poisoned, Storage};
                // A file that is missing or cut short will stay so.
                let is_lasting =
                    |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::UnexpectedEof | ErrorKind::InvalidData);
                match error {
                    Io(error) | Storage(LsmError::Io(error)) => is_lasting(error.kind()),
                    other => !matches!(other, Locked | Poisoned),
                }
            }
            Self::Io(_) => false,
            Self::Row(_) | Self::Registry(_) | Self::Bitmap(_) | Self::NotOfThisLog { .. } | Self::Unusable(_) => true,
        }
    }
}
