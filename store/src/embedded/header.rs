//! The header that every file of the log starts with, and the checksum that every structure ends with.

use bytes::{Buf, BufMut};

use super::disk::DiskFile;
use crate::StoreError;

const FORMAT: u32 = 1;
/// Magic, format, the log's id, four fields, checksum. Within one sector, so it can be overwritten atomically.
pub(super) const HEADER_BYTES: u64 = 8 + 4 + 8 + 4 * 8 + CHECKSUM_BYTES as u64;
pub(super) const CHECKSUM_BYTES: usize = 4;
/// Anyone can make a checksum hold, so a position, offset or length past this is damage, and no sum of them overflows.
pub(super) const LARGEST_NUMBER: u64 = 1 << 55;

pub(super) type Magic = [u8; 8];

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// Random, and the same in all files of one log.
    pub log_id: u64,
    pub fields: [u64; 4],
}

impl Header {
    pub fn write(self, file: &DiskFile, magic: &Magic) -> Result<(), StoreError> {
        let mut bytes = magic.to_vec();
        bytes.put_u32_le(FORMAT);
        bytes.put_u64_le(self.log_id);
        self.fields.into_iter().for_each(|field| bytes.put_u64_le(field));
        append_checksum(&mut bytes, 0);
        file.write(0, &bytes)
    }

    pub fn read(file: &DiskFile, magic: &Magic) -> Result<Header, StoreError> {
        let bytes = file.read(0..HEADER_BYTES)?;
        let mut rest = bytes.strip_prefix(magic).ok_or_else(|| file.damaged("the file does not start as it should"))?;
        let found = rest.get_u32_le();
        if found > FORMAT {
            return Err(StoreError::NewerFormat { file: file.path().to_owned(), found, supported: FORMAT });
        }
        verified(&bytes, 0).ok_or_else(|| file.damaged("the header fails its checksum"))?;
        let header = Header { log_id: rest.get_u64_le(), fields: std::array::from_fn(|_| rest.get_u64_le()) };
        let is_possible = header.fields.iter().all(|field| *field <= LARGEST_NUMBER);
        if is_possible { Ok(header) } else { Err(file.damaged("the header holds a number that no log reaches")) }
    }

    /// The log that a file of any kind belongs to, if its header is sound.
    pub fn log_id(file: &DiskFile) -> Option<u64> {
        let magic = file.read(0..size_of::<Magic>() as u64).ok()?.try_into().ok()?;
        Header::read(file, &magic).ok().map(|header| header.log_id)
    }

    /// The fields of a file that must belong to the given log.
    pub fn read_fields(file: &DiskFile, magic: &Magic, log_id: u64) -> Result<[u64; 4], StoreError> {
        let header = Header::read(file, magic)?;
        if header.log_id == log_id { Ok(header.fields) } else { Err(file.damaged("the file belongs to another log")) }
    }
}

/// `place` says where the bytes belong, so that sound bytes in the wrong place fail too.
pub(super) fn checksum(bytes: &[u8], place: u64) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&place.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

pub(super) fn append_checksum(bytes: &mut Vec<u8>, place: u64) {
    bytes.extend(checksum(bytes, place));
}

/// The bytes before the final checksum, if it holds.
pub(super) fn verified(bytes: &[u8], place: u64) -> Option<&[u8]> {
    let (content, stored) = bytes.split_last_chunk()?;
    (checksum(content, place) == *stored).then_some(content)
}
