//! `hookledger export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hookledger_actors::evidence::{EXPORT_PIECE_EVENTS, as_export, newest_checkpoint};
use hookledger_proof::Checkpoint;
use hookledger_store::{EmbeddedSnapshot, Store};
use http::Method;
use indicatif::ProgressBar;
use serde::Deserialize;

use super::client::{Api, ApiError, Connection, TIMEOUT};
use super::output::{self, progress_bar, remark};
use super::place::{Place, is_locked, open_to_read};

#[derive(clap::Args)]
pub struct Options {
    /// Also write a checkpoint for the export to this file
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Options { checkpoint, place, connection }: Options) -> anyhow::Result<()> {
    let (is_given, folders, checkpoint) = (place.is_given(), place.folders(PathBuf::new()), checkpoint.as_deref());
    let read_directly = || from_store(&*open_to_read(&folders, EmbeddedSnapshot::open)?, checkpoint);
    let is_stopped_here = || {
        folders.has_log()
            && !open_to_read(&folders, EmbeddedSnapshot::open_stopped).is_err_and(|error| is_locked(&error))
    };
    if is_given || (connection.url.is_none() && is_stopped_here()) {
        return read_directly();
    }
    let api = connection.open(TIMEOUT)?;
    // A gateway elsewhere that is down says nothing about the ledger in this folder.
    let is_local =
        connection.url.as_ref().is_some_and(|url| matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]")));
    match api.get::<Stats>("/v1/stats").await {
        Err(ApiError::Unreachable { .. }) if is_local && folders.is_embedded() && is_stopped_here() => {
            remark(format_args!("No gateway answers; exporting the stopped ledger in {}.", folders.data.display()));
            read_directly()
        }
        stats => from_gateway(&api, stats?.head, checkpoint).await,
    }
}

#[derive(Deserialize)]
struct Stats {
    head: u64,
}

async fn from_gateway(api: &Api, mut through: u64, checkpoint: Option<&Path>) -> anyhow::Result<()> {
    if let Some(file) = checkpoint {
        let note = api.bytes(Method::GET, "/v1/checkpoint", None).await?;
        through = Checkpoint::claimed_by(&note).context("the gateway's checkpoint cannot be read")?.size;
        save(file, &note)?;
    }
    let written = download(api, &format!("/v1/export?through={through}"), &progress_bar(through)).await?;
    ensure!(written == through, "the export is incomplete: {written} of {through} events came");
    Ok(())
}

/// Copies an answer to standard output, and counts its lines.
pub async fn download(api: &Api, path: &str, bar: &ProgressBar) -> anyhow::Result<u64> {
    let (mut body, mut lines) = (api.stream(path, 0).await?, 0);
    while let Some(piece) = body.next().await {
        let piece = piece.ok().with_context(|| {
            format!(
                "the answer broke off after {lines} lines, so what was written is incomplete; see the gateway's log"
            )
        })?;
        output::write(&piece)?;
        lines += piece.iter().filter(|byte| **byte == b'\n').count() as u64;
        bar.set_position(lines);
    }
    bar.finish_and_clear();
    Ok(lines)
}

fn from_store(store: &dyn Store, checkpoint: Option<&Path>) -> anyhow::Result<()> {
    if let Some(file) = checkpoint {
        save(file, &newest_checkpoint(store)?.context("this ledger has no checkpoint yet")?.note)?;
    }
    let head = store.head()?;
    ensure!(head > 0, "there is no ledger in the store");
    let (bar, mut after) = (progress_bar(head), 0);
    while after < head {
        let incomplete = || format!("the export is incomplete: event {} cannot be read", after + 1);
        let records = store.read(after, EXPORT_PIECE_EVENTS.min(head - after) as usize).with_context(incomplete)?;
        after = records.last().with_context(incomplete)?.position;
        output::write(&as_export(&records))?;
        bar.set_position(after);
    }
    bar.finish_and_clear();
    Ok(())
}

fn save(file: &Path, note: &[u8]) -> anyhow::Result<()> {
    std::fs::write(file, note).with_context(|| format!("cannot write {}", file.display()))
}
