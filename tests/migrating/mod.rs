//! Moving a ledger between stores.

mod databases;
mod folders;

use serde_json::{Value, json};

use crate::cli::process::run;
use crate::support::{Gateway, SECRET, github_headers};

/// Gives the ledger a credential, a replaced one, a token's name, a variant and an erased payload.
fn fill(gateway: &Gateway) -> [String; 2] {
    for secret in ["replaced at once", SECRET] {
        gateway.put("/v1/sources/own", json!({"provider": "github", "secret": secret}));
    }
    gateway.issue(json!({"role": "auditor"}));
    let id = crate::support::fresh_id();
    let [kept, _] =
        [b"{}", b"[]"].map(|body| gateway.post("/webhook/own", &github_headers(SECRET, "push", &id, body), body).id());
    let erased = gateway.deliver("own", "push", r#"{"to":"be erased"}"#);
    erase(gateway, &erased);
    [kept, erased]
}

fn erase(gateway: &Gateway, id: &str) {
    gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload"), json!({"reason": "asked"})).expect(204);
}

/// All that the ledger holds, read without making it grow.
fn contents(gateway: &Gateway) -> Vec<Value> {
    gateway.settle();
    let details = gateway.items("/v1/deliveries").into_iter().map(|own| gateway.delivery(own["id"].as_str().unwrap()));
    details.chain(gateway.items("/v1/tokens")).collect()
}

/// Stops the gateway, migrates, and serves the copy, which `settings` name, with the old projections gone.
#[track_caller]
fn move_to(gateway: &mut Gateway, arguments: &[&str], settings: &[(&str, &str)]) {
    let (before, events) = (contents(gateway), gateway.items("/v1/events"));
    gateway.stop();
    let report = run(gateway, &[&["migrate", "--json"], arguments].concat(), 0).json();
    assert!(report["events"].as_u64().unwrap() >= events.len() as u64);
    gateway.env.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    run(gateway, &["rebuild"], 0);
    gateway.start();
    assert_eq!((contents(gateway), &gateway.items("/v1/events")[..events.len()]), (before, &events[..]));
    gateway.deliver("own", "push", "{}");
}

/// The ledger that the gateway's settings name is neither served, changed nor copied.
#[track_caller]
fn assert_moved(gateway: &mut Gateway) {
    assert!(gateway.try_start().unwrap_err().contains("has been migrated"));
    for command in ["keys rotate", "backup stale", "migrate --to embedded --to-data stale"] {
        run(gateway, &command.split(' ').collect::<Vec<_>>(), 1).says("has been migrated");
    }
}
