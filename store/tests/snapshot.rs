//! Reading a log without changing it.

use std::thread;

use hookledger_store::*;
use tempfile::TempDir;

use crate::support::*;

#[test]
fn it_changes_no_file_and_leaves_out_a_torn_tail() {
    let folder = closed_log(one_segment(), 3);
    let segment = open_segment(folder.path());
    truncate(&segment, length(&segment) - FRAME_HEADER_BYTES - 1);
    let before = contents(folder.path());
    let snapshot = EmbeddedSnapshot::open_stopped(folder.path()).unwrap();
    assert_holds(&snapshot, 8);
    assert!(try_append(&snapshot, 8, 1, Space::Reserve).is_err() && snapshot.erase(&[id(1, 0)]).is_err());
    assert_eq!(refusal(folder.path(), small()), StoreError::Locked(folder.path().into()));
    assert!(contents(folder.path()) == before);

    flip(&segment, FILE_HEADER_BYTES);
    assert!(matches!(EmbeddedSnapshot::open(folder.path()), Err(StoreError::Damaged { .. })));
}

#[test]
fn it_follows_a_store_that_appends_and_erases() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), small());
    assert!(matches!(EmbeddedSnapshot::open_stopped(folder.path()), Err(StoreError::Locked(_))));
    let snapshot = EmbeddedSnapshot::open(folder.path()).unwrap();
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            for head in (0..400).step_by(4) {
                append(&store, 4);
                store.erase(&parts_at((head.max(20) - 19..=head.max(16) - 16).filter(|at| at % 10 != 0))).unwrap();
            }
        });
        while !worker.is_finished() {
            let acknowledged = store.head().unwrap();
            let head = snapshot.head().unwrap();
            assert!(head >= acknowledged);
            let ids = parts_at(1..=head);
            for (id, part) in ids.iter().zip(snapshot.parts(&ids)) {
                let stored = Part::Stored(entry(id.position).parts.remove(id.slot.into()));
                assert!(part == Ok(stored) || (part == Ok(Part::Erased) && id.position % 10 != 0), "{id:?}: {part:?}");
            }
        }
    });
    assert_eq!(snapshot.head(), Ok(400));
}
