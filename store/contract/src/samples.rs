//! Entries that can be made again from their positions, and so checked anywhere.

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
