//! One file: what the page cache has, what the disk has, and the changes between the two.

use crate::stage::{Fault, Stage};

/// What a disk writes whole or not at all.
pub const SECTOR_BYTES: usize = 512;

enum Change {
    Length(usize),
    /// An offset, and the whole sector there as it was after one write.
    Sector(usize, Vec<u8>),
}

#[derive(Default)]
pub struct File {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, length: usize) {
    bytes.truncate(length);
    bytes.extend_from_slice(&vec![0; length - bytes.len()]);
}

impl File {
    pub fn set_length(&mut self, length: usize) {
        resize(&mut self.cached, length);
        self.unsynced.push(Change::Length(length));
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if bytes.is_empty() {
            return;
        }
        if end > self.cached.len() {
            self.set_length(end);
        }
        self.cached[offset..end].copy_from_slice(bytes);
        for start in (offset - offset % SECTOR_BYTES..end).step_by(SECTOR_BYTES) {
            let sector = &self.cached[start..self.cached.len().min(start + SECTOR_BYTES)];
            self.unsynced.push(Change::Sector(start, sector.to_vec()));
        }
    }

    pub fn sync(&mut self) {
        std::mem::take(&mut self.unsynced).into_iter().for_each(|change| self.persist(change));
    }

    /// As Linux does after a failed write-back, it counts the sectors as written, and no later sync tries them again.
    pub fn fail_to_sync(&mut self, stage: &Stage) {
        self.unsynced.retain(|change| matches!(change, Change::Length(_)) || stage.one_in(2));
        self.sync();
    }

    /// Forgets pages that count as written.
    pub fn evict(&mut self) {
        if self.unsynced.is_empty() {
            self.cached.clone_from(&self.durable);
        }
    }

    /// Lengths reach the disk in order up to some point, and sectors in any order.
    pub fn lose_power(&mut self, stage: &Stage) {
        let changes = std::mem::take(&mut self.unsynced);
        let (lengths_kept, one_lost_in) = (stage.roll(0..2 * changes.len() as u64 + 1), *stage.pick(&[1, 2, 2, 8]));
        let (mut length, mut are_kept) = (self.durable.len(), Vec::new());
        for (index, change) in (0..).zip(changes) {
            let is_kept = match change {
                // What was written after a truncation lies in blocks that the file has not been given.
                Change::Length(shorter) if index >= lengths_kept && shorter < length => break,
                Change::Length(new) => {
                    length = new;
                    index < lengths_kept
                }
                Change::Sector(..) => {
                    let is_kept = !stage.one_in(one_lost_in);
                    are_kept.push(is_kept);
                    is_kept
                }
            };
            if is_kept {
                self.persist(change);
            }
        }
        if are_kept.contains(&true) && are_kept.contains(&false) {
            stage.count(Fault::TornWrite);
        }
        if are_kept.windows(2).any(|pair| pair == [false, true]) {
            stage.count(Fault::ReorderedWrite);
        }
        self.evict();
    }

    fn persist(&mut self, change: Change) {
        match change {
            Change::Length(length) => resize(&mut self.durable, length),
            Change::Sector(start, bytes) => {
                let place = self.durable.get_mut(start..).unwrap_or_default();
                let count = place.len().min(bytes.len());
                place[..count].copy_from_slice(&bytes[..count]);
            }
        }
    }
}

#[test]
fn a_power_cut_keeps_what_was_synced_and_any_mix_of_the_rest() {
    let outcome = |seed| {
        let mut file = File::default();
        file.write(0, &[1; 3 * SECTOR_BYTES]);
        file.sync();
        file.write(SECTOR_BYTES, &[2; 2 * SECTOR_BYTES]);
        file.lose_power(&Stage::new(seed));
        [0, 1, 2].map(|sector| file.cached[sector * SECTOR_BYTES])
    };
    let outcomes: std::collections::BTreeSet<_> = (0..100).map(outcome).collect();
    assert_eq!(Vec::from_iter(outcomes), [[1, 1, 1], [1, 1, 2], [1, 2, 1], [1, 2, 2]]);
}
