//! The commands that need no running gateway.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, bail};
use hookledger_actors::{Ledger, discard_projections};

use super::output::{self, progress_bar};
use super::place::need_ledger;
use crate::config::{ConfigArgument, DEFAULT_FILE};
use crate::folders::Folders;

pub fn init(argument: &ConfigArgument) -> anyhow::Result<()> {
    let path = argument.path().unwrap_or(Path::new(DEFAULT_FILE));
    let shown = path.display();
    match std::fs::File::create_new(path).and_then(|mut file| file.write_all(include_bytes!("starter.toml"))) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{shown} is there already, and was left as it is; --config names another file")
        }
        written => written.with_context(|| format!("cannot write {shown}"))?,
    }
    let option = if path == DEFAULT_FILE { String::new() } else { format!(" --config {shown}") };
    output::line(format_args!(
        "Wrote {shown}. To take a first webhook:\n\n  \
         export GITHUB_WEBHOOK_SECRET=$(openssl rand -hex 32)\n  \
         hookledger serve{option} &\n  \
         hookledger send{option}\n  \
         hookledger deliveries\n\n\
         Then declare your own sources and targets in the file, and run `hookledger check{option}`."
    ))
}

pub fn rebuild(folders: &Folders) -> anyhow::Result<()> {
    need_ledger(folders)?;
    crate::telemetry::start_logs()?;
    let (began, opened) = (Instant::now(), folders.open()?);
    let projections = folders.projections();
    discard_projections(&*opened.store, &projections).context("the projections cannot be discarded")?;
    let head = opened.store.head()?;
    let bar = progress_bar(head);
    let ledger =
        Ledger::open(opened.store.clone(), opened.keyring.clone(), &projections, None, &mut |at| bar.set_position(at))?;
    ledger.save()?;
    opened.store.close()?;
    bar.finish_and_clear();
    output::line(format_args!("Folded {head} events in {:.2} s.", began.elapsed().as_secs_f64()))
}
