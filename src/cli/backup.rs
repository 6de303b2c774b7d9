//! `hookledger backup`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use hookledger_actors::migration::CopyError;
use hookledger_actors::recovery::{self, RecoveryError};
use hookledger_schemas::Position;
use hookledger_store::{EmbeddedSnapshot, Store};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::{self, Format, counted};
use super::place::need_ledger;
use crate::folders::Folders;
use crate::stores;

#[derive(clap::Args)]
pub struct Options {
    /// A new or empty folder
    #[arg(value_name = "DEST")]
    destination: PathBuf,
    #[command(flatten)]
    folders: Folders,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { destination, folders, format }: Options) -> anyhow::Result<()> {
    need_ledger(&folders)?;
    for (folder, why) in [(&folders.data, "erasure would not reach it"), (&folders.keys, "it must be kept apart")] {
        ensure!(!is_within(&destination, folder), "a backup cannot lie within {}: {why}", folder.display());
    }
    let source: Arc<dyn Store> = match stores::open(folders.store.as_deref(), folders.sealed.as_deref())? {
        Some(store) => store,
        None => Arc::new(EmbeddedSnapshot::open(&folders.log())?),
    };
    folders.check_not_moved(&*source)?;
    let manifest = recovery::back_up(&*source, &destination, &mut steps(Some(source.head()?)));
    let manifest = manifest.map_err(|error| match error {
        RecoveryError::Copy(CopyError::LostPart(_)) => {
            anyhow::anyhow!("{error}. Put its file back, or let `hookledger repair` record the loss")
        }
        other => other.into(),
    })?;
    source.close()?;
    if format.json {
        return output::json(&manifest);
    }
    let versions: Vec<_> = manifest.keyring_versions.iter().map(u32::to_string).collect();
    output::line(format_args!(
        "Backed up {} of the ledger {} to {}.\n\
         It holds no keys: keep version {} of the keyring apart from it, for as long as you keep it.",
        counted(manifest.head, "event", "events"),
        manifest.identity.ledger,
        destination.display(),
        versions.join(" and "),
    ))
}

/// `path` need not exist yet.
fn is_within(path: &Path, folder: &Path) -> bool {
    let whole = std::path::absolute(path).unwrap_or_default();
    let nearest = whole.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    nearest.zip(folder.canonicalize().ok()).is_some_and(|(path, folder)| path.starts_with(folder))
}

/// A progress bar for work that goes through the log once for each of its steps.
pub fn steps(head: Option<Position>) -> impl FnMut(&'static str, Position) {
    let template = if head.is_some() { "{msg} {wide_bar} {human_pos}/{human_len}" } else { "{msg} {human_pos}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(head.unwrap_or(0)).with_style(style).with_finish(ProgressFinish::AndClear);
    move |step, position| {
        bar.set_message(step);
        bar.set_position(position);
    }
}
