use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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

pub fn is_on_disk(folder: &Path, text: &str) -> bool {
    // A background thread may rename a file that has just been listed.
    let contents = files(folder, "").into_iter().filter_map(|path| fs::read(path).ok());
    contents.into_iter().any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

/// Every file's name and bytes.
pub fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    files(folder, "").into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// The first position that a segment, event file or part file holds.
pub fn first_of(path: &Path) -> u64 {
    path.file_stem().unwrap().to_str().unwrap().parse().unwrap()
}

/// The parts that the sample entries at these positions have.
pub fn parts_at(positions: impl IntoIterator<Item = u64>) -> Vec<PartId> {
    positions.into_iter().filter(|position| !position.is_multiple_of(3)).flat_map(|at| [id(at, 0), id(at, 1)]).collect()
}

pub fn checkpoint(size: u64) -> StoredCheckpoint {
    StoredCheckpoint { size, note: format!("<note of {size}>").repeat(1 + size as usize % 3).into_bytes() }
}

/// Lets this many disk operations through and fails all later ones, as a crash would. Also tells whether it did.
pub fn crash_after(allowed: usize) -> (FaultHook, impl Fn() -> bool) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let hook: FaultHook =
        Arc::new(
            move |_, _| {
                if counted.fetch_add(1, Ordering::SeqCst) < allowed { Ok(()) } else { Err(ErrorKind::Other.into()) }
            },
        );
    (hook, move || count.load(Ordering::SeqCst) > allowed)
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
