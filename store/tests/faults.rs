//! A disk that fails, through the fault hook.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Barrier};
use std::thread;

use hookledger_store::*;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::*;

type Rule = Box<dyn FnMut(Operation, &Path) -> io::Result<()> + Send>;

/// Applies a rule to the operations of the test's own thread.
#[derive(Clone)]
struct Disk(Arc<Mutex<Rule>>);

impl Disk {
    fn open(options: EmbeddedOptions) -> (Disk, TempDir, EmbeddedStore) {
        let disk = Disk(Arc::new(Mutex::new(Box::new(|_, _| Ok(())))));
        let (rule, tester) = (disk.0.clone(), thread::current().id());
        let hook: FaultHook =
            Arc::new(
                move |operation, path| {
                    if thread::current().id() == tester { rule.lock()(operation, path) } else { Ok(()) }
                },
            );
        let folder = TempDir::new().unwrap();
        let store = open(folder.path(), EmbeddedOptions { fault_hook: Some(hook), ..options });
        (disk, folder, store)
    }

    fn set(&self, rule: impl FnMut(Operation, &Path) -> io::Result<()> + Send + 'static) {
        *self.0.lock() = Box::new(rule);
    }

    fn fail(&self, failing: &'static [Operation], kind: ErrorKind) {
        self.set(move |operation, _| if failing.contains(&operation) { Err(kind.into()) } else { Ok(()) });
    }

    /// Heals the disk, and records what is done to it.
    fn record(&self) -> Arc<Mutex<Vec<Operation>>> {
        let operations = Arc::new(Mutex::new(Vec::new()));
        let recorded = operations.clone();
        self.set(move |operation, _| {
            recorded.lock().push(operation);
            Ok(())
        });
        operations
    }
}

#[test]
fn a_batch_is_one_write_and_one_sync() {
    let (disk, _folder, store) = Disk::open(one_segment());
    let operations = disk.record();
    (1..=3).for_each(|count| append(&store, count * 20));
    assert_eq!(*operations.lock(), [Operation::Write, Operation::Sync].repeat(3));
}

#[test]
fn reads_go_on_during_a_sync_and_do_not_show_its_batch() {
    let (disk, _folder, store) = Disk::open(one_segment());
    append(&store, 2);
    let barrier = Arc::new(Barrier::new(2));
    let in_sync = barrier.clone();
    disk.set(move |operation, _| {
        if operation == Operation::Sync {
            in_sync.wait();
            in_sync.wait();
        }
        Ok(())
    });
    let seen = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            barrier.wait();
            let seen = (store.head(), store.read(0, 10).map(|records| records.len()), store.part(id(4, 0)));
            barrier.wait();
            seen
        });
        append(&store, 2);
        reader.join().unwrap()
    });
    assert_eq!(seen, (Ok(2), Ok(2), Ok(Part::Missing)));
}

#[test]
fn after_a_failed_sync_nothing_is_shown_until_the_batch_is_written_again() {
    let (disk, _folder, store) = Disk::open(one_segment());
    disk.fail(&[Operation::Sync], ErrorKind::Other);
    assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Unknown(_))));
    assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Failed(_))));
    assert!(store.head().is_err());
    assert_eq!((store.read(0, 10), *store.follow().borrow()), (Ok(vec![]), 0));

    let operations = disk.record();
    assert_holds(&store, 2);
    assert_eq!(operations.lock()[..2], [Operation::Write, Operation::Sync]);
    assert_eq!(*store.follow().borrow(), 2);
    assert_eq!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Conflict));
    append(&store, 2);
    assert_holds(&store, 4);
}

#[test]
fn appending_again_after_an_unknown_outcome_lands_once() {
    for is_lost in [false, true] {
        let (disk, folder, store) = Disk::open(one_segment());
        disk.fail(&[Operation::Sync], ErrorKind::Other);
        assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Unknown(_))));
        if is_lost {
            flip(&open_segment(folder.path()), FILE_HEADER_BYTES);
        }
        disk.record();
        assert_eq!(
            try_append(&store, 0, 2, Space::Ordinary),
            if is_lost { Ok(()) } else { Err(AppendError::Conflict) }
        );
        assert_holds(&store, 2);
    }
}

#[test]
fn a_batch_that_a_failed_sync_lost_in_part_did_not_land() {
    let (disk, folder, store) = Disk::open(one_segment());
    disk.fail(&[Operation::Sync], ErrorKind::Other);
    assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Unknown(_))));
    let segment = open_segment(folder.path());
    overwrite(&segment, find(&segment, b"<body of 1>").unwrap(), &[0; 8]);

    disk.record();
    assert_holds(&store, 0);
    assert_eq!(files(folder.path(), ".torn").len(), 1);
    append(&store, 1);
    drop(store);
    assert_holds(&open(folder.path(), one_segment()), 1);
}

#[test]
fn a_failed_write_leaves_nothing_or_is_unknown() {
    let (disk, folder, store) = Disk::open(one_segment());
    let mut failed = false;
    disk.set(move |_, path| {
        if std::mem::replace(&mut failed, true) {
            return Ok(());
        }
        overwrite(path, FILE_HEADER_BYTES, &[7; 3000]);
        Err(ErrorKind::Other.into())
    });
    assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Failed(_))));
    assert_eq!(length(&open_segment(folder.path())), FILE_HEADER_BYTES);

    disk.fail(&[Operation::Write, Operation::Truncate], ErrorKind::Other);
    assert!(matches!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Unknown(_))));
    disk.record();
    append(&store, 1);
    drop(store);
    assert_holds(&open(folder.path(), one_segment()), 1);
}

#[test]
fn a_full_disk_takes_only_reserve_appends_until_the_reserve_is_whole_again() {
    for kind in [ErrorKind::StorageFull, ErrorKind::QuotaExceeded] {
        let (disk, folder, store) = Disk::open(one_segment());
        let reserve = folder.path().join("reserve");
        let whole = length(&reserve);
        assert_eq!(whole, one_segment().reserve_bytes);
        let watched = reserve.clone();
        disk.set(move |operation, _| match operation {
            Operation::Write if length(&watched) == whole => Err(kind.into()),
            Operation::Allocate => Err(kind.into()),
            _ => Ok(()),
        });
        assert_eq!(try_append(&store, 0, 2, Space::Ordinary), Err(AppendError::Full));
        assert_eq!(length(&reserve), whole);
        try_append(&store, 0, 2, Space::Reserve).unwrap();
        assert!((1..whole).contains(&length(&reserve)));
        assert_eq!(try_append(&store, 2, 2, Space::Ordinary), Err(AppendError::Full));

        disk.record();
        append(&store, 2);
        assert_eq!(length(&reserve), whole);
        assert_holds(&store, 4);
    }
}

#[test]
fn an_exhausted_reserve_is_a_full_disk() {
    let (disk, folder, store) = Disk::open(one_segment());
    disk.fail(&[Operation::Write], ErrorKind::StorageFull);
    assert_eq!(try_append(&store, 0, 2, Space::Reserve), Err(AppendError::Full));
    assert_eq!(length(&folder.path().join("reserve")), 0);
    assert_holds(&store, 0);
}

#[derive(Default)]
struct Acknowledged {
    head: u64,
    key: Option<Vec<u8>>,
    erased: bool,
    checkpoint: u64,
}

const KEY: KeyId = KeyId([1; 16]);
const ERASED: [PartId; 2] = [PartId { position: 1, slot: 1 }, PartId { position: 8, slot: 1 }];

/// Creates a log and does everything once, stopping at the first error.
fn live_a_life(folder: &Path, hook: FaultHook, done: &mut Acknowledged) -> Option<()> {
    let options = EmbeddedOptions { segment_bytes: 600, fault_hook: Some(hook), ..small() };
    let (store, _) = EmbeddedStore::open(folder, options).ok()?;
    for wrapped in [b"first", b"other"] {
        store.put_keys(&[(KEY, wrapped.to_vec())]).ok()?;
        done.key = Some(wrapped.to_vec());
        for _ in 0..2 {
            try_append(&store, done.head, 2, Space::Ordinary).ok()?;
            done.head += 2;
        }
        store.add_checkpoint(&checkpoint(done.head)).ok()?;
        done.checkpoint = done.head;
    }
    store.erase(&ERASED).ok()?;
    done.erased = true;
    try_append(&store, done.head, 2, Space::Ordinary).ok()?;
    done.head += 2;
    store.close().ok()
}

#[test]
fn a_crash_before_any_disk_operation_loses_nothing_acknowledged() {
    for allowed in 0.. {
        let folder = TempDir::new().unwrap();
        let (hook, has_crashed) = crash_after(allowed);
        let mut done = Acknowledged::default();
        live_a_life(folder.path(), hook, &mut done);

        let store = open(folder.path(), small());
        let head = store.head().unwrap();
        assert!(head == done.head || head == done.head + 2);
        assert_holds_except(&store, head, &ERASED);
        for id in ERASED {
            let part = store.part(id).unwrap();
            assert!(part == Part::Erased || !done.erased);
        }
        let key = store.key(KEY).unwrap();
        assert!(key >= done.key, "a later wrapping sorts after an earlier one");
        let kept = store.checkpoints(u64::MAX, 9).unwrap();
        assert!(kept.iter().all(|found| *found == checkpoint(found.size)));
        assert!(kept.len() as u64 >= done.checkpoint / 4);
        append(&store, 2);
        store.scrub().unwrap();
        store.close().unwrap();
        assert_eq!(files(folder.path(), ".events").len() + 1, files(folder.path(), ".segment").len());

        if !has_crashed() {
            assert!(done.erased && !files(folder.path(), ".events").is_empty());
            break;
        }
    }
}

#[test]
fn the_store_goes_on_after_any_one_failure_while_starting_a_segment() {
    for failing in 0.. {
        let (disk, folder, store) = Disk::open(EmbeddedOptions { segment_bytes: 1, ..small() });
        append(&store, 2);
        let mut count = 0;
        disk.set(move |_, _| {
            count += 1;
            if count == failing + 1 { Err(ErrorKind::Other.into()) } else { Ok(()) }
        });
        let outcome = try_append(&store, 2, 2, Space::Ordinary);
        disk.record();
        let head = if matches!(outcome, Err(AppendError::Failed(_))) { 2 } else { 4 };
        assert_holds(&store, head);
        append(&store, 2);
        drop(store);
        assert_holds(&open(folder.path(), small()), head + 2);
        if outcome.is_ok() {
            assert!(failing > 2);
            break;
        }
    }
}
