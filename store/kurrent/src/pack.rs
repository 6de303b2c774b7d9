//! An object that holds some of a batch's sealed parts.
//!
//! A count, then each part's position, slot, length and checksum, a checksum of all that, and the parts' bytes. An
//! erased part is left out, and a pack with none left is empty.

use bytes::{Buf, BufMut, Bytes};
use hookledger_store::{Entry, Part, PartId, StoreError};

/// Reading or erasing one part moves at most this much, unless the part itself is larger.
const PACK_BYTES: usize = 1 << 20;
const INDEX_ROW_BYTES: usize = 8 + 1 + 4 + 4;

#[derive(Clone, Copy)]
struct Item<B> {
    id: PartId,
    checksum: u32,
    bytes: B,
}

pub(crate) struct Pack {
    /// In the order of their ids.
    items: Vec<Item<Bytes>>,
    pub size: usize,
}

/// The batch's packs, and for each event which pack each of its parts is in.
pub(crate) fn split(first: u64, entries: &[Entry]) -> (Vec<Bytes>, Vec<Vec<Option<usize>>>) {
    let (mut packs, mut size) = (Vec::<Vec<Item<&[u8]>>>::new(), 0);
    let mut placed = Vec::with_capacity(entries.len());
    for (position, entry) in (first..).zip(entries) {
        let mut numbers = vec![None; entry.parts.len()];
        for (slot, bytes) in (0..=u8::MAX).zip(&entry.parts).filter(|(_, bytes)| !bytes.is_empty()) {
            if packs.is_empty() || size + bytes.len() > PACK_BYTES {
                packs.push(Vec::new());
                size = 0;
            }
            size += bytes.len();
            let number = packs.len() - 1;
            packs[number].push(Item { id: PartId { position, slot }, checksum: crc32fast::hash(bytes), bytes });
            numbers[usize::from(slot)] = Some(number);
        }
        placed.push(numbers);
    }
    (packs.iter().map(|items| encode(items)).collect(), placed)
}

fn encode(items: &[Item<impl AsRef<[u8]>>]) -> Bytes {
    if items.is_empty() {
        return Bytes::new();
    }
    let size: usize = items.iter().map(|item| INDEX_ROW_BYTES + item.bytes.as_ref().len()).sum();
    let mut pack = Vec::with_capacity(4 + 4 + size);
    pack.put_u32_le(items.len() as u32);
    for item in items {
        pack.put_u64_le(item.id.position);
        pack.put_u8(item.id.slot);
        pack.put_u32_le(item.bytes.as_ref().len() as u32);
        pack.put_u32_le(item.checksum);
    }
    let checksum = crc32fast::hash(&pack);
    pack.put_u32_le(checksum);
    items.iter().for_each(|item| pack.put_slice(item.bytes.as_ref()));
    pack.into()
}

impl Pack {
    /// None if the index is damaged. Damage to a part's bytes costs only that part.
    pub fn decode(mut bytes: Bytes) -> Option<Self> {
        let size = bytes.len();
        if size == 0 {
            return Some(Self { items: Vec::new(), size });
        }
        let count = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let mut index = bytes.split_to((4 + count * INDEX_ROW_BYTES).min(size));
        if bytes.try_get_u32_le().ok()? != crc32fast::hash(&index) {
            return None;
        }
        index.advance(4);
        let item = |_| {
            let id = PartId { position: index.get_u64_le(), slot: index.get_u8() };
            let length = (index.get_u32_le() as usize).min(bytes.len());
            Item { id, checksum: index.get_u32_le(), bytes: bytes.split_to(length) }
        };
        Some(Self { items: (0..count).map(item).collect(), size })
    }

    pub fn first(&self) -> Option<PartId> {
        self.items.first().map(|item| item.id)
    }

    /// None if the pack does not hold it.
    pub fn part(&self, id: PartId) -> Option<Result<Part, StoreError>> {
        let item = &self.items[self.items.binary_search_by_key(&id, |item| item.id).ok()?];
        let is_sound = crc32fast::hash(&item.bytes) == item.checksum;
        Some(is_sound.then(|| Part::Stored(item.bytes.to_vec())).ok_or(StoreError::DamagedPart(id)))
    }

    /// The pack without these parts, which are in order; none if it holds none of them.
    pub fn without(mut self, ids: &[PartId]) -> Option<Bytes> {
        let count = self.items.len();
        self.items.retain(|item| ids.binary_search(&item.id).is_err());
        (self.items.len() < count).then(|| encode(&self.items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_does_not_fit_begins_a_new_pack() {
        let sizes = [PACK_BYTES - 1, 1, 0, 1, PACK_BYTES + 1, 1];
        let (_, placed) = split(1, &[Entry { line: Vec::new(), parts: sizes.map(|size| vec![7; size]).into() }]);
        assert_eq!(placed, [[Some(0), Some(0), None, Some(1), Some(2), Some(3)]]);
    }

    #[test]
    fn no_changed_or_missing_byte_passes_for_a_part_or_an_erasure() {
        let parts = [b"first".to_vec(), b"second".to_vec()];
        let pack = split(1, &[Entry { line: Vec::new(), parts: parts.to_vec() }]).0.remove(0);
        for at in 0..pack.len() {
            let mut changed = pack.to_vec();
            changed[at] ^= 0x80;
            for damaged in [changed.into(), pack.slice(..at.max(1))].into_iter().filter_map(Pack::decode) {
                let read = [0, 1].map(|slot| damaged.part(PartId { position: 1, slot }).unwrap());
                assert!(read.iter().any(Result::is_err));
                for (read, part) in read.into_iter().zip(&parts) {
                    assert!(read.is_err() || read == Ok(Part::Stored(part.clone())));
                }
            }
        }
    }
}
