//! The earliest and latest time in each stretch of the log. They find a time range without assuming that the clock
//! never stepped back.

use std::ops::RangeInclusive;

use hookledger_schemas::{Position, Time};

use crate::Projections;

const ZONE_EVENTS: u64 = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Zone {
    pub earliest: Time,
    pub latest: Time,
}

impl Zone {
    fn overlaps(&self, times: &RangeInclusive<Time>) -> bool {
        self.earliest <= *times.end() && self.latest >= *times.start()
    }
}

#[derive(Default)]
pub(crate) struct Zones(pub Vec<Zone>);

impl Zones {
    /// Returns the event's zone and its index.
    pub fn note(&mut self, position: Position, at: Time) -> (usize, Zone) {
        let index = (position / ZONE_EVENTS) as usize;
        self.0.resize(index + 1, Zone { earliest: at, latest: at });
        let zone = &mut self.0[index];
        *zone = Zone { earliest: zone.earliest.min(at), latest: zone.latest.max(at) };
        (index, *zone)
    }

    pub fn of(&self, position: Position) -> Option<Zone> {
        self.0.get((position / ZONE_EVENTS) as usize).copied()
    }
}

fn positions(first_zone: usize, last_zone: usize) -> RangeInclusive<Position> {
    first_zone as u64 * ZONE_EVENTS..=(last_zone as u64 + 1) * ZONE_EVENTS - 1
}

impl Projections {
    /// Positions that take in every event of those times, and few others.
    pub fn positions_during(&self, times: &RangeInclusive<Time>) -> Option<RangeInclusive<Position>> {
        let memory = self.memory.read();
        let overlaps = |zone: &Zone| zone.overlaps(times);
        Some(positions(memory.zones.0.iter().position(overlaps)?, memory.zones.0.iter().rposition(overlaps)?))
    }

    /// A short stretch that holds the last event of these times, which must be open at one end.
    pub fn last_stretch_during(&self, times: &RangeInclusive<Time>) -> Option<RangeInclusive<Position>> {
        let index = self.memory.read().zones.0.iter().rposition(|zone| zone.overlaps(times))?;
        Some(positions(index, index))
    }
}
