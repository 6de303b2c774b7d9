//! Ledgers that earlier versions wrote, which this one must open whole. `tests/fixtures/README.md` describes them.

mod history;
mod making;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hookledger_schemas::event::Data;
use hookledger_throwaway_postgres as postgres;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::process::run;
use crate::support::{Gateway, Handler, Reaction};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const DATA: &str = "hookledger-data";
const KEYS: &str = "hookledger-keys";

/// What the version that wrote a ledger said about it.
#[derive(Serialize, Deserialize)]
struct Expected {
    /// An owner's, in the tenant `acme`.
    token: String,
    /// Of the source `acme`, where it is sealed.
    secret: String,
    verified: Value,
    /// By path.
    answers: BTreeMap<String, Value>,
    payloads: BTreeMap<String, String>,
}

pub struct Fixture(PathBuf);

pub fn fixtures() -> Vec<Fixture> {
    let mut folders: Vec<_> = fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    let all: Vec<_> = folders.into_iter().filter(|folder| folder.is_dir()).map(Fixture).collect();
    assert!(!all.is_empty());
    all
}

/// With the modes that the gateway gives its files, which git does not keep. The disk reserve holds nothing, and the
/// keys folder's `.gitignore` would keep a fixture's keys from being committed.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        DirBuilder::new().recursive(true).mode(0o700).create(to).unwrap();
        let names = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name != "reserve" && name != ".gitignore")
            .for_each(|name| copy(&from.join(&name), &to.join(&name)));
    } else {
        fs::copy(from, to).unwrap();
        fs::set_permissions(to, Permissions::from_mode(0o600)).unwrap();
    }
}

/// A later version may add fields to an answer, but neither drop nor change one.
#[track_caller]
fn assert_says(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(fields)) => {
            for (name, field) in fields {
                let place = format!("{place} {name}");
                assert_says(actual.get(name).unwrap_or_else(|| panic!("{place} is gone")), field, &place);
            }
        }
        (Value::Array(actual), Value::Array(items)) if actual.len() == items.len() => {
            actual.iter().zip(items).for_each(|(actual, item)| assert_says(actual, item, place));
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

/// The option that has a command read the log itself.
fn place_of(gateway: &Gateway) -> [&str; 2] {
    gateway.env.get("HOOKLEDGER_STORE").map_or(["--data", DATA], |url| ["--store", url])
}

fn types(export: &str) -> impl Iterator<Item = String> {
    export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().to_owned())
}

fn missing_types(fixtures: &[Fixture]) -> Vec<&'static str> {
    let exports: String = fixtures.iter().map(|fixture| fixture.read("export.jsonl")).collect();
    let held: BTreeSet<_> = types(&exports).collect();
    Data::TYPES.iter().copied().filter(|name| !held.contains(*name)).collect()
}

impl Fixture {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    fn expected(&self) -> Expected {
        serde_json::from_str(&self.read("expected.json")).unwrap()
    }

    /// A gateway on a copy, not started, and the server that stands where its GitHub would.
    pub fn copied(&self) -> (Gateway, Handler) {
        let (mut gateway, github) = (Gateway::embedded(""), Handler::start(|_| Reaction::Status(404)));
        copy(&self.0, &gateway.path(""));
        // Until a start, commands are pointed there too.
        gateway.admin = github.address;
        let url = format!("http://{}", github.address);
        gateway.write_config(&format!(
            "github = {{ url = '{url}', api_url = '{url}' }}\n{}",
            self.read("hookledger.toml")
        ));
        (gateway, github)
    }

    /// `verify` opens every sealed part, credentials included.
    fn assert_whole(&self, gateway: &Gateway, [option, place]: [&str; 2]) {
        let verified = run(gateway, &["verify", "--json", "--checkpoint", "checkpoint", option, place], 0);
        assert_says(&verified.json(), &self.expected().verified, "verify");
        assert!(run(gateway, &["export", option, place], 0).out() == self.read("export.jsonl"));
    }

    /// There are no projections, so the start folds every event.
    fn assert_serves(&self, gateway: &mut Gateway, github: &Handler) {
        let expected = self.expected();
        gateway.start();
        expected.answers.iter().for_each(|(path, answer)| assert_says(&gateway.get(path), answer, path));
        for (path, payload) in &expected.payloads {
            assert_eq!(gateway.api("GET", path, Value::Null).expect(200).text(), *payload, "{path}");
        }
        let id = gateway.post_signed("acme", &expected.secret, None, "{}").expect(202).id();
        gateway.api_as(&expected.token, "GET", &format!("/v1/deliveries/{id}"), Value::Null).expect(200);
        gateway.stop();

        let export = run(gateway, &[&["export"], &place_of(gateway)[..]].concat(), 0).out();
        let added: Vec<_> = types(export.strip_prefix(&self.read("export.jsonl")).expect("the log is kept")).collect();
        let is_unwanted = |name: &String| ["PayloadErased", "SendTried", "NoticeSent"].contains(&name.as_str());
        assert!(!added.iter().any(is_unwanted) && github.seen().is_empty(), "{added:?}");
        run(gateway, &["verify", "--checkpoint", "checkpoint"], 0);
    }

    fn assert_opens(&self) {
        let (mut gateway, github) = self.copied();
        self.assert_whole(&gateway, place_of(&gateway));
        self.assert_serves(&mut gateway, &github);
    }

    fn assert_opens_in_postgres(&self) {
        let ((gateway, github), server) = (self.copied(), &*postgres::SHARED);
        let database = server.new_database();
        let dump = server.write(&format!("{database}.sql"), &self.read("postgres.sql"));
        postgres::run(server.command("psql").args(["--set=ON_ERROR_STOP=1", &database, "--file"]).arg(dump)).unwrap();
        fs::remove_dir_all(gateway.path(DATA)).unwrap();
        let mut gateway = gateway.with_env("HOOKLEDGER_STORE", &server.url(&database));
        self.assert_whole(&gateway, place_of(&gateway));
        self.assert_serves(&mut gateway, &github);
    }
}

#[test]
fn every_event_type_is_in_a_fixture() {
    assert_eq!(missing_types(&fixtures()), [""; 0], "add a fixture, as tests/fixtures/README.md says");
}

#[test]
fn each_ledger_verifies_and_gives_the_answers_that_it_gave() {
    fixtures().iter().for_each(Fixture::assert_opens);
}

#[test]
fn each_backup_verifies_and_restores() {
    for fixture in fixtures() {
        let (gateway, _) = fixture.copied();
        fixture.assert_whole(&gateway, ["--data", "backup"]);
        fs::remove_dir_all(gateway.path(DATA)).unwrap();
        run(&gateway, &["restore", "backup", "--export", "export.jsonl", "--checkpoint", "checkpoint"], 0);
        run(&gateway, &["verify", "--checkpoint", "checkpoint"], 0);
    }
}

#[test]
fn what_auditors_were_given_still_verifies() {
    for fixture in fixtures() {
        let (gateway, _) = fixture.copied();
        assert_eq!(run(&gateway, &["keys", "public"], 0).out(), fixture.read("verifier-key"));
        run(
            &gateway,
            &["verify", "--key", "verifier-key", "--export", "export.jsonl", "--checkpoint", "checkpoint"],
            0,
        );
        run(&gateway, &["verify", "--key", "verifier-key", "--bundle", "bundle.jsonl"], 0);
        run(&gateway, &["verify", "--key", "verifier-key", "--proof", "proof.json"], 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_database_verifies_and_gives_the_answers_that_it_gave() {
    fixtures().iter().for_each(Fixture::assert_opens_in_postgres);
}

#[test]
#[ignore = "needs libfaketime"]
fn the_date_makes_no_difference() {
    for fixture in fixtures() {
        for offset in ["-3650d", "+3650d"] {
            let (mut gateway, github) = fixture.copied();
            gateway.set_clock(offset);
            fixture.assert_serves(&mut gateway, &github);
        }
    }
}
