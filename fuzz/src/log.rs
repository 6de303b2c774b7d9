//! The embedded log. An input is the number of one of a small log's files, and the bytes to put in its place.

use std::cell::Cell;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use hookledger_store::*;

use crate::Seeds;

/// Where a file's header has the log's random id. It is blanked, so that inputs hold from one run to the next.
const LOG_ID: Range<usize> = 12..20;
/// The log is shorter, but a file may claim billions.
const MOST_EVENTS: u64 = 40;

/// In memory where there is such a folder, since every input writes and syncs it all.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let base = Some(PathBuf::from("/dev/shm")).filter(|folder| folder.is_dir()).unwrap_or_else(env::temp_dir);
    base.join(format!("hookledger-fuzz-{}", std::process::id()))
});

/// Segments, event files, a part file, data keys, checkpoints and the manifest.
static FILES: LazyLock<Vec<(OsString, Vec<u8>)>> = LazyLock::new(|| {
    // A run that crashed may have had this process's number.
    _ = fs::remove_dir_all(&*FOLDER);
    let open = || EmbeddedStore::open(&FOLDER, options()).unwrap().0;
    let store = open();
    for head in (0..10).step_by(2) {
        store.append(head, &[entry(0), entry(2)], Space::Ordinary).unwrap();
        store.add_checkpoint(&StoredCheckpoint { size: head + 2, note: b"note".into() }).unwrap();
        store.add_key(KeyId([head as u8; 16]), b"wrapped").unwrap();
    }
    store.close().unwrap();
    let store = open();
    store.erase(&[(2, 0), (2, 1), (4, 0), (6, 1)].map(|(position, slot)| PartId { position, slot })).unwrap();
    store.close().unwrap();

    let mut files = Vec::new();
    for file in fs::read_dir(&*FOLDER).unwrap().map(Result::unwrap) {
        let mut bytes = fs::read(file.path()).unwrap();
        if let Some(id) = bytes.get_mut(LOG_ID) {
            id.fill(0);
            files.push((file.file_name(), bytes));
        }
    }
    fs::remove_dir_all(&*FOLDER).unwrap();
    files.sort();
    files
});

fn options() -> EmbeddedOptions {
    EmbeddedOptions { segment_bytes: 256, reserve_bytes: 0, ..EmbeddedOptions::default() }
}

fn entry(parts: usize) -> Entry {
    Entry { line: format!("{parts} parts").into(), parts: vec![b"sealed".into(); parts] }
}

pub fn seeds() -> Seeds {
    (0..).zip(&*FILES).map(|(number, (_, bytes))| [&[number], &bytes[..]].concat()).collect()
}

fn with_log(input: &[u8], check: impl FnOnce()) {
    let Some((chosen, changed)) = input.split_first().filter(|(chosen, _)| usize::from(**chosen) < FILES.len()) else {
        return;
    };
    fs::create_dir(&*FOLDER).unwrap();
    for (number, (name, bytes)) in (0..).zip(&*FILES) {
        fs::write(FOLDER.join(name), if number == *chosen { changed } else { bytes }).unwrap();
    }
    check();
    fs::remove_dir_all(&*FOLDER).unwrap();
}

fn part_ids() -> Vec<PartId> {
    (1..=12).flat_map(|position| (0..3).map(move |slot| PartId { position, slot })).collect()
}

/// Each way of reading gives the same answer, or an error.
fn read_all(store: &dyn Store) {
    let (head, together) = (store.head().unwrap(), store.read(0, MOST_EVENTS as usize).unwrap_or_default());
    for after in (0..head.min(12)).chain(head.checked_sub(1)) {
        if let Ok(alone) = store.read(after, 1) {
            assert_eq!(alone.iter().map(|record| record.position).collect::<Vec<_>>(), [after + 1]);
            assert!(together.get(after as usize).is_none_or(|record| *record == alone[0]));
        }
    }
    for (id, together) in part_ids().into_iter().zip(store.parts(&part_ids())) {
        if let (Ok(alone), Ok(together)) = (store.part(id), together) {
            assert_eq!(alone, together);
        }
    }
    for below in [0, 5, u64::MAX] {
        assert!(store.checkpoints(below, 100).iter().flatten().all(|checkpoint| checkpoint.size < below));
    }
    assert!(store.key_ids().unwrap().into_iter().all(|id| store.key(id).unwrap().is_some()));
}

/// As `verify`, `backup` and `export` read a log.
pub fn check_reading(input: &[u8]) {
    with_log(input, || EmbeddedSnapshot::open_stopped(&FOLDER).iter().for_each(|snapshot| read_all(snapshot)));
}

/// A start, or else a repair. The log that either opens takes more events, and gives them back.
pub fn check_changing(input: &[u8]) {
    let stand_ins = Cell::new(0);
    let stand_in = |_| match stand_ins.replace(stand_ins.get() + 1) {
        ..MOST_EVENTS => Ok(b"lost".into()),
        _ => Err(StoreError::Closed),
    };
    with_log(input, || {
        let repair = || EmbeddedStore::repair(&FOLDER, options(), &RepairOptions { reached: 0, stand_in: &stand_in });
        let Ok((store, _)) = EmbeddedStore::open(&FOLDER, options()).or_else(|_| repair()) else { return };
        read_all(&store);
        let head = store.head().unwrap();
        if store.append(head, &[entry(1)], Space::Ordinary).is_ok() {
            assert_eq!(store.read(head, 1).unwrap()[0].line, entry(1).line);
        }
        _ = store.add_checkpoint(&StoredCheckpoint { size: head + 1, note: b"note".into() });
        _ = store.erase(&part_ids()[9..]);
        _ = store.close();
    });
}
