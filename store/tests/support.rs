use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use hookledger_contract::samples::*;
use hookledger_store::*;
use tempfile::TempDir;

pub const FILE_HEADER_BYTES: u64 = 56;
pub const FRAME_HEADER_BYTES: u64 = 32;

/// Small segments, so that a few dozen events make several files.
pub fn small() -> EmbeddedOptions {
    EmbeddedOptions { segment_bytes: 2048, reserve_bytes: 256 << 10, ..EmbeddedOptions::default() }
}

pub fn one_segment() -> EmbeddedOptions {
    EmbeddedOptions { segment_bytes: EmbeddedOptions::default().segment_bytes, ..small() }
}

/// Opens a log that has no torn tail.
pub fn open(folder: &Path, options: EmbeddedOptions) -> EmbeddedStore {
    let (store, recovery) = EmbeddedStore::open(folder, options).unwrap();
    assert_eq!(recovery.torn_tail, None);
    store
}

pub fn refusal(folder: &Path, options: EmbeddedOptions) -> StoreError {
    EmbeddedStore::open(folder, options).err().expect("the start should be refused")
}

/// A closed log of `batches` batches of four events.
pub fn closed_log(options: EmbeddedOptions, batches: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    let store = open(folder.path(), options);
    (0..batches).for_each(|_| append(&store, 4));
    store.close().unwrap();
    folder
}

/// In the order of their names.
pub fn files(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect();
    paths.sort();
    paths
}

pub fn open_segment(folder: &Path) -> PathBuf {
    files(folder, ".segment").pop().unwrap()
}

pub fn length(path: &Path) -> u64 {
    fs::metadata(path).unwrap().len()
}

pub fn find(path: &Path, bytes: &[u8]) -> Option<u64> {
    memchr::memmem::find(&fs::read(path).unwrap(), bytes).map(|index| index as u64)
}

/// Where each frame and mark starts.
pub fn frames(path: &Path) -> Vec<u64> {
    memchr::memmem::find_iter(&fs::read(path).unwrap(), b"\xf7HLF").map(|index| index as u64).collect()
}

pub fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    OpenOptions::new().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

pub fn flip(path: &Path, offset: u64) {
    overwrite(path, offset, &[fs::read(path).unwrap()[offset as usize] ^ 1]);
}

pub fn truncate(path: &Path, length: u64) {
    OpenOptions::new().write(true).open(path).unwrap().set_len(length).unwrap();
}
