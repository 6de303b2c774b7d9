//! Finds where the open segment really ends, after a crash or a failed sync.

use std::ops::Range;
use std::path::PathBuf;

use memchr::memmem;

use super::disk::{DiskFile, Folder, pieces};
use super::frame::{self, Cursor, FRAME_HEADER_BYTES, FRAME_MAGIC, Frame};
use super::part;
use super::reserve::Reserve;
use super::segment::{self, Scan};
use crate::{PartId, StoreError, random};

const PIECE_BYTES: u64 = 256 << 10;

/// What an interrupted append left behind. It was moved out of the log, unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub bytes: u64,
    pub saved_as: PathBuf,
}

pub(super) struct Tail<'a> {
    pub folder: &'a Folder,
    pub reserve: &'a Reserve,
    pub file: &'a DiskFile,
    pub log_id: u64,
}

impl Tail<'_> {
    /// On `Ok` the frames found after `from` are durable, and only zeros follow them.
    pub fn recover(&self, from: Cursor) -> Result<(Scan, Option<TornTail>), StoreError> {
        let mut scan = segment::scan(self.file, self.log_id, from)?;
        let length = self.file.length()?;
        // A frame is written only once those before it are synced, so a sound header proves all that precedes it.
        let headers = self.headers_in(scan.end.offset..length)?;
        if headers.iter().any(|&offset| offset > scan.end.offset) {
            let Cursor { offset, head } = scan.end;
            return Err(self.file.damaged(format!(
                "the batch after event {head}, at byte {offset}, fails its checksum, and it is not the last thing written"
            )));
        }
        if let Some(last) = scan.last
            && headers.is_empty()
            && !self.make_durable(last, length)?
        {
            scan.blocks.pop_if(|block| block.offset == last.block.offset);
            scan.last = None;
            scan.end = last.start();
        }
        let written = scan.end.offset..self.written_end(scan.end.offset..length)?;
        let torn = if written.is_empty() { None } else { Some(self.set_aside(written, scan.end.head)?) };
        self.file.sync()?;
        Ok((scan, torn))
    }

    fn headers_in(&self, range: Range<u64>) -> Result<Vec<u64>, StoreError> {
        let mut headers = Vec::new();
        for piece in pieces(range.clone(), PIECE_BYTES) {
            let bytes = self.file.read(piece.start..range.end.min(piece.end + FRAME_HEADER_BYTES))?;
            for index in memmem::find_iter(&bytes, FRAME_MAGIC) {
                let offset = piece.start + index as u64;
                headers.extend(Frame::parse(&bytes[index..], self.log_id, offset).map(|_| offset));
            }
        }
        Ok(headers)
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
        match self.check(frame) {
            Err(StoreError::Damaged { .. } | StoreError::DamagedPart(_)) => Ok(false),
            outcome => outcome,
        }
    }

    fn check(&self, frame: Frame) -> Result<bool, StoreError> {
        if !frame.is_mark() {
            let block = frame::read_block(self.file, frame.block)?;
            for position in block.positions() {
                for (slot, range) in (0..=u8::MAX).zip(block.event(position).parts()) {
                    part::read(self.file, PartId { position, slot }, range)?;
                }
            }
        }
        Ok(self.file.read(frame.start().offset..frame.block.offset)? == frame.header(self.log_id))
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
        let name = format!("after-{head}-{}.torn", hex::encode(random::<4>()));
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
