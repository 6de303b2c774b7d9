//! Every target's vitals. They outlive a lane, which ends when its queue is empty.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hookledger_schemas::queue::{Queue, Step};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Position, Time};
use parking_lot::Mutex;

use super::vitals::Vitals;

/// Both maps are by the position at which the target was made.
#[derive(Default)]
pub(crate) struct Roster {
    active: HashMap<Position, Arc<Mutex<Vitals>>>,
    /// All that is worth keeping of a sound target that is idle: its version and its latency.
    resting: HashMap<Position, (Position, Duration)>,
}

impl Roster {
    pub(super) fn of(&mut self, queue: &Queue) -> Arc<Mutex<Vitals>> {
        let (Step::Send { generation, .. } | Step::Turn { generation, .. }) = queue.step else { return Arc::default() };
        let wake = || Arc::new(Mutex::new(self.resting.remove(&generation).map(Vitals::rested).unwrap_or_default()));
        self.active.entry(generation).or_insert_with(wake).clone()
    }

    pub fn put_to_rest(&mut self, now: Time) {
        let is_idle = |vitals: &Arc<Mutex<Vitals>>| Arc::strong_count(vitals) == 1 && vitals.lock().is_calm(now);
        let idle = self.active.extract_if(|_, vitals| is_idle(vitals));
        self.resting.extend(idle.filter_map(|(generation, vitals)| Some((generation, vitals.lock().remains()?))));
        self.active.shrink_to_fit();
    }

    /// Forgets the targets that have been deleted.
    pub(super) fn prune(&mut self, registry: &Registry) {
        let targets = registry.tenants.values().flat_map(|tenant| tenant.targets.values());
        let live: HashSet<Position> = targets.map(|target| target.created).collect();
        self.active.retain(|generation, _| live.contains(generation));
        self.resting.retain(|generation, _| live.contains(generation));
    }

    pub fn open_circuits(&self, now: Time) -> usize {
        self.active.values().filter(|vitals| vitals.lock().is_cut_off(now)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sound_target_that_is_unused_rests_and_it_keeps_its_latency() {
        let (mut roster, latency) = (Roster::default(), Some(Duration::from_millis(7)));
        let [sound, troubled, in_use] = [1, 2, 3].map(|made| Queue::sending(&"acme".into(), &"app".into(), made));
        roster.of(&sound).lock().follow(9);
        roster.of(&sound).lock().latency = latency;
        roster.of(&troubled).lock().is_unusable = true;
        let _held = roster.of(&in_use);
        roster.put_to_rest(Time(0));
        assert_eq!((roster.active.len(), roster.resting.len()), (2, 1));
        assert!(roster.of(&troubled).lock().is_unusable);
        for (version, kept) in [(9, latency), (10, None)] {
            roster.of(&sound).lock().follow(version);
            assert_eq!(roster.of(&sound).lock().latency, kept);
        }
    }
}
