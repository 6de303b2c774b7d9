//! A part in a segment: its bytes, their checksum, and one byte of state.

use std::ops::Range;

use super::disk::DiskFile;
use super::header::{CHECKSUM_BYTES, checksum, verified};
use crate::{Part, PartId, StoreError};

pub(super) type Trailer = [u8; CHECKSUM_BYTES + 1];

// Neither is what a blank or failed sector reads as, and no single flipped bit turns one into the other.
const STORED: u8 = 0x5a;
const ERASED: u8 = 0xa5;

pub(super) fn stored_bytes(length: usize) -> u64 {
    (length + size_of::<Trailer>()) as u64
}

pub(super) fn trailer(id: PartId, bytes: &[u8]) -> Trailer {
    let mut trailer = [STORED; size_of::<Trailer>()];
    trailer[..CHECKSUM_BYTES].copy_from_slice(&checksum(bytes, place(id)));
    trailer
}

pub(super) fn read(segment: &DiskFile, id: PartId, range: Range<u64>) -> Result<Part, StoreError> {
    let mut bytes = match segment.read(range) {
        Err(StoreError::Damaged { .. }) => return Err(StoreError::DamagedPart(id)),
        outcome => outcome?,
    };
    match (bytes.pop(), verified(&bytes, place(id)).map(<[u8]>::len)) {
        (Some(STORED), Some(length)) => {
            bytes.truncate(length);
            Ok(Part::Stored(bytes))
        }
        (Some(ERASED), _) => Ok(Part::Erased),
        _ => Err(StoreError::DamagedPart(id)),
    }
}

/// The states are durable before any byte is overwritten, so that an interrupted erasure never looks like damage.
pub(super) fn erase(segment: &DiskFile, ranges: &[Range<u64>]) -> Result<(), StoreError> {
    ranges.iter().try_for_each(|range| segment.write(range.end - 1, &[ERASED]))?;
    segment.sync()?;
    ranges.iter().try_for_each(|range| segment.write_zeros(range.start..range.end - 1))?;
    segment.sync()
}

fn place(id: PartId) -> u64 {
    id.position << 8 | u64::from(id.slot)
}
