//! Rotation from the command line, served and stopped.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::wait_for;

const RETIRED: &str = "hookledger-keys/retired-keyring-1";

#[test]
fn a_served_ledger_rotates_under_traffic_and_then_needs_only_the_new_version() {
    let mut gateway = Gateway::running("");
    // The digest key, and a payload key that is ready before any request needs it.
    assert_eq!(gateway.get("/v1/keys")["versions"][0]["data_keys"], 2);
    let (id, is_over) = (fill(&gateway), AtomicBool::new(false));
    let public = gateway.api("GET", "/v1/checkpoint/key", Value::Null).expect(200).text();
    let sources = std::thread::scope(|scope| {
        let traffic = scope.spawn(|| {
            let names = (0..).take_while(|number| *number == 0 || !is_over.load(Ordering::SeqCst));
            let save = |number: usize| {
                gateway.put(&format!("/v1/sources/s{number}"), json!({"provider": "github", "secret": SECRET}));
                (format!("s{number}"), gateway.deliver("own", "push", BODY))
            };
            names.map(save).take(500).collect::<Vec<_>>()
        });
        run(&gateway, &["keys", "rotate"], 0).prints("Version 2 wraps every data key");
        is_over.store(true, Ordering::SeqCst);
        traffic.join().unwrap()
    });
    assert_eq!((states(&gateway), rotations(&gateway)), (json!([[1, "retired"], [2, "wrapping"]]), one_rotation()));
    assert_eq!(gateway.events("KeyringRotated")[0]["by"], "token:admin");
    assert!(!keyring_of(&gateway).has(1));
    for file in [KEYRING, RETIRED] {
        assert_eq!(fs::metadata(gateway.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    run(&gateway, &["keys", "destroy", "2"], 1).says("not retired");
    run(&gateway, &["keys", "destroy", "7"], 1).says("no version 7");
    run(&gateway, &["keys", "destroy", "1"], 0);
    assert_eq!(states(&gateway), json!([[2, "wrapping"]]));
    gateway.start();
    assert_opens(&gateway, &id);
    assert_eq!(run(&gateway, &["keys", "public"], 0).out().trim(), public.trim());
    for (source, id) in sources {
        gateway.deliver(&source, "push", "{}");
        assert_eq!(gateway.payload(&id), BODY.as_bytes());
    }
}

#[test]
fn a_stopped_ledger_rotates_and_an_old_copy_still_opens_and_keeps_its_version_from_being_destroyed() {
    let mut gateway = Gateway::embedded("").started();
    let id = fill(&gateway);
    gateway.stop();
    run(&gateway, &["migrate", "--to", "embedded", "--to-data", "old", "--trial"], 0);
    (0..2).for_each(|_| drop(run(&gateway, &["keys", "rotate"], 0)));
    assert_eq!(states(&gateway), json!([[1, "retired"], [2, "retired"], [3, "wrapping"]]));
    gateway.start();
    assert_opens(&gateway, &id);
    assert_eq!(rotations(&gateway).as_array().unwrap().len(), 4);

    gateway.env.insert("HOOKLEDGER_DATA".into(), "old".into());
    gateway.start();
    assert_opens(&gateway, &id);
    run(&gateway, &["keys", "destroy", "1"], 1).says("not retired");
    assert_eq!(run(&gateway, &["keys", "rotate", "--json"], 0).json()["wrapping"], 3);
    run(&gateway, &["keys", "destroy", "1"], 0);
    gateway.start();
    assert_opens(&gateway, &id);
}

#[test]
fn a_keyring_in_the_environment_is_rotated_in_steps_and_never_written_down() {
    let first = Keyring::generate().to_text();
    let mut gateway = Gateway::new("").with_env("HOOKLEDGER_KEYRING", &first);
    gateway.start();
    let id = fill(&gateway);
    run(&gateway, &["keys", "rotate"], 1).says("keys add --print");
    run(&gateway, &["keys", "add"], 1).says("--print");
    let both = run(&gateway, &["keys", "add", "--print"], 0).out();
    gateway.env.insert("HOOKLEDGER_KEYRING".into(), both.clone());
    run(&gateway, &["keys", "rotate"], 1).says("lacks version 2");

    gateway.start();
    assert_eq!(states(&gateway), json!([[1, "wrapping"], [2, "pending"]]));
    run(&gateway, &["keys", "rotate"], 0).says("still has the retired version 1");
    run(&gateway, &["keys", "destroy", "1"], 1).says("take it out of HOOKLEDGER_KEYRING");
    assert_eq!(rotations(&gateway), one_rotation());
    gateway.env.insert("HOOKLEDGER_KEYRING".into(), first.to_string());
    assert!(gateway.try_start().unwrap_err().contains("lacks version 2"));

    let mut second = Keyring::parse(&both).unwrap();
    second.split_off(1).unwrap();
    gateway.env.insert("HOOKLEDGER_KEYRING".into(), second.to_text().to_string());
    gateway.start();
    assert_opens(&gateway, &id);
    for keyring in [first, second.to_text()] {
        gateway.assert_nowhere(keyring.split_once('=').unwrap().1);
    }
}

#[test]
fn another_ledgers_keyring_changes_nothing() {
    let gateway = Gateway::running("");
    let (id, own, other) = (fill(&gateway), keyring_of(&gateway).to_text(), Keyring::generate().to_text());
    fs::write(gateway.path(KEYRING), &*other).unwrap();
    wait_for("the gateway to object", || gateway.log().contains("has lost version 1"));
    run(&gateway, &["keys", "rotate"], 1).says("another key than the gateway's");
    assert_eq!(keyring_of(&gateway).to_text(), other);
    assert_opens(&gateway, &id);

    fs::write(gateway.path(KEYRING), &*own).unwrap();
    gateway.api("POST", "/v1/keys/rotate", json!({"version": 2})).expect(409);
    assert_eq!(gateway.api("POST", "/v1/keys/rotate", Value::Null).expect(200).json()["rewrapped"], 0);
    assert_eq!(rotations(&gateway), json!([]));
    run(&gateway, &["keys", "rotate"], 0);
    assert_eq!(
        gateway.api("POST", "/v1/keys/rotate", json!({"version": 1})).expect(409).json()["code"],
        "older_version"
    );
}
