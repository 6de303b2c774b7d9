//! One try of one send, from its request to the command that reports it.

use std::sync::Arc;

use bytes::Bytes;
use hookledger_outbound::{Category, Hints, Signal};
use hookledger_schemas::command::Command;
use hookledger_schemas::event::{Abandoned, RateLimit, SendStatus, Tried};
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::retry::{self, Miss};
use hookledger_schemas::settings::Target;
use hookledger_schemas::{Position, Span, Text};
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::dispatch::{Lane, Share};
use super::kit::{Endpoint, Kit, Message};
use super::picker::Job;
use super::vitals::{Clearance, Observation};
use crate::journal::Urgency;
use crate::{Gateway, Result, clock, host, trace};

const LARGE_BYTES: u64 = 256 << 10;
/// A payload this near the log's head is in the page cache of a local store, so reading it does not block.
const FRESH_EVENTS: u64 = 20_000;
/// How long a send waits after the target refused it as it refuses all. The circuit sets the real pace.
const EXCUSED_WAIT: Span = Span::seconds(1);

impl Job {
    pub fn abandoned(&self, reason: &str) -> Command {
        let (delivery, target) = (self.delivery.id, self.send().assignment.target.clone());
        Command::Abandon { since: self.send().since, abandoned: Abandoned { delivery, target, reason: reason.into() } }
    }

    pub fn started(&self) -> Command {
        Command::StartSend {
            delivery: self.delivery.id,
            target: self.send().assignment.target.clone(),
            since: self.send().since,
        }
    }

    /// The report of a try that the target took, or missed.
    pub fn tried(
        &self,
        target: &Target,
        miss: Option<&Miss>,
        status: Option<u16>,
        took: Span,
        hints: Option<Hints>,
    ) -> Command {
        let send = self.send();
        let sequel = miss.map(|miss| retry::after_miss(target, send.charged, miss, clock::now(), fastrand::f64()));
        let tried = Tried {
            delivery: self.delivery.id,
            target: send.assignment.target.clone(),
            number: send.tries + 1,
            outcome: sequel.map_or(SendStatus::Delivered, |sequel| sequel.outcome),
            status,
            category: sequel.map(|sequel| sequel.category.into()),
            duration_ms: took.0,
            next_at: sequel.and_then(|sequel| sequel.next_at),
            excused: miss.is_some_and(|miss| miss.excused_for.is_some()),
            rate_limit: hints.as_ref().and_then(rate_limit),
            request_id: hints.and_then(|hints| hints.request_id).map(Text::from),
            message: None,
        };
        Command::ReportTry { since: send.since, tried: Box::new(tried) }
    }

    /// For a send that was started and never reported, as after a crash.
    pub fn interrupted(&self, target: &Target) -> Command {
        let miss = Miss {
            category: retry::OUTCOME_UNKNOWN,
            may_have_arrived: true,
            excused_for: Some(Span(0)),
            ..Miss::default()
        };
        self.tried(target, Some(&miss), None, Span(0), None)
    }

    /// The report of a try that was made. With `excused_for`, a miss is not held against the delivery.
    pub fn report(&self, target: &Target, exchanged: Exchanged, is_outage: bool, excused_for: Option<Span>) -> Command {
        let Exchanged { seen, hints, may_have_arrived, .. } = exchanged;
        let miss = seen.category.map(|category| Miss {
            category: category.code(),
            status: seen.status,
            is_transient: category.is_transient(),
            may_have_arrived,
            retry_after: hints.as_ref().and_then(|hints| hints.retry_after).map(Span::from),
            // Once refusals have opened the circuit they are the target's fault, not this delivery's.
            excused_for: excused_for.or((seen.signal == Signal::Refusal && is_outage).then_some(EXCUSED_WAIT)),
        });
        self.tried(target, miss.as_ref(), seen.status, seen.took.into(), hints)
    }

    /// A try of a target that is not idempotent must be on record before it begins.
    pub async fn may_begin(&self, gateway: &Gateway, target: &Target) -> bool {
        target.idempotent || gateway.journal.insist(vec![self.started()], Urgency::Now).await[0].is_ok()
    }

    pub fn span(&self) -> trace::Span {
        let mut span = trace::Span::client("send", self.delivery.traceparent.as_deref());
        span.set("hookledger.delivery", self.delivery.id);
        span.set("hookledger.target", &self.send().assignment.target);
        span
    }

    /// Its request, and the span that the target's own work hangs from.
    pub async fn message(
        &self,
        gateway: &Arc<Gateway>,
        kit: &Arc<Kit>,
    ) -> Result<(std::result::Result<Message, &'static str>, trace::Span)> {
        let parent = self.delivery.traceparent.as_deref();
        let span = self.span();
        let traceparent = span.traceparent(parent).unwrap_or_else(|| trace::untraced(self.delivery.id));
        let is_quick = !gateway.ledger.is_shared()
            && self.delivery.payload_size < LARGE_BYTES
            && gateway.ledger.projections.head() - self.delivery.position() < FRESH_EVENTS
            && !kit.has_template(self);
        if is_quick {
            return Ok((kit.message(&gateway.ledger, self, &traceparent)?, span));
        }
        let (kit, job) = (kit.clone(), self.clone());
        Ok((gateway.blocking(move |gateway| kit.message(&gateway.ledger, &job, &traceparent)).await?, span))
    }
}

fn rate_limit(hints: &Hints) -> Option<RateLimit> {
    let retry_after_ms = hints.retry_after.map(|wait| Span::from(wait).0);
    let seen =
        RateLimit { limit: hints.rate_limit, remaining: hints.rate_remaining, reset: hints.rate_reset, retry_after_ms };
    (seen != RateLimit::default()).then_some(seen)
}

impl Lane {
    /// Waits for a turn, and then for room if the payload is large.
    async fn make_room<'a>(&'a self, whole: &'a Share, job: &Job) -> [Option<SemaphorePermit<'a>>; 4] {
        let shared_turn = async { (self.share.tries.acquire().await.ok(), whole.tries.acquire().await.ok()) };
        let (turn, wider_turn) = tokio::select! {
            biased;
            own = self.own_turn.acquire() => (own.ok(), None),
            shared = shared_turn => shared,
        };
        let size = job.delivery.payload_size;
        let memory = async |share: &'a Share| {
            if size >= LARGE_BYTES { share.large_kib.acquire_many((size >> 10) as u32).await.ok() } else { None }
        };
        [turn, wider_turn, memory(&self.share).await, memory(whole).await]
    }
}

impl Gateway {
    /// Whether the queue's target is still at this version, and may be sent to by whoever has the duty.
    pub(super) fn is_ready_for(&self, queue: &Queue, version: Position) -> bool {
        let registry = self.registry();
        let is_ready = |(id, entry): (&Text, &Arc<Entry<Target>>)| {
            entry.version == version && registry.hold_on(&queue.tenant, id, entry).is_none()
        };
        !self.dispatch.stopping.is_cancelled() && queue.target().zip(registry.target_of(queue)).is_some_and(is_ready)
    }
}

/// What came of a request.
pub(super) struct Exchanged {
    pub seen: Observation,
    pub hints: Option<Hints>,
    pub body: Bytes,
    may_have_arrived: bool,
}

impl Exchanged {
    /// Tells the metrics, the trace and the circuit, and says whether the answer belongs to an outage.
    pub fn note(&self, gateway: &Gateway, queue: &Queue, clearance: Clearance, span: &mut trace::Span) -> bool {
        let seen = &self.seen;
        gateway.metrics.tried(seen.category.map_or("delivered", Category::code), seen.took);
        seen.status.inspect(|status| span.set_http_status(*status));
        seen.category.inspect(|category| span.fail(category.code()));
        clearance.record(gateway, queue, seen)
    }
}

pub(super) async fn exchange(endpoint: &Endpoint, mut request: http::Request<Bytes>) -> Exchanged {
    request.headers_mut().extend(endpoint.auth.clone());
    let began = Instant::now();
    let answer = host::send(&endpoint.client, request).await;
    let took = began.elapsed();
    match answer {
        Ok(response) => {
            let (status, hints) = (response.status().as_u16(), Hints::read(response.headers(), clock::now().seconds()));
            let (category, signal, rate_limit) =
                (Category::of_status(status), Signal::of_status(status), rate_limit(&hints));
            let seen = Observation { status: Some(status), category, signal, took, rate_limit };
            Exchanged { seen, hints: Some(hints), body: response.into_body(), may_have_arrived: false }
        }
        Err(failure) => {
            let signal = if failure.category == Category::Blocked { Signal::Refusal } else { Signal::Failure };
            let seen = Observation { status: None, category: Some(failure.category), signal, took, rate_limit: None };
            Exchanged { seen, hints: None, body: Bytes::new(), may_have_arrived: failure.maybe_delivered }
        }
    }
}

/// Tries a target once. None when no try was made: the target changed meanwhile, or the send was dealt with.
pub(super) async fn push(
    gateway: &Arc<Gateway>,
    lane: &Lane,
    kit: &Arc<Kit>,
    job: &Job,
    clearance: Clearance,
) -> Result<Option<Command>> {
    let (target, Some(endpoint)) = (&kit.entry.settings, &kit.endpoint) else { return Ok(None) };
    let _room = lane.make_room(&gateway.dispatch.share, job).await;
    if !(gateway.cluster.is_sure_of_duty() && gateway.is_ready_for(&lane.queue, kit.entry.version)) {
        return Ok(None);
    }
    if target.kind.is_chat() {
        // Boxed, so that an HTTP target's try is no larger for it.
        return Box::pin(super::chat::push(gateway, lane, kit, job, clearance)).await;
    }
    let Ok(bearer) = kit.link.as_ref().map(|link| gateway.bearer(link)).transpose() else { return Ok(None) };
    let (token_version, bearer) = bearer.unzip();
    let (Message { url, mut headers, body }, mut span) = match job.message(gateway, kit).await? {
        (Ok(message), span) => (message, span),
        (Err(reason), _) => return Ok(Some(job.abandoned(reason))),
    };
    if !job.may_begin(gateway, target).await {
        return Ok(None);
    }
    headers.extend(bearer.map(|bearer| (http::header::AUTHORIZATION, bearer)));
    let mut request = http::Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
        (http::Method::POST, url.unwrap_or_else(|| endpoint.url.clone()), headers);
    let exchanged = exchange(endpoint, request).await;
    let is_outage = exchanged.note(gateway, &lane.queue, clearance, &mut span);
    // A token can be ended early. A send gets one more try with a new one before a 401 counts against it.
    let spent_token = kit
        .link
        .as_ref()
        .zip(token_version)
        .filter(|_| exchanged.seen.status == Some(401) && job.send().last_status != Some(401));
    let has_spent_token = spent_token.inspect(|(link, version)| gateway.distrust_bearer(link, *version)).is_some();
    Ok(Some(job.report(target, exchanged, is_outage, has_spent_token.then_some(EXCUSED_WAIT))))
}
