//! Counts of deliveries, and the changes that events make to them.

use serde::{Deserialize, Serialize};

use crate::Position;
use crate::event::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    by_status: [i64; Status::ALL.len()],
    duplicates: i64,
    rejections: i64,
    pending_bytes: i64,
}

/// What one event did to the counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    Moved { from: Option<Status>, to: Status, bytes: u64 },
    Duplicates(u64),
    Rejections(u64),
}

impl Counts {
    pub fn with_status(&self, status: Status) -> u64 {
        self.by_status[status as usize] as u64
    }

    pub fn total(&self) -> u64 {
        self.by_status.iter().sum::<i64>() as u64
    }

    pub fn duplicates(&self) -> u64 {
        self.duplicates as u64
    }

    pub fn rejections(&self) -> u64 {
        self.rejections as u64
    }

    pub fn pending_bytes(&self) -> u64 {
        self.pending_bytes as u64
    }

    pub fn apply(&mut self, movement: Movement) {
        self.shift(movement, 1);
    }

    /// The counts as they stood at `position`, given every movement since.
    pub fn rewound(mut self, movements: &[(Position, Movement)], position: Position) -> Self {
        for (_, movement) in movements.iter().filter(|(at, _)| *at > position) {
            self.shift(*movement, -1);
        }
        self
    }

    fn shift(&mut self, movement: Movement, sign: i64) {
        match movement {
            Movement::Moved { from, to, bytes } => {
                for (status, sign) in from.map(|from| (from, -sign)).into_iter().chain([(to, sign)]) {
                    self.by_status[status as usize] += sign;
                    if status == Status::Pending {
                        self.pending_bytes += sign * bytes as i64;
                    }
                }
            }
            Movement::Duplicates(count) => self.duplicates += sign * count as i64,
            Movement::Rejections(count) => self.rejections += sign * count as i64,
        }
    }
}
