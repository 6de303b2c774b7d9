//! Entries that can be made again from their positions, and so checked anywhere.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use hookledger_store::*;

/// Every third event has no parts.
pub fn entry(position: u64) -> Entry {
    let line = format!(r#"{{"position":{position},"type":"Sample"}}"#).into_bytes();
    let body = format!("<body of {position}>").repeat(1 + position as usize % 9);
    let parts = vec![format!("<envelope of {position}>").into_bytes(), body.into_bytes()];
    Entry { line, parts: if position.is_multiple_of(3) { Vec::new() } else { parts } }
}

/// Entries for the positions after `head` that differ from the samples, and from every other rival's.
pub fn rival_batch(rival: usize, head: u64, count: u64) -> Vec<Entry> {
    let entry = |position| Entry {
        line: format!(r#"{{"position":{position},"type":"Sample","rival":{rival}}}"#).into_bytes(),
        parts: vec![format!("<part of {position} from rival {rival}>").into_bytes()],
    };
    (head + 1..=head + count).map(entry).collect()
}

pub fn checkpoint(size: u64) -> StoredCheckpoint {
    StoredCheckpoint { size, note: format!("origin\n{size}\nroot\n\n— signature\n").into_bytes() }
}

/// The rest of the log, with each event's parts up to the first that is not stored.
pub fn entries_after(store: &dyn Store, head: u64) -> Vec<Entry> {
    let mut entries = Vec::new();
    while let records @ [_, ..] = store.read(head + entries.len() as u64, 1000).unwrap().as_slice() {
        for Record { position, line } in records {
            let stored = |slot| match store.part(id(*position, slot)).unwrap() {
                Part::Stored(bytes) => Some(bytes),
                Part::Erased | Part::Missing => None,
            };
            entries.push(Entry { line: line.to_vec(), parts: (0..=u8::MAX).map_while(stored).collect() });
        }
    }
    entries
}

/// Does the work for each item, all at once on threads of their own. It is told the item's index.
pub fn race<I: Sync, T: Send>(items: &[I], work: impl Fn(usize, &I) -> T + Sync) -> Vec<T> {
    let barrier = Barrier::new(items.len());
    let run = |index| {
        barrier.wait();
        work(index, &items[index])
    };
    thread::scope(|scope| {
        let racers: Vec<_> = (0..items.len()).map(|index| scope.spawn(move || run(index))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

pub fn try_append(store: &dyn Store, head: u64, count: u64, space: Space) -> Result<(), AppendError> {
    store.append(head, &(head + 1..=head + count).map(entry).collect::<Vec<_>>(), space)
}

pub fn append(store: &dyn Store, count: u64) {
    try_append(store, store.head().unwrap(), count, Space::Ordinary).unwrap();
}

pub fn id(position: u64, slot: u8) -> PartId {
    PartId { position, slot }
}

/// The store holds exactly the sample entries up to `head`, but for these parts.
pub fn assert_holds_except(store: &dyn Store, head: u64, excepted: &[PartId]) {
    assert_eq!(store.head().unwrap(), head);
    let mut after = 0;
    while let records @ [_, ..] = store.read(after, 1000).unwrap().as_slice() {
        for record in records {
            after += 1;
            let expected = entry(after);
            assert_eq!((record.position, &record.line[..]), (after, &expected.line[..]));
            for (slot, bytes) in (0..).zip(expected.parts).filter(|(slot, _)| !excepted.contains(&id(after, *slot))) {
                assert_eq!(store.part(id(after, slot)), Ok(Part::Stored(bytes)));
            }
        }
    }
    assert_eq!(after, head);
}

pub fn assert_holds(store: &dyn Store, head: u64) {
    assert_holds_except(store, head, &[]);
}

pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
