//! Chooses a target's next send: one that is due, not under way, and first among those with its ordering key.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use hookledger_projections::Projections;
use hookledger_schemas::delivery::{Delivery, Send};
use hookledger_schemas::event::SendStatus;
use hookledger_schemas::limits::CLOCK_SKEW;
use hookledger_schemas::queue::{Queue, Slot, Step};
use hookledger_schemas::settings::Target;
use hookledger_schemas::{Position, Time, retry};
use tokio::time::Instant;

use super::dispatch::Lane;
use crate::Result;

const READ_AHEAD: usize = 64;
/// Sends passed over before other tasks get a turn.
const SKIPS: usize = 256;
/// The pause between two searches for sends that were given their time by a clock that was ahead.
const LOOKOUT_PAUSE: Duration = Duration::from_secs(30);

/// Walks the queue once. What it passes over, because an earlier send with the same key is pending, it comes back to
/// when that one ends; so a stuck key costs nothing however many wait behind it.
#[derive(Default)]
pub(super) struct Picker {
    /// The first slot not looked at.
    cursor: Slot,
    candidates: VecDeque<Position>,
    taken: HashSet<Position>,
    /// During such a search, the first slot that it has not looked at.
    lookout: Option<Slot>,
    next_lookout: Option<Instant>,
}

/// One pending send.
#[derive(Clone)]
pub(super) struct Job {
    pub delivery: Arc<Delivery>,
    index: usize,
}

pub(super) enum Pick {
    Job(Job),
    NotBefore(Time),
    Nothing,
    /// Ask again after yielding.
    Searching,
}

impl Job {
    pub fn find(delivery: Arc<Delivery>, queue: &Queue) -> Option<Self> {
        let Step::Send { target, generation } = &queue.step else { return None };
        let is_it = |send: &Send| {
            send.status == SendStatus::Pending
                && (&send.assignment.target, &send.assignment.generation) == (target, generation)
        };
        Some(Self { index: delivery.sends.iter().position(is_it)?, delivery })
    }

    pub fn send(&self) -> &Send {
        &self.delivery.sends[self.index]
    }

    /// The position of the first pending send with this one's ordering key, if it has a key.
    fn first_in_turn(&self, projections: &Projections, queue: &Queue) -> Result<Option<Position>> {
        let assignment = &self.send().assignment;
        let Some(key) = assignment.order_key else { return Ok(None) };
        Ok(projections.first_queued(&Queue::turn(&queue.tenant, assignment.generation, key))?.map(|(_, first)| first))
    }
}

impl Picker {
    pub fn has_taken_any(&self) -> bool {
        !self.taken.is_empty()
    }

    /// While the log has events from the future, offers the waiting sends that are no newer. Says whether it goes on.
    fn look_for_misdated(&mut self, projections: &Projections, queue: &Queue, now: Time) -> Result<bool> {
        let future = now + CLOCK_SKEW;
        let is_time = || self.next_lookout.is_none_or(|at| at <= Instant::now());
        let Some(from) = self.lookout.take().or_else(|| is_time().then_some(Slot { due: future, since: 0 })) else {
            return Ok(false);
        };
        self.next_lookout = Some(Instant::now() + LOOKOUT_PAUSE);
        let Some(misdated) = projections.positions_during(&(future..=Time(u64::MAX))) else { return Ok(false) };
        for (slot, position) in projections.queued(queue, from, READ_AHEAD)? {
            self.lookout = Some(slot.successor());
            self.candidates.extend((slot.since <= *misdated.end()).then_some(position));
        }
        Ok(self.lookout.is_some())
    }
}

impl Lane {
    pub(super) fn pick(&self, projections: &Projections, target: &Target, now: Time) -> Result<Pick> {
        let mut picker = self.picker.lock();
        if let Some(arrival) = self.earliest_arrival.lock().take() {
            picker.cursor = picker.cursor.min(arrival);
        }
        for _ in 0..SKIPS {
            let Some(position) = picker.candidates.pop_front() else {
                let slots = projections.queued(&self.queue, picker.cursor, READ_AHEAD)?;
                match slots.first() {
                    None => return Ok(Pick::Nothing),
                    Some((first, _)) if first.due > now => {
                        if !picker.look_for_misdated(projections, &self.queue, now)? {
                            return Ok(Pick::NotBefore(first.due));
                        }
                    }
                    Some(_) => {}
                }
                for (slot, position) in slots.into_iter().take_while(|(slot, _)| slot.due <= now) {
                    picker.cursor = slot.successor();
                    picker.candidates.push_back(position);
                }
                continue;
            };
            if picker.taken.contains(&position) {
                continue;
            }
            let Some(job) = projections.delivery(position)?.and_then(|delivery| Job::find(delivery, &self.queue))
            else {
                continue;
            };
            if !retry::is_due(target, job.send(), now) {
                picker.cursor = picker.cursor.min(job.send().slot());
            } else if job.first_in_turn(projections, &self.queue)?.is_none_or(|first| first == position) {
                picker.taken.insert(position);
                return Ok(Pick::Job(job));
            }
        }
        Ok(Pick::Searching)
    }

    /// Returns a job that was not begun, to be the next.
    pub(super) fn put_back(&self, job: &Job) {
        let (mut picker, position) = (self.picker.lock(), job.delivery.position());
        picker.taken.remove(&position);
        picker.candidates.push_front(position);
    }

    /// Ends a job whose outcome is on record. It, or the next with its key, may have been passed over meanwhile.
    pub(super) fn release(&self, projections: &Projections, job: &Job) -> Result<()> {
        let (mut picker, position) = (self.picker.lock(), job.delivery.position());
        picker.taken.remove(&position);
        picker.candidates.push_back(position);
        picker.candidates.extend(job.first_in_turn(projections, &self.queue)?.filter(|first| *first != position));
        Ok(())
    }

    /// Forgets what a dead actor had under way. Consumers keep their leases.
    pub(super) fn start_over(&self) {
        let taken = self.leases.lock().positions().collect();
        *self.picker.lock() = Picker { taken, ..Picker::default() };
    }
}
