//! Sending to Discord, Slack and Telegram.

mod notices;
mod tries;

use std::time::Duration;

use bytes::Bytes;
use hookledger_chat::{Destination, Message, Platform, Reply};
use hookledger_outbound::Signal;
use hookledger_schemas::limits::LONGEST_RETRY_AFTER;
use hookledger_schemas::queue::Queue;
use hookledger_schemas::settings::{Place, Target, TargetKind};
use hookledger_schemas::{Span, Time};
use http::header::CONTENT_TYPE;
pub(crate) use notices::run as send_notices;
pub(super) use tries::push;

use super::kit::Endpoint;
use super::tries::{Exchanged, exchange};
use crate::{Error, Gateway, Result, clock};

/// Also the wait after a 429 that names none.
const SHORTEST_WAIT: Span = Span::seconds(1);

/// None for a target of another kind.
pub(super) fn destination(target: &Target, endpoint: Option<&Endpoint>) -> Option<Destination> {
    let platform = match target.kind {
        TargetKind::Discord => Platform::Discord,
        TargetKind::Slack => Platform::Slack,
        TargetKind::Telegram => Platform::Telegram,
        TargetKind::Http | TargetKind::Pull => return None,
    };
    let name = |place: &Place| place.0.to_string();
    Some(Destination {
        platform,
        url: endpoint?.url.to_string().parse().ok()?,
        channel: target.room().map(name),
        thread: target.thread.as_deref().or(target.topic.as_deref()).map(name),
    })
}

/// One target's chat, ready to be spoken to.
struct Chat<'a> {
    gateway: &'a Gateway,
    queue: &'a Queue,
    endpoint: &'a Endpoint,
    destination: &'a Destination,
}

struct Said {
    exchanged: Exchanged,
    /// None when no answer came.
    reply: Option<Reply>,
    /// After a 429.
    wait: Option<Span>,
}

impl Chat<'_> {
    /// Makes one request, and keeps the whole target quiet for as long as the answer asks.
    async fn say(&self, message: &Message, replacing: Option<&str>) -> Result<Said> {
        let request = self.destination.request(message, replacing);
        let request = http::Request::builder()
            .method(request.method)
            .uri(request.url.as_str())
            .header(CONTENT_TYPE, "application/json")
            .body(Bytes::from(request.body.to_string()));
        let mut exchanged = exchange(self.endpoint, request.map_err(Error::unavailable)?).await;
        let Exchanged { seen, hints, body, .. } = &mut exchanged;
        let reply = seen.status.map(|status| self.destination.platform.read(status, body));
        let mut wait = None;
        match &reply {
            Some(Reply::Taken(_)) => (seen.category, seen.signal) = (None, Signal::Success),
            Some(Reply::Barred) => seen.signal = Signal::Refusal,
            Some(Reply::Limited(in_body)) => {
                let asked = hints.as_ref().and_then(|hints| hints.retry_after).max(*in_body).unwrap_or(Duration::ZERO);
                wait = Some(Span::from(asked.min(LONGEST_RETRY_AFTER.duration())).max(SHORTEST_WAIT));
                // The platform is up, so this opens no circuit.
                seen.signal = Signal::Neutral;
            }
            _ => {}
        }
        // Discord says beforehand that the next request would be refused.
        let spent = seen.rate_limit.filter(|limit| limit.remaining == Some(0)).and_then(|limit| limit.reset);
        let renewed = spent.map(|seconds| Time(seconds.saturating_mul(1000)));
        let now = clock::now();
        if let Some(until) = wait.map(|wait| now + wait).or(renewed) {
            self.gateway.dispatch.vitals(self.queue).lock().quiet_until = until.min(now + LONGEST_RETRY_AFTER);
        }
        Ok(Said { exchanged, reply, wait })
    }
}
