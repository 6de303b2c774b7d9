//! `verify` on a stopped ledger.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use hookledger_schemas::event::{Data, Event};
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Keyring, Sealer, Store};
use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

type Parts = Vec<Vec<u8>>;
type Forgery<'a, T> = &'a dyn Fn(&mut T);

/// Stopped, with three deliveries, a variant, an erased payload, and credentials that were replaced.
fn used_ledger() -> Gateway {
    let mut gateway = Gateway::embedded(STRIPE).started();
    for secret in ["the-first-secret-of-two", "the-second-secret-of-two"] {
        gateway.put("/v1/sources/spare", json!({"provider": "github", "secret": secret}));
    }
    gateway.first_event("NotesErased");
    let ids = gateway.push_many(2);
    deliver_with_variant(&gateway);
    gateway.settle();
    gateway.stop();
    gateway.start();
    erase(&gateway, &ids[1]);
    gateway.stop();
    gateway
}

fn files(folder: &Path) -> BTreeMap<PathBuf, (u64, SystemTime)> {
    let about = |entry: fs::DirEntry| {
        let (path, about) = (entry.path(), entry.metadata().unwrap());
        let within = if about.is_dir() { files(&path) } else { BTreeMap::new() };
        within.into_iter().chain([(path, (about.len(), about.modified().unwrap()))])
    };
    fs::read_dir(folder).unwrap().flatten().flat_map(about).collect()
}

/// The range that `verify` names, and the cause.
fn fault(gateway: &Gateway) -> (Value, String) {
    let report = command(gateway, "verify --json", 1).json();
    (json!([report["first"], report["last"]]), report["cause"].as_str().unwrap().into())
}

#[test]
fn a_sound_ledger_passes_without_projections_and_is_left_as_it_was() {
    let mut gateway = used_ledger();
    fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
    let (before, contents) = (files(&gateway.path("")), Contents::of(&gateway));
    let report = command(&gateway, "verify --data hookledger-data --keys hookledger-keys --json", 0).json();
    let counts = ["events", "covered", "checkpoints", "payloads", "erased", "still_stored"].map(|name| &report[name]);
    let events = contents.entries.len();
    assert_eq!(counts, [events, events, contents.checkpoints.len(), 3, 1, 0]);
    command(&gateway, "verify", 0).prints("Payloads: 3 checked");
    assert_eq!(files(&gateway.path("")), before);

    let stranger = Gateway::embedded("").started();
    let keys = stranger.path("hookledger-keys").display().to_string();
    command(&gateway, &format!("verify --keys {keys}"), 1).says("wrong keys");
    command(&gateway, &format!("verify --key {keys}/checkpoint.pub"), 1).says("not this ledger's key");
    command(&gateway, "verify --data nowhere", 1).says("there is no ledger in nowhere");
    assert!(!gateway.path("nowhere").exists());
    gateway.start();
    command(&gateway, "verify", 1).says("stop the gateway");
}

#[test]
fn a_payload_that_is_gone_moved_or_altered_without_a_record_is_named() {
    let gateway = used_ledger();
    let honest = Contents::of(&gateway);
    let [first, third] = [0, 2].map(|nth| honest.find("DeliveryReceived", nth));
    let (variant, credentials) = (honest.find("\"variant\"", 0), honest.find("\"spare\"", 1));
    let other_body = honest.entries[third].parts[1].clone();
    let cases: [(usize, Forgery<Parts>, &str); 7] = [
        (first, &|parts| parts.iter_mut().for_each(Vec::clear), "the log records no erasure"),
        (first, &|parts| parts.truncate(1), "it is not in the store"),
        (first, &|parts| parts[0].clear(), "the payload of delivery"),
        (first, &|parts| parts[1].clone_from(&other_body), "another record"),
        (third, &|parts| *parts[1].last_mut().unwrap() ^= 1, "altered"),
        (variant, &|parts| parts[1].clear(), "the log records no erasure"),
        (credentials, &|parts| parts[0].clear(), "the sealed part of this SourceSaved"),
    ];
    for (index, forge, cause) in cases {
        let mut forged = honest.clone();
        forge(&mut forged.entries[index].parts);
        forged.plant(&gateway);
        let found = fault(&gateway);
        assert!(found.0 == json!([index + 1, index + 1]) && found.1.contains(cause), "{cause}: {found:?}");
    }
}

#[test]
fn a_payload_that_was_sealed_afresh_with_the_keys_fails_its_hash() {
    let mut gateway = used_ledger();
    let mut forged = Contents::of(&gateway);
    let index = forged.find("DeliveryReceived", 0);
    let [created, received] = [0, index].map(|index| Event::from_line(&forged.entries[index].line).unwrap().data);
    let Data::LedgerCreated(identity) = created else { unreachable!() };
    let keyring = Keyring::parse(&fs::read_to_string(gateway.path("hookledger-keys/keyring")).unwrap()).unwrap();
    let store = Arc::new(EmbeddedStore::open(&gateway.path(LOG), EmbeddedOptions::default()).unwrap().0);
    let sealer = Sealer::open(store.clone(), keyring, identity.ledger, &identity.environment).unwrap();
    forged.entries[index].parts[1] = sealer.seal(received.sealed_names()[1], 1, b"[]").unwrap();
    store.close().unwrap();
    forged.plant(&gateway);
    let found = fault(&gateway);
    assert!(found.0[0] == index + 1 && found.1.contains("not what the event commits to"), "{found:?}");

    gateway.start();
    save(&gateway, "bundle", command(&gateway, "bundle --tenant default --payloads", 0).bytes());
    verify(&gateway, "--bundle bundle", 1)
        .says(&format!("at position {}: payloads that the gateway could not", index + 1));
}

#[test]
fn changed_events_are_placed_between_stored_checkpoints_or_exactly() {
    let gateway = used_ledger();
    let honest = Contents::of(&gateway);
    let (erasure, events) = (honest.find("PayloadErased", 0), honest.entries.len());
    let sizes = || honest.checkpoints.iter().map(|checkpoint| checkpoint.size as usize);
    let round_it = [sizes().rfind(|size| *size <= erasure).unwrap() + 1, sizes().find(|size| *size > erasure).unwrap()];
    let cases: [(Forgery<Contents>, Value); 5] = [
        (&|log| log.edit(erasure, "token:admin", "token:other"), json!(round_it)),
        (&|log| log.edit(4, "\"position\"", "\"pos"), json!([5, 5])),
        (&|log| log.entries.swap(2, 5), json!([3, 3])),
        (&|log| drop(log.entries.pop()), json!([events, events])),
        (&|log| log.checkpoints[1].size -= 1, json!([null, null])),
    ];
    for (forge, range) in cases {
        let mut forged = honest.clone();
        forge(&mut forged);
        forged.plant(&gateway);
        assert_eq!(fault(&gateway).0, range);
    }
}

#[test]
fn a_ledger_is_signed_from_its_start_and_fails_once_its_checkpoints_are_deleted() {
    let mut gateway = Gateway::embedded("").started();
    gateway.kill();
    let honest = Contents::of(&gateway);
    assert_eq!(honest.checkpoints[0].size, 1);
    command(&gateway, "verify", 0);

    save(&gateway, "kept", &honest.checkpoints[0].note);
    Contents { checkpoints: Vec::new(), ..honest }.plant(&gateway);
    command(&gateway, "verify", 1).says("its checkpoints have been deleted");
    command(&gateway, "verify --checkpoint kept", 0).prints("No checkpoint covers the last");
    assert_eq!(command(&gateway, "repair --json", 0).json()["repaired"]["checkpoints_lost_from"], 1);
    command(&gateway, "verify", 0).prints("LedgerRepaired");
}

#[test]
fn an_erasure_that_a_crash_left_half_done_passes() {
    let mut gateway = Gateway::embedded("").started();
    gateway.put("/v1/sources/spare", json!({"provider": "github", "secret": SECRET}));
    let id = gateway.push();
    gateway.settle();
    gateway.stop();
    let whole = Contents::of(&gateway);
    gateway.start();
    erase(&gateway, &id);
    gateway.api("DELETE", "/v1/sources/spare", Value::Null).expect(204);
    gateway.first_event("NotesErased");
    gateway.stop();

    // A payload goes after its event, and credentials before theirs.
    let mut crashed = Contents { checkpoints: whole.checkpoints.clone(), ..Contents::of(&gateway) };
    let received = whole.find("DeliveryReceived", 0);
    crashed.entries[received] = whole.entries[received].clone();
    crashed.entries.truncate(crashed.find("NotesErased", 0));
    crashed.plant(&gateway);
    command(&gateway, "verify", 0).prints("still stored until the gateway runs: 1");
}

#[test]
fn a_long_ledger_is_checked_to_its_end() {
    let mut gateway = Gateway::embedded("").started();
    let ids = gateway.push_many(1100);
    gateway.settle();
    erase(&gateway, &ids[0]);
    gateway.stop();
    let report = command(&gateway, "verify --json", 0).json();
    assert_eq!([&report["payloads"], &report["erased"]], [1099, 1]);
    let mut forged = Contents::of(&gateway);
    let gone = [600, 1099].map(|nth| forged.find("DeliveryReceived", nth));
    gone.iter().for_each(|index| forged.entries[*index].parts.clear());
    forged.plant(&gateway);
    let found = fault(&gateway);
    assert!(found.0[0] == gone[0] + 1 && found.1.ends_with("fail too: 1"), "{found:?}");
}

#[test]
fn a_copy_from_before_a_rotation_is_checked_with_the_retired_version() {
    let gateway = used_ledger();
    fs::create_dir_all(gateway.path("copy/log")).unwrap();
    for file in fs::read_dir(gateway.path(LOG)).unwrap().flatten() {
        fs::copy(file.path(), gateway.path("copy/log").join(file.file_name())).unwrap();
    }
    command(&gateway, "keys rotate", 0);
    for data in ["copy", "hookledger-data"] {
        verify(&gateway, &format!("--data {data}"), 0).prints("Payloads: 3 checked");
    }
}
