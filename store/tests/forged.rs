//! Files whose checksums hold and whose numbers are wrong. `verify` is given other people's backups, so these must read
//! as damage, and never panic, loop or take the memory that they claim.

use std::fs;
use std::ops::Range;
use std::path::Path;

use hookledger_store::*;

use crate::support::*;

const HEADER: Range<usize> = 0..FILE_HEADER_BYTES as usize;
/// The first of the header's four fields.
const FIELDS: usize = 20;
const FAR: [u64; 2] = [1 << 50, u64::MAX];

fn number(path: &Path, offset: usize) -> u64 {
    u64::from_le_bytes(*fs::read(path).unwrap()[offset..].first_chunk().unwrap())
}

fn read_all(folder: &Path) -> Result<(), StoreError> {
    let log = EmbeddedSnapshot::open_stopped(folder)?;
    for position in 1..=log.head()?.min(100) {
        log.read(position - 1, 1)?;
        log.part(id(position, 0))?;
    }
    [0, u64::MAX].into_iter().try_for_each(|below| log.checkpoints(below, 9).map(drop))
}

/// Writes `bytes` at `offset` within a structure that belongs at `place`, and mends the checksum that ends it.
#[track_caller]
fn assert_damage(path: &Path, structure: Range<usize>, place: u64, offset: usize, bytes: &[u8]) {
    let (folder, whole) = (path.parent().unwrap(), fs::read(path).unwrap());
    let forge = |bytes: &[u8]| {
        let mut forged = whole.clone();
        let (content, checksum) = forged[structure.clone()].split_last_chunk_mut().unwrap();
        content[offset..][..bytes.len()].copy_from_slice(bytes);
        *checksum = crc32fast::hash(&[&place.to_le_bytes(), &*content].concat()).to_le_bytes();
        forged
    };
    assert!(forge(&[]) == whole, "that is not a structure and its place");
    fs::write(path, forge(bytes)).unwrap();
    let outcome = read_all(folder);
    assert!(matches!(outcome, Err(StoreError::Damaged { .. } | StoreError::DamagedPart(_))), "{offset}: {outcome:?}");
    fs::write(path, whole).unwrap();
    assert_eq!(read_all(folder), Ok(()));
}

#[test]
fn a_header_cannot_claim_what_its_file_does_not_have() {
    let folder = closed_log(small(), 10);
    open(folder.path(), small()).erase(&parts_at(1..=20)).unwrap();
    for (suffix, fields) in [("manifest", 0..1), ("data-keys", 0..1), (".events", 0..4), (".parts", 2..4)] {
        let path = files(folder.path(), suffix).remove(0);
        for (field, value) in fields.flat_map(|field| [0, FAR[0], FAR[1]].map(|value| (field, value))) {
            assert_damage(&path, HEADER, 0, FIELDS + 8 * field, &value.to_le_bytes());
        }
    }
}

#[test]
fn an_index_must_list_each_event_of_its_file() {
    let folder = closed_log(small(), 10);
    let path = files(folder.path(), ".events").remove(0);
    let index = number(&path, FIELDS + 16) as usize..length(&path) as usize;
    for first in [0, 2, FAR[0], FAR[1]] {
        assert_damage(&path, index.clone(), 1, 8, &first.to_le_bytes());
    }
    assert_damage(&path, index, 1, 16, &u32::MAX.to_le_bytes());
}

#[test]
fn a_block_must_be_what_its_frame_says() {
    let folder = closed_log(one_segment(), 1);
    let path = open_segment(folder.path());
    let frame = HEADER.end..HEADER.end + FRAME_HEADER_BYTES as usize;
    let (place, block_bytes) = (number(&path, 12) ^ FILE_HEADER_BYTES, number(&path, frame.start + 16) as u32);
    assert_damage(&path, frame.clone(), place, 20, &u64::MAX.to_le_bytes());
    assert_damage(&path, frame.end..frame.end + block_bytes as usize, 1, 0, &u32::MAX.to_le_bytes());

    // The mark agrees with the wrong count, so that only the block gives it away.
    let mark = *frames(&path).last().unwrap() as usize;
    let mut bytes = fs::read(&path).unwrap();
    for (start, offset, value) in [(frame.start, 12, 5), (mark, 4, 6)] {
        bytes[start + offset] = value;
        let place = number(&path, 12) ^ start as u64;
        let checksum = crc32fast::hash(&[&place.to_le_bytes(), &bytes[start..start + 28]].concat());
        bytes[start + 28..start + 32].copy_from_slice(&checksum.to_le_bytes());
    }
    fs::write(&path, bytes).unwrap();
    let log = EmbeddedSnapshot::open_stopped(folder.path()).unwrap();
    assert_eq!(log.head(), Ok(5));
    assert!(matches!(log.part(id(5, 0)), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_checkpoint_must_lead_back_and_end_within_its_file() {
    let folder = closed_log(one_segment(), 1);
    open(folder.path(), one_segment()).add_checkpoint(&checkpoint(1)).unwrap();
    let (path, link) = (folder.path().join("checkpoints"), HEADER.end..HEADER.end + 36);
    for (offset, value) in [(8, FILE_HEADER_BYTES), (16, FILE_HEADER_BYTES), (24, FAR[0]), (24, FAR[1])] {
        assert_damage(&path, link.clone(), FILE_HEADER_BYTES, offset, &value.to_le_bytes());
    }
}
