//! A segment file: a header, then frames, then perhaps zeros.

use std::ops::Range;

use super::disk::{DiskFile, Folder};
use super::frame::{Cursor, FRAME_HEADER_BYTES, Frame};
use super::header::{HEADER_BYTES, Header, Magic, verified};
use crate::StoreError;

pub(super) const SUFFIX: &str = ".segment";
pub(super) const MAGIC: &Magic = b"HLSEGMNT";
const READ_AHEAD_BYTES: u64 = 64 << 10;

pub(super) fn name(first: u64) -> String {
    format!("{first:020}{SUFFIX}")
}

pub(super) fn start(first: u64) -> Cursor {
    Cursor { offset: HEADER_BYTES, head: first - 1 }
}

/// The caller syncs the folder.
pub(super) fn create(folder: &Folder, log_id: u64, first: u64) -> Result<(), StoreError> {
    folder.put(&name(first), |file| Header { log_id, fields: [first, 0, 0, 0] }.write(file, MAGIC))
}

pub(super) fn open(folder: &Folder, log_id: u64, first: u64) -> Result<DiskFile, StoreError> {
    let file = folder.open(&name(first))?;
    let [found, ..] = Header::read_fields(&file, MAGIC, log_id)?;
    if found == first { Ok(file) } else { Err(file.damaged(format!("the file starts at event {found}"))) }
}

/// The run of frames whose headers and events are sound. Their parts are not looked at.
pub(super) struct Scan {
    /// Without the marks.
    pub frames: Vec<Frame>,
    pub last: Option<Frame>,
    pub end: Cursor,
}

impl Scan {
    /// Leaves out the last frame, which is not whole.
    pub fn drop_last(&mut self) {
        if let Some(last) = self.last.take() {
            self.frames.pop_if(|frame| frame.block.offset == last.block.offset);
            self.end = last.start();
        }
    }
}

pub(super) fn scan(file: &DiskFile, log_id: u64, from: Cursor) -> Result<Scan, StoreError> {
    let mut window = Window::new(file)?;
    let mut scan = Scan { frames: Vec::new(), last: None, end: from };
    loop {
        let Cursor { offset, head } = scan.end;
        let header = window.get(offset..offset + FRAME_HEADER_BYTES)?;
        let Some(frame) = header.and_then(|bytes| Frame::parse(bytes, log_id, offset)) else { return Ok(scan) };
        if frame.start().head != head {
            return Err(file.damaged(format!("event {} follows event {head} at byte {offset}", frame.block.first)));
        }
        if !frame.is_mark() {
            let stored = window.get(frame.block.offset..frame.block.end())?;
            if stored.and_then(|bytes| verified(bytes, frame.block.first)).is_none() {
                return Ok(scan);
            }
            scan.frames.push(frame);
        }
        scan.last = Some(frame);
        scan.end = frame.end();
    }
}

/// Reads forward through a file with few system calls.
pub(super) struct Window<'a> {
    file: &'a DiskFile,
    length: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(file: &'a DiskFile) -> Result<Self, StoreError> {
        Ok(Window { file, length: file.length()?, start: 0, bytes: Vec::new() })
    }

    /// `None` when the range passes the end of the file.
    pub fn get(&mut self, range: Range<u64>) -> Result<Option<&[u8]>, StoreError> {
        if range.end > self.length {
            return Ok(None);
        }
        if range.start < self.start || range.end > self.start + self.bytes.len() as u64 {
            self.bytes = self.file.read(range.start..(range.start + READ_AHEAD_BYTES).clamp(range.end, self.length))?;
            self.start = range.start;
        }
        Ok(Some(&self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize]))
    }
}
