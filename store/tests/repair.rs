//! Making a damaged log whole again.

use std::fs;
use std::path::Path;

use hookledger_store::*;

use crate::support::*;

const STAND_IN: &[u8] = b"lost";

fn try_repair(folder: &Path, options: EmbeddedOptions, reached: u64) -> Result<(), StoreError> {
    let (store, _) =
        EmbeddedStore::repair(folder, options, &RepairOptions { reached, stand_in: &|_| Ok(STAND_IN.into()) })?;
    store.end_repair()?;
    store.close()
}

/// Repairs the log, checks that it works, and returns its head and the positions of the events lost.
fn repair(folder: &Path, reached: u64) -> (u64, Vec<u64>) {
    try_repair(folder, small(), reached).unwrap();
    let store = open(folder, small());
    let head = store.head().unwrap();
    let records = store.read(0, usize::MAX).unwrap();
    assert_eq!(records.len() as u64, head);
    let (lost, kept): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.line == STAND_IN);
    for Record { position, line } in kept {
        assert_eq!(line, entry(position).line);
        for (id, bytes) in parts_at([position]).into_iter().zip(entry(position).parts) {
            assert!([Ok(Part::Stored(bytes)), Err(StoreError::DamagedPart(id))].contains(&store.part(id)));
        }
    }
    append(&store, 2);
    store.scrub().unwrap();
    store.close().unwrap();
    (head, lost.iter().map(|record| record.position).collect())
}

#[test]
fn a_sound_log_is_left_as_it_is() {
    let folder = closed_log(small(), 20);
    let before = contents(folder.path());
    try_repair(folder.path(), small(), 80).unwrap();
    assert!(contents(folder.path()) == before);
}

#[test]
fn a_damaged_batch_costs_only_its_events_and_the_file_is_kept() {
    for offset in [0, FRAME_HEADER_BYTES + 5] {
        let folder = closed_log(one_segment(), 3);
        let segment = open_segment(folder.path());
        flip(
            &segment,
            frames(&segment).into_iter().rfind(|&at| at < find(&segment, b"<body of 5>").unwrap()).unwrap() + offset,
        );
        let damaged = fs::read(&segment).unwrap();
        assert_eq!(repair(folder.path(), 0), (12, vec![5, 6, 7, 8]));
        assert!(fs::read(&files(folder.path(), ".damaged")[0]).unwrap() == damaged);

        let store = open(folder.path(), small());
        assert_eq!(store.part(id(10, 0)), Ok(Part::Stored(entry(10).parts.remove(0))));
        store.erase(&[id(10, 1)]).unwrap();
        assert!(!is_on_disk(folder.path(), "<body of 10>") && !is_on_disk(folder.path(), "<body of 5>"));
    }
}

#[test]
fn any_one_file_may_be_damaged_or_lost() {
    let count = files(closed_log(small(), 20).path(), "").len();
    let harms: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| flip(path, 20),
        |path| flip(path, length(path) * 2 / 3),
        |path| truncate(path, length(path) / 2),
    ];
    for (index, harm) in (0..count).flat_map(|index| harms.map(|harm| (index, harm))) {
        let folder = closed_log(small(), 20);
        let (path, newest) = (files(folder.path(), "").remove(index), open_segment(folder.path()));
        harm(&path);
        let (head, lost) = repair(folder.path(), 80);
        assert_eq!(head, if lost.is_empty() { 80 } else { 80.max(lost[lost.len() - 1]) });
        // A closed segment's events are in two files.
        assert!(lost.iter().all(|&position| path == newest && position >= first_of(&newest)), "{path:?}: {lost:?}");
    }
}

#[test]
fn a_lost_stretch_keeps_its_positions_and_what_follows_it() {
    let folder = closed_log(small(), 20);
    let segments = files(folder.path(), ".segment");
    fs::remove_file(&segments[1]).unwrap();
    fs::remove_file(segments[1].with_extension("events")).unwrap();
    assert_eq!(repair(folder.path(), 0), (80, (first_of(&segments[1])..first_of(&segments[2])).collect()));
}

#[test]
fn a_lost_end_shows_even_when_nothing_says_how_long_it_was() {
    let folder = closed_log(small(), 20);
    let newest = open_segment(folder.path());
    fs::remove_file(&newest).unwrap();
    assert_eq!(repair(folder.path(), 0), (first_of(&newest), vec![first_of(&newest)]));
}

#[test]
fn positions_that_a_checkpoint_covers_are_not_given_out_again() {
    let folder = closed_log(one_segment(), 1);
    let segment = open_segment(folder.path());
    let shorter = fs::read(&segment).unwrap();
    let store = open(folder.path(), one_segment());
    append(&store, 2);
    [4, 6].into_iter().for_each(|size| store.add_checkpoint(&checkpoint(size)).unwrap());
    drop(store);
    fs::write(&segment, shorter).unwrap();
    assert_eq!(repair(folder.path(), 0), (7, vec![5, 6, 7]));

    let store = open(folder.path(), small());
    store.set_checkpoints_aside(5).unwrap();
    store.add_checkpoint(&checkpoint(5)).unwrap();
    assert_eq!(store.checkpoints(u64::MAX, 9).unwrap(), [checkpoint(5), checkpoint(4)]);
    assert!(is_on_disk(folder.path(), "<note of 6>"));
    drop(store);
    assert!(refusal(folder.path(), small()).to_string().contains("has not been finished"));
}

#[test]
fn a_damaged_data_key_costs_only_itself() {
    let folder = closed_log(small(), 1);
    let keys = [1, 2, 3].map(|byte| (KeyId([byte; 16]), format!("<key {byte}>").into_bytes()));
    open(folder.path(), small()).put_keys(&keys).unwrap();
    let file = folder.path().join("data-keys");
    flip(&file, find(&file, b"<key 2>").unwrap() - 8);
    repair(folder.path(), 0);
    assert_eq!(open(folder.path(), small()).key_ids().unwrap(), [keys[0].0, keys[2].0]);
}

#[test]
fn a_repair_may_be_interrupted_at_any_point() {
    for allowed in 0.. {
        let folder = closed_log(one_segment(), 3);
        let segment = open_segment(folder.path());
        flip(&segment, FILE_HEADER_BYTES);
        let (hook, has_crashed) = crash_after(allowed);
        _ = try_repair(folder.path(), EmbeddedOptions { fault_hook: Some(hook), ..small() }, 0);
        assert_eq!(repair(folder.path(), 0), (12, vec![1, 2, 3, 4]));
        if !has_crashed() {
            break;
        }
    }
}
