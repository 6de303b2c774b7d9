//! When checkpoints are made, who gets them, and when a node refuses to sign.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use base64::prelude::*;
use hookledger_store::StoredCheckpoint;
use serde_json::Value;

use super::setup::*;
use crate::support::*;

const OFTEN: &str = "[checkpoints]\nevery = '1s'\n";

/// Lets the log grow, and waits for a stored checkpoint to cover it.
fn grow(gateway: &Gateway) -> u64 {
    gateway.settled(&gateway.push());
    let head = gateway.settle()["head"].as_u64().unwrap();
    wait_for("a checkpoint", || metric(gateway, "checkpoint_size") == head);
    head
}

fn stored(gateway: &Gateway) -> Vec<String> {
    gateway.items("/v1/checkpoints").iter().rev().map(|item| item["checkpoint"].as_str().unwrap().into()).collect()
}

#[test]
fn checkpoints_are_stored_while_the_log_grows_and_add_nothing_to_it() {
    let gateway = Gateway::running(OFTEN);
    let heads = [grow(&gateway), grow(&gateway)];
    assert_eq!(gateway.get("/v1/stats")["head"], heads[1]);
    let notes = stored(&gateway);
    assert!(heads.iter().all(|head| notes.iter().any(|note| size_of(note) == *head)), "{notes:?}");
    assert_eq!(notes.last(), Some(&fetch(&gateway, "/v1/checkpoint")));
    let newest = gateway.get("/v1/checkpoints?limit=1");
    let next = gateway.get(&format!("/v1/checkpoints?limit=1&cursor={}", newest["next_cursor"].as_str().unwrap()));
    assert_eq!(next["items"][0]["checkpoint"], notes[notes.len() - 2]);
}

#[test]
fn a_stop_signs_the_end_and_the_key_outlasts_restarts() {
    let mut gateway = Gateway::running("[checkpoints]\nevery = '1d'");
    let key = fetch(&gateway, "/v1/checkpoint/key");
    let ledger = gateway.first_event("LedgerCreated")["data"]["ledger"].as_str().unwrap().to_owned();
    assert!(key.starts_with(&format!("hookledger/{ledger}+")), "{key}");
    wait_for("the first checkpoint", || metric(&gateway, "checkpoint_size") > 1);
    gateway.settled(&gateway.push());
    let last = fetch(&gateway, "/v1/checkpoint");
    assert!(last.starts_with(&format!("hookledger/{ledger}\n")) && !stored(&gateway).contains(&last));
    gateway.stop();

    save(&gateway, KEY, "another ledger's");
    fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
    gateway.start();
    assert_eq!(stored(&gateway).pop(), Some(last));
    assert_eq!(fs::read_to_string(gateway.path(KEY)).unwrap(), key);
    assert_eq!(fs::metadata(gateway.path(KEY)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_witness_gets_each_checkpoint_in_order_through_an_outage_and_a_restart() {
    let (status, secret) = (Arc::new(AtomicU16::new(503)), "a key of thirty-two plain bytes!");
    let (taken, answer) = (Arc::new(std::sync::Mutex::new(Vec::new())), status.clone());
    let noted = taken.clone();
    let witness = Handler::start(move |seen| {
        let status = answer.load(Ordering::SeqCst);
        noted.lock().unwrap().extend((status == 200).then(|| String::from_utf8(seen.body.clone()).unwrap()));
        Reaction::Status(status)
    });
    let config = format!(
        "{OFTEN}witness = 'notary'\n[targets.notary]\nurl = '{}'\nallow_private = true\nsecret = 'whsec_{}'\n\
         auth = {{ bearer = 'let-me-in' }}",
        witness.url(),
        BASE64_STANDARD.encode(secret)
    );
    let mut gateway = Gateway::embedded(&config).started();
    grow(&gateway);
    let head = grow(&gateway);
    wait_for("a failed try", || metric(&gateway, "witness_failures_total") > 0);
    gateway.kill();
    status.store(200, Ordering::SeqCst);
    gateway.start();
    wait_for("the witness", || metric(&gateway, "witnessed_size") == head);
    assert_eq!(gateway.get("/v1/stats")["head"], head);
    gateway.settled(&gateway.push());
    gateway.stop();

    let mut taken = taken.lock().unwrap().clone();
    taken.dedup();
    let kept = Contents::of(&gateway).checkpoints.into_iter().map(|own| String::from_utf8(own.note).unwrap());
    assert_eq!(taken, kept.collect::<Vec<_>>());
    let last = witness.seen().pop().unwrap();
    let signed = format!("{}.{}.", last.header("webhook-id").unwrap(), last.header("webhook-timestamp").unwrap());
    let signature = BASE64_STANDARD.encode(hex::decode(hmac_hex(secret, &[signed.as_bytes(), &last.body])).unwrap());
    assert_eq!(last.header("webhook-signature"), Some(&*format!("v1,{signature}")));
    assert_eq!(last.header("authorization"), Some("Bearer let-me-in"));
}

#[test]
fn a_witness_that_lacks_more_than_a_thousand_gets_the_newest() {
    let witness = Handler::accepting();
    let target = format!("[targets.notary]\nurl = '{}'\nallow_private = true", witness.url());
    let mut gateway = Gateway::embedded(&target).started();
    gateway.push_many(500);
    gateway.settle();
    gateway.stop();
    let mut contents = Contents::of(&gateway);
    // Only the largest is held against the log.
    let older = (1..=1000).map(|size| StoredCheckpoint { size, note: size.to_string().into() });
    contents.checkpoints = older.chain(contents.checkpoints.pop()).collect();
    contents.plant(&gateway);
    gateway.write_config(&format!("[checkpoints]\nwitness = 'notary'\n{target}"));
    gateway.start();
    assert_eq!(witness.wait_for(1000)[0].body, b"2");
}

#[test]
fn bad_settings_are_refused_with_their_line() {
    for (config, cause) in [
        ("[checkpoints]\nevery = '999ms'", "hookledger.toml:2: checkpoints.every: must be 1s or more"),
        ("[checkpoints]\nwitness = 'none'", "hookledger.toml:2: checkpoints.witness: this file has no HTTP target"),
        ("[checkpoints]\nwitness = 'inbox'\n[targets.inbox]\nkind = 'pull'", "no HTTP target \"inbox\""),
        (
            "checkpoints.witness = 'notary'\n[targets.notary]\nurl = 'https://example.com'\n\
             auth.oauth = { token_url = 'https://example.com', client_id = 'a', client_secret = 'b' }",
            "hookledger.toml:1: checkpoints.witness: a witness takes a fixed `auth`",
        ),
    ] {
        command(&Gateway::new(config), "check", 1).says(cause);
    }
}

#[test]
fn a_node_signs_nothing_for_a_cut_or_rewritten_log_and_keeps_receiving() {
    let mut gateway = Gateway::embedded(OFTEN).started();
    // The first tile then lies wholly before the last checkpoint's own.
    gateway.push_many(140);
    gateway.settle();
    gateway.stop();
    let honest = Contents::of(&gateway);
    let forgeries: [fn(&mut Contents); 4] = [
        |log| log.entries.truncate(log.entries.len() - 2),
        |log| log.edit(log.find("DeliveryReceived", 139), "\"push\"", "\"ping\""),
        |log| log.edit(log.find("DeliveryReceived", 0), "\"push\"", "\"ping\""),
        |log| log.checkpoints.last_mut().unwrap().note[0] ^= 1,
    ];
    for (forge, keeps_projections) in forgeries.into_iter().flat_map(|forge| [(forge, true), (forge, false)]) {
        honest.plant(&gateway);
        // The last round's projections would show this log as cut, which the next start would record.
        fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
        command(&gateway, "rebuild", 0);
        let mut forged = Contents::of(&gateway);
        forge(&mut forged);
        forged.plant(&gateway);
        if !keeps_projections {
            fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
        }
        let earlier = gateway.log().len();
        gateway.start();
        wait_for("the alarm", || metric(&gateway, "log_contradicted") == 1);
        // Enough to outgrow the checkpoint that the cut log fell short of.
        let id = gateway.push_many(3).remove(0);
        for path in ["/v1/checkpoint", &format!("/v1/deliveries/{id}/proof"), "/v1/bundle?tenant=default"] {
            assert_eq!(gateway.api("GET", path, Value::Null).expect(409).json()["code"], "log_contradicted");
        }
        command(&gateway, "export", 0).prints(&id);
        gateway.stop();
        assert!(gateway.log()[earlier..].contains("has been cut or rewritten"));
        assert_eq!(Contents::of(&gateway).checkpoints, forged.checkpoints);
        verify(&gateway, "", 1);
    }
}

#[test]
fn after_a_recorded_repair_or_restore_the_node_signs_again() {
    for (way_on, event) in [("repair", "LedgerRepaired"), ("restore backup", "LedgerRestored")] {
        let mut gateway = Gateway::embedded("").started();
        gateway.settled(&gateway.push());
        gateway.stop();
        command(&gateway, "backup backup", 0);
        gateway.start();
        gateway.settled(&gateway.push());
        save_checkpoint(&gateway, "kept");
        gateway.stop();
        let mut cut = Contents::of(&gateway);
        cut.entries.truncate(cut.find("DeliveryReceived", 1));
        cut.plant(&gateway);
        gateway.start();
        gateway.api("GET", "/v1/checkpoint", Value::Null).expect(409);
        gateway.stop();

        if way_on != "repair" {
            fs::remove_dir_all(gateway.path("hookledger-data")).unwrap();
        }
        command(&gateway, way_on, 0);
        gateway.start();
        gateway.push_many(2);
        save(&gateway, "export", command(&gateway, "export --checkpoint new", 0).bytes());
        verify(&gateway, "--export export --checkpoint new", 0).prints(event);
        verify(&gateway, "--export export --checkpoint kept", 1).says("the log records");
        gateway.stop();
        verify(&gateway, "--checkpoint new", 0);
    }
}
