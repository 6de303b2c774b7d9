//! The data and keys folders: making them for a new ledger, and refusing a pair that does not belong together.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use hookledger_actors::configuration::random_secret;
use hookledger_actors::keys::Keeper;
use hookledger_actors::recovery::{LOG_FOLDER, MANIFEST_FILE, PROJECTIONS_FOLDER};
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Keyring, Store, TornTail};
use secrecy::SecretString;

use crate::keyring::KeyringPlace;
use crate::stores;

pub const DEFAULT_DATA: &str = "hookledger-data";
pub const DEFAULT_KEYS: &str = "hookledger-keys";
pub const KEYRING_VARIABLE: &str = "HOOKLEDGER_KEYRING";
const TOKEN_VARIABLE: &str = "HOOKLEDGER_ADMIN_TOKEN";
pub const KEYRING_FILE: &str = "keyring";
/// The public half of the checkpoint key, written by each start.
pub const CHECKPOINT_KEY_FILE: &str = "checkpoint.pub";
pub const IF_KEYS_ARE_LOST: &str = "If they are lost for good, see `hookledger repair --keys-lost`";
/// In the folder of a log that has been migrated, where a forgotten `--store` would otherwise find a stale ledger.
const MOVED_FILE: &str = "moved";
const LOCK_FILE: &str = "lock";
const TOKEN_FILE: &str = "admin.token";
/// Written once the log has begun. It tells keys whose log is missing from keys that were provided beforehand.
const LEDGER_FILE: &str = "ledger.id";

#[derive(Clone, clap::Args)]
pub struct Folders {
    /// The folder of the log and the projections
    #[arg(long, env = "HOOKLEDGER_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    pub data: PathBuf,
    /// The folder of the keyring and the admin token
    #[arg(long, env = "HOOKLEDGER_KEYS", default_value = DEFAULT_KEYS, value_name = "DIR")]
    pub keys: PathBuf,
    /// Where the log is kept: postgres://…, kurrentdb://… or esdb://… [default: embedded, in --data]
    #[arg(long, env = "HOOKLEDGER_STORE", value_name = "URL", hide_env_values = true)]
    pub store: Option<String>,
    /// Where KurrentDB's payloads are kept: s3://bucket/prefix, or a folder that all nodes share
    #[arg(long, env = "HOOKLEDGER_SEALED", value_name = "URL")]
    pub sealed: Option<String>,
}

pub struct Opened {
    pub store: Arc<dyn Store>,
    pub keyring: Keyring,
    pub torn_tails: Vec<TornTail>,
    /// Keeps the data folder to this process, where no embedded log does.
    pub lock: Option<File>,
}

impl Folders {
    pub fn log(&self) -> PathBuf {
        self.data.join(LOG_FOLDER)
    }

    pub fn projections(&self) -> PathBuf {
        self.data.join(PROJECTIONS_FOLDER)
    }

    pub fn is_embedded(&self) -> bool {
        stores::is_embedded(self.store.as_deref())
    }

    /// Whether there may be a log. Of a remote store only opening it can tell.
    pub fn has_log(&self) -> bool {
        !self.is_embedded() || EmbeddedStore::exists(&self.log())
    }

    /// Opens the log and locks the data folder. An embedded log is made before its keys, so keys without one always
    /// mean that it is missing.
    pub fn open(&self) -> anyhow::Result<Opened> {
        let data = self.log_place();
        let (keys, has_begun) = (self.keys.display(), self.keys.join(LEDGER_FILE).exists());
        let missing_ledger = || {
            format!(
                "{keys} holds the keys of a ledger, but {data} has no log. Mount or restore the data folder, or check \
                 --store; `hookledger migrate` moves a ledger. To begin a new one, give another --keys"
            )
        };
        if !self.has_log() {
            ensure!(!has_begun && !self.keys.join(KEYRING_FILE).exists(), missing_ledger());
        }
        let (store, torn_tails, lock) = match stores::open(self.store.as_deref(), self.sealed.as_deref())? {
            Some(store) => (store, Vec::new(), Some(self.lock_data()?)),
            None => {
                let (store, torn_tails) = self.open_embedded()?;
                (store, torn_tails, None)
            }
        };
        self.check_not_moved(&*store)?;
        if store.head()? == 0 {
            ensure!(!has_begun, missing_ledger());
            self.make_keys()?;
        }
        Ok(Opened { store, keyring: self.keyring()?, torn_tails, lock })
    }

    /// Opens and locks the log in the data folder, or makes one. It asks nothing of the keys.
    pub fn open_embedded(&self) -> anyhow::Result<(Arc<dyn Store>, Vec<TornTail>)> {
        self.check_not_a_backup()?;
        if !EmbeddedStore::exists(&self.log()) {
            make_folder(&self.data)?;
        }
        let (store, recovery) = EmbeddedStore::open(&self.log(), EmbeddedOptions::default())?;
        if let Some(tail) = &recovery.torn_tail {
            let file = tail.saved_as.display().to_string();
            tracing::warn!(bytes = tail.bytes, file, "the log ended in a torn write, which has been set aside");
        }
        let torn_tails = store.torn_tails()?;
        Ok((Arc::new(store), torn_tails))
    }

    /// Using one in place would change it, and send again what was pending in it.
    pub fn check_not_a_backup(&self) -> anyhow::Result<()> {
        let data = self.data.display();
        ensure!(
            !self.data.join(MANIFEST_FILE).exists(),
            "{data} is a backup: `hookledger restore` makes a ledger of it"
        );
        Ok(())
    }

    /// Makes what the keys folder lacks. A keyring that cannot be parsed is kept under another name, and the new one's
    /// version follows `last_version`, so that no backup can take it for the one that it needs.
    pub fn replace_lost_keys(&self, last_version: u32) -> anyhow::Result<()> {
        let file = self.keys.join(KEYRING_FILE);
        if !KeyringPlace(&self.keys).is_variable() {
            if std::fs::read(&file).is_ok_and(|bytes| Keyring::parse(&String::from_utf8_lossy(&bytes)).is_err()) {
                let aside = file.with_extension(format!("{}.damaged", uuid::Uuid::now_v7()));
                std::fs::rename(&file, aside).with_context(|| format!("cannot rename {}", file.display()))?;
            }
            let mut keyring = Keyring::generate();
            while keyring.newest() <= last_version {
                let older = keyring.add_version()? - 1;
                keyring.split_off(older);
            }
            make_folder(&self.keys)?;
            write_unless_there(&file, &keyring.to_text())?;
        }
        self.make_keys()
    }

    /// With the retired versions. It writes nothing.
    pub fn keyring(&self) -> anyhow::Result<Keyring> {
        let (data, keys) = (self.log_place(), self.keys.display());
        KeyringPlace(&self.keys).whole()?.with_context(|| {
            format!("{data} holds a ledger, but its keyring is not in {keys}. Mount or restore the keys, or set {KEYRING_VARIABLE}. {IF_KEYS_ARE_LOST}")
        })
    }

    /// Going on with a ledger that has been migrated would fork it, and copying it would pass it off as current.
    pub fn check_not_moved(&self, store: &dyn Store) -> anyhow::Result<()> {
        let file = self.log().join(MOVED_FILE);
        let way_back = match store.sharing() {
            Some(shared) => shared.moved_mark()?,
            None => file.exists().then(|| format!("delete {}", file.display())),
        };
        let Some(way_back) = way_back else { return Ok(()) };
        anyhow::bail!(
            "the ledger in {} has been migrated: give its new --store or --data. To go back to this copy, without \
             what the new one has received, {way_back}",
            self.log_place()
        )
    }

    pub fn mark_as_moved(&self, store: &dyn Store, is_moved: bool) -> anyhow::Result<()> {
        if let Some(shared) = store.sharing() {
            return Ok(shared.set_moved(is_moved)?);
        }
        let mark = self.log().join(MOVED_FILE);
        match is_moved {
            true => write_unless_there(&mark, "This ledger has been migrated to another store."),
            false if mark.exists() => {
                std::fs::remove_file(&mark).with_context(|| format!("cannot delete {}", mark.display()))
            }
            false => Ok(()),
        }
    }

    pub fn keeper(&self) -> Arc<Keeper> {
        let folders = self.clone();
        Keeper::new(move || folders.keyring().map_err(|error| format!("{error:#}")))
    }

    fn log_place(&self) -> String {
        if self.is_embedded() { self.data.display().to_string() } else { "the store".into() }
    }

    fn lock_data(&self) -> anyhow::Result<File> {
        make_folder(&self.data)?;
        let (data, file) = (self.data.display(), File::create(self.data.join(LOCK_FILE)));
        let file = file.with_context(|| format!("cannot write in {data}"))?;
        file.try_lock().with_context(|| format!("another process is using {data}; each node needs its own --data"))?;
        Ok(file)
    }

    fn make_keys(&self) -> anyhow::Result<()> {
        let is_given = |variable| std::env::var_os(variable).is_some();
        if is_given(KEYRING_VARIABLE) && is_given(TOKEN_VARIABLE) {
            // The ledger's id is all that it will hold, so a machine where it cannot be made does without.
            drop(make_folder(&self.keys));
            return Ok(());
        }
        make_folder(&self.keys)?;
        if !is_given(KEYRING_VARIABLE) {
            write_unless_there(&self.keys.join(KEYRING_FILE), &Keyring::generate().to_text())?;
        }
        write_unless_there(&self.keys.join(TOKEN_FILE), random_secret().expose())
    }

    /// Notes beside the keys which ledger they are for.
    pub fn claim_keys(&self, ledger: uuid::Uuid) {
        // The folder may be absent or mounted read-only, and then there is nothing to be misled by.
        drop(write_unless_there(&self.keys.join(LEDGER_FILE), &ledger.to_string()));
    }

    /// Where the folder cannot be written, the API still gives the key.
    pub fn publish_checkpoint_key(&self, key: impl ToString) {
        let (file, key) = (self.keys.join(CHECKPOINT_KEY_FILE), key.to_string());
        if std::fs::read_to_string(&file).is_ok_and(|written| written.trim() != key) {
            drop(std::fs::remove_file(&file));
        }
        drop(write_unless_there(&file, &key));
    }
}

/// Where the admin token is taken from, for people.
pub fn admin_token_place(keys: &Path) -> String {
    match std::env::var_os(TOKEN_VARIABLE) {
        Some(_) => TOKEN_VARIABLE.into(),
        None => keys.join(TOKEN_FILE).display().to_string(),
    }
}

pub fn admin_token(keys: &Path) -> anyhow::Result<SecretString> {
    let file = keys.join(TOKEN_FILE);
    given_or_stored(TOKEN_VARIABLE, &file)?
        .with_context(|| format!("there is no admin token: set {TOKEN_VARIABLE}, or put one in {}", file.display()))
}

pub fn given_or_stored(variable: &str, file: &Path) -> anyhow::Result<Option<SecretString>> {
    let (text, place) = match std::env::var(variable) {
        Err(std::env::VarError::NotPresent) if !file.exists() => return Ok(None),
        Err(std::env::VarError::NotPresent) => {
            let place = file.display().to_string();
            (std::fs::read_to_string(file).with_context(|| format!("cannot read {place}"))?, place)
        }
        given => (given.ok().with_context(|| format!("{variable} is not UTF-8"))?, variable.into()),
    };
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(!text.is_empty(), "{place} is empty");
    Ok(Some(text.into()))
}

fn make_folder(folder: &Path) -> anyhow::Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| File::open(folder.join(".."))?.sync_all())
        .with_context(|| format!("cannot make {}", folder.display()))?;
    write_unless_there(&folder.join(".gitignore"), "*")
}

/// Writes one line, privately and durably, whole or not at all. Of nodes that share the folder, the first wins.
fn write_unless_there(path: &Path, line: &str) -> anyhow::Result<()> {
    let write = || {
        let folder = path.with_file_name(".");
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(draft, "{}", line.trim_end())?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(path) {
            Err(failure) if !path.exists() => Err(failure.error),
            _ => File::open(folder)?.sync_all(),
        }
    };
    if path.exists() { Ok(()) } else { write().with_context(|| format!("cannot write {}", path.display())) }
}
