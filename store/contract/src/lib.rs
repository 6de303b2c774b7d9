//! What every back end must do. One joins by implementing [`Backend`] and calling `contract!`.

pub mod samples;

use std::sync::Barrier;
use std::thread;

use hookledger_store::*;

use crate::samples::{append, assert_holds, assert_holds_except, entry, id, try_append};

pub trait Backend {
    type Store: Store;

    /// A place with no log in it.
    fn empty() -> Self;

    /// Called again, once the earlier store is dropped, it finds the same log.
    fn open(&self) -> Self::Store;
}

#[macro_export]
macro_rules! contract {
    ($module:ident, $backend:ty) => {
        mod $module {
            $crate::contract!(
                @tests $backend:
                starts_empty,
                keeps_what_was_appended,
                reads_from_any_position,
                refuses_a_stale_or_future_head,
                one_of_many_racing_appends_lands,
                readers_see_whole_batches_while_appends_go_on,
                followers_see_the_head,
                keeps_unusual_entries_exactly,
                limits_the_parts_of_an_event,
                erases_only_what_is_named,
                adds_and_replaces_keys
            );
        }
    };
    (@tests $backend:ty: $($name:ident),*) => {
        $(#[test]
        fn $name() {
            $crate::$name(<$backend as $crate::Backend>::empty());
        })*
    };
}

pub fn starts_empty(backend: impl Backend) {
    let store = backend.open();
    store.append(0, &[], Space::Ordinary).unwrap();
    assert_holds(&store, 0);
    assert_eq!(store.part(id(0, 0)), Ok(Part::Missing));
    assert_eq!(store.part(id(1, 0)), Ok(Part::Missing));
    assert_eq!(store.key_ids(), Ok(vec![]));
}

pub fn keeps_what_was_appended(backend: impl Backend) {
    let store = backend.open();
    (1..=10).for_each(|count| append(&store, count));
    try_append(&store, 55, 5, Space::Reserve).unwrap();
    assert_holds(&store, 60);
    drop(store);

    let store = backend.open();
    assert_holds(&store, 60);
    append(&store, 2000);
    append(&store, 1);
    assert_holds(&store, 2061);
    drop(store);
    assert_holds(&backend.open(), 2061);
}

pub fn reads_from_any_position(backend: impl Backend) {
    let store = backend.open();
    (0..10).for_each(|_| append(&store, 5));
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

pub fn refuses_a_stale_or_future_head(backend: impl Backend) {
    let store = backend.open();
    append(&store, 2);
    for head in [0, 1, 3] {
        assert_eq!(try_append(&store, head, 2, Space::Ordinary), Err(AppendError::Conflict));
    }
    assert_holds(&store, 2);
}

pub fn one_of_many_racing_appends_lands(backend: impl Backend) {
    let store = backend.open();
    let barrier = Barrier::new(8);
    let race = |count| {
        barrier.wait();
        try_append(&store, 0, count, Space::Ordinary).map(|()| count)
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let racers: Vec<_> = (1..=8).map(|count| scope.spawn(move || race(count))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Err(AppendError::Conflict)).count(), 7);
    assert_holds(&store, outcomes.into_iter().find_map(Result::ok).unwrap());
}

pub fn readers_see_whole_batches_while_appends_go_on(backend: impl Backend) {
    let store = backend.open();
    thread::scope(|scope| {
        let appender = scope.spawn(|| (0..100).for_each(|_| append(&store, 3)));
        while !appender.is_finished() {
            let head = store.head().unwrap();
            assert!(head.is_multiple_of(3));
            if head > 0 {
                assert_eq!(store.read(head - 1, 1).unwrap()[0].line, entry(head).line);
                assert_eq!(store.part(id(head - 1, 1)), Ok(Part::Stored(entry(head - 1).parts.remove(1))));
            }
        }
    });
    assert_holds(&store, 300);
}

pub fn followers_see_the_head(backend: impl Backend) {
    let store = backend.open();
    let mut follower = store.follow();
    assert_eq!(*follower.borrow_and_update(), 0);
    append(&store, 3);
    assert!(follower.has_changed().unwrap());
    assert_eq!(*follower.borrow(), 3);
    drop(store);
    assert_eq!(*backend.open().follow().borrow(), 3);
}

pub fn keeps_unusual_entries_exactly(backend: impl Backend) {
    let batch = [
        Entry { line: vec![], parts: vec![vec![], vec![0; 100]] },
        Entry { line: "«é»".repeat(50_000).into_bytes(), parts: vec![random::<4096>().repeat(8192)] },
    ];
    backend.open().append(0, &batch, Space::Ordinary).unwrap();
    let store = backend.open();
    for (position, entry) in (1..).zip(batch) {
        assert!(store.read(position - 1, 1).unwrap()[0].line == entry.line);
        for (slot, bytes) in (0..).zip(entry.parts) {
            assert!(store.part(id(position, slot)) == Ok(Part::Stored(bytes)));
        }
        assert_eq!(store.part(id(position, 2)), Ok(Part::Missing));
    }
}

pub fn limits_the_parts_of_an_event(backend: impl Backend) {
    let store = backend.open();
    let with = |count| [Entry { line: b"{}".to_vec(), parts: (0..count).map(|slot| vec![slot as u8]).collect() }];
    assert!(matches!(store.append(0, &with(MAX_PARTS + 1), Space::Ordinary), Err(AppendError::Failed(_))));
    store.append(0, &with(MAX_PARTS), Space::Ordinary).unwrap();
    assert_eq!(store.part(id(1, 254)), Ok(Part::Stored(vec![254])));
    assert_eq!(store.part(id(1, 255)), Ok(Part::Missing));
}

pub fn erases_only_what_is_named(backend: impl Backend) {
    let store = backend.open();
    (0..10).for_each(|_| append(&store, 5));
    let erased = [id(1, 0), id(1, 1), id(25, 1), id(50, 0)];
    let check = |store: &dyn Store| {
        erased.iter().for_each(|&id| assert_eq!(store.part(id), Ok(Part::Erased)));
        assert_eq!(store.part(id(3, 0)), Ok(Part::Missing));
        assert_holds_except(store, 50, &erased);
    };
    store.erase(&erased).unwrap();
    check(&store);
    store.erase(&[id(1, 0), id(1, 0), id(3, 0), id(2, 2), id(51, 0)]).unwrap();
    drop(store);
    check(&backend.open());
}

pub fn adds_and_replaces_keys(backend: impl Backend) {
    let [first, second, third] = [1, 2, 3].map(|byte| KeyId([byte; 16]));
    let store = backend.open();
    store.put_keys(&[(second, b"two".to_vec()), (first, b"one".to_vec())]).unwrap();
    assert_eq!(store.key(first), Ok(Some(b"one".to_vec())));
    assert_eq!(store.key(third), Ok(None));
    store.put_keys(&[(first, b"rewrapped".to_vec())]).unwrap();
    store.put_keys(&[(third, b"three".to_vec())]).unwrap();
    drop(store);

    let store = backend.open();
    assert_eq!(store.key_ids(), Ok(vec![first, second, third]));
    for (id, wrapped) in [(first, "rewrapped"), (second, "two"), (third, "three")] {
        assert_eq!(store.key(id), Ok(Some(wrapped.into())));
    }
}
