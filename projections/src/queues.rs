//! Pending work, in the order that it is to be done.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hookledger_schemas::Position;
use hookledger_schemas::draft::Revision;
use hookledger_schemas::queue::{Queue, Slot};

use crate::{Memory, Projections, Result};

pub(crate) fn index(memory: &mut Memory, revision: &Revision, arrivals: &mut BTreeMap<Queue, Slot>) {
    let before = revision.before.as_ref().map(|before| before.slots()).unwrap_or_default();
    let after = revision.after.slots();
    for (queue, slot) in before.iter().filter(|place| !after.contains(place)) {
        change(memory, queue, *slot, None);
    }
    for (queue, slot) in after.iter().filter(|place| !before.contains(place)) {
        change(memory, queue, *slot, Some(revision.after.position()));
        if queue.is_worked() {
            arrivals.entry(queue.clone()).and_modify(|earliest| *earliest = *slot.min(earliest)).or_insert(*slot);
        }
    }
    // An erasure ends a send behind its lane's back, and the lane has passed over those with the same ordering key.
    if revision.after.erased.is_some() && before.iter().any(|(queue, _)| !queue.is_worked()) {
        let sending = before.into_iter().filter(|(queue, _)| queue.target().is_some());
        arrivals.extend(sending.map(|(queue, _)| (queue, Slot::default())));
    }
}

fn change(memory: &mut Memory, queue: &Queue, slot: Slot, occupant: Option<Position>) {
    match memory.live.queues.entry(queue.clone()).or_default().entry(slot) {
        // A slot is taken and left by turns, so two changes within a layer cancel out.
        Entry::Occupied(opposite) => drop(opposite.remove()),
        Entry::Vacant(free) => drop(free.insert(occupant)),
    }
    if queue.is_worked() {
        let length = memory.lengths.entry(queue.clone()).or_default();
        *length = if occupant.is_some() { *length + 1 } else { *length - 1 };
        if *memory.live.lengths.entry(queue.clone()).insert_entry(*length).get() == 0 {
            memory.lengths.remove(queue);
        }
    }
}

impl Projections {
    /// Up to `limit` slots from `from` on, each with its delivery's position.
    pub fn queued(&self, queue: &Queue, from: Slot, limit: usize) -> Result<Vec<(Slot, Position)>> {
        let memory = self.memory.read();
        let layers: Vec<_> = memory.oldest_first().rev().filter_map(|layer| layer.queues.get(queue)).collect();
        let is_left = |slot: &Slot| layers.iter().find_map(|slots| slots.get(slot)) == Some(&None);
        let mut found = self.tables.queued(queue, from, limit, is_left)?;
        for slots in &layers {
            let taken = slots.range(from..).filter_map(|(slot, occupant)| Some((*slot, (*occupant)?)));
            found.extend(taken.filter(|(slot, _)| !is_left(slot)).take(limit));
        }
        found.sort_unstable();
        found.dedup();
        found.truncate(limit);
        Ok(found)
    }

    pub fn first_queued(&self, queue: &Queue) -> Result<Option<(Slot, Position)>> {
        Ok(self.queued(queue, Slot::default(), 1)?.pop())
    }

    pub fn queue_length(&self, queue: &Queue) -> u64 {
        self.memory.read().lengths.get(queue).copied().unwrap_or_default()
    }

    /// The worked queues that are not empty, in order, with their lengths.
    pub fn backlog(&self) -> Vec<(Queue, u64)> {
        let mut backlog: Vec<_> =
            self.memory.read().lengths.iter().map(|(queue, length)| (queue.clone(), *length)).collect();
        backlog.sort_unstable();
        backlog
    }
}
