//! Reads a whole ledger to find what is lost and not yet on record.

use std::collections::BTreeSet;

use hookledger_schemas::Position;
use hookledger_schemas::event::{Data, Event, NOTE_SLOT, Stretch};
use hookledger_schemas::registry::Registry;
use hookledger_store::{Sealer, Store, StoreError};
use roaring::RoaringTreemap;

use super::{EVENTS_PER_READ, Progress, Result, events_after};
use crate::evidence::{Flaw, check_parts};

/// The `by` of stand-ins, and of all else that a repair appends.
pub(super) const BY: &str = "repair";

pub(super) fn is_stand_in(event: &Event) -> bool {
    matches!(event.data, Data::EventLost(_)) || (event.position == 1 && event.by == BY)
}

/// The events whose parts the log says are erased or lost.
pub(crate) fn parts_accounted_for(store: &dyn Store) -> std::result::Result<RoaringTreemap, StoreError> {
    let (mut positions, mut after) = (RoaringTreemap::new(), 0);
    while let records @ [_, ..] = store.read(after, EVENTS_PER_READ)?.as_slice() {
        after += records.len() as u64;
        for event in records.iter().filter_map(|record| Event::from_line(&record.line).ok()) {
            positions.extend(event.data.erases().into_iter().map(|(position, _)| position));
            if let Data::LedgerRepaired(repaired) = &event.data {
                positions.extend(repaired.parts_lost_before(event.position));
            }
        }
    }
    Ok(positions)
}

/// Sets of positions.
#[derive(Default)]
pub(super) struct Losses {
    pub events: RoaringTreemap,
    /// Events with a part that cannot be read.
    pub parts: RoaringTreemap,
    /// Those of them whose parts were erased, by an event that is lost.
    pub erased: RoaringTreemap,
    /// Events whose parts can all be read.
    sound: RoaringTreemap,
    /// The files that earlier repairs named.
    pub set_aside: BTreeSet<String>,
    /// The configuration as it stood at the last lost event.
    pub registry_then: Registry,
}

impl Losses {
    /// `each` is shown every event.
    pub fn find(
        store: &dyn Store,
        sealer: &Sealer,
        mut each: impl FnMut(&Event),
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (mut losses, mut registry, mut after) = (Self::default(), Registry::default(), 0);
        // By slot, since a filter is erased while its reason stays.
        let mut flawed = [RoaringTreemap::new(), RoaringTreemap::new()];
        while let events @ [_, ..] = events_after(store, after, EVENTS_PER_READ)?.as_slice() {
            losses
                .sound
                .extend(events.iter().filter(|event| event.data.has_sealed_parts()).map(|event| event.position));
            for (id, flaw) in check_parts(store, sealer, events)?.flaws {
                flawed[usize::from(id.slot != NOTE_SLOT)].insert(id.position);
                losses.sound.remove(id.position);
                losses.erased.extend(matches!(flaw, Flaw::Erased).then_some(id.position));
            }
            for event in events {
                each(event);
                registry.apply(event);
                if is_stand_in(event) {
                    losses.events.insert(event.position);
                    losses.registry_then = registry.clone();
                }
                for (position, slot) in event.data.erases() {
                    flawed[usize::from(slot != NOTE_SLOT)].remove(position);
                }
                if let Data::LedgerRepaired(earlier) = &event.data {
                    losses.events.clear();
                    losses.set_aside.extend(earlier.set_aside.iter().cloned());
                    for stretch in &earlier.parts_lost {
                        flawed.iter_mut().for_each(|positions| _ = positions.remove_range(stretch.positions()));
                    }
                }
            }
            after += events.len() as u64;
            progress("checking", after);
        }
        let [notes, others] = flawed;
        losses.parts = (notes - registry.spent_notes.iter().copied().collect::<RoaringTreemap>()) | others;
        losses.erased &= &losses.parts;
        Ok(losses)
    }

    pub fn event_stretches(&self) -> Vec<Stretch> {
        stretches(&self.events, |last, next| last + 1 == next)
    }

    /// A stretch runs on over events that have no parts to lose.
    pub fn part_stretches(&self) -> Vec<Stretch> {
        let mut sound = self.sound.iter().peekable();
        stretches(&self.parts, |last, next| {
            std::iter::from_fn(|| sound.next_if(|position| *position < next))
                .last()
                .is_none_or(|between| between < last)
        })
    }
}

fn stretches(positions: &RoaringTreemap, mut joins: impl FnMut(Position, Position) -> bool) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for position in positions {
        match stretches.last_mut() {
            Some(stretch) if joins(stretch.last, position) => stretch.last = position,
            _ => stretches.push(Stretch { first: position, last: position }),
        }
    }
    stretches
}
