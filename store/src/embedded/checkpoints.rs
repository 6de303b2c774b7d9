//! The file of checkpoints. Its header says how much is committed, so a torn write is never seen.
//!
//! Record `n` points to the one before it and to record `n & (n - 1)`, so any size is found in few reads with no index.

use bytes::{Buf, BufMut};
use parking_lot::Mutex;

use super::disk::{DiskFile, Folder};
use super::header::{CHECKSUM_BYTES, HEADER_BYTES, Header, LARGEST_NUMBER, Magic, append_checksum, verified};
use super::strays::Aside;
use crate::{StoreError, StoredCheckpoint};

pub(super) const NAME: &str = "checkpoints";
const MAGIC: &Magic = b"HLCHECKP";
/// Size, the two offsets, the note's length, checksum.
const LINK_BYTES: u64 = 4 * 8 + CHECKSUM_BYTES as u64;
/// The offset that points to no record.
const NONE: u64 = 0;

pub(super) struct CheckpointFile {
    file: DiskFile,
    log_id: u64,
    committed: Mutex<Committed>,
    /// True after a failed write, when the header on disk may be ahead of `committed`.
    in_doubt: Mutex<bool>,
}

#[derive(Clone, Copy)]
struct Committed {
    end: u64,
    count: u64,
    last_offset: u64,
    last_size: u64,
}

const EMPTY: Committed = Committed { end: HEADER_BYTES, count: 0, last_offset: NONE, last_size: 0 };

/// What precedes a note.
struct Link {
    offset: u64,
    size: u64,
    previous: u64,
    far: u64,
    note_bytes: u64,
}

impl CheckpointFile {
    pub fn create(folder: &Folder, log_id: u64) -> Result<(), StoreError> {
        folder.put(NAME, |file| EMPTY.write(file, log_id))
    }

    pub fn open(folder: &Folder, log_id: u64) -> Result<CheckpointFile, StoreError> {
        let file = folder.open(NAME)?;
        let [end, count, last_offset, last_size] = Header::read_fields(&file, MAGIC, log_id)?;
        if file.length()? < end {
            return Err(file.damaged("the file is cut short"));
        }
        let committed = Mutex::new(Committed { end, count, last_offset, last_size });
        // The last process may have died between writing the header and syncing it.
        Ok(CheckpointFile { file, log_id, committed, in_doubt: Mutex::new(true) })
    }

    /// Keeps the sound records at the start whose size is under `below`.
    pub fn salvage(folder: &Folder, log_id: u64, below: u64, aside: &Aside<'_>) -> Result<(), StoreError> {
        let Some(file) = folder.open_if_there(NAME)? else {
            return aside.copy(NAME).and_then(|()| Self::create(folder, log_id));
        };
        let end = Header::read_fields(&file, MAGIC, log_id).ok().map(|[end, ..]| end);
        let is_foreign = Header::log_id(&file).is_some_and(|found| found != log_id);
        let mut kept = EMPTY;
        while !is_foreign && Some(kept.end) != end {
            match Link::read(&file, kept.end).and_then(|link| link.note(&file).map(|_| link)) {
                Ok(link) if link.size < below => kept = kept.after(&link),
                Ok(_) | Err(StoreError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            }
        }
        if Some(kept.end) != end {
            aside.copy(NAME)?;
            kept.write(&file, log_id)?;
            file.sync()?;
            file.truncate(kept.end)?;
        }
        Ok(())
    }

    /// Sets aside the checkpoints of this size or larger.
    pub fn cut(&self, folder: &Folder, size: u64) -> Result<(), StoreError> {
        let _alone = self.in_doubt.lock();
        Self::salvage(folder, self.log_id, size, &Aside::new(folder))?;
        *self.committed.lock() = Self::open(folder, self.log_id)?.committed.into_inner();
        Ok(())
    }

    pub fn largest(&self) -> u64 {
        self.committed.lock().last_size
    }

    pub fn add(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        let mut in_doubt = self.in_doubt.lock();
        let before = *self.committed.lock();
        if *in_doubt {
            before.write(&self.file, self.log_id)?;
            self.file.sync()?;
            *in_doubt = false;
        }
        if before.count > 0 && checkpoint.size <= before.last_size {
            return Ok(());
        }
        let far = (0..(before.count + 1).trailing_zeros())
            .try_fold(before.last_offset, |offset, _| Link::read(&self.file, offset).map(|link| link.far))?;
        let note_bytes = checkpoint.note.len() as u64;
        let link = Link { offset: before.end, size: checkpoint.size, previous: before.last_offset, far, note_bytes };
        self.file.write(link.offset, &link.encode(&checkpoint.note))?;
        self.file.sync()?;

        *in_doubt = true;
        let after = before.after(&link);
        after.write(&self.file, self.log_id)?;
        self.file.sync()?;
        *in_doubt = false;
        *self.committed.lock() = after;
        Ok(())
    }

    pub fn below(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        let mut offset = self.committed.lock().last_offset;
        let mut found = Vec::new();
        while offset != NONE && found.len() < limit {
            let link = Link::read(&self.file, offset)?;
            offset = link.previous;
            if link.size < below {
                found.push(StoredCheckpoint { size: link.size, note: link.note(&self.file)? });
            } else if link.far != NONE && Link::read(&self.file, link.far)?.size >= below {
                offset = link.far;
            }
        }
        Ok(found)
    }
}

impl Committed {
    fn after(self, link: &Link) -> Committed {
        Committed { end: link.end(), count: self.count + 1, last_offset: link.offset, last_size: link.size }
    }

    fn write(self, file: &DiskFile, log_id: u64) -> Result<(), StoreError> {
        Header { log_id, fields: [self.end, self.count, self.last_offset, self.last_size] }.write(file, MAGIC)
    }
}

impl Link {
    fn read(file: &DiskFile, offset: u64) -> Result<Link, StoreError> {
        let bytes = file.read(offset..offset + LINK_BYTES)?;
        let mut fields = verified(&bytes, offset).ok_or_else(|| damaged(file, offset))?;
        let [size, previous, far, note_bytes] = std::array::from_fn(|_| fields.get_u64_le());
        // A link that did not lead back would be followed for ever.
        if previous.max(far) >= offset || size.max(note_bytes) > LARGEST_NUMBER {
            return Err(damaged(file, offset));
        }
        Ok(Link { offset, size, previous, far, note_bytes })
    }

    fn note(&self, file: &DiskFile) -> Result<Vec<u8>, StoreError> {
        let bytes = file.read(self.offset + LINK_BYTES..self.end())?;
        verified(&bytes, self.offset).map(<[u8]>::to_vec).ok_or_else(|| damaged(file, self.offset))
    }

    fn encode(&self, note: &[u8]) -> Vec<u8> {
        let (mut record, mut note) = (Vec::new(), note.to_vec());
        [self.size, self.previous, self.far, self.note_bytes].into_iter().for_each(|field| record.put_u64_le(field));
        append_checksum(&mut record, self.offset);
        append_checksum(&mut note, self.offset);
        [record, note].concat()
    }

    fn end(&self) -> u64 {
        self.offset + LINK_BYTES + self.note_bytes + CHECKSUM_BYTES as u64
    }
}

fn damaged(file: &DiskFile, offset: u64) -> StoreError {
    file.damaged(format!("the checkpoint at byte {offset} fails its checksum"))
}
