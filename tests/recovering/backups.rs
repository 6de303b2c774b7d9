//! `hookledger backup`

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_backup_of_a_running_or_stopped_ledger_verifies_unchanged_and_holds_no_keys() {
    let mut gateway = Gateway::embedded("").started();
    let erased = gateway.deliver("github", "push", "{}");
    gateway.deliver("github", "push", "{}");
    erase(&gateway, &erased);
    gateway.stop();
    gateway.start();
    let head = gateway.get("/v1/stats")["head"].as_u64().unwrap();
    let manifest = run(&gateway, &["backup", "running", "--json"], 0).json();
    assert!(manifest["head"].as_u64().unwrap() >= head);
    assert_eq!(manifest["keyring_versions"], json!([1]));
    assert_eq!(manifest["ledger"], gateway.events("LedgerCreated")[0]["data"]["ledger"]);
    gateway.stop();
    run(&gateway, &["backup", "stopped"], 0).prints("version 1 of the keyring");

    let keyring = fs::read_to_string(gateway.path("hookledger-keys/keyring")).unwrap();
    let digits = keyring.trim().rsplit('=').next().unwrap();
    for backup in ["running", "stopped"] {
        let before = contents(&gateway.path(backup));
        let report = verified(&gateway, backup);
        assert_eq!([&report["payloads"], &report["erased"]], [1, 1]);
        assert!(report["checkpoints"].as_u64().unwrap() > 0);
        run(&gateway, &["serve", "--data", backup], 1).says("hookledger restore");
        assert!(contents(&gateway.path(backup)) == before);
        for key in [digits.as_bytes(), &hex::decode(digits).unwrap()] {
            assert!(!before.iter().any(|(_, bytes)| bytes.windows(key.len()).any(|window| window == key)));
        }
    }
}

#[test]
fn it_overwrites_nothing_and_an_interrupted_one_is_no_backup() {
    let gateway = Gateway::embedded("").started();
    run(&gateway, &["backup", "copy"], 0);
    let before = contents(&gateway.path("copy"));
    run(&gateway, &["backup", "copy"], 1).says("not empty");
    assert!(contents(&gateway.path("copy")) == before);
    run(&gateway, &["backup", "hookledger-data/copy"], 1).says("erasure would not reach it");
    run(&gateway, &["backup", "other", "--data", "nowhere"], 1).says("no ledger");

    fs::rename(gateway.path("copy/log"), gateway.path("copy/log.unfinished")).unwrap();
    run(&gateway, &["verify", "--data", "copy"], 1);
    run(&gateway, &["restore", "copy", "--data", "new"], 1).says("interrupted");
}

#[test]
fn it_stays_right_while_webhooks_come_and_are_erased() {
    let gateway = Gateway::embedded("").started();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut waiting = std::collections::VecDeque::new();
            while !is_done.load(Ordering::SeqCst) {
                waiting.push_back(gateway.deliver("github", "push", &noise(60_000)));
                if waiting.len() > 8 {
                    erase(&gateway, &waiting.pop_front().unwrap());
                }
            }
        });
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut round = 0;
            crate::support::wait_for("backups among enough erasures", || {
                round += 1;
                run(&gateway, &["backup", &format!("copy-{round}")], 0);
                verified(&gateway, &format!("copy-{round}"))["erased"].as_u64().unwrap() > 30 && round > 3
            });
        }));
        is_done.store(true, Ordering::SeqCst);
        checked.unwrap();
    });
}

#[test]
fn one_made_before_a_rotation_names_the_retired_key_and_restores() {
    let mut gateway = Gateway::embedded("").started();
    let id = gateway.deliver("github", "push", "{}");
    run(&gateway, &["backup", "before"], 0);
    run(&gateway, &["keys", "rotate"], 0);
    assert_eq!(run(&gateway, &["backup", "after", "--json"], 0).json()["keyring_versions"], json!([2]));
    gateway.stop();
    fs::remove_dir_all(gateway.path(DATA)).unwrap();
    run(&gateway, &["restore", "before"], 0);
    gateway.start();
    assert_eq!(gateway.payload(&id), b"{}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_in_a_database_is_backed_up_and_restored_as_an_embedded_one() {
    let log = crate::support::SHARED_DATABASE.new_log();
    let handler = Handler::accepting();
    let mut gateway = Gateway::on(&log, &forwarding_to(&handler)).started();
    let [erased, kept] = [(); 2].map(|()| gateway.deliver("github", "push", "{}"));
    erase(&gateway, &erased);
    run(&gateway, &["backup", "copy"], 0);
    run(&gateway, &["restore", "copy"], 2).says("migrate");
    gateway.stop();

    gateway.env.retain(|name, _| !log.contains_key(name));
    run(&gateway, &["restore", "copy"], 0);
    gateway.start();
    assert_eq!(gateway.payload(&kept), b"{}");
    run(&gateway, &["resume"], 0);
    assert_eq!(gateway.settled(&gateway.deliver("github", "push", "{}"))["status"], "processed");
}
