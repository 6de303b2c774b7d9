//! A disk with one folder, in memory, under the real embedded store.

use std::collections::BTreeMap;
use std::fs::TryLockError;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use hookledger_store::{Access, Volume, VolumeFile};
use parking_lot::{Mutex, MutexGuard};

use crate::file::{File, SECTOR_BYTES};
use crate::stage::{Fault, Stage};

type Names = BTreeMap<String, usize>;

/// A creation, a removal or a rename.
struct Naming {
    from: Option<String>,
    to: Option<(String, usize)>,
}

impl Naming {
    fn apply(&self, names: &mut Names) {
        self.from.as_ref().map(|name| names.remove(name));
        names.extend(self.to.clone());
    }
}

#[derive(Clone)]
pub struct Disk {
    stage: Arc<Stage>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    files: Vec<File>,
    names: Names,
    durable_names: Names,
    unsynced: Vec<Naming>,
    capacity: Option<usize>,
    /// How many more changes the process that uses the disk lives to make.
    fuse: Option<u64>,
    is_halted: bool,
}

impl State {
    fn used(&self) -> usize {
        self.names.values().map(|file| self.files[*file].cached.len()).sum()
    }

    fn longest(&self, file: usize) -> usize {
        let free = self.capacity.map(|capacity| capacity.saturating_sub(self.used()));
        free.map_or(usize::MAX, |free| (self.files[file].cached.len() + free).next_multiple_of(SECTOR_BYTES))
    }

    fn name(&mut self, naming: Naming) {
        naming.apply(&mut self.names);
        self.unsynced.push(naming);
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        Ok(*self.names.get(&name_of(path)).ok_or(ErrorKind::NotFound)?)
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Disk {
    pub fn new(stage: Arc<Stage>) -> Self {
        Self { stage, state: Arc::default() }
    }

    /// None gives all the room that is wanted.
    pub fn leave_free(&self, bytes: Option<u64>) {
        let state = &mut *self.state.lock();
        state.capacity = bytes.map(|bytes| state.used() + bytes as usize);
    }

    pub fn halt_after(&self, changes: Option<u64>) {
        self.state.lock().fuse = changes;
    }

    /// Whether the process has died in mid-call. Nothing that it does from then on counts.
    pub fn is_halted(&self) -> bool {
        self.state.lock().is_halted
    }

    /// The process is gone, and the page cache outlives it.
    pub fn end_process(&self) {
        let state = &mut *self.state.lock();
        (state.fuse, state.is_halted) = (None, false);
        if self.stage.one_in(3) {
            state.files.iter_mut().for_each(File::evict);
        }
    }

    pub fn lose_power(&self) {
        let state = &mut *self.state.lock();
        state.files.iter_mut().for_each(|file| file.lose_power(&self.stage));
        for naming in state.unsynced.drain(..) {
            if self.stage.one_in(2) {
                naming.apply(&mut state.durable_names)
            } else {
                self.stage.count(Fault::LostRename)
            }
        }
        state.names = state.durable_names.clone();
    }

    pub fn contents(&self) -> Vec<(String, Vec<u8>)> {
        let state = self.state.lock();
        state.names.iter().map(|(name, file)| (name.clone(), state.files[*file].cached.clone())).collect()
    }

    fn look(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.state.lock()).filter(|state| !state.is_halted).ok_or_else(|| io::Error::other("the process is dead"))
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.look()?;
        match &mut state.fuse {
            Some(0) => {
                state.is_halted = true;
                self.stage.count(Fault::CrashAtTheDisk);
            }
            Some(left) => *left -= 1,
            None => {}
        }
        drop(state);
        self.look()
    }

    fn sync_outcome(&self) -> io::Result<()> {
        if self.stage.strikes(Fault::FailedSync, 40) { Err(io::Error::other("the sync failed")) } else { Ok(()) }
    }
}

impl Volume for Disk {
    fn create_folder(&self, _: &Path) -> io::Result<()> {
        self.look().map(drop)
    }

    fn names(&self, _: &Path) -> io::Result<Vec<String>> {
        Ok(self.look()?.names.keys().cloned().collect())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        self.sync_outcome()?;
        state.unsynced.drain(..).for_each(|naming| naming.apply(&mut state.durable_names));
        Ok(())
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let state = &mut *self.look()?;
        if matches!(access, Access::Create | Access::Replace) && state.find(path).is_err() {
            state.name(Naming { from: None, to: Some((name_of(path), state.files.len())) });
            state.files.push(File::default());
        }
        let file = state.find(path)?;
        if access == Access::Replace {
            state.files[file].set_length(0);
        }
        Ok(Box::new(OpenFile { disk: self.clone(), file }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.name(Naming { from: Some(name_of(from)), to: Some((name_of(to), state.find(from)?)) });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.find(path)?;
        state.name(Naming { from: Some(name_of(path)), to: None });
        Ok(())
    }
}

struct OpenFile {
    disk: Disk,
    file: usize,
}

impl OpenFile {
    fn full(&self) -> io::Error {
        self.disk.stage.count(Fault::FullDisk);
        ErrorKind::StorageFull.into()
    }
}

impl VolumeFile for OpenFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.look()?.files[self.file].cached.len() as u64)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let (state, range) = (self.disk.look()?, offset as usize..offset as usize + bytes.len());
        bytes.copy_from_slice(state.files[self.file].cached.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        let (mut state, stage, offset) = (self.disk.change()?, &self.disk.stage, offset as usize);
        let bytes = slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat();
        let room = state.longest(self.file).saturating_sub(offset);
        let (written, outcome) = if bytes.len() > room {
            (room, Err(self.full()))
        } else if stage.strikes(Fault::FailedWrite, 100) {
            let end = offset + stage.roll(0..bytes.len() as u64 + 1) as usize;
            ((end - end % SECTOR_BYTES).saturating_sub(offset), Err(io::Error::other("the write failed")))
        } else {
            (bytes.len(), Ok(()))
        };
        state.files[self.file].write(offset, &bytes[..written]);
        outcome
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        let (mut state, end) = (self.disk.change()?, range.end as usize);
        if end > state.longest(self.file) {
            return Err(self.full());
        }
        let file = &mut state.files[self.file];
        file.set_length(end.max(file.cached.len()));
        Ok(true)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.disk.change()?.files[self.file].set_length(length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (file, outcome) = (&mut self.disk.change()?.files[self.file], self.disk.sync_outcome());
        match outcome {
            Ok(()) => file.sync(),
            Err(_) if self.disk.stage.one_in(2) => file.fail_to_sync(&self.disk.stage),
            Err(_) => {}
        }
        outcome
    }

    fn release_cache(&self, _: u64) {
        self.disk.state.lock().files[self.file].evict();
    }

    /// One process at a time has the disk.
    fn try_lock(&self, _: bool) -> Result<(), TryLockError> {
        Ok(())
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}
