//! What every store must do, with one handle open at a time.

use std::sync::Arc;
use std::thread;

use hookledger_store::*;

use crate::Open;
use crate::samples::*;

pub fn starts_empty(open: Open) {
    let store = open();
    store.append(0, &[], Space::Ordinary).unwrap();
    assert_holds(&*store, 0);
    assert_eq!(store.part(id(0, 0)), Ok(Part::Missing));
    assert_eq!(store.part(id(1, 0)), Ok(Part::Missing));
    assert_eq!(store.key_ids(), Ok(vec![]));
}

pub fn keeps_what_was_appended(open: Open) {
    let store = open();
    (1..=10).for_each(|count| append(&*store, count));
    try_append(&*store, 55, 5, Space::Reserve).unwrap();
    assert_holds(&*store, 60);
    drop(store);

    let store = open();
    assert_holds(&*store, 60);
    append(&*store, 2000);
    append(&*store, 1);
    assert_holds(&*store, 2061);
    drop(store);
    assert_holds(&*open(), 2061);
}

pub fn reads_from_any_position(open: Open) {
    let store = open();
    (0..10).for_each(|_| append(&*store, 5));
    for after in 0..50 {
        for limit in [1, 7, usize::MAX] {
            let records = store.read(after, limit).unwrap();
            assert!((1..=limit).contains(&records.len()));
            for (position, record) in (after + 1..).zip(records) {
                assert_eq!(record, Record { position, line: entry(position).line.into() });
            }
        }
    }
    for (after, limit) in [(0, 0), (50, 1), (51, 1), (u64::MAX, usize::MAX)] {
        assert_eq!(store.read(after, limit), Ok(vec![]));
    }
}

pub fn refuses_a_stale_or_future_head(open: Open) {
    let store = open();
    append(&*store, 2);
    for head in [0, 1, 3] {
        assert_eq!(store.append(head, &rival_batch(1, head, 2), Space::Ordinary), Err(AppendError::Conflict));
    }
    assert_holds(&*store, 2);
}

pub fn an_empty_batch_checks_the_head(open: Open) {
    let store = open();
    assert_eq!(store.append(1, &[], Space::Ordinary), Err(AppendError::Conflict));
    append(&*store, 2);
    for head in [0, 1, 3] {
        assert_eq!(store.append(head, &[], Space::Ordinary), Err(AppendError::Conflict));
    }
    assert_eq!(store.append(2, &[], Space::Ordinary), Ok(()));
    assert_holds(&*store, 2);
}

/// A store may recognize the batch or call it a conflict. Either way it lands once, and what was erased stays so.
pub fn a_repeated_append_lands_once(open: Open) {
    let store = open();
    let repeat = || assert!(matches!(try_append(&*store, 0, 4, Space::Ordinary), Ok(()) | Err(AppendError::Conflict)));
    append(&*store, 4);
    repeat();
    assert_holds(&*store, 4);
    append(&*store, 1);
    store.erase(&[id(2, 1)]).unwrap();
    repeat();
    assert_eq!(*store.follow().borrow(), 5);
    assert_eq!(store.part(id(2, 1)), Ok(Part::Erased));
    assert_holds_except(&*store, 5, &[id(2, 1)]);
}

pub fn one_of_many_racing_appends_lands(open: Open) {
    assert_one_append_lands(&vec![open(); 8]);
}

/// Each store appends a batch of its own at one head. The losers leave the winner's events and parts alone.
pub(crate) fn assert_one_append_lands(stores: &[Arc<dyn Store>]) {
    let head = stores[0].head().unwrap();
    let batch = |rival: usize| rival_batch(rival, head, 1 + rival as u64);
    let outcomes = race(stores, |rival, store| store.append(head, &batch(rival), Space::Ordinary));
    let conflicts = outcomes.iter().filter(|outcome| **outcome == Err(AppendError::Conflict)).count();
    assert_eq!(conflicts, stores.len() - 1, "{outcomes:?}");
    let winner = batch(outcomes.iter().position(Result::is_ok).unwrap());
    stores.iter().for_each(|store| assert_eq!(entries_after(&**store, head), winner));
}

pub fn readers_see_whole_batches_while_appends_go_on(open: Open) {
    let store = open();
    thread::scope(|scope| {
        let appender = scope.spawn(|| (0..100).for_each(|_| append(&*store, 3)));
        while !appender.is_finished() {
            let head = store.head().unwrap();
            assert!(head.is_multiple_of(3));
            if head > 0 {
                assert_eq!(store.read(head - 1, 1).unwrap()[0].line, entry(head).line);
                assert_eq!(store.part(id(head - 1, 1)), Ok(Part::Stored(entry(head - 1).parts.remove(1))));
            }
        }
    });
    assert_holds(&*store, 300);
}

pub fn followers_see_the_head(open: Open) {
    let store = open();
    let mut follower = store.follow();
    assert_eq!(*follower.borrow_and_update(), 0);
    append(&*store, 3);
    assert!(follower.has_changed().unwrap());
    assert_eq!(*follower.borrow(), 3);
    drop(store);
    assert_eq!(*open().follow().borrow(), 3);
}

pub fn keeps_unusual_entries_exactly(open: Open) {
    let batch = [
        Entry { line: vec![], parts: vec![vec![0], vec![0; 100]] },
        Entry { line: "«é»".repeat(50_000).into_bytes(), parts: vec![random::<4096>().repeat(8192)] },
    ];
    open().append(0, &batch, Space::Ordinary).unwrap();
    let store = open();
    for (position, entry) in (1..).zip(batch) {
        assert!(store.read(position - 1, 1).unwrap()[0].line == entry.line);
        for (slot, bytes) in (0..).zip(entry.parts) {
            assert!(store.part(id(position, slot)) == Ok(Part::Stored(bytes)));
        }
        assert_eq!(store.part(id(position, 2)), Ok(Part::Missing));
    }
}

pub fn an_empty_part_is_an_erased_one(open: Open) {
    let with =
        |parts: &[&[u8]]| Entry { line: b"{}".to_vec(), parts: parts.iter().map(|part| part.to_vec()).collect() };
    open().append(0, &[with(&[b"", b"kept"]), with(&[b"", b""])], Space::Ordinary).unwrap();
    let store = open();
    let ids = [id(1, 0), id(1, 1), id(2, 0), id(2, 1), id(2, 2)];
    let expected = [Part::Erased, Part::Stored(b"kept".to_vec()), Part::Erased, Part::Erased, Part::Missing].map(Ok);
    assert_eq!(ids.map(|id| store.part(id)), expected);
    store.erase(&[id(1, 0), id(2, 1)]).unwrap();
    assert_eq!(ids.map(|id| store.part(id)), expected);
}

pub fn gives_several_parts_in_the_order_asked_for(open: Open) {
    let store = open();
    (0..4).for_each(|_| append(&*store, 50));
    store.erase(&[id(2, 0), id(200, 1)]).unwrap();
    assert_eq!(store.parts(&[]), []);
    let odd = [id(2, 0), id(2, 1), id(2, 1), id(0, 0), id(201, 0), id(u64::MAX, 255)];
    let ids: Vec<_> =
        (1..=200).rev().flat_map(|position| [1, 2, 0].map(|slot| id(position, slot))).chain(odd).collect();
    let expected = |&part: &PartId| match (1..=200).contains(&part.position).then(|| entry(part.position).parts) {
        Some(_) if [id(2, 0), id(200, 1)].contains(&part) => Ok(Part::Erased),
        parts => {
            Ok(parts.and_then(|parts| parts.into_iter().nth(part.slot.into())).map_or(Part::Missing, Part::Stored))
        }
    };
    assert_eq!(store.parts(&ids), ids.iter().map(expected).collect::<Vec<_>>());
}

pub fn limits_the_parts_of_an_event(open: Open) {
    let store = open();
    let with = |count| [Entry { line: b"{}".to_vec(), parts: (0..count).map(|slot| vec![slot as u8]).collect() }];
    assert!(matches!(store.append(0, &with(MAX_PARTS + 1), Space::Ordinary), Err(AppendError::Failed(_))));
    store.append(0, &with(MAX_PARTS), Space::Ordinary).unwrap();
    assert_eq!(store.part(id(1, 254)), Ok(Part::Stored(vec![254])));
    assert_eq!(store.part(id(1, 255)), Ok(Part::Missing));
}

pub fn erases_only_what_is_named(open: Open) {
    let store = open();
    (0..10).for_each(|_| append(&*store, 5));
    let erased = [id(1, 0), id(1, 1), id(25, 1), id(50, 0)];
    let check = |store: &dyn Store| {
        erased.iter().for_each(|&id| assert_eq!(store.part(id), Ok(Part::Erased)));
        assert_eq!(store.part(id(3, 0)), Ok(Part::Missing));
        assert_holds_except(store, 50, &erased);
    };
    store.erase(&erased).unwrap();
    check(&*store);
    store.erase(&[id(1, 0), id(1, 0), id(3, 0), id(2, 2), id(51, 0), id(u64::MAX, 0)]).unwrap();
    store.erase(&[]).unwrap();
    drop(store);
    check(&*open());
}

pub fn adds_and_replaces_keys(open: Open) {
    let [first, second, third] = [1, 2, 3].map(|byte| KeyId([byte; 16]));
    let store = open();
    store.put_keys(&[(second, b"two".to_vec()), (first, b"one".to_vec())]).unwrap();
    assert_eq!(store.key(first), Ok(Some(b"one".to_vec())));
    assert_eq!(store.key(third), Ok(None));
    store.put_keys(&[(first, b"rewrapped".to_vec())]).unwrap();
    store.put_keys(&[(third, b"three".to_vec())]).unwrap();
    drop(store);

    let store = open();
    assert_eq!(store.key_ids(), Ok(vec![first, second, third]));
    for (id, wrapped) in [(first, "rewrapped"), (second, "two"), (third, "three")] {
        assert_eq!(store.key(id), Ok(Some(wrapped.into())));
    }
    let several = [Some("three"), None, Some("two"), Some("three")].map(|wrapped| wrapped.map(Vec::from));
    assert_eq!(store.keys(&[third, KeyId([4; 16]), second, third]), Ok(several.into()));
    assert_eq!(store.keys(&[]), Ok(vec![]));
}

pub fn the_first_key_added_stays(open: Open) {
    let id = KeyId([7; 16]);
    let store = open();
    assert_eq!(store.add_key(id, b"first"), Ok(b"first".to_vec()));
    assert_eq!(store.add_key(id, b"second"), Ok(b"first".to_vec()));
    drop(store);

    let store = open();
    assert_eq!(store.key(id), Ok(Some(b"first".to_vec())));
    store.put_keys(&[(id, b"rewrapped".to_vec())]).unwrap();
    assert_eq!(store.add_key(id, b"third"), Ok(b"rewrapped".to_vec()));
    assert_eq!(store.key_ids(), Ok(vec![id]));
}

pub fn keeps_checkpoints_that_grow(open: Open) {
    let store = open();
    append(&*store, 300);
    assert_eq!(store.checkpoints(u64::MAX, 10), Ok(vec![]));
    [2, 9, 5, 10, 256].into_iter().for_each(|size| store.add_checkpoint(&checkpoint(size)).unwrap());
    store.add_checkpoint(&StoredCheckpoint { size: 256, note: b"another".to_vec() }).unwrap();
    assert_holds(&*store, 300);
    drop(store);

    let store = open();
    store.add_checkpoint(&checkpoint(11)).unwrap();
    let cases: [(u64, usize, &[u64]); 6] = [
        (u64::MAX, usize::MAX, &[256, 10, 9, 2]),
        (u64::MAX, 1, &[256]),
        (256, 2, &[10, 9]),
        (9, 5, &[2]),
        (2, 5, &[]),
        (u64::MAX, 0, &[]),
    ];
    for (below, limit, sizes) in cases {
        assert_eq!(store.checkpoints(below, limit), Ok(sizes.iter().copied().map(checkpoint).collect()));
    }
}
