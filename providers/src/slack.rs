//! Slack's three kinds of request (events, slash commands, interactivity) and its two handshakes.

use crate::fields::label;
use crate::json::Json;
use crate::{Request, Verdict, Verified, body};

const MAX_SSL_CHECK_BYTES: usize = 256;

/// Slack's certificate check may come unsigned, so exactly that shape is answered without a signature.
pub(crate) fn ssl_check(request: &Request) -> Option<Verdict> {
    let fields = || form_urlencoded::parse(request.body.trim_ascii());
    let is_check = request.body.len() <= MAX_SSL_CHECK_BYTES
        && body::is_form(request.content_type(), request.body)
        && fields().any(|(name, value)| name == "ssl_check" && value == "1")
        && fields().all(|(name, _)| name == "ssl_check" || name == "token");
    is_check.then(|| reply(String::new()))
}

pub(crate) fn read(body: Json, verified: Verified) -> Verdict {
    let [kind, challenge, event, event_id, trigger_id, command] =
        body.pick(["type", "challenge", "event", "event_id", "trigger_id", "command"]);
    let kind = kind.text();
    if kind.as_deref() == Some("url_verification") {
        return reply(challenge.text().unwrap_or_default());
    }
    Verdict::Delivery(Verified {
        external_id: event_id.text().or_else(|| trigger_id.text()),
        event_type: event.get("type").text().or_else(|| command.text()).or(kind).map(label),
        ..verified
    })
}

fn reply(body: String) -> Verdict {
    Verdict::Handshake { content_type: "text/plain", body }
}
