//! `hookledger verify`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use hookledger_actors::evidence::{CheckError, check_ledger, checkpoint_key};
use hookledger_actors::recovery::{MANIFEST_FILE, Manifest};
use hookledger_proof::{Checkpoint, Coverage, Fault, Proven, PublicKey, check_bundle, check_export, check_proof};
use hookledger_store::{EmbeddedSnapshot, StoreError};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::bad_usage;
use super::output::{self, Format, counted, printable, progress_bar};
use super::place::{Place, open_to_read};
use crate::folders::{DEFAULT_KEYS, Folders};

const READ_BYTES: usize = 256 << 10;
/// For a key, a proof or a file of checkpoints, which are read whole. It holds a million checkpoints.
const WHOLE_FILE_BYTES: u64 = 256 << 20;
const STANDARD_INPUT: &str = "-";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("file").requires("key").conflicts_with_all(["data", "store"]))]
pub struct Options {
    /// An export to check; `-` is standard input, here and below
    #[arg(long, value_name = "FILE", group = "file", requires = "checkpoint")]
    export: Option<PathBuf>,
    /// A bundle to check
    #[arg(long, value_name = "FILE", group = "file")]
    bundle: Option<PathBuf>,
    /// An inclusion or consistency proof to check, as the API gave it
    #[arg(long, value_name = "FILE", group = "file")]
    proof: Option<PathBuf>,
    /// Files of checkpoints that must hold
    #[arg(long, value_name = "FILE", num_args = 1..)]
    checkpoint: Vec<PathBuf>,
    /// The verifier key, or a file that holds it
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    #[command(flatten)]
    place: Place,
    /// The folder of the keyring, for checking a ledger
    #[arg(long, env = "HOOKLEDGER_KEYS", default_value = DEFAULT_KEYS, value_name = "DIR")]
    keys: PathBuf,
    #[command(flatten)]
    format: Format,
}

/// What a check that passed has to say, to people and to programs.
struct Passed {
    lines: Vec<String>,
    report: Value,
}

impl Passed {
    fn new(lines: Vec<String>, report: &impl Serialize) -> anyhow::Result<Self> {
        Ok(Self { lines, report: serde_json::to_value(report)? })
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let format = options.format;
    match check(options) {
        Ok(Passed { mut report, .. }) if format.json => {
            report["valid"] = true.into();
            output::json(&report)
        }
        Ok(Passed { lines, .. }) => lines.iter().try_for_each(|line| output::line(printable(line))),
        Err(error) => {
            let Some(Fault { first, last, cause }) = error.downcast_ref() else { return Err(error) };
            if format.json {
                // The exit status must tell of the fault even if nobody reads this.
                drop(output::json(&json!({"valid": false, "first": first, "last": last, "cause": cause})));
            }
            Err(error.context("the check failed"))
        }
    }
}

fn check(options: Options) -> anyhow::Result<Passed> {
    let files = [&options.export, &options.bundle, &options.proof].into_iter().flatten().chain(&options.checkpoint);
    if files
        .map(PathBuf::as_path)
        .chain(options.key.as_deref().map(Path::new))
        .filter(|own| *own == STANDARD_INPUT)
        .count()
        > 1
    {
        return Err(bad_usage("only one file can be standard input"));
    }
    let key = options.key.as_deref().map(read_key).transpose()?;
    let (Some(key), Some(file)) =
        (&key, options.export.as_ref().or(options.bundle.as_ref()).or(options.proof.as_ref()))
    else {
        return ledger(&options.place.folders(options.keys), key, &options.checkpoint);
    };
    let held = read_checkpoints(key, &options.checkpoint)?;
    if options.export.is_some() {
        let coverage = check_export(stream(file)?, &held)?;
        Passed::new(describe("export", &coverage), &coverage)
    } else if options.bundle.is_some() {
        bundle(file, key, &held)
    } else {
        let proven = check_proof(&read_whole(file)?, key, &held)?;
        let lines = match &proven {
            Proven::Inclusion { position, size, event } => {
                vec![format!("The signed log of {size} events has this at position {position}:"), event.clone()]
            }
            Proven::Consistency { from, to } => {
                vec![format!("The signed log of {to} events begins with the {from} that were signed before.")]
            }
        };
        Passed::new(lines, &proven)
    }
}

fn bundle(file: &Path, key: &PublicKey, held: &[Checkpoint]) -> anyhow::Result<Passed> {
    let report = check_bundle(stream(file)?, key, held)?;
    let (events, deliveries) =
        (counted(report.events, "event", "events"), counted(report.deliveries, "delivery", "deliveries"));
    let lines = vec![
        format!("The bundle is sound: {events}, with {deliveries}, from the signed log of {} events.", report.size),
        format!("Payloads: {} checked, {} erased.", report.payloads, report.erased),
        format!(
            "The gateway says that it chose them by {}; only an export shows that none is left out.",
            report.selection
        ),
    ];
    Passed::new(lines, &report)
}

fn ledger(folders: &Folders, pinned: Option<PublicKey>, checkpoints: &[PathBuf]) -> anyhow::Result<Passed> {
    let as_fault = |error: CheckError| match error {
        CheckError::Fault(fault) => anyhow::Error::new(fault),
        CheckError::Store(error @ StoreError::Damaged { .. }) => Fault::new(error).into(),
        other => other.into(),
    };
    let store = open_to_read(folders, EmbeddedSnapshot::open_stopped).map_err(|error| match error.downcast() {
        Ok(error @ StoreError::Locked(_)) => anyhow!("{error}: stop the gateway, or check a backup or an export"),
        Ok(error) => as_fault(error.into()),
        Err(error) => error,
    })?;
    let keyring = folders.keyring()?;
    let key = checkpoint_key(&store, keyring.clone()).map_err(as_fault)?;
    if pinned.is_some_and(|pinned| pinned.to_string() != key.to_string()) {
        return Err(Fault::new(format_args!("--key is not this ledger's key, which is {key}")).into());
    }
    let (held, bar) = (read_checkpoints(&key, checkpoints)?, progress_bar(store.head()?));
    let report = check_ledger(&store, keyring, &held, &mut |position| bar.set_position(position));
    bar.finish_and_clear();
    let report = report.map_err(as_fault)?;
    if folders.is_embedded() && folders.data.join(MANIFEST_FILE).exists() {
        Manifest::read(&folders.data)?.check(&report.coverage)?;
    }
    // A first start signs the first event before it appends another.
    if report.coverage.checkpoints == 0 && report.coverage.events > 1 {
        let cause = "its checkpoints have been deleted, so nothing vouches for any event. Give one that was kept \
                     elsewhere with --checkpoint, or let `hookledger repair` record the loss";
        return Err(Fault::within(1, report.coverage.events, cause).into());
    }
    let mut lines = describe("ledger", &report.coverage);
    let bytes = indicatif::DecimalBytes(report.payload_bytes);
    lines.push(format!("Payloads: {} checked ({bytes}), {} erased on record.", report.payloads, report.erased));
    if report.still_stored > 0 {
        lines.push(format!("Erased on record, and still stored until the gateway runs: {}.", report.still_stored));
    }
    if report.events_lost + report.payloads_lost > 0 {
        let events = counted(report.events_lost, "event", "events");
        let payloads = counted(report.payloads_lost, "payload", "payloads");
        lines.push(format!("The ledger is not whole: repairs record the loss of {events} and {payloads}."));
    }
    Passed::new(lines, &report)
}

fn describe(what: &str, coverage: &Coverage) -> Vec<String> {
    let Coverage { events, root, checkpoints, covered, breaks } = coverage;
    let (all, signed) = (counted(*events, "event", "events"), counted(*checkpoints, "checkpoint", "checkpoints"));
    let mut lines = vec![format!("The {what} has {all}, with the root {root}.")];
    if *checkpoints > 0 {
        lines.push(format!("Events 1 to {covered} are as they were signed in {signed}."));
    }
    if covered < events {
        let rest = counted(events - covered, "event", "events");
        lines.push(format!("No checkpoint covers the last {rest}: a change there would not show."));
    }
    lines.extend(
        breaks.iter().map(|own| format!("Events may have been lost: position {} is {}.", own.position, own.r#type)),
    );
    lines
}

fn read_key(given: &str) -> anyhow::Result<PublicKey> {
    match PublicKey::parse(given.as_bytes()) {
        Ok(key) => Ok(key),
        // The text is not repeated: it may be a secret that was given by mistake.
        Err(error) if given != STANDARD_INPUT && !Path::new(given).exists() => {
            Err(bad_usage(format_args!("--key names no file, and {error}")))
        }
        Err(_) => PublicKey::parse(&read_whole(Path::new(given))?)
            .map_err(|error| bad_usage(format_args!("{given}: {error}"))),
    }
}

fn read_checkpoints(key: &PublicKey, files: &[PathBuf]) -> anyhow::Result<Vec<Checkpoint>> {
    let mut checkpoints = Vec::new();
    for file in files {
        let refused = |error| Fault::new(format_args!("the checkpoint in {} is refused: {error}", file.display()));
        checkpoints.extend(key.open_all(&read_whole(file)?).map_err(refused)?);
    }
    Ok(checkpoints)
}

/// The file, with its length if it has one.
fn open(file: &Path) -> anyhow::Result<(Box<dyn Read>, Option<u64>)> {
    if file == STANDARD_INPUT {
        return Ok((Box::new(std::io::stdin()), None));
    }
    let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let length = opened.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
    Ok((Box::new(opened), length))
}

fn read_whole(file: &Path) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, shown) = (Vec::new(), file.display());
    open(file)?.0.take(WHOLE_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {shown}"))?;
    ensure!(bytes.len() as u64 <= WHOLE_FILE_BYTES, "{shown} is too large to be a key, a proof or checkpoints");
    Ok(bytes)
}

fn stream(file: &Path) -> anyhow::Result<impl BufRead> {
    let (input, length) = open(file)?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = length.map_or_else(ProgressBar::hidden, ProgressBar::new).with_style(style);
    Ok(BufReader::with_capacity(READ_BYTES, bar.with_finish(ProgressFinish::AndClear).wrap_read(input)))
}
