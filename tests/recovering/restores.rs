//! `hookledger restore`

use super::*;

const RESTORE: [&str; 7] = ["restore", "copy", "--export", "later.jsonl", "--checkpoint", "signed", "--json"];
const TRUSTING: [&str; 5] = ["restore", "copy", "--export", "later.jsonl", "--trust-export"];

/// Stops the gateway, keeps its export and takes its data folder away.
fn lose_the_ledger(gateway: &mut Gateway) -> String {
    gateway.stop();
    let export = run(gateway, &["export", "--data", DATA, "--checkpoint", "signed"], 0).out();
    fs::write(gateway.path("later.jsonl"), &export).unwrap();
    fs::remove_dir_all(gateway.path(DATA)).unwrap();
    export
}

#[test]
fn a_restored_ledger_receives_at_once_and_sends_once_it_is_resumed() {
    let handler = Handler::accepting();
    let mut gateway = Gateway::embedded(&forwarding_to(&handler)).started();
    let first = post_as(&gateway, "github", SECRET, "first").expect(202).id();
    gateway.settle();
    let head = run(&gateway, &["backup", "copy", "--json"], 0).json()["head"].clone();
    run(&gateway, &["restore", "copy"], 1).says("overwrites none");
    lose_the_ledger(&mut gateway);

    run(&gateway, &["restore", "copy"], 0).prints("PAUSED").prints("No --export");
    for _ in 0..2 {
        gateway.start();
        assert!(gateway.log().contains("hookledger resume"));
        run(&gateway, &["status"], 0).prints("hookledger resume");
    }
    assert_eq!(gateway.events("LedgerRestored")[0]["data"]["through"], head);
    assert_eq!(post_as(&gateway, "github", SECRET, "first").expect(200).id(), first);
    let second = gateway.deliver("github", "push", "{}");
    crate::support::wait_for("it to be routed", || gateway.events("DeliveryRouted").len() == 2);
    assert_eq!(handler.seen().len(), 1);

    run(&gateway, &["resume"], 0).prints("go on");
    assert_eq!(gateway.settled(&second)["status"], "processed");
    run(&gateway, &["resume"], 0).prints("Nothing was paused");
    assert!(
        gateway.events("WorkResumed")[0]["position"].as_u64() < gateway.events("SendTried")[1]["position"].as_u64()
    );
    gateway.stop();
    assert_eq!(verified(&gateway, DATA)["breaks"][0]["type"], "LedgerRestored");
}

#[test]
fn a_later_export_keeps_what_was_erased_revoked_and_held_so() {
    let mut gateway = Gateway::embedded("").started();
    let grants = Grants::make(&gateway);
    run(&gateway, &["backup", "copy"], 0);
    grants.revoke(&gateway);
    let lost = post_as(&gateway, "acme.kept", SECRET, "after-the-backup").expect(202).id();
    let hold = json!({"filter": {"tenant": "acme", "event_type": "push"}, "reason": "a case"});
    gateway.api("POST", "/v1/holds", hold).expect(201);
    let export = lose_the_ledger(&mut gateway);
    fs::write(gateway.path("later.jsonl"), format!("\u{feff}{}", export.replace('\n', "\r\n"))).unwrap();

    let applied = run(&gateway, &RESTORE, 0).json()["export"].take();
    assert_eq!([&applied["payloads_erased"], &applied["deliveries_lost"]["count"]], [1, 1]);
    let listed = fs::read_to_string(gateway.path(applied["deliveries_lost"]["file"].as_str().unwrap())).unwrap();
    assert!(listed.contains(&lost) && listed.contains("after-the-backup"));
    let report = verified(&gateway, DATA);
    assert_eq!([&report["payloads"], &report["erased"], &report["still_stored"]], [1, 1, 0]);

    gateway.start();
    grants.assert_revoked(&gateway);
    assert!(grants.kept_token_works(&gateway));
    assert_eq!(gateway.api("PUT", "/v1/tenants/gone", json!({})).status, 409);
    assert_eq!(status_of(&gateway, "DELETE", &format!("/v1/deliveries/{}/payload", grants.kept)), 409);
    post_as(&gateway, "acme.kept", SECRET, "after-the-backup").expect(202);
    gateway.put("/v1/sources/acme.disabled", json!({"provider": "github"}));
    gateway.deliver("acme.disabled", "push", "{}");
}

#[test]
fn a_later_export_keeps_payloads_for_as_long_as_was_last_asked() {
    let mut gateway = Gateway::embedded("").started();
    gateway.put("/v1/tenants/gone", json!({"retention": "1d"}));
    for source in ["kept", "deleted"] {
        gateway
            .put(&format!("/v1/sources/{source}"), json!({"provider": "github", "secret": SECRET, "retention": "1d"}));
    }
    run(&gateway, &["backup", "copy"], 0);
    gateway.put("/v1/tenants/gone", json!({"retention": "forever"}));
    for source in ["kept", "deleted"] {
        gateway.put(&format!("/v1/sources/{source}"), json!({"provider": "github", "retention": "forever"}));
    }
    let forever = gateway.get("/v1/sources/kept")["retention"].take();
    assert_eq!(["/v1/sources/deleted", "/v1/tenants/gone"].map(|path| status_of(&gateway, "DELETE", path)), [204; 2]);
    lose_the_ledger(&mut gateway);
    run(&gateway, &RESTORE, 0);

    gateway.start();
    gateway.deliver("kept", "push", "{}");
    let saves = [gateway.events("SourceSaved"), gateway.events("TenantSaved")].concat();
    for id in ["kept", "deleted", "gone"] {
        let last = saves.iter().rfind(|event| event["data"]["id"] == id).unwrap();
        assert_eq!(last["data"]["settings"]["retention"], forever, "{id}");
    }
}

#[test]
fn an_export_that_does_not_continue_the_backup_is_refused_and_leaves_no_ledger() {
    let mut gateway = Gateway::embedded("").started();
    gateway.deliver("github", "push", "{}");
    run(&gateway, &["backup", "copy"], 0);
    for _ in 0..2 {
        gateway.deliver("github", "push", "{}");
    }
    let export = lose_the_ledger(&mut gateway);
    let lines: Vec<_> = export.lines().collect();
    let without = |index: usize| [&lines[..index], &lines[index + 1..]].concat().join("\n");
    for (text, cause) in [
        (export.replacen("\"push\"", "\"pull\"", 1), "another history"),
        (lines[0].into(), "older than the backup"),
        (without(lines.len() - 2), "no event may be left out"),
        (export[..export.len() - 10].into(), "it is no event"),
    ] {
        fs::write(gateway.path("later.jsonl"), text).unwrap();
        run(&gateway, &TRUSTING, 1).says(cause);
        assert!(!gateway.path(LOG).exists());
    }
    fs::write(gateway.path("later.jsonl"), export).unwrap();
    run(&gateway, &TRUSTING, 0).prints("2 acknowledged deliveries are lost");
}

#[test]
fn an_export_is_applied_only_as_it_was_signed() {
    let mut gateway = Gateway::embedded("").started();
    let [kept, erased] = [(); 2].map(|()| gateway.push());
    gateway.settle();
    run(&gateway, &["backup", "copy"], 0);
    run(&gateway, &["export", "--checkpoint", "early"], 0);
    erase(&gateway, &erased);
    let export = lose_the_ledger(&mut gateway);
    let with = |checkpoint: &str| run(&gateway, &[&RESTORE[..5], &[checkpoint]].concat(), 1);
    run(&gateway, &RESTORE[..4], 2).says("--checkpoint");
    with("early").says("no checkpoint covers the export after event");
    let stranger = Gateway::embedded("").started();
    run(&stranger, &["export", "--checkpoint", "theirs"], 0);
    with(stranger.path("theirs").to_str().unwrap()).says("it is of the ledger");

    let erasure = export.lines().find(|line| line.contains("PayloadErased")).unwrap();
    let changed = export.replace(erasure, &erasure.replace(&erased, &kept));
    for (text, cause) in [(&changed[..], "are not those"), (&export[..export.find(erasure).unwrap()], "it was cut")] {
        fs::write(gateway.path("later.jsonl"), text).unwrap();
        with("signed").says(cause);
        assert!(!gateway.path(LOG).exists());
    }
}

#[test]
fn a_backup_that_is_damaged_cut_or_without_its_keys_is_refused() {
    let mut gateway = Gateway::embedded("").started();
    gateway.deliver("github", "push", &noise(100_000));
    run(&gateway, &["backup", "copy"], 0);
    lose_the_ledger(&mut gateway);
    let other = Gateway::embedded("").started();
    run(&gateway, &["restore", "copy", "--keys", other.path("hookledger-keys").to_str().unwrap()], 1).says("keys");

    let segment = gateway.path("copy/log/00000000000000000001.segment");
    let whole = fs::read(&segment).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&flipped, &whole[..whole.len() / 2]] {
        fs::write(&segment, bytes).unwrap();
        run(&gateway, &["restore", "copy"], 1).says("the backup");
        run(&gateway, &["verify", "--data", "copy"], 1);
        assert!(!gateway.path(LOG).exists());
    }
}

#[test]
fn a_lost_ledger_is_not_begun_afresh_when_all_keys_come_from_the_environment() {
    let keyring = hookledger_store::Keyring::generate().to_text();
    let mut gateway = Gateway::embedded("").with_env("HOOKLEDGER_KEYRING", &keyring).started();
    lose_the_ledger(&mut gateway);
    assert!(gateway.try_start().unwrap_err().contains("has no log"));
}
