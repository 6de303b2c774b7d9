//! A file system that is really full.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;

use hookledger_store::*;
use tempfile::TempDir;

use crate::support::*;

struct SmallDisk(TempDir);

impl SmallDisk {
    fn mount() -> SmallDisk {
        let folder = TempDir::new().unwrap();
        let status = Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(folder.path()).status();
        assert!(status.unwrap().success(), "cannot mount a tmpfs");
        SmallDisk(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// Takes every free byte.
    fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.path().join("ballast")).unwrap();
        let error = std::iter::repeat_with(|| ballast.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

fn append_until_full(store: &EmbeddedStore, space: Space) -> u64 {
    loop {
        let head = store.head().unwrap();
        if let Err(error) = try_append(store, head, 50, space) {
            assert_eq!(error, AppendError::Full);
            return head;
        }
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_disk_records_outcomes_erases_and_opens() {
    let options = || EmbeddedOptions { segment_bytes: 100_000, ..small() };
    let disk = SmallDisk::mount();
    let folder = disk.path().join("log");
    let store = open(&folder, options());
    (0..40).for_each(|_| append(&store, 50));
    disk.fill();

    let ordinary_head = append_until_full(&store, Space::Ordinary);
    store.put_keys(&[(KeyId([1; 16]), vec![1; 5000])]).unwrap();
    store.add_checkpoint(&StoredCheckpoint { size: 1, note: vec![1; 5000] }).unwrap();
    let head = append_until_full(&store, Space::Reserve);
    assert!(head > ordinary_head + 1000);
    disk.fill();
    let erased = [id(1, 1), id(head - 1, 1), id(head, 1)];
    store.erase(&erased).unwrap();
    assert_eq!(store.part(erased[0]), Ok(Part::Erased));
    drop(store);

    disk.fill();
    let store = open(&folder, options());
    assert_holds_except(&store, head, &erased);
    assert_eq!(try_append(&store, head, 1, Space::Ordinary), Err(AppendError::Full));
    disk.free();
    append(&store, 50);
    assert_eq!(length(&folder.join("reserve")), options().reserve_bytes);
    store.close().unwrap();
    assert_holds_except(&open(&folder, options()), head + 50, &erased);
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn erasing_makes_room_on_a_full_disk() {
    for segment_bytes in [500_000, 64 << 20] {
        let disk = SmallDisk::mount();
        let store = open(&disk.path().join("log"), EmbeddedOptions { segment_bytes, ..small() });
        let add = |head| store.append(head, &[Entry { line: vec![], parts: vec![vec![7; 20_000]] }], Space::Ordinary);
        let head = (0..).find(|&head| add(head).is_err()).unwrap();
        disk.fill();
        assert_eq!(add(head), Err(AppendError::Full));
        (2..=head).for_each(|position| store.erase(&[id(position, 0)]).unwrap());
        assert_eq!(store.part(id(1, 0)), Ok(Part::Stored(vec![7; 20_000])));
        (head..head + head / 2).for_each(|head| add(head).unwrap());
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_torn_tail_larger_than_the_reserve_is_set_aside_on_a_full_disk() {
    let options = || EmbeddedOptions { reserve_bytes: 512 << 10, ..one_segment() };
    let disk = SmallDisk::mount();
    let folder = disk.path().join("log");
    let store = open(&folder, options());
    append(&store, 2);
    store.append(2, &[Entry { line: vec![], parts: vec![vec![7; 2 << 20]] }], Space::Ordinary).unwrap();
    store.close().unwrap();
    let segment = open_segment(&folder);
    truncate(&segment, length(&segment) - 1000);
    disk.fill();

    let (store, recovery) = EmbeddedStore::open(&folder, options()).unwrap();
    assert_holds(&store, 2);
    let torn = recovery.torn_tail.unwrap();
    assert!(torn.bytes > 2_000_000 && length(&torn.saved_as) == torn.bytes);
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn outcomes_leave_half_of_the_reserve_to_erasures() {
    let disk = SmallDisk::mount();
    let folder = disk.path().join("log");
    let store = open(&folder, EmbeddedOptions { segment_bytes: 1 << 30, ..small() });
    disk.fill();
    let heads = [Space::Ordinary, Space::HalfOfReserve].map(|space| append_until_full(&store, space));
    assert_eq!(fs::metadata(folder.join("reserve")).unwrap().len(), small().reserve_bytes / 2);
    assert!(heads[0] < heads[1] && heads[1] < append_until_full(&store, Space::Reserve));
}
