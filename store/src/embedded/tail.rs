//! Finds where the open segment really ends, after a crash or a failed sync.

use std::ops::Range;
use std::path::PathBuf;

use memchr::memmem;

use super::disk::{DiskFile, Folder, pieces};
use super::frame::{self, Cursor, FRAME_HEADER_BYTES, FRAME_MAGIC, Frame};
use super::part;
use super::reserve::Reserve;
use super::segment::{self, Scan};
use super::strays::TORN_SUFFIX;
use crate::{StoreError, random};

const PIECE_BYTES: u64 = 256 << 10;

/// What an interrupted append left behind. It was moved out of the log, unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub bytes: u64,
    pub saved_as: PathBuf,
}

impl TornTail {
    /// Of the file, without its folder.
    pub fn name(&self) -> String {
        self.saved_as.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub(super) struct Tail<'a> {
    pub folder: &'a Folder,
    pub reserve: &'a Reserve,
    pub file: &'a DiskFile,
    pub log_id: u64,
}

/// The whole frames after `from`, found without changing the file, to which another process may be appending.
pub(super) fn look(file: &DiskFile, log_id: u64, from: Cursor) -> Result<Scan, StoreError> {
    let mut scan = segment::scan(file, log_id, from)?;
    match unproven(file, log_id, &scan, file.length()?) {
        Ok(Some(last)) if !is_whole(file, log_id, last)? => scan.drop_last(),
        // What follows was only being written a moment ago, if it is sound now.
        Err(error) if segment::scan(file, log_id, scan.end)?.last.is_none() => return Err(error),
        _ => {}
    }
    Ok(scan)
}

/// The scan's last frame, unless something after it shows that it was synced.
fn unproven(file: &DiskFile, log_id: u64, scan: &Scan, length: u64) -> Result<Option<Frame>, StoreError> {
    // A frame is written only once those before it are synced, so a sound header proves all that precedes it.
    let Cursor { offset, head } = scan.end;
    let later = frames_in(file, log_id, offset..length)?;
    if later.iter().any(|frame| frame.start().offset > offset) {
        return Err(file.damaged(format!(
            "the batch after event {head}, at byte {offset}, fails its checksum, and it is not the last thing written"
        )));
    }
    Ok(scan.last.filter(|_| later.is_empty()))
}

/// Every sound frame header in the range, whatever lies between them.
pub(super) fn frames_in(file: &DiskFile, log_id: u64, range: Range<u64>) -> Result<Vec<Frame>, StoreError> {
    let mut frames = Vec::new();
    for piece in pieces(range.clone(), PIECE_BYTES) {
        let bytes = file.read(piece.start..range.end.min(piece.end + FRAME_HEADER_BYTES - 1))?;
        for index in memmem::find_iter(&bytes, FRAME_MAGIC) {
            frames.extend(Frame::parse(&bytes[index..], log_id, piece.start + index as u64));
        }
    }
    Ok(frames)
}

fn is_whole(file: &DiskFile, log_id: u64, frame: Frame) -> Result<bool, StoreError> {
    let check = || {
        if !frame.is_mark() {
            frame::read_block(file, frame.block)?
                .parts()
                .try_for_each(|(id, range)| part::read(file, id, range).map(drop))?;
        }
        Ok(file.read(frame.start().offset..frame.block.offset)? == frame.header(log_id))
    };
    match check() {
        Err(StoreError::Damaged { .. } | StoreError::DamagedPart(_)) => Ok(false),
        outcome => outcome,
    }
}

impl Tail<'_> {
    /// On `Ok` the frames found after `from` are durable, and only zeros follow them.
    pub fn recover(&self, from: Cursor) -> Result<(Scan, Option<TornTail>), StoreError> {
        let mut scan = segment::scan(self.file, self.log_id, from)?;
        let length = self.file.length()?;
        if let Some(last) = unproven(self.file, self.log_id, &scan, length)?
            && !self.make_durable(last, length)?
        {
            scan.drop_last();
        }
        let written = scan.end.offset..self.written_end(scan.end.offset..length)?;
        let torn = if written.is_empty() { None } else { Some(self.set_aside(written, scan.end.head)?) };
        self.file.sync()?;
        Ok((scan, torn))
    }

    /// False when the frame is not whole.
    fn make_durable(&self, frame: Frame, length: u64) -> Result<bool, StoreError> {
        if frame.end().offset > length {
            return Ok(false);
        }
        // After a failed sync, by this process or an earlier one, the cache can hold pages that it counts as written
        // and the disk never got. Writing them again makes the next sync mean something.
        for piece in pieces(frame.start().offset..frame.end().offset, PIECE_BYTES) {
            let bytes = self.file.read(piece.clone())?;
            self.reserve.spend(|| self.file.write(piece.start, &bytes))?;
        }
        self.file.sync()?;
        is_whole(self.file, self.log_id, frame)
    }

    /// Where the final zeros of the range begin.
    fn written_end(&self, range: Range<u64>) -> Result<u64, StoreError> {
        for piece in pieces(range.clone(), PIECE_BYTES).rev() {
            if let Some(index) = self.file.read(piece.clone())?.iter().rposition(|&byte| byte != 0) {
                return Ok(piece.start + index as u64 + 1);
            }
        }
        Ok(range.start)
    }

    /// Moves the bytes piece by piece from the end, so that a nearly full disk has room for a tail of any size.
    fn set_aside(&self, range: Range<u64>, head: u64) -> Result<TornTail, StoreError> {
        self.file.truncate(range.end)?;
        let name = format!("after-{head}-{}{TORN_SUFFIX}", hex::encode(random::<4>()));
        let aside = self.reserve.spend(|| self.folder.open_or_create(&name))?;
        self.folder.sync()?;
        for piece in pieces(range.clone(), PIECE_BYTES).rev() {
            let bytes = self.file.read(piece.clone())?;
            self.reserve.spend(|| aside.write(piece.start - range.start, &bytes))?;
            aside.sync()?;
            self.file.truncate(piece.start)?;
        }
        Ok(TornTail { bytes: range.end - range.start, saved_as: aside.path().to_owned() })
    }
}
