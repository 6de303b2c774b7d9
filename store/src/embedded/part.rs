//! A part in a file: its bytes, their checksum, and one byte of state.

use std::ops::Range;

use super::disk::DiskFile;
use super::header::{CHECKSUM_BYTES, checksum, verified};
use crate::{Part, PartId, StoreError};

pub(super) type Trailer = [u8; CHECKSUM_BYTES + 1];

// Neither is what a blank or failed sector reads as, and no single flipped bit turns one into the other.
const STORED: u8 = 0x5a;
const ERASED: u8 = 0xa5;
/// Neighbours are read or written together, up to this much at once and across gaps up to this wide.
const RUN_BYTES: u64 = 256 << 10;
const GAP_BYTES: u64 = 16 << 10;

pub(super) fn stored_bytes(length: usize) -> u64 {
    (length + size_of::<Trailer>()) as u64
}

/// Rises with the part's place in the log.
pub(super) fn number(id: PartId) -> u64 {
    id.position << 8 | u64::from(id.slot)
}

pub(super) fn trailer(id: PartId, bytes: &[u8]) -> Trailer {
    let mut trailer = [if bytes.is_empty() { ERASED } else { STORED }; size_of::<Trailer>()];
    trailer[..CHECKSUM_BYTES].copy_from_slice(&checksum(bytes, number(id)));
    trailer
}

pub(super) fn is_erased(stored: &[u8]) -> bool {
    stored.last() == Some(&ERASED)
}

/// Whether `next` is worth reading or writing in one call with `run`.
pub(super) fn joins(run: &Range<u64>, next: &Range<u64>) -> bool {
    (run.end..=run.end + GAP_BYTES).contains(&next.start) && next.end - run.start <= RUN_BYTES
}

pub(super) fn read(file: &DiskFile, id: PartId, range: Range<u64>) -> Result<Part, StoreError> {
    match file.read(range) {
        Err(StoreError::Damaged { .. }) => Err(StoreError::DamagedPart(id)),
        stored => decode(id, stored?),
    }
}

/// Reads neighbours, which span `run`, into `parts`.
pub(super) fn read_run(
    file: &DiskFile,
    run: Range<u64>,
    members: Vec<(PartId, Range<u64>)>,
    parts: &mut Vec<Result<Part, StoreError>>,
) {
    // After a failure each is read by itself, to find out which it concerns.
    let together = (members.len() > 1).then(|| file.read(run.clone()).ok()).flatten();
    parts.extend(members.into_iter().map(|(id, range)| match &together {
        Some(bytes) => decode(id, bytes[(range.start - run.start) as usize..(range.end - run.start) as usize].to_vec()),
        None => read(file, id, range),
    }));
}

fn decode(id: PartId, mut stored: Vec<u8>) -> Result<Part, StoreError> {
    match (stored.pop(), verified(&stored, number(id)).map(<[u8]>::len)) {
        (Some(STORED), Some(length)) => {
            stored.truncate(length);
            Ok(Part::Stored(stored))
        }
        (Some(ERASED), _) => Ok(Part::Erased),
        _ => Err(StoreError::DamagedPart(id)),
    }
}

/// The states are durable before any byte is overwritten, so that an interrupted erasure never looks like damage.
/// The ranges are in order.
pub(super) fn erase(file: &DiskFile, ranges: &[Range<u64>]) -> Result<(), StoreError> {
    let ranges = ranges.iter().filter(|range| !range.is_empty());
    overwrite(file, ranges.clone().map(|range| range.end - 1..range.end), ERASED)?;
    overwrite(file, ranges.map(|range| range.start..range.end - 1), 0)
}

fn overwrite(file: &DiskFile, ranges: impl Iterator<Item = Range<u64>>, byte: u8) -> Result<(), StoreError> {
    let length = file.length()?;
    let pieces = ranges.flat_map(|range| super::disk::pieces(range.start..range.end.min(length), RUN_BYTES));
    let mut pieces = pieces.peekable();
    while let Some(mut run) = pieces.next() {
        let mut members = vec![run.clone()];
        while let Some(next) = pieces.next_if(|next| joins(&run, next)) {
            run.end = next.end;
            members.push(next);
        }
        let mut bytes =
            if members.len() > 1 { file.read(run.clone())? } else { vec![0; (run.end - run.start) as usize] };
        for member in members {
            bytes[(member.start - run.start) as usize..(member.end - run.start) as usize].fill(byte);
        }
        file.write(run.start, &bytes)?;
    }
    file.sync()
}
