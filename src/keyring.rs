//! The keyring in the keys folder or in `HOOKLEDGER_KEYRING`, and the retired versions that are kept beside it.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use hookledger_store::Keyring;
use secrecy::ExposeSecret;
use secrecy::zeroize::Zeroizing;

use crate::folders::{KEYRING_FILE, KEYRING_VARIABLE, given_or_stored};

/// Followed by the version. Each is a keyring of its own.
const RETIRED_FILE: &str = "retired-keyring-";

pub struct KeyringPlace<'a>(pub &'a Path);

impl KeyringPlace<'_> {
    pub fn is_variable(&self) -> bool {
        std::env::var_os(KEYRING_VARIABLE).is_some()
    }

    /// For people.
    pub fn name(&self) -> String {
        if self.is_variable() { KEYRING_VARIABLE.into() } else { self.file().display().to_string() }
    }

    fn retired_file(&self, version: u32) -> PathBuf {
        self.0.join(format!("{RETIRED_FILE}{version}"))
    }

    fn file(&self) -> PathBuf {
        self.0.join(KEYRING_FILE)
    }

    /// Without the retired versions.
    pub fn active(&self) -> anyhow::Result<Option<Keyring>> {
        let text = given_or_stored(KEYRING_VARIABLE, &self.file())?;
        text.map(|text| Keyring::parse(text.expose_secret()).context("the keyring cannot be read")).transpose()
    }

    /// With them, since a backup, or a ledger restored from one, needs the versions of its day.
    pub fn whole(&self) -> anyhow::Result<Option<Keyring>> {
        let Some(mut keyring) = self.active()? else { return Ok(None) };
        // With the variable there need be no folder.
        let names = std::fs::read_dir(self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        for version in names.filter_map(|name| name.to_str()?.strip_prefix(RETIRED_FILE)?.parse().ok()) {
            let file = self.retired_file(version);
            let mut merge = || {
                let text = Zeroizing::new(std::fs::read_to_string(&file)?);
                anyhow::Ok(keyring.merge(Keyring::parse(&text)?)?)
            };
            merge().with_context(|| format!("{} cannot be used with the keyring", file.display()))?;
        }
        Ok(Some(keyring))
    }

    /// Keeps other commands from changing the folder until it is dropped.
    fn lock(&self) -> anyhow::Result<File> {
        let lock = File::open(self.0).and_then(|folder| folder.lock().map(|()| folder));
        lock.with_context(|| format!("cannot lock {}", self.0.display()))
    }

    /// Adds the version that follows `after` to the file, durably, unless it is there.
    pub fn add_version(&self, after: u32) -> anyhow::Result<u32> {
        let _lock = self.lock()?;
        let mut keyring = self.active()?.context("there is no keyring")?;
        if keyring.newest() <= after {
            keyring.add_version()?;
            self.write(&self.file(), &keyring)?;
        }
        Ok(keyring.newest())
    }

    /// Moves a version from the keyring into a file of its own. It is in at least one of them at any moment.
    pub fn retire(&self, version: u32) -> anyhow::Result<()> {
        let _lock = self.lock()?;
        let mut keyring = self.active()?.context("there is no keyring")?;
        let Some(retired) = keyring.split_off(version) else { return Ok(()) };
        self.write(&self.retired_file(version), &retired)?;
        self.write(&self.file(), &keyring)
    }

    /// Durably, whole or not at all, and through a symbolic link. The next attempt reuses a draft that a crash left.
    fn write(&self, path: &Path, keyring: &Keyring) -> anyhow::Result<()> {
        let write = || {
            let (path, model) = (path.canonicalize().unwrap_or(path.into()), self.file().metadata()?);
            let draft = path.with_extension("new");
            let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            // What root writes, the gateway's own user must still read.
            fchown(&file, Some(model.uid()), Some(model.gid()))?;
            file.set_permissions(model.permissions())?;
            writeln!(file, "{}", keyring.to_text().as_str())?;
            file.sync_all()?;
            std::fs::rename(&draft, &path)?;
            File::open(path.with_file_name("."))?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn destroy(&self, version: u32) -> anyhow::Result<()> {
        let (folder, file) = (self.lock()?, self.retired_file(version));
        let removed = std::fs::remove_file(&file).and_then(|()| folder.sync_all());
        removed.with_context(|| format!("cannot delete {}", file.display()))
    }
}
