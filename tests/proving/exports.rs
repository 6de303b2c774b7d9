//! `export`, and `verify` with no server and no secret.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::setup::*;
use crate::cli::process::Process;
use crate::support::*;

#[test]
fn the_export_is_the_stored_bytes_from_a_running_gateway_and_from_its_folder() {
    let mut gateway = Gateway::embedded("").started();
    // More than one piece.
    gateway.push_many(520);
    let head = gateway.settle()["head"].as_u64().unwrap();
    let export = command(&gateway, "export --checkpoint running", 0).bytes();
    assert_eq!(command(&gateway, "export --data hookledger-data", 0).bytes(), export);
    let without_url = |gateway: &Gateway, token: &str, status| {
        let mut command = gateway.command(&["export"]);
        command.env_remove("HOOKLEDGER_URL").env("HOOKLEDGER_ADMIN", gateway.admin.to_string());
        Process::start(command.env("HOOKLEDGER_ADMIN_TOKEN", token)).ends_with(status)
    };
    assert_eq!(without_url(&gateway, ADMIN_TOKEN, 0).bytes(), export);
    without_url(&gateway, "not-the-token", 1).says("refused the token");
    gateway.api("GET", &format!("/v1/export?through={}", head + 1), Value::Null).expect(422);
    gateway.stop();

    let lines = Contents::of(&gateway).entries.into_iter().flat_map(|entry| [entry.line, b"\n".into()].concat());
    assert_eq!(export, lines.collect::<Vec<_>>());
    assert_eq!(without_url(&gateway, "not-needed", 0).bytes(), export);
    // The port is kept, so that nothing else can answer there.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    gateway.admin = closed.local_addr().unwrap();
    assert_eq!(command(&gateway, "export", 0).says("exporting the stopped ledger").bytes(), export);
    fs::rename(gateway.path("hookledger-data"), gateway.path("moved")).unwrap();
    command(&gateway, "export", 1).says("cannot reach the gateway");
    command(&gateway, "export --data hookledger-data", 1).says("there is no ledger in hookledger-data");
    gateway.env.insert("HOOKLEDGER_STORE".into(), "the-variable-is-not-looked-at".into());
    assert_eq!(command(&gateway, "export --data moved --checkpoint stopped", 0).bytes(), export);

    save(&gateway, "export", export);
    let report = verify(&gateway, "--export export --checkpoint running stopped --json", 0).json();
    assert_eq!([&report["events"], &report["covered"], &report["checkpoints"]], [head, head, 2]);
}

#[test]
fn an_auditor_verifies_an_export_however_the_files_were_saved() {
    let mut gateway = Gateway::running("");
    gateway.settled(&gateway.push());
    let older = save_checkpoint(&gateway, "older");
    gateway.settled(&gateway.push());
    let (newer, export) = (save_checkpoint(&gateway, "newer"), command(&gateway, "export", 0).out());
    gateway.kill();
    let key = fs::read_to_string(gateway.path(KEY)).unwrap();
    ["hookledger-data", "hookledger-keys"].iter().for_each(|folder| fs::remove_dir_all(gateway.path(folder)).unwrap());
    let check = |files: &str, status| command(&gateway, &format!("verify --key {} {files}", key.trim()), status);

    save(&gateway, "export", &export);
    check("--export export --checkpoint older", 0).prints("No checkpoint covers the last 2 events");
    for (file, text) in [
        ("export", &export),
        ("key", &key),
        ("both", &["older", "newer"].map(|own| fs::read_to_string(gateway.path(own)).unwrap()).concat()),
    ] {
        save(&gateway, file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let mut piped = gateway.command(&["verify", "--export", "-", "--checkpoint", "both", "--key", "key"]);
    let passed = Process::start(piped.stdin(File::open(gateway.path("export")).unwrap())).ends_with(0);
    assert!(
        !passed.prints(&format!("Events 1 to {newer} are as they were signed in 2")).out().contains("No checkpoint")
    );

    let lines: Vec<_> = export.lines().collect();
    let fault = |lines: &[&str]| {
        save(&gateway, "export", lines.join("\n"));
        let report = check("--export export --checkpoint older --checkpoint newer --json", 1).json();
        json!([report["valid"], report["first"], report["last"]])
    };
    let (last, edited) = (lines.len() - 1, lines[lines.len() - 1].replace("default", "someone"));
    assert_eq!(fault(&[&lines[..last], &[&edited]].concat()), json!([false, older + 1, newer]));
    assert_eq!(fault(&lines[..last]), json!([false, newer, newer]));
    assert_eq!(fault(&[&lines[..2], &lines[3..]].concat()), json!([false, 3, 3]));

    save(&gateway, "stranger", fetch(&Gateway::running(""), "/v1/checkpoint"));
    check("--export export --checkpoint stranger", 1).says("stranger is refused: it is of the ledger");
    check("--export export", 2).says("--checkpoint");
    check("--export - --checkpoint -", 2).says("only one file");
    check("--export export --checkpoint older --data here", 2);
    check("--export absent --checkpoint older", 1).says("cannot read absent");
    let refused = command(&gateway, "verify --export export --checkpoint older --key a-secret", 2);
    assert!(!refused.says("not a verifier key").err().contains("a-secret"));
}
