//! Damage deep in the saved projections shows only when it is read. It is noted in a file, so that the next start
//! folds the log again.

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
    /// As against a fault that may pass, such as a full disk.
    pub fn is_damage(&self) -> bool {
        use fjall::LsmError;
        match self {
            Self::Tables(error) => {
                matches!(error.sqlite_error_code(), None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            }
            Self::Sightings(error) => !matches!(error, fjall::Error::Io(_) | fjall::Error::Storage(LsmError::Io(_))),
            // Outside `open`, only a bitmap that cannot be decoded.
            Self::Io(_) | Self::Row(_) | Self::Registry(_) | Self::Unusable(_) => true,
        }
    }
}
