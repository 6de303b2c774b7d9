//! Files that are set aside. No erasure can name the sealed parts in them, so a file that has any goes with the first
//! erasure that it could otherwise defeat.

use std::sync::atomic::Ordering;

use super::disk::Folder;
use super::{Log, UNDER_REPAIR, holder, segment};
use crate::{StoreError, random};

pub(super) const TORN_SUFFIX: &str = ".torn";
pub(super) const DAMAGED_SUFFIX: &str = ".damaged";

/// Where a repair keeps the files that it changes.
pub(super) struct Aside<'a> {
    folder: &'a Folder,
    /// Tells its copies from another repair's.
    label: String,
}

impl<'a> Aside<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Aside { folder, label: hex::encode(random::<4>()) }
    }

    /// Comes before every change: it keeps the log shut until the repair ends, and copies the file if there is one.
    pub fn copy(&self, name: &str) -> Result<(), StoreError> {
        self.folder.open_or_create(UNDER_REPAIR)?;
        let copy = format!("{name}.{}{DAMAGED_SUFFIX}", self.label);
        if let Some(file) = self.folder.open_if_there(name)?
            && self.folder.open_if_there(&copy)?.is_none()
        {
            self.folder.put(&copy, |copy| file.copy_to(copy))?;
        }
        self.folder.sync()
    }
}

/// The oldest position whose erasure removes the file, if it is a stray.
fn removed_from(name: &str) -> Option<u64> {
    if name.ends_with(TORN_SUFFIX) {
        return Some(0);
    }
    // What it holds, or a sender's retry of that, is at its first position or after.
    let copied = name.strip_suffix(DAMAGED_SUFFIX)?;
    [segment::SUFFIX, holder::SUFFIX].into_iter().find_map(|suffix| copied.split_once(suffix)?.0.parse().ok())
}

/// `newest` is the newest position that has just been erased.
pub(super) fn remove(log: &Log, newest: u64) -> Result<(), StoreError> {
    log.strays_from.store(u64::MAX, Ordering::SeqCst);
    let outcome = remove_due(log, newest);
    log.strays_from.fetch_min(*outcome.as_ref().unwrap_or(&0), Ordering::SeqCst);
    outcome.map(drop)
}

/// Returns the oldest position that one of those left waits for.
fn remove_due(log: &Log, newest: u64) -> Result<u64, StoreError> {
    let mut next = u64::MAX;
    for name in log.folder.names()? {
        match removed_from(&name) {
            Some(from) if from <= newest => {
                log.folder.remove(&name)?;
                tracing::warn!(file = name, "removed a set-aside file, which could have held an erased payload");
            }
            Some(from) => next = next.min(from),
            None => {}
        }
    }
    log.folder.sync().map(|()| next)
}
