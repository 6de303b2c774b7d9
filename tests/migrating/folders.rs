//! From one embedded store to another, where the test can look into both.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hookledger_actors::migration::{Damage, copy};
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Part, PartId, Store, StoredCheckpoint};

use super::*;

const TO_COPY: [&str; 4] = ["--to", "embedded", "--to-data", "copy"];
const MIGRATE: [&str; 5] = ["migrate", "--to", "embedded", "--to-data", "copy"];

fn open(gateway: &Gateway, data: &str) -> EmbeddedStore {
    EmbeddedStore::open(&gateway.path(data).join("log"), EmbeddedOptions::default()).unwrap().0
}

#[track_caller]
fn assert_same_stores(gateway: &Gateway) {
    let whole = |store: EmbeddedStore| {
        let records = store.read(0, usize::MAX).unwrap();
        let ids = records.iter().flat_map(|record| [0, 1].map(|slot| PartId { position: record.position, slot }));
        let parts = store.parts(&ids.collect::<Vec<_>>());
        assert!(parts.contains(&Ok(Part::Erased)));
        let keys: Vec<_> = store.key_ids().unwrap().into_iter().map(|id| (id, store.key(id))).collect();
        (records, parts, keys, store.checkpoints(u64::MAX, 10_000).unwrap())
    };
    assert!(whole(open(gateway, "hookledger-data")) == whole(open(gateway, "copy")));
}

#[test]
fn a_copy_is_the_same_byte_for_byte_and_a_later_run_brings_erasures_and_rotations_to_it() {
    let mut gateway = Gateway::embedded("").started();
    let [kept, _] = fill(&gateway);
    run(&gateway, &MIGRATE, 1).says("another process is using the log");
    gateway.stop();
    run(&gateway, &[&MIGRATE[..], &["--trial"]].concat(), 0).prints("tree root");
    assert_same_stores(&gateway);

    gateway.start();
    erase(&gateway, &kept);
    let [kept, erased] = fill(&gateway);
    run(&gateway, &["keys", "rotate"], 0);
    run(&gateway, &["keys", "destroy", "1"], 0);
    gateway.stop();
    run(&gateway, &MIGRATE, 0);
    assert_same_stores(&gateway);
    assert_moved(&mut gateway);

    std::fs::remove_file(gateway.path("hookledger-data/log/moved")).unwrap();
    gateway.start();
    move_to(&mut gateway, &TO_COPY, &[("HOOKLEDGER_DATA", "copy")]);
    assert_eq!(gateway.api("GET", &format!("/v1/deliveries/{kept}/payload?variant=1"), Value::Null).body, b"[]");
    gateway.api("GET", &format!("/v1/deliveries/{erased}/payload"), Value::Null).expect(410);
}

#[test]
fn half_a_copy_cannot_be_served_and_is_taken_up_where_it_stopped() {
    let mut gateway = Gateway::embedded("").started();
    fill(&gateway);
    let large = format!("\"{}\"", "x".repeat(9 << 20));
    (0..3).for_each(|_| drop(gateway.deliver("own", "push", &large)));
    gateway.stop();
    let (source, destination) = (open(&gateway, "hookledger-data"), open(&gateway, "copy"));
    let cut_off = || copy(&source, &destination, Damage::Stop, &mut |_| resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(cut_off)).is_err());
    assert!((1..source.head().unwrap()).contains(&destination.head().unwrap()));
    drop((source, destination));

    gateway.env.insert("HOOKLEDGER_DATA".into(), "copy".into());
    assert!(gateway.try_start().unwrap_err().contains("has not finished"));
    gateway.env.remove("HOOKLEDGER_DATA");
    run(&gateway, &MIGRATE, 0);
    assert_same_stores(&gateway);
}

#[test]
fn more_checkpoints_than_one_read_gives_are_all_copied() {
    let mut gateway = Gateway::embedded("").started();
    fill(&gateway);
    gateway.stop();
    let source = open(&gateway, "hookledger-data");
    let (head, line) = (source.head().unwrap(), source.read(0, 1).unwrap()[0].line.to_vec());
    let entries = vec![hookledger_store::Entry { line, parts: Vec::new() }; 1100];
    source.append(head, &entries, hookledger_store::Space::Ordinary).unwrap();
    for size in head + 1..=head + 1100 {
        source.add_checkpoint(&StoredCheckpoint { size, note: size.to_string().into() }).unwrap();
    }
    drop(source);
    run(&gateway, &MIGRATE, 0);
    assert_same_stores(&gateway);
}

#[test]
fn another_history_is_refused_and_left_as_it_is() {
    let (mut gateway, mut stranger) = (Gateway::embedded("").started(), Gateway::embedded("").started());
    [&mut gateway, &mut stranger].into_iter().for_each(Gateway::stop);
    let theirs = stranger.path("hookledger-data");
    run(&gateway, &["migrate", "--to", "embedded", "--to-data", theirs.to_str().unwrap()], 1).says("from event 1 on");
    stranger.start();
    run(&gateway, &["migrate", "--to", "embedded"], 2).says("the same");
    run(&gateway, &[&MIGRATE[..], &["--data", "absent"]].concat(), 1).says("no ledger in absent");

    run(&gateway, &MIGRATE, 0);
    gateway.env.insert("HOOKLEDGER_DATA".into(), "copy".into());
    gateway.start();
    let id = gateway.push();
    gateway.stop();
    std::fs::remove_file(gateway.path("hookledger-data/log/moved")).unwrap();
    run(&gateway, &[&MIGRATE[..], &["--data", "hookledger-data"]].concat(), 1).says("another history");
    gateway.start();
    assert_eq!(gateway.payload(&id), b"{}");
}

#[test]
fn a_damaged_payload_stops_the_copy_unless_it_is_to_be_skipped() {
    let mut gateway = Gateway::embedded("").started();
    let position = gateway.settled(&gateway.push())["position"].as_u64().unwrap();
    gateway.stop();
    let Ok(Part::Stored(sealed)) = open(&gateway, "hookledger-data").part(PartId { position, slot: 1 }) else {
        panic!()
    };
    for file in std::fs::read_dir(gateway.path("hookledger-data/log")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "segment") {
            let mut bytes = std::fs::read(&file).unwrap();
            let start = bytes.windows(sealed.len()).position(|window| window == sealed).unwrap();
            bytes[start] ^= 1;
            std::fs::write(file, bytes).unwrap();
        }
    }
    run(&gateway, &MIGRATE, 1).says(&format!("event {position} is damaged"));
    assert_eq!(run(&gateway, &[&MIGRATE[..], &["--skip-damaged", "--json"]].concat(), 0).json()["skipped_parts"], 1);
}
