//! `hookledger restore`

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::Context;
use hookledger_actors::recovery::{Applied, Change, LostDeliveries, Manifest, Restore, Restored};
use serde::Serialize;
use serde_json::Value;

use super::backup::steps;
use super::output::{self, Format, Table, counted};
use crate::folders::Folders;

#[derive(clap::Args)]
pub struct Options {
    /// The folder that `hookledger backup` made
    #[arg(value_name = "BACKUP")]
    backup: PathBuf,
    /// A later export of the same ledger, whose erasures, revocations and holds are applied
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// The checkpoint that signs the export, as `hookledger export --checkpoint` saved it
    #[arg(long, value_name = "FILE", requires = "export")]
    checkpoint: Option<PathBuf>,
    /// Also apply what no checkpoint covers, for an export that nobody can have changed
    #[arg(long, requires = "export")]
    trust_export: bool,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { backup, export, checkpoint, trust_export, folders, format }: Options) -> anyhow::Result<()> {
    if !folders.is_embedded() {
        return Err(super::bad_usage(
            "a restore makes an embedded ledger: give `--store embedded`, then move it with `hookledger migrate`",
        ));
    }
    if export.is_some() && checkpoint.is_none() && !trust_export {
        return Err(super::bad_usage("--export needs the --checkpoint that signs it, or --trust-export"));
    }
    let read = |path: PathBuf| std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
    let checkpoints = checkpoint.map(read).transpose()?;
    let open = |path: PathBuf| File::open(&path).with_context(|| format!("cannot read {}", path.display()));
    let mut export = export.map(open).transpose()?.map(BufReader::new);
    let head = Manifest::read(&backup)?.head;
    let export = export.as_mut().map(|reader| reader as &mut dyn BufRead);
    let restore = Restore {
        backup: &backup,
        data: &folders.data,
        keyring: folders.keyring()?,
        export,
        checkpoints,
        trusts_export: trust_export,
    };
    let restored = restore.run(&mut steps(Some(head)))?;
    if format.json { output::json(&restored) } else { print(&restored, &folders) }
}

fn print(Restored { backup, pending, export }: &Restored, folders: &Folders) -> anyhow::Result<()> {
    output::line(format_args!(
        "Verified and restored {} of the ledger {} into {}, as of {}.",
        counted(backup.head, "event", "events"),
        backup.identity.ledger,
        folders.data.display(),
        backup.taken_at,
    ))?;
    match export {
        Some(applied) => print_applied(applied)?,
        None => output::line(
            "\nNo --export was given: whatever was erased or revoked since then is back, and later holds are not in force.",
        )?,
    }
    let again = export.as_ref().map_or("some may have been".into(), |own| format!("{} had been", own.processed_since));
    output::line(format_args!(
        "\nSENDING AND RETENTION ARE PAUSED. Pending: {}, of which {again} processed after the backup.\n\
         Start `hookledger serve`, which takes webhooks at once, and when all is in order run `hookledger resume`.",
        counted(*pending, "delivery", "deliveries"),
    ))
}

fn print_applied(applied: &Applied) -> anyhow::Result<()> {
    output::line(format_args!(
        "\nThe export goes on to event {}. Applied from it: {} and {}.",
        applied.head,
        counted(applied.payloads_erased, "erasure", "erasures"),
        counted(applied.changes.len() as u64, "other change", "other changes"),
    ))?;
    print_changes(&applied.changes)?;
    for id in &applied.unfinished_erasures {
        output::line(format_args!("The erasure {} had not ended: ask for it again.", output::printable(id)))?;
    }
    print_lost(&applied.deliveries_lost)
}

pub fn print_changes(changes: &[Change]) -> anyhow::Result<()> {
    print_table(&["kind", "tenant", "id", "action"], changes)
}

pub fn print_lost(lost: &LostDeliveries) -> anyhow::Result<()> {
    let Some(file) = &lost.file else { return Ok(()) };
    let count = counted(lost.count, "acknowledged delivery is", "acknowledged deliveries are");
    output::line(format_args!("\n{count} lost, for the senders to send again. All are in {}.", file.display()))?;
    print_table(&["id", "received_at", "tenant", "source", "external_id", "event_type"], &lost.first)
}

fn print_table(fields: &[&str], items: &[impl Serialize]) -> anyhow::Result<()> {
    let items: Vec<Value> = items.iter().map(serde_json::to_value).collect::<Result<_, _>>()?;
    if items.is_empty() { Ok(()) } else { Table::print_fields(fields, &items) }
}
