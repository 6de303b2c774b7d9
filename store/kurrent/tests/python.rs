//! A second opinion on the stand-in, and on what the back end writes, from KurrentDB's own Python client.

use std::process::Command;

use hookledger_contract::samples::*;
use hookledger_stand_in::StandIn;

use crate::support::Place;

#[track_caller]
fn run(arguments: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/official_client.py");
    let output = Command::new("python3").arg(script).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// With a real server named, this also shows that the rules are really the server's.
#[test]
#[ignore = "needs Python with kurrentdbclient"]
fn the_server_keeps_the_documented_rules() {
    let stand_in = StandIn::start();
    let follower = stand_in.follower();
    run(&["rules", &stand_in.url()]);
    run(&["rules", &format!("kurrentdb://{},{}?tls=false", follower.address(), stand_in.address())]);
    if let Ok(url) = std::env::var(hookledger_stand_in::REAL_SERVER_VARIABLE) {
        run(&["rules", &url]);
    }
}

#[test]
#[ignore = "needs Python with kurrentdbclient"]
fn the_ledger_reads_as_typed_json_events() {
    let place = Place::on_a_stand_in();
    append(&*place.open(), 3);
    let expected = |position| format!("Sample application/json {}\n", String::from_utf8(entry(position).line).unwrap());
    assert_eq!(run(&["print", &place.url]), (1..=3).map(expected).collect::<String>());
}
