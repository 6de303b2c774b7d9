//! How a target is doing: its circuits, its pace, what its last answers said, and what people did about it.

use std::sync::Arc;
use std::time::Duration;

use hookledger_outbound::{Admission, Category, Circuit, CircuitChange, CircuitState, Signal, Ticket};
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::event::{CircuitChanged, CircuitSide, Data, Intervention, RateLimit};
use hookledger_schemas::flood::Pace;
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Invalid, Target};
use hookledger_schemas::{Position, Rate, Span, Text, Time, words};
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::kit::Kit;
use super::tries::exchange;
use crate::sealed::{checked_reason, fresh_name};
use crate::{Error, Gateway, Result, clock};

/// Timers are no finer than a millisecond, so a fast rate needs a little slack to be reached.
const RATE_BURST: Span = Span(10);

/// Kept in memory only: after a start every circuit is closed, and nothing is contacted until there is work.
#[derive(Default)]
pub(super) struct Vitals {
    /// The version of the target that all this is about.
    version: Position,
    is_unusable: bool,
    /// Why its OAuth connection gave no token when one was last wanted.
    pub lacks_token: Option<&'static str>,
    /// A chat platform has asked for nothing to be sent before this.
    pub quiet_until: Time,
    read: Side,
    write: Side,
    pace: Pace,
    latency: Option<Duration>,
    /// Boxed, since most targets never tell.
    rate_limit: Option<Box<RateLimit>>,
}

#[derive(Default)]
struct Side {
    circuit: Circuit,
    /// The last answer, if it was a failure.
    trouble: Option<(Category, Signal)>,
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

    fn reset(&mut self) {
        self.quiet_until = Time::default();
        for side in [&mut self.read, &mut self.write] {
            side.circuit.reset();
            side.trouble = None;
        }
    }

    /// A changed target gets a fresh start, since the change is likely to be the fix.
    fn follow(&mut self, version: Position) {
        if version > self.version {
            self.reset();
            (self.version, self.is_unusable, self.latency, self.rate_limit) = (version, false, None, None);
        }
    }

    pub fn note_kit(&mut self, queue: &Queue, version: Position, fault: Option<&Error>) {
        self.follow(version);
        if let Some(error) = fault.filter(|_| !self.is_unusable) {
            tracing::error!(%queue, %error, "a target cannot be used; its work is held");
        }
        self.is_unusable = fault.is_some();
    }

    pub fn take_from_rate(&mut self, rate: Option<Rate>, now: Time) -> std::result::Result<(), Time> {
        rate.map_or(Ok(()), |rate| self.pace.take(rate, RATE_BURST, now))
    }
}

/// Leave to send one request. Dropped unused, it gives a half-open circuit's one probe back.
pub(super) struct Admitted {
    vitals: Arc<Mutex<Vitals>>,
    side: CircuitSide,
    ticket: Option<Ticket>,
}

impl Admitted {
    /// The error is when to ask again, or none to wait for the probe under way.
    pub fn ask(
        vitals: &Arc<Mutex<Vitals>>,
        side: CircuitSide,
        rate: Option<Rate>,
        now: Time,
    ) -> std::result::Result<Self, Option<Time>> {
        let quiet_until = vitals.lock().quiet_until;
        if now < quiet_until {
            return Err(Some(quiet_until));
        }
        let admission = vitals.lock().side(side).circuit.admit(now.0);
        let admitted = match admission {
            Admission::Send(ticket) => Self { vitals: vitals.clone(), side, ticket: Some(ticket) },
            Admission::WaitUntil(at) => return Err(Some(Time(at))),
            Admission::WaitForProbe => return Err(None),
        };
        let paced = vitals.lock().take_from_rate(rate, now);
        paced.map(|()| admitted).map_err(Some)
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

impl Drop for Admitted {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.vitals.lock().side(self.side).circuit.abandon(ticket);
        }
    }
}

words! {
    pub enum Condition {
        Available = "available",
        Degraded = "degraded",
        Unavailable = "unavailable",
        Disabled = "disabled",
        Misconfigured = "misconfigured",
    }
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: Condition,
    /// A failure category, `refused`, `credentials_unreadable`, a connection's state, `token_unavailable`, `paused`, `disabled`, `restored` or `left_the_file`.
    code: Option<&'static str>,
    /// A moving average.
    latency_ms: Option<f64>,
    /// What the target last said of its rate limit.
    rate_budget: Option<RateLimit>,
    circuits: Circuits,
    pending: u64,
    /// When the first pending send is, or was, due.
    next_at: Option<Time>,
}

/// Each is `closed`, `open` or `half_open`.
#[derive(Serialize, ToSchema)]
pub struct Circuits {
    read: &'static str,
    write: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Act {
    Pause,
    Resume,
    Reset,
}

impl Gateway {
    pub fn health(&self, tenant: &Text, id: &Text, entry: &Entry<Target>) -> Result<Health> {
        let (now, queue, projections) =
            (clock::now(), Queue::sending(tenant, id, entry.created), &self.ledger.projections);
        let (pending, next_at) =
            (projections.queue_length(&queue), projections.first_queued(&queue)?.map(|(slot, _)| slot.due));
        let vitals = self.dispatch.vitals(&queue);
        let mut vitals = vitals.lock();
        vitals.follow(entry.version);
        let is_open = |side: &Side| side.circuit.state(now.0) != CircuitState::Closed;
        let worst = [&vitals.write, &vitals.read].into_iter().find_map(|side| Some((side.trouble?, is_open(side))));
        let (status, code) = match (self.registry().hold_on(tenant, id, entry), worst) {
            (Some(hold), _) => (Condition::Disabled, Some(hold)),
            _ if pending > 0 && vitals.lacks_token.is_some() => (Condition::Misconfigured, vitals.lacks_token),
            _ if vitals.is_unusable => (Condition::Misconfigured, Some("credentials_unreadable")),
            (_, Some(((Category::Blocked, _), _))) => (Condition::Misconfigured, Some(Category::Blocked.code())),
            (_, Some(((_, Signal::Refusal), true))) => (Condition::Misconfigured, Some("refused")),
            (_, Some(((category, _), true))) => (Condition::Unavailable, Some(category.code())),
            (_, Some(((category, _), false))) => (Condition::Degraded, Some(category.code())),
            (None, None) if is_open(&vitals.write) => (Condition::Unavailable, None),
            (None, None) => (Condition::Available, None),
        };
        let state = |side: &Side| match side.circuit.state(now.0) {
            CircuitState::Closed => "closed",
            CircuitState::Open => "open",
            CircuitState::HalfOpen => "half_open",
        };
        let circuits = Circuits { read: state(&vitals.read), write: state(&vitals.write) };
        let latency_ms = vitals.latency.map(|latency| latency.as_micros() as f64 / 1000.0);
        Ok(Health {
            status,
            code,
            latency_ms,
            rate_budget: vitals.rate_limit.as_deref().copied(),
            circuits,
            pending,
            next_at,
        })
    }

    /// Reads the target's probe URL once, unless the read circuit is open.
    pub async fn probe(self: &Arc<Self>, tenant: &Text, id: &Text, entry: &Arc<Entry<Target>>) -> Result<()> {
        let (queue, none) =
            (Queue::sending(tenant, id, entry.created), || Declined::conflict("no_probe", "the target has no `probe`"));
        if entry.withdrawn.is_some() {
            return Ok(());
        }
        let entry = entry.clone();
        let kit = self.blocking(move |gateway| Kit::new(gateway, &entry)).await?;
        let endpoint = kit.endpoint.as_ref().ok_or_else(none)?;
        let mut request = http::Request::default();
        *request.uri_mut() = endpoint.probe.clone().ok_or_else(none)?;
        if let Some(link) = &kit.link {
            self.refresh(link).await?;
            let (_, bearer) =
                self.bearer(link).map_err(|code| Declined::conflict(code, "the target's connection gives no token"))?;
            request.headers_mut().insert(http::header::AUTHORIZATION, bearer);
        }
        let vitals = self.dispatch.vitals(&queue);
        vitals.lock().note_kit(&queue, kit.entry.version, None);
        if let Ok(ticket) = Admitted::ask(&vitals, CircuitSide::Read, None, clock::now()) {
            ticket.record(self, &queue, &exchange(endpoint, request).await.seen);
        }
        Ok(())
    }

    /// The reason is sealed, since people write anything there.
    pub async fn intervene(
        self: &Arc<Self>,
        tenant: &Text,
        id: &Text,
        act: Act,
        reason: Option<String>,
        by: &str,
    ) -> Result<()> {
        let reason = checked_reason(reason)?;
        Invalid::unless(act != Act::Reset || reason.is_some(), "reason", "a reset needs one")?;
        let sealed = reason.as_ref().map(|_| fresh_name());
        let seal = move |gateway: &Self| sealed.map_or(Ok(Vec::new()), |name| gateway.ledger.seal_note(name, &reason));
        let event = match act {
            Act::Pause => Data::TargetPaused,
            Act::Resume => Data::TargetResumed,
            Act::Reset => Data::CircuitReset,
        };
        let command =
            Command::Record { tenant: Some(tenant.clone()), data: event(Intervention { target: id.clone(), sealed }) };
        self.journal.command(command, self.blocking(seal).await?, by).await?;
        if let (Act::Reset, Some(entry)) = (act, self.registry().target(tenant, id)) {
            let queue = Queue::sending(tenant, id, entry.created);
            self.dispatch.vitals(&queue).lock().reset();
            self.dispatch.nudge(tenant);
        }
        Ok(())
    }
}
