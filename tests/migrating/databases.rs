//! Into a shared store and out again.

use super::*;
use crate::support::{Log, SHARED_DATABASE};

/// Moves the ledger into the log, and serves it there.
#[track_caller]
fn move_into(gateway: &mut Gateway, log: &Log) {
    let mut arguments = vec!["--to", &log["HOOKLEDGER_STORE"]];
    arguments.extend(log.get("HOOKLEDGER_SEALED").into_iter().flat_map(|sealed| ["--to-sealed", sealed]));
    let settings: Vec<_> = log.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    move_to(gateway, &arguments, &settings);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_moves_into_a_database_and_back_and_verifies_in_each() {
    let mut gateway = Gateway::embedded("").started();
    let [kept, erased] = fill(&gateway);
    move_into(&mut gateway, &SHARED_DATABASE.new_log());
    run(&gateway, &["verify"], 0);
    assert_eq!(gateway.payload(&kept), b"{}");
    gateway.api("GET", &format!("/v1/deliveries/{erased}/payload"), Value::Null).expect(410);
    run(&gateway, &["migrate", "--to", "embedded"], 1).says("being served");

    erase(&gateway, &kept);
    let [kept, _] = fill(&gateway);
    move_into(&mut gateway, &SHARED_DATABASE.new_log());
    // The folder that it first came from holds the start of the log.
    move_to(&mut gateway, &["--to", "embedded"], &[("HOOKLEDGER_STORE", "embedded")]);
    assert_eq!(gateway.payload(&kept), b"{}");
    gateway.stop();
    run(&gateway, &["verify"], 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_was_left_is_not_used_until_the_ledger_is_moved_back() {
    let log = SHARED_DATABASE.new_log();
    let mut gateway = Gateway::on(&log, "").started();
    fill(&gateway);
    let in_database = gateway.env.clone();
    move_to(&mut gateway, &["--to", "embedded"], &[("HOOKLEDGER_STORE", "embedded")]);
    gateway.stop();
    let embedded = std::mem::replace(&mut gateway.env, in_database);
    assert_moved(&mut gateway);
    gateway.env = embedded;
    gateway.start();
    move_into(&mut gateway, &log);
}
