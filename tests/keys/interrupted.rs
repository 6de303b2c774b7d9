//! A rotation that was cut off after each of its steps.

use std::sync::Arc;

use hookledger_schemas::Time;
use hookledger_schemas::event::{Data, Event, KeyringRotated, KeyringVersionRetired};
use hookledger_store::{DIGEST_KEY, EmbeddedOptions, EmbeddedStore, Entry, Sealer, Space, Store};

use super::*;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Step {
    Added,
    Announced,
    PartlyRewrapped,
    Rewrapped,
    Retired,
    CopiedAside,
}

/// Leaves a stopped ledger and its keys as a crash after `step` would.
fn rotate_until(gateway: &Gateway, step: Step) {
    run(gateway, &["keys", "add"], 0);
    let (store, _) = EmbeddedStore::open(&gateway.path("hookledger-data/log"), EmbeddedOptions::default()).unwrap();
    let store = Arc::new(store);
    let append = |data| {
        let (head, at) = (store.head().unwrap(), Time(jiff::Timestamp::now().as_millisecond() as u64));
        let line = Event { position: head + 1, at, tenant: None, by: "system".into(), data }.to_line();
        store.append(head, &[Entry { line, parts: Vec::new() }], Space::Ordinary).unwrap();
    };
    if step >= Step::Announced {
        append(Data::KeyringRotated(KeyringRotated { version: 2, from: 1 }));
    }
    if step >= Step::PartlyRewrapped {
        let others = store.key_ids().unwrap().into_iter().filter(|id| *id != DIGEST_KEY);
        let old: Vec<_> = others.map(|id| (id, store.key(id).unwrap().unwrap())).collect();
        let sealer = Sealer::open(store.clone(), keyring_of(gateway), uuid::Uuid::nil(), "").unwrap();
        sealer.keys.rewrap(2).unwrap();
        if step == Step::PartlyRewrapped {
            store.put_keys(&old).unwrap();
        }
    }
    if step >= Step::Retired {
        append(Data::KeyringVersionRetired(KeyringVersionRetired { version: 1 }));
    }
    if step >= Step::CopiedAside {
        let retired = keyring_of(gateway).split_off(1).unwrap();
        fs::write(gateway.path("hookledger-keys/retired-keyring-1"), &*retired.to_text()).unwrap();
    }
    store.close().unwrap();
}

#[test]
fn after_a_crash_at_any_step_all_opens_and_running_it_again_finishes() {
    use Step::*;
    for step in [Added, Announced, PartlyRewrapped, Rewrapped, Retired, CopiedAside] {
        let mut gateway = Gateway::embedded("").started();
        let id = fill(&gateway);
        gateway.kill();
        rotate_until(&gateway, step);
        gateway.start();
        assert_opens(&gateway, &id);
        run(&gateway, &["keys", "rotate"], 0).prints("Version 2");
        assert_eq!(rotations(&gateway), one_rotation());
        run(&gateway, &["keys", "destroy", "1"], 0);
        gateway.start();
        assert_eq!(states(&gateway), json!([[2, "wrapping"]]));
        assert_opens(&gateway, &id);
    }
}

#[test]
fn the_old_version_cannot_be_dropped_halfway() {
    let mut gateway = Gateway::embedded("").started();
    fill(&gateway);
    gateway.kill();
    rotate_until(&gateway, Step::PartlyRewrapped);
    assert_eq!(states(&gateway), json!([[1, "retiring"], [2, "wrapping"]]));
    run(&gateway, &["keys", "destroy", "1"], 1).says("not retired");
    let mut keyring = keyring_of(&gateway);
    keyring.split_off(1).unwrap();
    fs::write(gateway.path(KEYRING), &*keyring.to_text()).unwrap();
    assert!(gateway.try_start().unwrap_err().contains("lacks version 1"));
}
