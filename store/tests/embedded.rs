//! The embedded store under the contract, and what it leaves on disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use hookledger_contract::{Backend, contract};
use hookledger_store::*;
use tempfile::TempDir;

use crate::support::*;

pub struct Embedded<const SEGMENT_BYTES: u64>(TempDir);

impl<const SEGMENT_BYTES: u64> Backend for Embedded<SEGMENT_BYTES> {
    type Store = EmbeddedStore;

    fn empty() -> Self {
        Embedded(TempDir::new().unwrap())
    }

    fn open(&self) -> EmbeddedStore {
        open(self.0.path(), EmbeddedOptions { segment_bytes: SEGMENT_BYTES, ..small() })
    }
}

contract!(one_large_segment, super::Embedded<{ 64 << 20 }>);
contract!(a_segment_per_batch, super::Embedded<1>);

#[test]
fn a_second_opener_is_refused_until_the_first_closes() {
    let folder = TempDir::new().unwrap();
    let first = open(folder.path(), small());
    append(&first, 2);
    assert_eq!(refusal(folder.path(), small()), StoreError::Locked(folder.path().into()));

    first.close().unwrap();
    first.close().unwrap();
    assert!(matches!(try_append(&first, 2, 1, Space::Reserve), Err(AppendError::Failed(_))));
    assert_eq!(first.erase(&[id(1, 0)]), Err(StoreError::Closed));
    assert_eq!(first.put_keys(&[]), Err(StoreError::Closed));
    assert_holds(&first, 2);
    assert_holds(&open(folder.path(), small()), 2);
}

#[test]
fn a_new_log_is_private_and_exists() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("data/log");
    assert!(!EmbeddedStore::exists(&folder));
    assert!(!EmbeddedStore::exists(parent.path()));
    let store = open(&folder, small());
    assert!(EmbeddedStore::exists(&folder));
    (0..10).for_each(|_| append(&store, 4));
    store.close().unwrap();

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder), mode(&parent.path().join("data"))), (0o700, 0o700));
    files(&folder, "").iter().for_each(|path| assert_eq!(mode(path), 0o600, "{path:?}"));
}

#[test]
fn an_idle_log_is_marked_once_and_trimmed_at_close() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), one_segment());
    append(&store, 2);
    let segment = open_segment(folder.path());
    wait_until("the batch is marked", || frames(&segment).len() == 2);
    assert!((32 << 10..128 << 10).contains(&length(&segment)), "some zeros lie ahead");
    store.close().unwrap();
    open(folder.path(), one_segment()).close().unwrap();
    assert_eq!(frames(&segment).len(), 2);
    assert_eq!(length(&segment), frames(&segment)[1] + FRAME_HEADER_BYTES);
}

#[test]
fn zeros_are_never_written_over_a_batch() {
    let folder = TempDir::new().unwrap();
    let options = || EmbeddedOptions { segment_bytes: 4 << 20, ..small() };
    let store = open(folder.path(), options());
    let part = |position: u64| vec![position as u8 | 1; (position as usize * 7919) % 150_000];
    for position in 1..=200 {
        store.append(position - 1, &[Entry { line: vec![], parts: vec![part(position)] }], Space::Ordinary).unwrap();
    }
    drop(store);
    let store = open(folder.path(), options());
    (1..=200).for_each(|position| assert!(store.part(id(position, 0)) == Ok(Part::Stored(part(position)))));
}

#[test]
fn closed_segments_get_event_files_while_the_store_runs() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), EmbeddedOptions { segment_bytes: 1, ..small() });
    (0..80).for_each(|_| append(&store, 2));
    wait_until("every closed segment is copied", || files(folder.path(), ".events").len() == 79);
    assert_holds(&store, 160);
    store.scrub().unwrap();

    #[cfg(target_os = "linux")]
    {
        let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let open_files = targets.filter(|target| target.starts_with(folder.path())).count();
        assert!((1..70).contains(&open_files), "{open_files} files are open");
    }
}

#[test]
fn erased_parts_and_replaced_keys_are_in_no_file() {
    let folder = closed_log(small(), 20);
    let store = open(folder.path(), small());
    store.put_keys(&[(KeyId([1; 16]), b"<old wrapping>".to_vec())]).unwrap();
    let on_disk = |text| is_on_disk(folder.path(), text);
    let doomed = ["<body of 1>", "<body of 80>", "<old wrapping>"];
    assert!(doomed.into_iter().all(on_disk));

    store.erase(&[id(1, 1), id(80, 1)]).unwrap();
    store.put_keys(&[(KeyId([1; 16]), b"<new wrapping>".to_vec())]).unwrap();
    assert!(!doomed.into_iter().any(on_disk));
}
