//! `hookledger migrate`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use hookledger_actors::migration::{Copied, CopyError, Damage, copy, is_served};
use hookledger_store::Store;
use serde_json::json;

use super::bad_usage;
use super::output::{self, Format, counted, progress_bar, remark};
use crate::folders::Folders;
use crate::stores;

#[derive(clap::Args)]
pub struct Options {
    /// The store to copy into: embedded, postgres://…, kurrentdb://… or esdb://…
    #[arg(long, env = "HOOKLEDGER_TO", value_name = "URL", hide_env_values = true)]
    to: String,
    /// The data folder of an embedded destination [default: --data]
    #[arg(long, value_name = "DIR")]
    to_data: Option<PathBuf>,
    /// Where a KurrentDB destination keeps its payloads
    #[arg(long, value_name = "URL")]
    to_sealed: Option<String>,
    /// Go on past sealed parts that are damaged or missing, and leave them out
    #[arg(long)]
    skip_damaged: bool,
    /// The source will be served again, and a later run will finish the move
    #[arg(long)]
    trial: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "The ledger to copy")]
    source: Folders,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    tokio::task::spawn_blocking(move || migrate(options)).await?
}

fn migrate(options: Options) -> anyhow::Result<()> {
    let Options { to, to_data, to_sealed, skip_damaged, trial, format, source: from } = options;
    if to_data.is_some() && !stores::is_embedded(Some(&to)) {
        return Err(bad_usage("--to-data goes with `--to embedded`"));
    }
    let data = to_data.unwrap_or(from.data.clone());
    let to = Folders { data, store: Some(to), sealed: to_sealed, ..from.clone() };
    if from.is_embedded() && to.is_embedded() && from.data == to.data || !to.is_embedded() && from.store == to.store {
        return Err(bad_usage("the source and the destination are the same; --store and --data name the source"));
    }
    super::place::need_ledger(&from)?;
    let source = open_unserved(&from).context("the source")?;
    ensure!(source.head()? > 0, CopyError::NoLedger);
    from.check_not_moved(&*source)?;
    let destination = open_unserved(&to).context("the destination")?;

    let (bar, damage) = (progress_bar(source.head()?), if skip_damaged { Damage::Skip } else { Damage::Stop });
    let copied = copy(&*source, &*destination, damage, &mut |position| bar.set_position(position));
    bar.finish_and_clear();
    let moved = copied.map_err(explain).and_then(|copied| {
        ensure!(source.head()? == copied.events, "the source grew during the copy: stop its nodes, and run this again");
        to.mark_as_moved(&*destination, false)?;
        from.mark_as_moved(&*source, !trial).map(|()| copied)
    });
    let closed = destination.close().and(source.close());
    let Copied { events, root, skipped_parts } = moved?;
    closed?;

    if skipped_parts > 0 {
        remark(format_args!(
            "Left out {}, which `verify` will report.",
            counted(skipped_parts, "sealed part", "sealed parts")
        ));
    }
    if format.json {
        return output::json(&json!({"events": events, "root": root.to_string(), "skipped_parts": skipped_parts}));
    }
    let advice = match trial {
        true => "Go on serving the old one, and run this again without --trial to finish the move.",
        false => {
            "Serve the new one with the same --keys. Delete the old one once you are satisfied: erasures will not reach it."
        }
    };
    output::line(format_args!(
        "Both stores hold {}, with the tree root {root}.\n{advice}",
        counted(events, "event", "events")
    ))
}

/// An embedded store that is being served does not open at all.
fn open_unserved(folders: &Folders) -> anyhow::Result<Arc<dyn Store>> {
    let store = match stores::open(folders.store.as_deref(), folders.sealed.as_deref())? {
        Some(store) => store,
        None => folders.open_embedded()?.0,
    };
    ensure!(!is_served(&*store)?, "it is being served: stop every node first");
    Ok(store)
}

fn explain(error: CopyError) -> anyhow::Error {
    match error {
        CopyError::LostPart(_) => anyhow!("{error}. --skip-damaged goes on without it"),
        CopyError::Source(_) | CopyError::Destination(_) | CopyError::Append(_) => {
            anyhow!("{error}. Run this again to go on from where it stopped")
        }
        _ => error.into(),
    }
}
