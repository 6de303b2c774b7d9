//! How a target is doing, as people see it, and what they can do about it.

use std::sync::Arc;

use hookledger_outbound::{Category, CircuitState, Signal};
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::event::{CircuitSide, Data, Intervention, RateLimit};
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Invalid, Target};
use hookledger_schemas::{Text, Time, words};
use serde::Serialize;
use utoipa::ToSchema;

use super::kit::Kit;
use super::tries::exchange;
use super::vitals::{Clearance, Side};
use crate::sealed::{checked_reason, fresh_name};
use crate::{Gateway, Result, clock};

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
        if let Ok(clearance) = Clearance::ask(&vitals, CircuitSide::Read, None, clock::now()) {
            clearance.record(self, &queue, &exchange(endpoint, request).await.seen);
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
