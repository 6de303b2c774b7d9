//! Which node sends and erases, and how the others tell that it has gone. No two clocks are ever compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Position;

/// A node whose beat has stood still for this many looks at the board counts as gone.
pub const SILENT_LOOKS: u32 = 8;

/// It begins with the nil node, which is any process that has a store to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub node: Uuid,
    /// The position of its `LeaseTaken`.
    pub since: Position,
}

/// Each node's last beat, and for how many looks it has been that. Counting looks and not seconds means that a node
/// that was itself paused, or cut off from the store, does not find everyone else dead.
#[derive(Default)]
pub struct Pulses(BTreeMap<Uuid, (u64, u32)>);

impl Pulses {
    pub fn look(&mut self, beats: impl Iterator<Item = (Uuid, u64)>) {
        let silence = |node, beat| self.0.get(&node).filter(|last| last.0 == beat).map_or(0, |last| last.1 + 1);
        self.0 = beats.map(|(node, beat)| (node, (beat, silence(node, beat)))).collect();
    }

    /// None for a node that is not on the board.
    pub fn silence(&self, node: Uuid) -> Option<u32> {
        self.0.get(&node).map(|last| last.1)
    }

    pub fn is_alive(&self, node: Uuid) -> bool {
        self.silence(node).is_some_and(|looks| looks < SILENT_LOOKS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_gone_once_its_beat_has_stood_still_or_it_has_left_the_board() {
        let ([steady, stuck], mut pulses) = ([1, 2].map(Uuid::from_u128), Pulses::default());
        for look in 0..=SILENT_LOOKS {
            pulses.look([(steady, look.into()), (stuck, 7)].into_iter());
            assert_eq!((pulses.is_alive(steady), pulses.is_alive(stuck)), (true, look < SILENT_LOOKS));
        }
        pulses.look([(stuck, 8)].into_iter());
        assert_eq!((pulses.is_alive(steady), pulses.is_alive(stuck)), (false, true));
    }
}
