//! Stops sending to a target that is down, and finds out with one request when it is back. Time is an argument.

use crate::Category;

const FAILURES_TO_OPEN: u32 = 5;
const FIRST_PAUSE_MS: u64 = 1_000;
const LONGEST_PAUSE_MS: u64 = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Success,
    /// A transient failure.
    Failure,
    /// 401, 403, 404 or 405: what a bad deploy answers to everything.
    Refusal,
    /// The target is up but refused this one request. Like a success, it ends a run of failures.
    Neutral,
}

impl Signal {
    pub fn of_status(status: u16) -> Signal {
        match Category::of_status(status) {
            None => Signal::Success,
            Some(category) if category.is_transient() => Signal::Failure,
            Some(_) if matches!(status, 401 | 403..=405) => Signal::Refusal,
            Some(_) => Signal::Neutral,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CircuitState {
    Closed,
    Open,
    HalfOpen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CircuitChange {
    Opened,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Send(Ticket),
    WaitUntil(u64),
    WaitForProbe,
}

/// Leave to send once. Give it to [`Circuit::record`] or [`Circuit::abandon`]: until then a probe holds all others up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    era: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Circuit {
    /// Rises with each change, which voids the tickets given before it.
    era: u64,
    failures_in_a_row: u32,
    pause: Option<Pause>,
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    length_ms: u64,
    until_ms: u64,
    probing: bool,
}

impl Circuit {
    pub fn admit(&mut self, now_ms: u64) -> Admission {
        let Some(pause) = &mut self.pause else {
            return Admission::Send(Ticket { era: self.era });
        };
        if pause.probing {
            return Admission::WaitForProbe;
        }
        // A clock that was set back must not lengthen the pause.
        pause.until_ms = pause.until_ms.min(now_ms.saturating_add(pause.length_ms));
        if now_ms < pause.until_ms {
            return Admission::WaitUntil(pause.until_ms);
        }
        pause.probing = true;
        Admission::Send(Ticket { era: self.era })
    }

    /// Whether the circuit has changed since it gave the ticket, so that the answer is old news.
    pub fn has_voided(&self, ticket: Ticket) -> bool {
        ticket.era != self.era
    }

    /// A failed probe is no change: the circuit was open and stays so.
    pub fn record(&mut self, ticket: Ticket, signal: Signal, now_ms: u64) -> Option<CircuitChange> {
        if self.has_voided(ticket) {
            return None;
        }
        let failed = matches!(signal, Signal::Failure | Signal::Refusal);
        self.failures_in_a_row = if failed { self.failures_in_a_row.saturating_add(1) } else { 0 };
        match self.pause {
            Some(pause) if failed => {
                self.open((pause.length_ms * 2).min(LONGEST_PAUSE_MS), now_ms);
                None
            }
            Some(_) => {
                self.reset();
                Some(CircuitChange::Closed)
            }
            None if self.failures_in_a_row >= FAILURES_TO_OPEN => {
                self.open(FIRST_PAUSE_MS, now_ms);
                Some(CircuitChange::Opened)
            }
            None => None,
        }
    }

    /// For a request that was admitted but never sent.
    pub fn abandon(&mut self, ticket: Ticket) {
        if let Some(pause) = &mut self.pause
            && ticket.era == self.era
        {
            pause.probing = false;
            self.era += 1;
        }
    }

    pub fn reset(&mut self) {
        *self = Circuit { era: self.era + 1, ..Circuit::default() };
    }

    pub fn state(&self, now_ms: u64) -> CircuitState {
        match self.pause {
            None => CircuitState::Closed,
            Some(pause) if pause.probing || now_ms >= pause.until_ms => CircuitState::HalfOpen,
            Some(_) => CircuitState::Open,
        }
    }

    fn open(&mut self, length_ms: u64, now_ms: u64) {
        self.era += 1;
        self.pause = Some(Pause { length_ms, until_ms: now_ms.saturating_add(length_ms), probing: false });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(circuit: &mut Circuit, now_ms: u64) -> Ticket {
        match circuit.admit(now_ms) {
            Admission::Send(ticket) => ticket,
            other => panic!("not admitted: {other:?}"),
        }
    }

    fn send(circuit: &mut Circuit, signal: Signal, now_ms: u64) -> Option<CircuitChange> {
        let ticket = ticket(circuit, now_ms);
        circuit.record(ticket, signal, now_ms)
    }

    fn open(circuit: &mut Circuit, now_ms: u64) {
        for signal in [Signal::Failure, Signal::Refusal, Signal::Failure, Signal::Refusal] {
            assert_eq!(send(circuit, signal, now_ms), None);
        }
        assert_eq!(send(circuit, Signal::Refusal, now_ms), Some(CircuitChange::Opened));
    }

    #[test]
    fn a_target_that_is_up_ends_a_run_and_closes_the_circuit() {
        for signal in [Signal::Success, Signal::Neutral] {
            let mut circuit = Circuit::default();
            send(&mut circuit, Signal::Failure, 0);
            assert_eq!(send(&mut circuit, signal, 0), None);
            open(&mut circuit, 0);
            assert_eq!(send(&mut circuit, signal, 1_000), Some(CircuitChange::Closed));
            assert_eq!((circuit.state(1_000), circuit.failures_in_a_row), (CircuitState::Closed, 0));
        }
    }

    #[test]
    fn the_pause_doubles_to_its_limit_and_starts_over_once_closed() {
        let (mut circuit, mut now) = (Circuit::default(), 0);
        open(&mut circuit, now);
        for pause in [1_000, 2_000, 4_000, 8_000, 16_000, 30_000, 30_000] {
            now += pause;
            assert_eq!(circuit.admit(now - 1), Admission::WaitUntil(now));
            assert_eq!((circuit.state(now - 1), circuit.state(now)), (CircuitState::Open, CircuitState::HalfOpen));
            assert_eq!(send(&mut circuit, Signal::Failure, now), None);
        }
        assert_eq!(circuit.failures_in_a_row, 12);
        circuit.reset();
        open(&mut circuit, now);
        assert_eq!(circuit.admit(now), Admission::WaitUntil(now + 1_000));
    }

    #[test]
    fn there_is_one_probe_at_a_time() {
        let mut circuit = Circuit::default();
        open(&mut circuit, 0);
        let first = ticket(&mut circuit, 1_000);
        assert_eq!(circuit.admit(60_000), Admission::WaitForProbe);
        circuit.abandon(first);
        assert!(matches!(circuit.admit(60_000), Admission::Send(_)));
        circuit.abandon(first);
        assert_eq!(circuit.admit(60_000), Admission::WaitForProbe);
    }

    #[test]
    fn late_answers_change_nothing() {
        let mut circuit = Circuit::default();
        let late = ticket(&mut circuit, 0);
        open(&mut circuit, 0);
        let probe = ticket(&mut circuit, 1_000);
        assert_eq!(circuit.record(late, Signal::Success, 1_000), None);
        assert_eq!(circuit.admit(1_000), Admission::WaitForProbe);
        circuit.reset();
        for ticket in [late, probe] {
            assert_eq!(circuit.record(ticket, Signal::Failure, 1_000), None);
        }
        assert_eq!(circuit.failures_in_a_row, 0);
    }

    #[test]
    fn a_clock_set_back_does_not_lengthen_the_pause() {
        let mut circuit = Circuit::default();
        open(&mut circuit, 3_600_000);
        assert_eq!(circuit.admit(0), Admission::WaitUntil(1_000));
    }

    #[test]
    fn statuses_give_signals() {
        assert_eq!(Signal::of_status(204), Signal::Success);
        assert_eq!([408, 425, 429, 503].map(Signal::of_status), [Signal::Failure; 4]);
        assert_eq!([401, 403, 404, 405].map(Signal::of_status), [Signal::Refusal; 4]);
        assert_eq!([302, 400, 402, 422].map(Signal::of_status), [Signal::Neutral; 4]);
    }
}
