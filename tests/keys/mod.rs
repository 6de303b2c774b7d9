//! Keyring rotation.

mod interrupted;
mod nodes;
mod rotating;
mod tokens;

use std::fs;

use hookledger_store::Keyring;
use serde_json::{Value, json};

use crate::cli::process::run;
use crate::support::{Gateway, SECRET};

const KEYRING: &str = "hookledger-keys/keyring";
const BODY: &str = r#"{"note":"sealed before the rotation"}"#;

/// Seals a credential and a payload, and gives the delivery's id.
fn fill(gateway: &Gateway) -> String {
    gateway.put("/v1/sources/own", json!({"provider": "github", "secret": SECRET}));
    gateway.deliver("own", "push", BODY)
}

#[track_caller]
fn assert_opens(gateway: &Gateway, id: &str) {
    assert_eq!(gateway.payload(id), BODY.as_bytes());
    assert_eq!(gateway.payload(&gateway.deliver("own", "push", "{}")), b"{}");
}

fn keyring_of(gateway: &Gateway) -> Keyring {
    Keyring::parse(&fs::read_to_string(gateway.path(KEYRING)).unwrap()).unwrap()
}

/// Each version and its state, as `keys list` has them.
#[track_caller]
fn states(gateway: &Gateway) -> Value {
    let status = run(gateway, &["keys", "list", "--json"], 0).json();
    status["versions"].as_array().unwrap().iter().map(|own| json!([own["version"], own["state"]])).collect()
}

fn rotations(gateway: &Gateway) -> Value {
    let events = gateway.events("KeyringRotated,KeyringVersionRetired");
    events.iter().map(|event| json!([event["type"], event["data"]["version"]])).collect()
}

fn one_rotation() -> Value {
    json!([["KeyringRotated", 2], ["KeyringVersionRetired", 1]])
}
