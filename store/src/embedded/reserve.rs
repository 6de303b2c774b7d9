//! Disk space kept back, so that a full disk can still record outcomes and erasures.

use parking_lot::Mutex;

use super::disk::{DiskFile, Folder};
use crate::StoreError;

const NAME: &str = "reserve";
/// Space is let go in steps, because anything else on the disk can take what is released.
const FIRST_STEP_BYTES: u64 = 64 << 10;

pub(super) struct Reserve {
    folder: Folder,
    whole_bytes: u64,
    held_bytes: Mutex<u64>,
}

impl Reserve {
    /// Holds what the file held. [`Reserve::refill`] takes the rest.
    pub fn open(folder: &Folder, whole_bytes: u64) -> Result<Reserve, StoreError> {
        let mut reserve = Reserve { folder: folder.clone(), whole_bytes, held_bytes: Mutex::new(0) };
        let file = match reserve.file() {
            Err(StoreError::Full(_)) => return Ok(reserve),
            outcome => outcome?,
        };
        let length = file.length()?;
        if length > whole_bytes {
            file.truncate(whole_bytes)?;
        }
        *reserve.held_bytes.get_mut() = length.min(whole_bytes);
        Ok(reserve)
    }

    pub fn is_whole(&self) -> bool {
        *self.held_bytes.lock() == self.whole_bytes
    }

    /// Makes the reserve whole, or leaves it as it was.
    pub fn refill(&self) -> Result<(), StoreError> {
        let mut held = self.held_bytes.lock();
        if *held < self.whole_bytes {
            let file = self.file()?;
            if let Err(error) = file.allocate(*held..self.whole_bytes) {
                file.truncate(*held)?;
                return Err(error);
            }
            *held = self.whole_bytes;
        }
        Ok(())
    }

    /// Repeats `attempt` while it finds the disk full and there is reserve left to release.
    pub fn spend<T>(&self, attempt: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.spend_down_to(0, attempt)
    }

    pub fn spend_half<T>(&self, attempt: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.spend_down_to(self.whole_bytes / 2, attempt)
    }

    fn spend_down_to<T>(
        &self,
        floor: u64,
        mut attempt: impl FnMut() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut step = FIRST_STEP_BYTES;
        loop {
            match attempt() {
                Err(StoreError::Full(_)) if self.release(step, floor)? => step = step.saturating_mul(2),
                outcome => return outcome,
            }
        }
    }

    /// The same for work that takes about `bytes`, but the reserve is not touched if it could not be enough.
    pub fn spend_for(&self, bytes: u64, mut attempt: impl FnMut() -> Result<(), StoreError>) -> Result<(), StoreError> {
        let could_be_enough = bytes <= *self.held_bytes.lock();
        if could_be_enough { self.spend(attempt) } else { attempt() }
    }

    /// False when nothing was left above the floor.
    fn release(&self, bytes: u64, floor: u64) -> Result<bool, StoreError> {
        let mut held = self.held_bytes.lock();
        if *held <= floor {
            return Ok(false);
        }
        *held = held.saturating_sub(bytes).max(floor);
        let file = self.file()?;
        file.truncate(*held)?;
        // A journalling file system hands freed blocks out again only once their release is committed.
        file.sync()?;
        Ok(true)
    }

    fn file(&self) -> Result<DiskFile, StoreError> {
        self.folder.open_or_create(NAME)
    }
}
