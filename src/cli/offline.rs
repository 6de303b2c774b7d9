//! The commands that need no running gateway.

use std::time::Instant;

use anyhow::{Context, ensure};
use hookledger_actors::Ledger;
use hookledger_schemas::event::Kind;
use hookledger_store::Store;
use indicatif::ProgressBar;

use crate::config::ConfigArgument;
use crate::folders::Folders;

pub fn check(argument: &ConfigArgument) -> anyhow::Result<()> {
    let path = argument.path().context("there is no hookledger.toml here; `hookledger init` writes one")?;
    let config = argument.load()?;
    for warning in &config.warnings {
        eprintln!("warning: {warning}");
    }
    let counts = [Kind::Source, Kind::Tenant, Kind::Target, Kind::Route].map(|kind| {
        let count = config.declared.iter().filter(|declared| declared.object.kind() == kind).count();
        format!("{count} {kind}{}", if count == 1 { "" } else { "s" })
    });
    println!("{} is valid: {}", path.display(), counts.join(", "));
    Ok(())
}

pub fn rebuild(folders: &Folders) -> anyhow::Result<()> {
    ensure!(folders.has_log(), "there is no ledger in {}", folders.data.display());
    crate::telemetry::start_logs()?;
    let (began, opened) = (Instant::now(), folders.open()?);
    let projections = folders.projections();
    if projections.exists() {
        std::fs::remove_dir_all(&projections).with_context(|| format!("cannot delete {}", projections.display()))?;
    }
    let head = opened.store.head()?;
    let bar = ProgressBar::new(head);
    let ledger =
        Ledger::open(opened.store.clone(), opened.keyring, &projections, None, &mut |at| bar.set_position(at))?;
    ledger.save()?;
    opened.store.close()?;
    bar.finish_and_clear();
    println!("Folded {head} events in {:.2} s.", began.elapsed().as_secs_f64());
    Ok(())
}
