//! What a repair can do to a log, beyond the port.

use std::path::Path;

use super::disk::Folder;
use super::strays::{DAMAGED_SUFFIX, TORN_SUFFIX};
use super::{
    EmbeddedOptions, EmbeddedStore, Recovery, RepairOptions, TornTail, UNDER_REPAIR, check_not_under_repair, salvage,
};
use crate::{KeyId, StoreError};

/// Once any of these has changed a file, [`EmbeddedStore::open`] refuses the log until [`EmbeddedStore::end_repair`].
impl EmbeddedStore {
    /// Mends the log's files and opens it.
    pub fn repair(
        log_dir: &Path,
        options: EmbeddedOptions,
        repair: &RepairOptions<'_>,
    ) -> Result<(EmbeddedStore, Recovery), StoreError> {
        let folder = Folder::create(log_dir, &options)?;
        salvage::salvage(&folder, repair)?;
        Self::open_in(folder, &options)
    }

    /// Those of this size or larger.
    pub fn set_checkpoints_aside(&self, size: u64) -> Result<(), StoreError> {
        self.change(|| self.checkpoints.cut(&self.log.folder, size))
    }

    pub fn set_keys_aside(&self, ids: &[KeyId]) -> Result<(), StoreError> {
        self.change(|| self.keys.set_aside(ids))
    }

    /// The names of the copies that repairs have left in the log's folder, in order.
    pub fn files_set_aside(&self) -> Result<Vec<String>, StoreError> {
        self.files_ending_in(DAMAGED_SUFFIX)
    }

    fn files_ending_in(&self, suffix: &str) -> Result<Vec<String>, StoreError> {
        let mut names = self.log.folder.names()?;
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        Ok(names)
    }

    /// All that are still there, whichever process set them aside.
    pub fn torn_tails(&self) -> Result<Vec<TornTail>, StoreError> {
        let describe = |name: &String| {
            let file = Folder::read_only(self.log.folder.path()).open(name)?;
            Ok(TornTail { bytes: file.length()?, saved_as: file.path().to_owned() })
        };
        self.files_ending_in(TORN_SUFFIX)?.iter().map(describe).collect()
    }

    pub fn is_under_repair(&self) -> bool {
        check_not_under_repair(&self.log.folder).is_err()
    }

    /// To be called once the loss is on record.
    pub fn end_repair(&self) -> Result<(), StoreError> {
        self.log.folder.remove(UNDER_REPAIR)?;
        self.log.folder.sync()
    }
}
