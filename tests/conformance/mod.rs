//! Schemathesis holds the API against its OpenAPI document, on a ledger that has every kind of object and event.

use std::process::Command;

use serde_json::{Value, json};

use crate::compatibility::fixtures;
use crate::support::{ADMIN_TOKEN, Gateway};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance");
const ISOLATED: &str = "HOOKLEDGER_TEST_ISOLATED";
/// More arguments for a longer search, such as `--seed 7 --max-examples 200`.
const OPTIONS: &str = "SCHEMATHESIS_OPTIONS";

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
#[ignore = "needs Schemathesis, ip and a network namespace"]
fn the_api_is_as_its_document_says() {
    // Generated settings could name any host, so the test runs itself again where there is nothing but loopback.
    if std::env::var_os(ISOLATED).is_none() {
        let mut again = Command::new("unshare");
        again.arg("--net").arg(std::env::current_exe().unwrap());
        let printed = output_of(
            again.args(["conformance::the_api_is_as_its_document_says", "--ignored", "--nocapture"]).env(ISOLATED, "1"),
        );
        println!("{printed}");
        return assert!(printed.contains("ok. 1 passed"));
    }
    assert_eq!(output_of(Command::new("ip").args(["-oneline", "address"])), "");
    output_of(Command::new("ip").args(["link", "set", "lo", "up"]));

    let (gateway, _github) = fixtures().pop().unwrap().copied();
    // With no credentials, a generated SQS source would ask a metadata service for some.
    let mut gateway = gateway.with_env("AWS_ACCESS_KEY_ID", "none").with_env("AWS_SECRET_ACCESS_KEY", "none").started();
    let mut command = Command::new("schemathesis");
    command.current_dir(gateway.path("")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("SCHEMATHESIS_HOOKS", format!("{FOLDER}/hooks.py")).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("TOKEN", ADMIN_TOKEN).args(["--config-file", &format!("{FOLDER}/schemathesis.toml"), "run"]);
    command.arg(format!("http://{}/openapi.json", gateway.admin));
    println!("{}", output_of(command.args(std::env::var(OPTIONS).unwrap_or_default().split_whitespace())));

    assert!(!gateway.log().contains("panicked"));
    gateway.stop();
    crate::cli::process::run(&gateway, &["verify"], 0);
}

#[test]
fn a_change_is_refused_if_it_has_a_parameter_that_would_go_unheeded() {
    let gateway = Gateway::running("");
    gateway.put("/v1/tenants/acme", json!({}));
    let refused = gateway.api("DELETE", "/v1/tenants/acme?dry_run=true", Value::Null).expect(422);
    assert!(refused.text().contains("dry_run: there is no such parameter"));
    gateway.api("POST", "/v1/tokens?tenant=acme", json!({"name": "wide", "role": "auditor"})).expect(422);
    gateway.api_as("unknown", "DELETE", "/v1/tenants/acme?dry_run=true", Value::Null).expect(401);
    gateway.api("DELETE", "/v1/tenants/acme?", Value::Null).expect(204);
}

#[test]
fn a_whole_number_may_be_written_with_a_fraction() {
    let gateway = Gateway::running("");
    let tenant = gateway.put("/v1/tenants/acme", json!({"installations": [7.0], "quotas": {"objects": 1e3}}));
    assert_eq!([&tenant["installations"][0], &tenant["quotas"]["objects"]], [7, 1000]);
    gateway.api("PUT", "/v1/tenants/acme", json!({"installations": [7.5]})).expect(422);
}

#[test]
fn a_targets_interventions_are_listed_when_their_reasons_are_lost() {
    let mut gateway = Gateway::embedded("targets.app.kind = 'pull'").started();
    gateway.act("/v1/tenants/default/targets/app", "pause", json!({"reason": "an upgrade"}));
    gateway.stop();
    std::fs::remove_dir_all(gateway.path("hookledger-keys")).unwrap();
    crate::cli::process::run(&gateway, &["repair", "--keys-lost"], 0);
    gateway.start();
    let listed = gateway.items("/v1/tenants/default/targets/app/interventions");
    assert_eq!(listed.iter().map(|own| &own["reason"]).collect::<Vec<_>>(), [&Value::Null]);
}
