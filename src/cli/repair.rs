//! `hookledger repair`

use anyhow::ensure;
use hookledger_actors::recovery::{Keys, Repair, Repaired};
use hookledger_schemas::event::{LedgerCreated, Stretch};
use hookledger_store::{EmbeddedSnapshot, StoreError, keyring_versions};
use serde_json::json;

use super::backup::steps;
use super::output::{self, Format, counted};
use super::restore::{print_changes, print_lost};
use crate::folders::Folders;

const LISTED_STRETCHES: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// The keys are lost for good: give up the payloads and credentials that they sealed, and make new keys
    #[arg(long)]
    keys_lost: bool,
    /// The ledger's id, needed only when its first event and its projections are both lost
    #[arg(long, value_name = "ID", requires = "environment")]
    ledger: Option<uuid::Uuid>,
    /// The environment that goes with --ledger
    #[arg(long, value_name = "NAME", requires = "ledger")]
    environment: Option<String>,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { keys_lost, ledger, environment, folders, format }: Options) -> anyhow::Result<()> {
    if !folders.is_embedded() {
        return Err(super::bad_usage(
            "repair works on an embedded ledger: `hookledger migrate` moves one there, without its keys, and back",
        ));
    }
    ensure!(
        folders.has_log(),
        "there is no ledger in {}. Mount the data folder, or restore a backup",
        folders.data.display()
    );
    folders.check_not_a_backup()?;
    let last_version = match EmbeddedSnapshot::open_stopped(&folders.log()) {
        Err(error @ StoreError::Locked(_)) => anyhow::bail!("{error}: stop the gateway first"),
        opened => opened.ok().and_then(|log| keyring_versions(&log).ok()?.into_keys().max()),
    };
    if keys_lost && folders.keyring().is_err() {
        folders.replace_lost_keys(last_version.unwrap_or(0))?;
    }
    let identity =
        ledger.zip(environment).map(|(ledger, name)| LedgerCreated { ledger, environment: name.as_str().into() });
    let keys = Keys { keyring: folders.keyring()?, are_lost: keys_lost };
    let repaired = Repair { data: &folders.data, keys, identity }.run(&mut steps(None))?;
    match (&repaired, format.json) {
        (_, true) => output::json(&json!({"repaired": repaired})),
        (Some(repaired), false) => print(repaired, &folders),
        (None, false) => output::line("The ledger is sound, and nothing was changed."),
    }
}

fn listed(stretches: &[Stretch]) -> String {
    let name = |own: &Stretch| {
        if own.first == own.last { own.first.to_string() } else { format!("{} to {}", own.first, own.last) }
    };
    let mut names: Vec<_> = stretches.iter().take(LISTED_STRETCHES).map(name).collect();
    names.extend((stretches.len() > LISTED_STRETCHES).then(|| "and more".into()));
    names.join(", ")
}

fn print(repaired: &Repaired, folders: &Folders) -> anyhow::Result<()> {
    let Repaired { position, record, .. } = repaired;
    let mut lines = vec![format!("Repaired the ledger, and recorded that as event {position}.")];
    lines.push(match record.events_lost.as_slice() {
        [] => "No event was lost.".into(),
        lost if repaired.losses_known => format!("Events lost: {}. The projections had seen what they did.", listed(lost)),
        lost => format!(
            "Events lost: {}. Not all that they did is known, so older tokens and members are removed; check holds, routes and targets.",
            listed(lost)
        ),
    });
    if repaired.unreadable > 0 {
        let count = counted(repaired.unreadable, "event has", "events have");
        lines.push(format!("{count} lost a payload or other sealed part, among {}.", listed(&record.parts_lost)));
    }
    if record.digest_key_replaced {
        lines.push("The keys are new: earlier ids are not known as duplicates, and checkpoints have a new key.".into());
    }
    if let Some(size) = record.checkpoints_lost_from {
        lines.push(format!("Checkpoints from event {size} on no longer hold, nor will copies of them kept elsewhere."));
    }
    if !record.set_aside.is_empty() {
        lines.push(format!(
            "Set aside in {}; copy them elsewhere, since an erasure removes those with payloads:",
            folders.log().display()
        ));
        lines.extend(record.set_aside.iter().map(|name| format!("  {name}")));
    }
    output::line(lines.join("\n"))?;
    print_changes(&repaired.changes)?;
    print_lost(&repaired.deliveries_lost)?;
    output::line(match repaired.paused {
        true => {
            "\nSENDING AND RETENTION ARE PAUSED. Start `hookledger serve`, and when all is in order run `hookledger resume`."
        }
        false => "\nStart `hookledger serve`.",
    })
}
