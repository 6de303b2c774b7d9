//! Outcomes that are in doubt, batches too large for one append, and turns.

use std::sync::atomic::{AtomicBool, Ordering};

use hookledger_contract::samples::*;
use hookledger_kurrent::MAX_LINE_BYTES;
use hookledger_stand_in::Fault;
use hookledger_store::*;

use crate::support::{LEDGER, Place};

/// Appends again, as the journal does, until the outcome is known.
fn insist(store: &dyn Store, head: u64, batch: &[Entry]) -> Result<(), AppendError> {
    let outcome = std::cell::RefCell::new(Ok(()));
    wait_until("the outcome is known", || {
        *outcome.borrow_mut() = store.append(head, batch, Space::Ordinary);
        !matches!(*outcome.borrow(), Err(AppendError::Unknown(_)))
    });
    outcome.into_inner()
}

#[track_caller]
fn leave_in_doubt(place: &Place, store: &dyn Store, faults: &[Fault], head: u64, batch: &[Entry]) {
    place.server().inject(LEDGER, faults);
    let outcome = store.append(head, batch, Space::Ordinary);
    assert!(matches!(outcome, Err(AppendError::Unknown(_))), "{outcome:?}");
}

/// Takes four appends.
fn large_batch() -> Vec<Entry> {
    let line = |position| format!(r#"{{"position":{position},"type":"Large","data":"{}"}}"#, "x".repeat(100_000));
    (1..=35).map(|position| Entry { line: line(position).into_bytes(), ..entry(position) }).collect()
}

#[test]
fn a_repeat_lands_once_wherever_the_first_try_was_lost() {
    for fault in [Fault::LoseReply, Fault::LoseRequest, Fault::Delay] {
        let place = Place::on_a_stand_in();
        let (store, batch) = (place.open(), [entry(1), entry(2)]);
        leave_in_doubt(&place, &*store, &[fault], 0, &batch);
        assert_eq!(insist(&*store, 0, &batch), Ok(()));
        place.server().commit_delayed();
        assert_eq!(*store.follow().borrow(), 2);
        assert_holds(&*place.open(), 2);
        assert_eq!(place.objects("parts").len(), 1);
    }
}

#[test]
fn another_nodes_identical_batch_is_not_taken_for_ours() {
    let place = Place::on_a_stand_in();
    let (ours, theirs, batch) = (place.open(), place.open(), [entry(1), entry(2)]);
    leave_in_doubt(&place, &*ours, &[Fault::LoseRequest], 0, &batch);
    theirs.append(0, &batch, Space::Ordinary).unwrap();
    assert_eq!(insist(&*ours, 0, &batch), Err(AppendError::Conflict));
    assert_holds(&*ours, 2);
}

#[test]
fn another_batch_at_the_same_head_is_not_taken_for_the_one_in_doubt() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    leave_in_doubt(&place, &*store, &[Fault::Delay], 0, &[entry(1)]);
    place.server().commit_delayed();
    wait_until("the client is back", || store.head() == Ok(1));
    let other = Entry { parts: vec![b"other".to_vec()], ..entry(1) };
    assert_eq!(store.append(0, &[other], Space::Ordinary), Err(AppendError::Conflict));
    assert_holds(&*store, 1);
}

#[test]
fn a_batch_in_doubt_is_never_called_a_certain_failure() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    leave_in_doubt(&place, &*store, &[Fault::LoseReply], 0, &[entry(1)]);
    place.server().set_mode(hookledger_stand_in::Mode::Stopped);
    assert!(matches!(try_append(&*store, 0, 1, Space::Ordinary), Err(AppendError::Unknown(_))));
}

#[test]
fn a_batch_over_the_servers_limit_lands_whole() {
    let place = Place::in_a_folder();
    place.open().append(0, &large_batch(), Space::Ordinary).unwrap();
    assert!(entries_after(&*place.open(), 0) == large_batch());
    assert_eq!(place.objects("parts").len(), 1, "the lines are not kept twice");
}

#[test]
fn whoever_meets_a_half_written_batch_finishes_it() {
    let meetings: [fn(&dyn Store); 3] = [
        |store| assert_eq!(store.head(), Ok(35)),
        |store| assert!(!store.read(0, 100).unwrap().is_empty()),
        |store| assert_eq!(try_append(store, 10, 1, Space::Ordinary), Err(AppendError::Conflict)),
    ];
    for meet in meetings {
        let place = Place::on_a_stand_in();
        let (dying, survivor) = (place.open(), place.open());
        leave_in_doubt(&place, &*dying, &[Fault::None, Fault::LoseRequest], 0, &large_batch());
        drop(dying);
        assert_eq!(place.server().length(LEDGER), 10);
        meet(&*survivor);
        assert_eq!(place.server().length(LEDGER), 35);
        assert!(entries_after(&*survivor, 0) == large_batch());
    }
}

#[test]
fn nodes_may_race_to_finish_a_batch() {
    let place = Place::on_a_stand_in();
    let stores = [place.open(), place.open(), place.open()];
    leave_in_doubt(&place, &*stores[0], &[Fault::LoseReply], 0, &large_batch());
    race(&stores, |rival, store| match rival {
        0 => assert_eq!(insist(&**store, 0, &large_batch()), Ok(())),
        _ => assert_eq!(store.head(), Ok(35)),
    });
    assert!(entries_after(&*stores[1], 0) == large_batch());
}

#[test]
fn a_half_written_batch_whose_lines_are_lost_is_damage() {
    let place = Place::on_a_stand_in();
    let (dying, survivor) = (place.open(), place.open());
    leave_in_doubt(&place, &*dying, &[Fault::LoseReply], 0, &large_batch());
    place.objects("parts").into_iter().for_each(|(path, _)| std::fs::remove_file(path).unwrap());
    assert!(matches!(survivor.head(), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_line_may_be_as_long_as_the_limit() {
    let place = Place::in_a_folder();
    let store = place.open();
    let batch = |bytes| [entry(1), Entry { line: vec![b'x'; bytes], parts: vec![vec![1]; MAX_PARTS] }, entry(3)];
    assert!(matches!(store.append(0, &batch(MAX_LINE_BYTES + 1), Space::Ordinary), Err(AppendError::Failed(_))));
    store.append(0, &batch(MAX_LINE_BYTES), Space::Ordinary).unwrap();
    assert!(entries_after(&*store, 0) == batch(MAX_LINE_BYTES));
}

#[test]
fn a_refused_append_is_a_certain_failure_and_leaves_nothing() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    place.server().limit_appends(10);
    assert!(matches!(try_append(&*store, 0, 2, Space::Ordinary), Err(AppendError::Failed(_))));
    assert_eq!(place.objects("parts"), []);
}

#[test]
fn lines_come_back_exactly_whatever_their_json() {
    let lines =
        [r#" {"type":"Padded"} "#, r#"{ "type" : "A\u0042", "n":1.0e0 }"#, r#"{"type":"$>"}"#, r#"{"type":""}"#, "[]"];
    let batch = lines.map(|line| Entry { line: line.into(), parts: Vec::new() });
    let place = Place::in_a_folder();
    place.open().append(0, &batch, Space::Ordinary).unwrap();
    assert_eq!(entries_after(&*place.open(), 0), batch);
}

#[test]
fn a_slow_node_gets_its_turn_beside_one_that_never_pauses() {
    let place = Place::in_a_folder();
    let (stores, is_done) = ([place.open(), place.open()], AtomicBool::new(false));
    let append_one = |store: &dyn Store, part_bytes| {
        wait_until("an append lands", || {
            let batch = [Entry { line: b"{}".to_vec(), parts: vec![vec![1; part_bytes]] }];
            let landed = store.append(store.head().unwrap(), &batch, Space::Ordinary);
            landed.inspect_err(|_| store.sharing().unwrap().wait_for_turn()).is_ok()
        });
    };
    race(&stores, |rival, store| {
        if rival == 0 {
            (0..3).for_each(|_| append_one(&**store, 16 << 20));
            is_done.store(true, Ordering::Relaxed);
        }
        while !is_done.load(Ordering::Relaxed) {
            append_one(&**store, 0);
        }
    });
}

#[test]
fn a_node_without_rivals_writes_to_no_other_stream() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    append(&*store, 3);
    store.add_key(KeyId([1; 16]), b"wrapped").unwrap();
    let sharing = store.sharing().unwrap();
    sharing.set_presence(uuid::Uuid::nil(), Some(b"here")).unwrap();
    sharing.sweep().unwrap();
    let lengths = ["", "-turns", "-erasures"].map(|suffix| place.server().length(&format!("{LEDGER}{suffix}")));
    assert_eq!(lengths, [3, 0, 0]);
}
