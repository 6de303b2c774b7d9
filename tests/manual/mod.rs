//! Holds the manual against the program: its samples work, its links lead somewhere and its references are whole.

mod links;
mod pages;
mod reference;
mod samples;
mod settings;

use std::fmt::Debug;
use std::process::Output;

use crate::support::Gateway;

/// Runs a command that needs no gateway, in the folder and environment of one that has not been started.
fn run(place: &Gateway, arguments: &[&str]) -> Output {
    place.command(arguments).output().unwrap()
}

/// Shows all faults at once, so that one run is enough to mend them.
#[track_caller]
fn assert_none(what: &str, faults: impl IntoIterator<Item = impl Debug>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "{what}: {faults:#?}");
}
