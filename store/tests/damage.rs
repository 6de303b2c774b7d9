//! Faults in what was already durable.

use std::fs;
use std::path::Path;

use hookledger_store::*;

use crate::support::*;

fn assert_names(error: &StoreError, path: &Path) {
    assert!(matches!(error, StoreError::Damaged { file, .. } if file == path), "{error} should name {path:?}");
    assert!(error.to_string().contains(path.to_str().unwrap()));
}

#[test]
fn any_flipped_byte_before_the_last_mark_stops_the_start_or_costs_one_part() {
    let folder = closed_log(one_segment(), 2);
    let segment = open_segment(folder.path());
    let whole = fs::read(&segment).unwrap();
    let (mut refused, mut parts_lost) = (0, 0usize);
    for offset in FILE_HEADER_BYTES..length(&segment) - FRAME_HEADER_BYTES {
        flip(&segment, offset);
        let damaged = fs::read(&segment).unwrap();
        match EmbeddedStore::open(folder.path(), one_segment()) {
            Err(error) => {
                assert_names(&error, &segment);
                refused += 1;
            }
            Ok((store, recovery)) => {
                assert_eq!(recovery.torn_tail, None);
                let ids = (1..=8).flat_map(|position| [id(position, 0), id(position, 1)]);
                let lost: Vec<_> = ids.filter(|&id| store.part(id) == Err(StoreError::DamagedPart(id))).collect();
                assert_eq!(lost.len(), 1);
                assert_holds_except(&store, 8, &lost);
                parts_lost += 1;
            }
        }
        assert!(fs::read(&segment).unwrap() == damaged, "nothing is cut");
        overwrite(&segment, 0, &whole);
    }
    assert!(refused > 2 * FRAME_HEADER_BYTES);
    assert_eq!(parts_lost, (1..=8).flat_map(|position| entry(position).parts).map(|part| part.len() + 5).sum());
}

#[test]
fn any_flipped_byte_of_an_event_file_or_the_data_keys_stops_the_start() {
    let folder = closed_log(small(), 10);
    open(folder.path(), small()).put_keys(&[(KeyId([1; 16]), b"wrapped".to_vec())]).unwrap();
    for path in [files(folder.path(), ".events").remove(0), folder.path().join("data-keys")] {
        // Bytes 8 to 11 are the format, and only a repair reads an event file's frame headers.
        let is_read =
            |offset: &u64| !frames(&path).iter().any(|&start| (start..start + FRAME_HEADER_BYTES).contains(offset));
        for offset in (0..8).chain(12..length(&path)).filter(is_read) {
            flip(&path, offset);
            assert_names(&refusal(folder.path(), small()), &path);
            flip(&path, offset);
        }
    }
    assert_holds(&open(folder.path(), small()), 40);
}

#[test]
fn a_missing_file_stops_the_start_or_costs_its_parts() {
    let folder = closed_log(small(), 20);
    let newest_events = files(folder.path(), ".events").pop().unwrap();
    assert!(files(folder.path(), ".events").len() >= 3);
    for path in files(folder.path(), "") {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        assert!(EmbeddedStore::exists(folder.path()));
        if path == newest_events || path.ends_with("reserve") {
            // These are made again from what is left.
            let store = open(folder.path(), small());
            assert_holds(&store, 80);
            store.close().unwrap();
            assert!(fs::read(&path).unwrap() == bytes);
        } else if path.extension().is_some_and(|suffix| suffix == "segment") && path.with_extension("events").exists() {
            // It held only parts.
            let store = open(folder.path(), small());
            let lost = parts_at(first_of(&path)..80)[0];
            assert_eq!(store.part(lost), Err(StoreError::DamagedPart(lost)));
            assert_eq!(store.read(0, 100).unwrap().len(), 80);
            fs::write(&path, bytes).unwrap();
            assert_holds(&store, 80);
        } else {
            assert_names(&refusal(folder.path(), small()), &path);
            fs::write(&path, bytes).unwrap();
        }
    }
}

#[test]
fn a_segment_missing_with_its_event_file_stops_the_start() {
    for index in 0..3 {
        let folder = closed_log(small(), 20);
        let segment = files(folder.path(), ".segment").remove(index);
        fs::remove_file(segment.with_extension("events")).unwrap();
        fs::remove_file(&segment).unwrap();
        assert_names(&refusal(folder.path(), small()), &segment);
    }
}

#[test]
fn a_file_cut_short_stops_the_start() {
    let options = || EmbeddedOptions { verify_bytes: 0, ..small() };
    let folder = closed_log(small(), 20);
    let events = files(folder.path(), ".events").remove(0);
    let cuts = [(length(&events) - 1, events), (0, open_segment(folder.path())), (55, folder.path().join("manifest"))];
    for (cut, path) in cuts {
        let bytes = fs::read(&path).unwrap();
        truncate(&path, cut);
        assert_names(&refusal(folder.path(), options()), &path);
        fs::write(&path, bytes).unwrap();
    }
}

#[test]
fn a_file_from_another_log_stops_the_start() {
    let other = closed_log(small(), 20);
    for suffix in [".events", ".segment", "data-keys", "checkpoints"] {
        let folder = closed_log(small(), 20);
        let path = files(folder.path(), suffix).pop().unwrap();
        fs::copy(files(other.path(), suffix).pop().unwrap(), &path).unwrap();
        assert_names(&refusal(folder.path(), small()), &path);
    }
}

#[test]
fn a_newer_format_stops_the_start() {
    for suffix in [".events", ".segment", "data-keys", "checkpoints", "manifest"] {
        let folder = closed_log(small(), 10);
        let file = files(folder.path(), suffix).pop().unwrap();
        overwrite(&file, 8, &2u32.to_le_bytes());
        assert_eq!(refusal(folder.path(), small()), StoreError::NewerFormat { file, found: 2, supported: 1 });
    }
}

#[test]
fn a_bad_last_batch_of_a_closed_segment_is_damage_until_it_has_an_event_file() {
    let folder = closed_log(small(), 10);
    let events = files(folder.path(), ".events").pop().unwrap();
    let segment = events.with_extension("segment");
    let last_batch = frames(&segment).into_iter().rfind(|&start| start + 2 * FRAME_HEADER_BYTES < length(&segment));
    flip(&segment, last_batch.unwrap() + FRAME_HEADER_BYTES);
    assert_holds(&open(folder.path(), small()), 40);
    fs::remove_file(events).unwrap();
    assert_names(&refusal(folder.path(), small()), &segment);
}

#[test]
fn damage_past_the_budget_of_a_start_is_found_by_reading_and_by_a_scrub() {
    let folder = closed_log(small(), 20);
    let events = files(folder.path(), ".events");
    let all_bytes: u64 = events.iter().map(|path| length(path)).sum();
    flip(&events[0], FILE_HEADER_BYTES + FRAME_HEADER_BYTES + 10);
    assert_names(&refusal(folder.path(), EmbeddedOptions { verify_bytes: all_bytes, ..small() }), &events[0]);

    let store = open(folder.path(), EmbeddedOptions { verify_bytes: all_bytes - 1, ..small() });
    assert_names(&store.read(0, 1).unwrap_err(), &events[0]);
    assert_names(&store.part(id(1, 0)).unwrap_err(), &events[0]);
    assert_names(&store.scrub().unwrap_err(), &events[0]);
    assert_eq!(store.read(70, 100).unwrap().len(), 10);
}

#[test]
fn a_scrub_finds_damage_in_the_open_segment() {
    let folder = closed_log(one_segment(), 2);
    let store = open(folder.path(), one_segment());
    store.scrub().unwrap();
    let segment = open_segment(folder.path());
    flip(&segment, FILE_HEADER_BYTES + FRAME_HEADER_BYTES);
    assert_names(&store.scrub().unwrap_err(), &segment);
}

#[test]
fn a_damaged_part_in_a_closed_segment_affects_only_itself_and_can_be_erased() {
    let folder = closed_log(small(), 20);
    let segment = files(folder.path(), ".segment").remove(0);
    flip(&segment, find(&segment, b"<body of 2>").unwrap());
    let store = open(folder.path(), small());
    assert_eq!(store.part(id(2, 1)), Err(StoreError::DamagedPart(id(2, 1))));
    assert_holds_except(&store, 80, &[id(2, 1)]);
    store.erase(&[id(2, 1)]).unwrap();
    assert_eq!(store.part(id(2, 1)), Ok(Part::Erased));
}
