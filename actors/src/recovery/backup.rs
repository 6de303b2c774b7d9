//! A backup is a data folder with a manifest. Its log gets its name last, so an interrupted one is no data folder.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use hookledger_proof::{Coverage, Fault};
use hookledger_schemas::event::LedgerCreated;
use hookledger_schemas::{Position, Time};
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Store, keyring_versions};
use serde::{Deserialize, Serialize};

use super::{LOG_FOLDER, Progress, RecoveryError, Result, cannot, identity_of, make_folder, rename};
use crate::clock;
use crate::migration::{self, Damage};

pub const MANIFEST_FILE: &str = "backup.json";
const UNFINISHED_FOLDER: &str = "log.unfinished";
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    #[serde(flatten)]
    pub identity: LedgerCreated,
    /// The last event.
    pub head: Position,
    /// Of the tree over all events, in base64.
    pub root: String,
    /// It has everything that was acknowledged by then.
    pub taken_at: Time,
    /// The keyring versions without which its payloads do not open.
    pub keyring_versions: Vec<u32>,
}

impl Manifest {
    pub fn read(backup: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let (path, shown) = (backup.join(MANIFEST_FILE), backup.display());
        if !path.exists() || !backup.join(LOG_FOLDER).exists() {
            let why = match backup.join(UNFINISHED_FOLDER).exists() {
                true => "it was interrupted, or is still being made".into(),
                false => format!("a backup has {MANIFEST_FILE} and {LOG_FOLDER}/"),
            };
            return Err(RecoveryError::Refused(format!("{shown} is not a whole backup: {why}")));
        }
        let text = cannot("read", &path, fs::read(&path))?;
        if let Ok(Versioned { format }) = serde_json::from_slice(&text)
            && format > FORMAT
        {
            return Err(RecoveryError::Refused(format!("{shown} has format {format}: run a newer hookledger")));
        }
        cannot("read", &path, serde_json::from_slice(&text).map_err(io::Error::from))
    }

    /// A backup that was cut short in transit may be a sound log, only a shorter one.
    pub fn check(&self, found: &Coverage) -> std::result::Result<(), Fault> {
        if (found.events, found.root.to_string()) == (self.head, self.root.clone()) {
            return Ok(());
        }
        Err(Fault::new(format_args!(
            "the backup has {} events with the root {}, and was made with {} and {}",
            found.events, found.root, self.head, self.root
        )))
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.sync_all()
    }
}

/// Copies a ledger, which may be in use, into a folder that is new or empty. It needs no keys.
pub fn back_up(source: &dyn Store, destination: &Path, progress: Progress<'_>) -> Result<Manifest> {
    make_folder(destination)?;
    let mut entries = cannot("list", destination, fs::read_dir(destination))?.flatten();
    // A file system's own folder is all that a fresh volume has.
    if entries.any(|entry| entry.file_name() != "lost+found") {
        return Err(RecoveryError::Refused(format!(
            "{} is not empty, and a backup overwrites nothing: name a new folder",
            destination.display()
        )));
    }
    let unfinished = destination.join(UNFINISHED_FOLDER);
    cannot("make", &unfinished, DirBuilder::new().mode(0o700).create(&unfinished))?;
    let manifest = copy(source, &unfinished, progress).inspect_err(|_| drop(fs::remove_dir_all(&unfinished)))?;
    let path = destination.join(MANIFEST_FILE);
    cannot("write", &path, manifest.write(&path))?;
    rename(&unfinished, &destination.join(LOG_FOLDER)).map(|()| manifest)
}

fn copy(source: &dyn Store, log: &Path, progress: Progress<'_>) -> Result<Manifest> {
    let taken_at = clock::now();
    let (store, _) = EmbeddedStore::open(log, EmbeddedOptions { reserve_bytes: 0, ..EmbeddedOptions::default() })?;
    let copied = migration::copy(source, &store, Damage::Stop, &mut |position| progress("copying", position))?;
    let identity = identity_of(&store)?;
    let keyring_versions = keyring_versions(&store)?.into_keys().collect();
    store.close()?;
    Ok(Manifest {
        format: FORMAT,
        identity,
        head: copied.events,
        root: copied.root.to_string(),
        taken_at,
        keyring_versions,
    })
}
