//! `hookledger keys`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hookledger_actors::Ledger;
use hookledger_actors::keys::{KeyringStatus, Rotation, VersionState};
use hookledger_actors::migration::is_served;
use hookledger_store::Keyring;
use http::Uri;
use serde_json::json;

use super::client::{Api, ApiError, Connection, address};
use super::output::{self, Format, Table, counted, progress_bar, remark};
use super::place::is_locked;
use crate::folders::{CHECKPOINT_KEY_FILE, DEFAULT_KEYS, Folders, KEYRING_VARIABLE, Opened};
use crate::keyring::KeyringPlace;

/// The gateway answers once it has been through every data key.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the key that verifies checkpoints
    Public {
        /// The keys folder
        #[arg(long, env = "HOOKLEDGER_KEYS", default_value = DEFAULT_KEYS, value_name = "DIR")]
        keys: PathBuf,
    },
    /// List the keyring's versions
    List(Place),
    /// Add a version, rewrap every data key with it and retire the old one; or finish doing so
    Rotate(Place),
    /// Only add a version, to be given to every node before `keys rotate`
    Add {
        /// Print the new keyring, which is secret, and change no file
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        folders: Folders,
    },
    /// Delete a retired version, after which the backups that need it cannot be read
    Destroy {
        /// As `keys list` shows it
        version: u32,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
struct Place {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    folders: Folders,
    /// The admin address, if the ledger is being served [default: HOOKLEDGER_ADMIN, or 127.0.0.1:8081]
    #[arg(long, env = "HOOKLEDGER_URL", value_name = "URL", value_parser = address)]
    url: Option<Uri>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    match options.action {
        Action::Public { keys } => public(&keys),
        Action::List(place) => list(&place).await,
        Action::Rotate(place) => rotate(&place).await,
        Action::Add { print, folders } => add(&folders, print),
        Action::Destroy { version, place } => destroy(&place, version).await,
    }
}

fn public(keys: &Path) -> anyhow::Result<()> {
    let file = keys.join(CHECKPOINT_KEY_FILE);
    let key = std::fs::read_to_string(&file).with_context(|| {
        format!(
            "cannot read {}, which `hookledger serve` writes if it may; GET /v1/checkpoint/key gives the same",
            file.display()
        )
    })?;
    output::line(output::printable(key.trim()))
}

async fn list(place: &Place) -> anyhow::Result<()> {
    let (reached, status) = Reached::at(place).await?;
    reached.leave()?;
    if place.format.json {
        return output::json(&status);
    }
    let versions: Vec<_> = status.versions.iter().map(|version| json!(version)).collect();
    Table::print_fields(&["version", "state", "data_keys", "fingerprint"], &versions)
}

fn add(folders: &Folders, print: bool) -> anyhow::Result<()> {
    let stored = KeyringPlace(&folders.keys);
    let mut keyring = stored.active()?.with_context(|| format!("there is no keyring in {}", folders.keys.display()))?;
    if print {
        let version = keyring.add_version()?;
        remark(format_args!(
            "This keyring has the new version {version}. Give it to every node, then run `keys rotate`."
        ));
        return output::line(keyring.to_text().as_str());
    }
    ensure!(
        !stored.is_variable(),
        "the keyring is in {KEYRING_VARIABLE}, which cannot be changed from here: use --print"
    );
    let version = stored.add_version(keyring.newest())?;
    output::line(format_args!(
        "Added version {version} to {}. Give it to every node, then run `keys rotate`.",
        stored.name()
    ))
}

async fn rotate(place: &Place) -> anyhow::Result<()> {
    let (stored, (reached, before)) = (KeyringPlace(&place.folders.keys), Reached::at(place).await?);
    let rotation = async { reached.rotate(&place.folders, next_version(&stored, &before)?).await }.await;
    let rotation = reached.leave().and(rotation)?;
    let untidy = put_retired_aside(&stored, &rotation.status)?;
    if !untidy.is_empty() {
        let versions = untidy.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        remark(format_args!(
            "{} still has the retired version {versions}. Take it out, and keep it for as long as a backup needs it.",
            stored.name()
        ));
    }
    if place.format.json {
        return output::json(&rotation);
    }
    output::line(format_args!(
        "Version {} wraps every data key; {} rewrapped now. Back up the keys: backups from here on need this version.",
        rotation.status.wrapping,
        counted(rotation.rewrapped, "was", "were")
    ))
}

/// That of a rotation which is unfinished at any step, and otherwise a new one.
fn next_version(stored: &KeyringPlace, status: &KeyringStatus) -> anyhow::Result<u32> {
    let own = stored.active()?;
    let newest = status.versions.iter().map(|version| version.version).max().unwrap_or(status.wrapping);
    own.iter().try_for_each(|own| check_belongs(stored, own, status, newest))?;
    let newest = own.as_ref().map_or(newest, Keyring::newest);
    let file = own.filter(|_| !stored.is_variable());
    let is_untidy = |file: &Keyring| status.in_state(VersionState::Retired).any(|version| file.has(version));
    if newest > status.wrapping
        || status.in_state(VersionState::Retiring).next().is_some()
        || file.as_ref().is_some_and(is_untidy)
    {
        return Ok(newest);
    }
    let advice = format!(
        "`keys add --print` gives a keyring with a new version: give it to every node (restarting those that take it \
         from {KEYRING_VARIABLE}), and run this again"
    );
    ensure!(file.is_some(), "there is no new version to rotate to, and no keyring file here to add one to. {advice}");
    stored.add_version(newest).map_err(|error| anyhow::anyhow!("{error:#}. {advice}"))
}

fn check_belongs(stored: &KeyringPlace, own: &Keyring, status: &KeyringStatus, newest: u32) -> anyhow::Result<()> {
    let (name, own) = (stored.name(), own.fingerprints());
    for version in &status.versions {
        let differs = own.get(&version.version).zip(version.fingerprint.as_ref()).is_some_and(|(own, its)| own != its);
        ensure!(
            !differs,
            "version {} in {name} is another key than the gateway's; check --keys and --url",
            version.version
        );
    }
    ensure!(own.keys().any(|own| *own >= newest), "{name} is out of date: the gateway has version {newest}");
    Ok(())
}

/// Returns the retired versions that could not be taken out of the keyring.
fn put_retired_aside(stored: &KeyringPlace, status: &KeyringStatus) -> anyhow::Result<Vec<u32>> {
    let Some(own) = stored.active()? else { return Ok(Vec::new()) };
    let stays = |version: &u32| {
        stored.is_variable() || stored.retire(*version).map_err(|error| remark(format_args!("{error:#}"))).is_err()
    };
    Ok(status.in_state(VersionState::Retired).filter(|version| own.has(*version)).filter(stays).collect())
}

async fn destroy(place: &Place, version: u32) -> anyhow::Result<()> {
    let (stored, (reached, status)) = (KeyringPlace(&place.folders.keys), Reached::at(place).await?);
    reached.leave()?;
    let own = place.folders.keyring()?;
    check_belongs(&stored, &own, &status, status.wrapping)?;
    ensure!(own.has(version), "there is no version {version} in {}", place.folders.keys.display());
    let state = status.of(version).map_or(VersionState::Retired, |known| known.state);
    ensure!(
        state == VersionState::Retired && version < status.wrapping,
        "version {version} is not retired: the ledger needs it, or is to be rotated to it. `keys rotate` comes first"
    );
    if stored.is_variable() {
        let is_in_variable = stored.active()?.is_some_and(|active| active.has(version));
        ensure!(
            !is_in_variable,
            "version {version} is retired: take it out of {KEYRING_VARIABLE}, wherever that is set"
        );
    } else {
        stored.retire(version)?;
    }
    stored.destroy(version)?;
    if place.format.json {
        return output::json(&json!({"destroyed": version}));
    }
    output::line(format_args!(
        "Deleted version {version} from {}. Delete any other copies too.",
        place.folders.keys.display()
    ))
}

/// A ledger, through its gateway or in its store.
enum Reached {
    Served(Api),
    Stopped(Box<Ledger>, Opened),
}

impl Reached {
    async fn at(Place { folders, url, .. }: &Place) -> anyhow::Result<(Self, KeyringStatus)> {
        // An embedded log's lock says whether it is served. Of a shared store the gateway is asked first.
        if folders.is_embedded() && folders.has_log() {
            match folders.open() {
                Err(error) if is_locked(&error) => {}
                opened => return Self::stopped(folders, opened?),
            }
        }
        let api = Connection::at(url.clone(), folders.keys.clone()).open(TIMEOUT)?;
        match api.get("/v1/keys").await {
            Err(unreachable @ ApiError::Unreachable { .. }) if !folders.is_embedded() => {
                let opened = folders.open()?;
                if is_served(&*opened.store)? {
                    bail!("the ledger is being served, but {unreachable}");
                }
                Self::stopped(folders, opened)
            }
            status => Ok((Self::Served(api), status?)),
        }
    }

    fn stopped(folders: &Folders, opened: Opened) -> anyhow::Result<(Self, KeyringStatus)> {
        let (store, keyring, bar) = (opened.store.clone(), opened.keyring.clone(), progress_bar(opened.store.head()?));
        let ledger = Ledger::open(store, keyring, &folders.projections(), None, &mut |at| bar.set_position(at))?;
        bar.finish_and_clear();
        let status = ledger.keyring_status()?;
        Ok((Self::Stopped(Box::new(ledger), opened), status))
    }

    async fn rotate(&self, folders: &Folders, version: u32) -> anyhow::Result<Rotation> {
        match self {
            Self::Served(api) => api.post("/v1/keys/rotate", &json!({"version": version})).await.map_err(Into::into),
            Self::Stopped(ledger, _) => {
                ledger.rotate_while_stopped(folders.keyring()?, version).map_err(anyhow::Error::from)
            }
        }
        .with_context(|| format!("the rotation to version {version} is not finished"))
    }

    fn leave(self) -> anyhow::Result<()> {
        let Self::Stopped(ledger, opened) = self else { return Ok(()) };
        ledger.save()?;
        Ok(opened.store.close()?)
    }
}
