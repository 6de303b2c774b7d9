//! Where a command that only reads finds a ledger.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use hookledger_store::{EmbeddedSnapshot, Store, StoreError};

use crate::folders::{DEFAULT_DATA, Folders};
use crate::stores;

#[derive(clap::Args)]
pub struct Place {
    /// A ledger's data folder, or a backup [default: HOOKLEDGER_DATA, or hookledger-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A PostgreSQL or KurrentDB store [default, unless --data is given: HOOKLEDGER_STORE]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Where KurrentDB's payloads are kept
    #[arg(long, env = "HOOKLEDGER_SEALED", value_name = "URL")]
    sealed: Option<String>,
}

impl Place {
    /// Whether the command line names it. The variables only say where the gateway's own ledger is.
    pub fn is_given(&self) -> bool {
        self.data.is_some() || self.store.is_some()
    }

    /// A backup that is named with `--data` is not passed over for the store in the environment.
    pub fn folders(self, keys: PathBuf) -> Folders {
        let store = self.store.or_else(|| std::env::var("HOOKLEDGER_STORE").ok().filter(|_| self.data.is_none()));
        let data = self.data.or_else(|| std::env::var_os("HOOKLEDGER_DATA").map(PathBuf::from));
        Folders { data: data.unwrap_or(DEFAULT_DATA.into()), keys, store, sealed: self.sealed }
    }
}

/// `embedded` is one of the two ways to open a snapshot.
pub fn open_to_read(
    folders: &Folders,
    embedded: fn(&Path) -> Result<EmbeddedSnapshot, StoreError>,
) -> anyhow::Result<Arc<dyn Store>> {
    need_ledger(folders)?;
    match stores::open(folders.store.as_deref(), folders.sealed.as_deref())? {
        Some(store) => Ok(store),
        None => Ok(Arc::new(embedded(&folders.log())?)),
    }
}

pub fn need_ledger(folders: &Folders) -> anyhow::Result<()> {
    let data = folders.data.display();
    ensure!(
        folders.has_log(),
        "there is no ledger in {data}. Run this in the gateway's folder, or give --data or --store"
    );
    Ok(())
}

pub fn is_locked(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(StoreError::Locked(_)))
}
