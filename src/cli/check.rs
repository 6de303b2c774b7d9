//! `hookledger check`

use anyhow::Context;
use hookledger_schemas::command::Object;
use hookledger_schemas::event::{Kind, Saved};
use hookledger_schemas::settings::{BUILT_IN_SOURCES, Route, TargetKind, check_name};

use super::output::{self, counted, remark};
use crate::config::{Config, ConfigArgument};

pub fn run(argument: &ConfigArgument) -> anyhow::Result<()> {
    let path = argument.path().context("there is no hookledger.toml here; `hookledger init` writes one")?;
    let config = argument.load()?;
    for warning in config.warnings.iter().chain(&loose_ends(&config)) {
        remark(format_args!("warning: {warning}"));
    }
    let counts = [Kind::Source, Kind::Tenant, Kind::Target, Kind::Route].map(|kind| {
        let count = objects(&config).filter(|object| object.kind() == kind).count();
        counted(count as u64, kind.word(), &format!("{kind}s"))
    });
    output::line(format_args!("{} is valid: {}", path.display(), counts.join(", ")))
}

fn objects(config: &Config) -> impl Iterator<Item = &Object> {
    config.declared.iter().map(|declared| &declared.object)
}

/// What is valid and yet sends nothing anywhere. The API may supply the other end, so `serve` does not repeat these.
fn loose_ends(config: &Config) -> Vec<String> {
    let mut found = Vec::new();
    for object in objects(config) {
        match object {
            Object::Route(route) => {
                let patterns = route.settings.matches.get("source").into_iter().flatten();
                found.extend(patterns.filter_map(|pattern| unmatchable(config, route, pattern)));
            }
            Object::Target(target) if matches!(target.settings.kind, TargetKind::Http | TargetKind::Pull) => {
                let names_it = |other: &Object| {
                    matches!(other, Object::Route(route) if route.settings.targets.0.contains(&target.id))
                        && other.tenant() == object.tenant()
                };
                let is_witness = config.checkpoints.witness.as_ref().is_some_and(|(_, id)| *id == target.id);
                if !is_witness && !objects(config).any(names_it) {
                    found.push(format!("no route in the file sends anything to the target {}", target.id));
                }
            }
            _ => {}
        }
    }
    found
}

/// Only a plain name is judged, and not one that a variable may declare.
fn unmatchable(config: &Config, route: &Saved<Route>, name: &str) -> Option<String> {
    check_name("source", name).ok()?;
    let declared = objects(config).find_map(|object| match object {
        Object::Source(source) if source.id == name => Some(&source.settings),
        _ => None,
    });
    let cause = match declared {
        None if !BUILT_IN_SOURCES.contains(&name) => "the file does not declare",
        Some(source) if !source.shared && source.tenant != route.settings.tenant => "is another tenant's",
        _ => return None,
    };
    Some(format!("the route {} matches the source {name}, which {cause}", route.id))
}
