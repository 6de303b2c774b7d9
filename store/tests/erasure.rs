//! Erasure, and the space that it gives back.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use hookledger_store::*;
use tempfile::TempDir;

use crate::support::*;

const PAYLOAD_BYTES: u64 = 16 << 10;

fn payload(position: u64) -> Vec<u8> {
    position.to_le_bytes().repeat(PAYLOAD_BYTES as usize / 8)
}

fn add_payload(store: &EmbeddedStore, position: u64) {
    store.append(position - 1, &[Entry { line: vec![], parts: vec![payload(position)] }], Space::Ordinary).unwrap();
}

fn bytes_in(folder: &Path, suffixes: &[&str]) -> u64 {
    suffixes.iter().flat_map(|suffix| files(folder, suffix)).map(|path| length(&path)).sum()
}

#[test]
fn a_segment_goes_when_its_parts_are_erased_and_shrinks_to_those_that_stay() {
    let folder = closed_log(small(), 20);
    let segments = files(folder.path(), ".segment");
    let store = open(folder.path(), small());
    let mut erased = parts_at(1..first_of(&segments[2]));
    erased.retain(|part| *part != id(2, 1));
    erased.chunks(3).for_each(|some| store.erase(some).unwrap());

    assert_eq!(files(folder.path(), ".segment"), segments[2..]);
    let [first, second] = <[_; 2]>::try_from(files(folder.path(), ".parts")).unwrap().map(|path| length(&path));
    assert!(first < 200 && second < 64, "{first} and {second} bytes are left");
    let check = |store: &EmbeddedStore| {
        assert_holds_except(store, 80, &erased);
        assert!(store.parts(&erased).into_iter().all(|part| part == Ok(Part::Erased)));
        assert_eq!(store.part(id(3, 0)), Ok(Part::Missing));
    };
    check(&store);
    drop(store);
    check(&open(folder.path(), small()));
}

#[test]
fn the_open_segment_is_closed_once_that_gives_enough_back() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), one_segment());
    (1..=17).for_each(|position| add_payload(&store, position));
    (1..=15).for_each(|position| store.erase(&[id(position, 0)]).unwrap());
    assert_eq!(files(folder.path(), ".events").len(), 0);
    store.erase(&[id(16, 0)]).unwrap();
    assert!(bytes_in(folder.path(), &[".segment", ".parts"]) < PAYLOAD_BYTES + 1000);

    add_payload(&store, 18);
    store.close().unwrap();
    let store = open(folder.path(), one_segment());
    let expected = [Part::Erased, Part::Stored(payload(17)), Part::Stored(payload(18))];
    assert_eq!(store.parts(&[id(16, 0), id(17, 0), id(18, 0)]), expected.map(Ok));
}

#[test]
fn disk_use_levels_off_while_appends_and_reads_go_on() {
    const KEPT: u64 = 20;
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), EmbeddedOptions { segment_bytes: 400 << 10, ..small() });
    let erased_through = AtomicU64::new(0);
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            for position in 1..=300 {
                add_payload(&store, position);
                if position > KEPT {
                    store.erase(&[id(position - KEPT, 0)]).unwrap();
                    erased_through.store(position - KEPT, Ordering::SeqCst);
                }
                assert!(bytes_in(folder.path(), &[".segment", ".parts"]) < 4 * KEPT * PAYLOAD_BYTES);
            }
        });
        while !worker.is_finished() {
            let erased = erased_through.load(Ordering::SeqCst);
            let ids: Vec<_> = (erased.max(1)..=store.head().unwrap()).map(|position| id(position, 0)).collect();
            for (id, part) in ids.iter().zip(store.parts(&ids)) {
                match part.unwrap() {
                    Part::Stored(bytes) => assert!(id.position > erased && bytes == payload(id.position)),
                    gone => assert!(gone == Part::Erased && id.position <= erased_through.load(Ordering::SeqCst) + 1),
                }
            }
        }
    });
}

#[test]
fn after_a_crash_at_any_point_a_repeated_erasure_leaves_the_bytes_in_no_file() {
    let (early, late) = (parts_at([1, 2, 4, 5, 7, 8, 10, 11, 13, 14]), parts_at([16, 17, 40]));
    for allowed in 0.. {
        let folder = closed_log(small(), 10);
        let (hook, has_crashed) = crash_after(allowed);
        if let Ok((store, _)) =
            EmbeddedStore::open(folder.path(), EmbeddedOptions { fault_hook: Some(hook), ..small() })
        {
            _ = store.erase(&early).and_then(|()| store.erase(&late));
        }
        let all = [early.as_slice(), &late].concat();
        let store = open(folder.path(), small());
        assert!(store.parts(&all).iter().all(Result::is_ok), "an interrupted erasure is no damage");
        store.erase(&all).unwrap();
        assert_holds_except(&store, 40, &all);
        assert!(!all.iter().any(|id| is_on_disk(folder.path(), &format!(" of {}>", id.position))));
        if !has_crashed() {
            assert!(!files(folder.path(), ".parts").is_empty());
            break;
        }
    }
}

#[test]
fn a_torn_tail_goes_with_the_first_erasure() {
    let folder = closed_log(one_segment(), 2);
    let segment = open_segment(folder.path());
    truncate(&segment, length(&segment) - FRAME_HEADER_BYTES - 1);
    drop(EmbeddedStore::open(folder.path(), one_segment()).unwrap());
    let store = open(folder.path(), one_segment());
    store.erase(&[id(3, 0)]).unwrap();
    assert!(is_on_disk(folder.path(), "<body of 7>"));
    store.erase(&[id(1, 0)]).unwrap();
    assert!(!is_on_disk(folder.path(), "<body of 7>"));
}

#[test]
fn lost_and_damaged_parts_never_come_to_read_as_erased() {
    let folder = closed_log(small(), 20);
    let segments = files(folder.path(), ".segment");
    flip(&segments[0], find(&segments[0], b"<body of 2>").unwrap());
    fs::remove_file(&segments[1]).unwrap();
    let lost = [id(2, 1), parts_at(first_of(&segments[1])..80)[0]];
    let store = open(folder.path(), small());
    let others: Vec<_> = parts_at(1..=80).into_iter().filter(|id| !lost.contains(id)).collect();
    store.erase(&others).unwrap();
    assert!(!segments[0].exists());
    assert_eq!(store.parts(&lost), lost.map(|id| Err(StoreError::DamagedPart(id))));
}
