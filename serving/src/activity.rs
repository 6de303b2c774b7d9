//! What a connection is doing, and so which deadline it is under. hyper does not tell, so it is worked out from what
//! passes through the socket and the handler. Only the listener, rarely, competes with the connection for the lock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ConnectionLimits;
use crate::scale::Weight;

/// Less than this is a trickle, which does not keep a connection from counting as stalled.
const PROGRESS_BYTES: usize = 4096;
/// A lingering close ends once the client has made no progress for this long.
const LINGER_SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// No byte of a request has come.
    Idle,
    Head,
    /// From a whole head until its response's body has been taken.
    Request,
    /// Probably idle, but hyper may hold the start of a head that came with the last request.
    Answered,
    Lingering,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Close,
    /// Answer 408 if part of a head is waiting.
    CheckHead,
}

pub(crate) enum Next {
    Now(Action),
    At(Instant, Action),
    Nothing,
}

#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<State>>);

struct State {
    phase: Phase,
    /// When the phase began, or last made progress.
    since: Instant,
    bytes_since: usize,
    /// The latest head, as far as it has come.
    head_bytes: usize,
    weight: Weight,
    /// Can be two: hyper may begin a pipelined request before it drops the last response.
    requests: usize,
    read_blocked: bool,
    write_blocked_since: Option<Instant>,
    /// The stall for which the listener wants the connection closed.
    evicted_for: Option<Instant>,
    shutting_down_since: Option<Instant>,
    waker: Waker,
}

impl State {
    fn enter(&mut self, phase: Phase) {
        (self.phase, self.since, self.bytes_since) = (phase, Instant::now(), 0);
    }

    fn moved(&mut self, bytes: usize) {
        self.bytes_since += bytes;
        if self.bytes_since >= PROGRESS_BYTES {
            self.enter(self.phase);
        }
    }

    fn stalled_since(&self) -> Option<Instant> {
        let our_turn = self.phase == Phase::Request && !self.read_blocked && self.write_blocked_since.is_none();
        (!our_turn).then_some(self.since)
    }

    fn deadline(&self, limits: &ConnectionLimits) -> Option<(Instant, Action)> {
        let (from, time, action) = match (self.write_blocked_since, self.phase) {
            (_, Phase::Lingering) => (self.since, LINGER_SILENCE, Action::Close),
            (Some(blocked), _) => (blocked, limits.write_time, Action::Close),
            (None, Phase::Idle | Phase::Answered) if let Some(begun) = self.shutting_down_since => {
                (self.since.max(begun), limits.last_idle_time, Action::Close)
            }
            (None, Phase::Idle) => (self.since, limits.idle_time, Action::Close),
            (None, Phase::Head) => (self.since, limits.head_time, Action::CheckHead),
            (None, Phase::Answered) => (self.since, limits.head_time.min(limits.idle_time), Action::CheckHead),
            (None, Phase::Request) => return None,
        };
        Some((from.checked_add(time)?, action))
    }
}

impl Activity {
    pub(crate) fn new(weight: Weight) -> Activity {
        Activity(Arc::new(Mutex::new(State {
            phase: Phase::Idle,
            since: Instant::now(),
            bytes_since: 0,
            head_bytes: 0,
            weight,
            requests: 0,
            read_blocked: false,
            write_blocked_since: None,
            evicted_for: None,
            shutting_down_since: None,
            waker: Waker::noop().clone(),
        })))
    }

    /// `None` is a read that has to wait.
    pub(crate) fn note_read(&self, bytes: Option<&[u8]>) {
        let mut state = self.0.lock();
        state.read_blocked = bytes.is_none();
        let Some(bytes) = bytes else { return };
        if matches!(state.phase, Phase::Idle | Phase::Answered) && begins_head(bytes) {
            state.enter(Phase::Head);
        }
        let held = match state.phase {
            Phase::Request | Phase::Lingering => {
                state.moved(bytes.len());
                bytes.len()
            }
            // hyper keeps all of this until a head is whole, empty lines before it included.
            Phase::Idle | Phase::Answered | Phase::Head => {
                state.bytes_since += bytes.len();
                state.head_bytes = state.bytes_since;
                state.head_bytes
            }
        };
        state.weight.raise_to(held);
    }

    /// `None` is a write that has to wait.
    pub(crate) fn note_write(&self, bytes: Option<usize>) {
        let mut state = self.0.lock();
        match bytes {
            Some(bytes) => {
                state.write_blocked_since = None;
                state.moved(bytes);
            }
            None => _ = state.write_blocked_since.get_or_insert_with(Instant::now),
        }
    }

    pub(crate) fn begin_request(&self, head_bytes: usize) -> InProgress {
        let mut state = self.0.lock();
        state.head_bytes = head_bytes;
        state.weight.raise_to(head_bytes);
        state.requests += 1;
        state.read_blocked = false;
        state.enter(Phase::Request);
        InProgress(self.clone())
    }

    /// No head was waiting after all. The time that it took to find out counts as idle.
    pub(crate) fn confirm_idle(&self) {
        let mut state = self.0.lock();
        (state.phase, state.bytes_since, state.head_bytes) = (Phase::Idle, 0, 0);
        state.weight.clear();
    }

    pub(crate) fn begin_lingering(&self) {
        self.0.lock().enter(Phase::Lingering);
    }

    /// Since when the connection has been waiting for its client, if it is.
    pub(crate) fn stalled_since(&self) -> Option<Instant> {
        self.0.lock().stalled_since()
    }

    pub(crate) fn weight(&self) -> usize {
        self.0.lock().weight.bytes()
    }

    /// Asks the connection to close. It does not if it has moved on from that stall by then.
    pub(crate) fn evict(&self, stalled_since: Instant) {
        let mut state = self.0.lock();
        state.evicted_for = Some(stalled_since);
        state.waker.wake_by_ref();
    }

    pub(crate) fn shut_down(&self) {
        let mut state = self.0.lock();
        state.shutting_down_since = Some(Instant::now());
        state.waker.wake_by_ref();
    }

    /// The waker is woken when the listener asks for something.
    pub(crate) fn next(&self, limits: &ConnectionLimits, waker: &Waker) -> Next {
        let mut state = self.0.lock();
        state.waker.clone_from(waker);
        let is_evicted = state.evicted_for.take().is_some_and(|since| state.stalled_since() == Some(since));
        if is_evicted || state.weight.has_no_room_for(state.head_bytes) {
            return Next::Now(Action::Close);
        }
        state.deadline(limits).map_or(Next::Nothing, |(deadline, action)| Next::At(deadline, action))
    }
}

/// Some clients send an empty line after a body.
pub(crate) fn begins_head(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| !matches!(byte, b'\r' | b'\n'))
}

/// A request is in progress until this is dropped.
pub(crate) struct InProgress(Activity);

impl InProgress {
    /// Whether the connection is to take no request after this one.
    pub(crate) fn is_last(&self) -> bool {
        self.0.0.lock().shutting_down_since.is_some()
    }
}

impl Drop for InProgress {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.requests -= 1;
        if state.requests == 0 {
            state.enter(Phase::Answered);
        }
    }
}
