//! What this node knows of a target: its circuits, its pace, and what its last answers said.

use std::sync::Arc;
use std::time::Duration;

use hookledger_outbound::{Admission, Category, Circuit, CircuitChange, CircuitState, Signal, Ticket};
use hookledger_schemas::event::{CircuitChanged, CircuitSide, Data, RateLimit};
use hookledger_schemas::flood::Pace;
use hookledger_schemas::limits::LONGEST_RETRY_AFTER;
use hookledger_schemas::queue::Queue;
use hookledger_schemas::{Position, Rate, Span, Text, Time};
use parking_lot::Mutex;

use crate::{Error, Gateway, clock};

/// Timers are no finer than a millisecond, so a fast rate needs a little slack to be reached.
const RATE_BURST: Span = Span(10);

/// Kept in memory only: after a start every circuit is closed, and nothing is contacted until there is work.
#[derive(Default)]
pub(super) struct Vitals {
    /// The version of the target that all this is about.
    version: Position,
    pub is_unusable: bool,
    /// Why its OAuth connection gave no token when one was last wanted.
    pub lacks_token: Option<&'static str>,
    /// A chat platform has asked for nothing to be sent before this.
    pub quiet_until: Time,
    pub read: Side,
    pub write: Side,
    pace: Pace,
    pub latency: Option<Duration>,
    /// Boxed, since most targets never tell.
    pub rate_limit: Option<Box<RateLimit>>,
}

#[derive(Default)]
pub(super) struct Side {
    pub circuit: Circuit,
    /// The last answer, if it was a failure.
    pub trouble: Option<(Category, Signal)>,
}

pub(super) struct Observation {
    pub status: Option<u16>,
    pub category: Option<Category>,
    pub signal: Signal,
    pub took: Duration,
    pub rate_limit: Option<RateLimit>,
}

impl Vitals {
    fn side(&mut self, side: CircuitSide) -> &mut Side {
        match side {
            CircuitSide::Read => &mut self.read,
            CircuitSide::Write => &mut self.write,
        }
    }

    pub fn is_cut_off(&self, now: Time) -> bool {
        self.write.circuit.state(now.0) != CircuitState::Closed
    }

    /// Whether nothing but the latency tells it from a new one.
    pub fn is_calm(&self, now: Time) -> bool {
        let is_sound = |side: &Side| side.trouble.is_none() && side.circuit.state(now.0) == CircuitState::Closed;
        let is_usable = !self.is_unusable && self.lacks_token.is_none();
        let is_unhindered = self.quiet_until <= now && self.pace.is_rested(now) && self.rate_limit.is_none();
        is_sound(&self.read) && is_sound(&self.write) && is_usable && is_unhindered
    }

    pub fn remains(&self) -> Option<(Position, Duration)> {
        Some((self.version, self.latency?))
    }

    pub fn rested((version, latency): (Position, Duration)) -> Self {
        Self { version, latency: Some(latency), ..Self::default() }
    }

    pub fn reset(&mut self) {
        self.quiet_until = Time::default();
        for side in [&mut self.read, &mut self.write] {
            side.circuit.reset();
            side.trouble = None;
        }
    }

    /// A changed target gets a fresh start, since the change is likely to be the fix.
    pub fn follow(&mut self, version: Position) {
        if version > self.version {
            self.reset();
            (self.version, self.is_unusable, self.lacks_token) = (version, false, None);
            (self.latency, self.rate_limit) = (None, None);
        }
    }

    pub fn note_kit(&mut self, queue: &Queue, version: Position, fault: Option<&Error>) {
        self.follow(version);
        if let Some(error) = fault.filter(|_| !self.is_unusable) {
            tracing::error!(%queue, %error, "a target cannot be used; its work is held");
        }
        self.is_unusable = fault.is_some();
    }

    pub fn take_from_rate(&mut self, rate: Option<Rate>, now: Time) -> Result<(), Time> {
        rate.map_or(Ok(()), |rate| self.pace.take(rate, RATE_BURST, now))
    }
}

/// Leave to send one request. Dropped unused, it gives a half-open circuit's one probe back.
pub(super) struct Clearance {
    vitals: Arc<Mutex<Vitals>>,
    side: CircuitSide,
    ticket: Option<Ticket>,
}

impl Clearance {
    /// The error is when to ask again, or none to wait for the probe under way.
    pub fn ask(
        vitals: &Arc<Mutex<Vitals>>,
        side: CircuitSide,
        rate: Option<Rate>,
        now: Time,
    ) -> Result<Self, Option<Time>> {
        let quiet_until = vitals.lock().quiet_until;
        if now < quiet_until && !quiet_until.is_ahead_of(now + LONGEST_RETRY_AFTER) {
            return Err(Some(quiet_until));
        }
        let admission = vitals.lock().side(side).circuit.admit(now.0);
        let cleared = match admission {
            Admission::Send(ticket) => Self { vitals: vitals.clone(), side, ticket: Some(ticket) },
            Admission::WaitUntil(at) => return Err(Some(Time(at))),
            Admission::WaitForProbe => return Err(None),
        };
        let paced = vitals.lock().take_from_rate(rate, now);
        paced.map(|()| cleared).map_err(Some)
    }

    /// Says whether the answer belongs to an outage: the circuit is open, or has changed since the request left.
    pub fn record(mut self, gateway: &Gateway, queue: &Queue, seen: &Observation) -> bool {
        let (now, ticket, mut vitals) = (clock::now(), self.ticket.take(), self.vitals.lock());
        vitals.latency = Some(vitals.latency.map_or(seen.took, |average| (average * 7 + seen.took) / 8));
        vitals.rate_limit = seen.rate_limit.map(Box::new).or(vitals.rate_limit.take());
        let side = vitals.side(self.side);
        if ticket.is_some_and(|ticket| side.circuit.has_voided(ticket)) {
            return true;
        }
        side.trouble = seen.category.map(|category| (category, seen.signal));
        if let Some(change) = ticket.and_then(|ticket| side.circuit.record(ticket, seen.signal, now.0)) {
            let (target, category) = (queue.target().cloned().unwrap_or_default(), seen.category.map(Category::code));
            tracing::warn!(
                tenant = queue.tenant.as_str(),
                target = target.as_str(),
                category,
                ?change,
                "a circuit changed"
            );
            let changed = CircuitChanged { target, circuit: self.side, category: category.map(Text::from) };
            let event = if change == CircuitChange::Opened { Data::CircuitOpened } else { Data::CircuitClosed };
            gateway.journal.mention(Some(queue.tenant.clone()), event(changed));
        }
        vitals.is_cut_off(now)
    }
}

impl Drop for Clearance {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.vitals.lock().side(self.side).circuit.abandon(ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_wrong_with_a_target_is_forgotten_once_it_changes() {
        let mut vitals = Vitals { version: 7, is_unusable: true, lacks_token: Some("revoked"), ..Vitals::default() };
        vitals.follow(7);
        assert_eq!((vitals.is_unusable, vitals.lacks_token), (true, Some("revoked")));
        vitals.follow(8);
        assert_eq!((vitals.is_unusable, vitals.lacks_token), (false, None));
    }
}
