//! Torn tails, and other things that a crash leaves.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hookledger_store::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use crate::support::*;

/// Cuts the open segment and checks that exactly the batches wholly before the cut are left.
fn check_cut(batches: &[u64], options: fn() -> EmbeddedOptions, zero: bool, choose: impl Fn(u64) -> u64) {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), options());
    batches.iter().for_each(|&count| append(&store, count));
    store.close().unwrap();

    let segment = open_segment(folder.path());
    let whole = fs::read(&segment).unwrap();
    let cut = FILE_HEADER_BYTES + choose(whole.len() as u64 - FILE_HEADER_BYTES);
    let mut left = whole[..cut as usize].to_vec();
    if zero {
        left.resize(whole.len() + 1000, 0);
    }
    let starts = frames(&segment);
    fs::write(&segment, &left).unwrap();

    // Each frame's header holds its first position, and the file ends with a mark.
    let intact = |end: usize| left.get(..end) == Some(&whole[..end]);
    let last_start = starts.into_iter().map(|start| start as usize).rfind(|&start| intact(start)).unwrap();
    let head = u64::from_le_bytes(whole[last_start + 4..][..8].try_into().unwrap()) - 1;
    let torn = if intact(whole.len()) { &[] } else { &left[last_start..] };
    let torn = &torn[..torn.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1)];

    let (store, recovery) = EmbeddedStore::open(folder.path(), options()).unwrap();
    assert!((0..=batches.len()).any(|count| batches[..count].iter().sum::<u64>() == head));
    assert_holds(&store, head);
    let saved = recovery.torn_tail.map(|tail| (tail.bytes, fs::read(tail.saved_as).unwrap()));
    assert_eq!(saved, (!torn.is_empty()).then(|| (torn.len() as u64, torn.to_vec())));

    append(&store, 2);
    drop(store);
    assert_holds(&open(folder.path(), options()), head + 2);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_log_cut_at_any_byte_keeps_a_prefix_of_whole_batches(
        batches in prop::collection::vec(1..6u64, 1..10),
        many_segments: bool,
        zero: bool,
        cut: Index,
    ) {
        let options = if many_segments { small } else { one_segment };
        check_cut(&batches, options, zero, |length| cut.index(length as usize) as u64);
    }
}

#[test]
fn cuts_at_the_edges_of_frames_recover() {
    for zero in [false, true] {
        for from_start in [0, 1, FRAME_HEADER_BYTES - 1, FRAME_HEADER_BYTES] {
            check_cut(&[2, 2], one_segment, zero, |_| from_start);
        }
        for from_end in [0, 1, FRAME_HEADER_BYTES - 1, FRAME_HEADER_BYTES, FRAME_HEADER_BYTES + 1] {
            check_cut(&[2, 2], one_segment, zero, |length| length - from_end);
        }
    }
}

/// Two batches of four, as a crash right after the second leaves them.
fn unmarked_log() -> TempDir {
    let folder = closed_log(one_segment(), 2);
    let segment = open_segment(folder.path());
    truncate(&segment, length(&segment) - FRAME_HEADER_BYTES);
    folder
}

#[test]
fn a_bad_part_in_an_unproven_last_batch_tears_the_batch() {
    let folder = unmarked_log();
    let segment = open_segment(folder.path());
    flip(&segment, find(&segment, b"<body of 7>").unwrap());
    let (store, recovery) = EmbeddedStore::open(folder.path(), one_segment()).unwrap();
    assert_holds(&store, 4);
    assert!(find(&recovery.torn_tail.unwrap().saved_as, b"<body of 8>").is_some());
}

#[test]
fn a_last_batch_whose_start_never_reached_the_disk_is_torn() {
    let folder = unmarked_log();
    let segment = open_segment(folder.path());
    overwrite(&segment, frames(&segment).pop().unwrap(), &[0; 64]);
    let (store, recovery) = EmbeddedStore::open(folder.path(), one_segment()).unwrap();
    assert!(recovery.torn_tail.is_some());
    assert_holds(&store, 4);
}

#[test]
fn recovery_proves_the_last_batch() {
    let folder = unmarked_log();
    drop(open(folder.path(), one_segment()));
    let segment = open_segment(folder.path());
    flip(&segment, find(&segment, b"<body of 7>").unwrap());
    assert_holds_except(&open(folder.path(), one_segment()), 8, &[id(7, 1)]);
}

#[test]
fn erasing_in_the_last_batch_proves_it_first() {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), one_segment());
    append(&store, 2);
    store.erase(&[id(1, 1)]).unwrap();
    drop(store);
    let segment = open_segment(folder.path());
    flip(&segment, find(&segment, b"<body of 2>").unwrap());
    assert_holds_except(&open(folder.path(), one_segment()), 2, &[id(1, 1), id(2, 1)]);
}

#[test]
fn frames_inside_a_torn_payload_are_not_taken_for_later_batches() {
    let folder = closed_log(one_segment(), 2);
    let segment = open_segment(folder.path());
    let copy_of_the_log = fs::read(&segment).unwrap();
    let end = length(&segment);
    let store = open(folder.path(), one_segment());
    store.append(8, &[Entry { line: vec![], parts: vec![copy_of_the_log.repeat(1000)] }], Space::Ordinary).unwrap();
    store.close().unwrap();
    truncate(&segment, length(&segment) - 100);
    flip(&segment, end);
    let torn = fs::read(&segment).unwrap().split_off(end as usize);

    let (store, recovery) = EmbeddedStore::open(folder.path(), one_segment()).unwrap();
    assert_holds(&store, 8);
    let saved = fs::read(recovery.torn_tail.unwrap().saved_as).unwrap();
    assert!(torn.strip_prefix(saved.as_slice()).unwrap().iter().all(|&byte| byte == 0));
}

#[test]
fn a_blank_manifest_begins_a_log_anew_only_where_there_is_nothing_to_lose() {
    let [empty, used] = [0, 1].map(|batches| closed_log(small(), batches));
    for folder in [&empty, &used] {
        overwrite(&folder.path().join("manifest"), 0, &[0; FILE_HEADER_BYTES as usize]);
    }
    append(&open(empty.path(), small()), 1);
    assert!(matches!(refusal(used.path(), small()), StoreError::Damaged { file, .. } if file.ends_with("manifest")));
}

#[test]
fn a_start_writes_and_syncs_the_headers_that_may_only_be_in_the_cache() {
    let (folder, changes) = (closed_log(small(), 1), Arc::new(Mutex::new(Vec::new())));
    let noted = changes.clone();
    let hook: FaultHook = Arc::new(move |operation, path: &Path| {
        noted.lock().unwrap().push((operation, path.to_owned()));
        Ok(())
    });
    drop(open(folder.path(), EmbeddedOptions { fault_hook: Some(hook), ..small() }));
    let changes = changes.lock().unwrap();
    for name in ["manifest", "data-keys"] {
        let own: Vec<_> = changes.iter().filter(|(_, path)| path.ends_with(name)).map(|(own, _)| *own).collect();
        assert_eq!(own, [Operation::Write, Operation::Sync], "{name}");
    }
}
