//! Chat, calls, mail and streams.

use std::slice;

use http::Method;
use serde_json::json;

use super::ROW;
use crate::Evidence::{Docs, Sdk};
use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::check::Check::{Odd, Signature, Token};
use crate::check::PLAINLY;
use crate::encoding::KeyEncoding;
use crate::json::Json;
use crate::odd::twilio;
use crate::scheme::{BASE64, DAY, HEX, HOUR, MINUTE, Scheme};
use crate::timestamp::Unit;
use crate::{Provider, Refusal, Reply, Verified, body, sample, token};

const MAX_SSL_CHECK_BYTES: usize = 256;

const SLACK: Scheme = Scheme {
    signature: "x-slack-signature",
    prefix: "v0=",
    signed: "v0:{timestamp}:{body}",
    timestamp: "x-slack-request-timestamp",
    ..HEX
};
const MAILGUN_TOKEN: &str = "/signature/token | /token";

pub(super) const ROWS: &[Provider] = &[
    // `X-Slack-Retry-Num` is not forwarded: many handlers drop a retry, and it may be the only copy that they get.
    Provider {
        name: "slack",
        title: "Slack",
        check: Signature(SLACK),
        id: "/event_id | /trigger_id",
        event: "/event/type | /command | /type",
        greeting: Some(slack_ssl_check),
        challenge: Some(|attempt, _| {
            attempt.is("/type", "url_verification").then(|| Reply::text(attempt.text("/challenge").unwrap_or_default()))
        }),
        sample_event: "app_mention",
        sample_body: Some(sample::slack),
        evidence: Sdk("slack_sdk for Python, and Slack's published example"),
        setup: "The secret is the signing secret under the app's Basic Information. One URL serves events, commands \
            and interactivity.",
        ..ROW
    },
    Provider {
        name: "discord",
        title: "Discord",
        check: Signature(Scheme {
            signature: "x-signature-ed25519",
            algorithm: Algorithm::Ed25519,
            key: KeyEncoding::Hex,
            signed: "{timestamp}{body}",
            timestamp: "x-signature-timestamp",
            tolerance: Some(HOUR),
            ..HEX
        }),
        id: "/id",
        event: "/event/type | /type",
        challenge: Some(discord_ping),
        acknowledge: Some(discord_acknowledgement),
        sample_event: "APPLICATION_AUTHORIZED",
        evidence: Sdk("discord-interactions"),
        setup: "The secret is the public key under the app's General Information. One URL serves interactions and \
            webhook events.",
        ..ROW
    },
    // After a quiet week the ids start again at random. Telegram keeps an update for a day.
    Provider {
        name: "telegram",
        title: "Telegram",
        check: Token("x-telegram-bot-api-secret-token"),
        id: "/update_id",
        dedup_seconds: Some(2 * DAY),
        describe: Some(|attempt, verified| {
            let other = attempt.document().member(|name| name != b"update_id");
            verified.event_type = other.map(|(name, _)| body::to_text(&name));
        }),
        sample_event: "message",
        sample_body: Some(|event, id| {
            json!({"update_id": id.parse::<u64>().map_or(json!(id), Into::into), event: {"text": sample::TEXT}})
                .to_string()
        }),
        evidence: Docs("the Bot API's documentation"),
        setup: "Choose a secret, and call `setWebhook` with the URL and with it as `secret_token`.",
        ..ROW
    },
    Provider {
        name: "line",
        title: "LINE",
        check: Signature(Scheme { signature: "x-line-signature", ..BASE64 }),
        challenge: Some(|attempt, _| attempt.json("/events").is_empty_list().then_some(Reply::EMPTY)),
        sample_body: Some(|_, _| json!({"destination": "U0", "events": [{"type": "follow"}]}).to_string()),
        evidence: Sdk("line-bot-sdk for Python"),
        setup: "Set the URL under the channel's Messaging API. The secret is the channel secret under Basic settings.",
        ..ROW
    },
    Provider {
        name: "meta",
        title: "Meta: WhatsApp, Messenger, Instagram",
        check: Signature(Scheme { signature: "x-hub-signature-256", prefix: "sha256=", ..HEX }),
        settings: &["verify_token"],
        event: "/object",
        methods: &["GET"],
        greeting: Some(|attempt| (attempt.request.method == Method::GET).then(|| meta_subscription(attempt))),
        sample_event: "whatsapp_business_account",
        evidence: Docs("Meta's documentation"),
        setup: "The secret is the app secret under App settings, Basic. Choose a `verify_token` too, and paste it with \
            the URL under Webhooks.",
        ..ROW
    },
    // `MessageSid` and `CallSid` are no ids: every status callback repeats them.
    Provider {
        name: "twilio",
        title: "Twilio",
        check: Odd(
            Scheme { signature: "x-twilio-signature", algorithm: Algorithm::Sha1, signed: "{url}{body}", ..BASE64 },
            twilio::verify,
            twilio::sign,
        ),
        id: "i-twilio-idempotency-token",
        methods: &["GET"],
        delivers_in_query: true,
        acknowledge: Some(|_| Reply::of("text/xml", "<Response/>")),
        sample_body: Some(|_, _| "MessageSid=SM0&From=%2B15005550006&Body=A+sample+from+hookledger".into()),
        evidence: Sdk("twilio for Python, and Twilio's published example"),
        setup: "The secret is the account's auth token, or the webhook's shared key. The reply is empty TwiML, which \
            ends a call.",
        ..ROW
    },
    // The last retry comes 85 minutes on.
    Provider {
        name: "zoom",
        title: "Zoom",
        check: Signature(Scheme {
            signature: "x-zm-signature",
            timestamp: "x-zm-request-timestamp",
            tolerance: Some(2 * HOUR),
            ..SLACK
        }),
        event: "/event",
        challenge: Some(zoom_validation),
        forwarded: "x-zm-trackingid",
        sample_event: "meeting.started",
        evidence: Sdk("@zoom/rivet"),
        setup: "The secret is the secret token under the app's Features, Access. Add the URL there and validate it.",
        ..ROW
    },
    Provider {
        name: "twitch",
        title: "Twitch EventSub",
        check: Signature(Scheme {
            signature: "twitch-eventsub-message-signature",
            prefix: "sha256=",
            signed: "{header:twitch-eventsub-message-id}{timestamp}{body}",
            timestamp: "twitch-eventsub-message-timestamp",
            unit: Unit::Rfc3339,
            tolerance: Some(10 * MINUTE),
            ..HEX
        }),
        id: "twitch-eventsub-message-id",
        event: "twitch-eventsub-subscription-type",
        action: "twitch-eventsub-message-type",
        challenge: Some(|attempt, verified| {
            let is_asked = verified.action.as_deref() == Some("webhook_callback_verification");
            is_asked.then(|| attempt.text("/challenge"))?.map(Reply::text)
        }),
        forwarded: "twitch-eventsub-subscription-version",
        sample_event: "stream.online",
        sample_headers: &[("twitch-eventsub-message-type", "notification")],
        evidence: Docs("the source code of Twitch's own simulator"),
        setup: "Choose a secret of 10 to 100 characters, and give it with the URL as the subscription's `transport`.",
        ..ROW
    },
    // Retries go on for a day.
    Provider {
        name: "sendgrid",
        title: "SendGrid",
        check: Signature(Scheme {
            signature: "x-twilio-email-event-webhook-signature",
            algorithm: Algorithm::EcdsaP256,
            key: KeyEncoding::Base64,
            signed: "{timestamp}{body}",
            timestamp: "x-twilio-email-event-webhook-timestamp",
            tolerance: Some(2 * DAY),
            ..BASE64
        }),
        sample_body: Some(|_, _| json!([{"event": "delivered", "sg_event_id": "sample"}]).to_string()),
        evidence: Sdk("sendgrid for Python"),
        setup: "Turn on signature verification under Mail Settings, Event Webhooks. The secret is the verification key.",
        ..ROW
    },
    // Retries go on for 8 hours, and an id is unique only within a day.
    Provider {
        name: "mailgun",
        title: "Mailgun",
        check: Odd(
            Scheme {
                signature: "/signature/signature | /signature/parent-signature | /signature",
                signed: "{timestamp}{/signature/token | /token}",
                timestamp: "/signature/timestamp | /timestamp",
                tolerance: Some(12 * HOUR),
                ..HEX
            },
            |scheme, attempt| scheme.verify(attempt).map(|own| Verified { nonce: attempt.text(MAILGUN_TOKEN), ..own }),
            PLAINLY,
        ),
        id: "/event-data/id",
        event: "/event-data/event",
        dedup_seconds: Some(DAY),
        has_nonces: true,
        sample_event: "delivered",
        sample_body: Some(|event, id| {
            json!({"signature": {"timestamp": ""}, "event-data": {"id": id, "event": event}}).to_string()
        }),
        evidence: Docs("Mailgun's documentation"),
        setup: "Add the URL under Send, Webhooks. The secret is the HTTP webhook signing key.",
        ..ROW
    },
];

/// Slack's certificate check may come unsigned, so exactly that shape is answered without a signature.
fn slack_ssl_check(attempt: &Attempt) -> Option<Result<Reply, Refusal>> {
    let request = &attempt.request;
    let fields = || form_urlencoded::parse(request.body.trim_ascii());
    let is_check = request.body.len() <= MAX_SSL_CHECK_BYTES
        && request.is_form()
        && fields().any(|(name, value)| name == "ssl_check" && value == "1")
        && fields().all(|(name, _)| name == "ssl_check" || name == "token");
    is_check.then(|| Ok(Reply::text("")))
}

fn discord_no_content() -> Reply {
    Reply { status: 204, ..Reply::of("application/json", "") }
}

/// Type 1 is a ping among interactions, and a real event among webhook events, whose ping is type 0.
fn discord_ping(attempt: &Attempt, _: &Verified) -> Option<Reply> {
    match &*attempt.find("/type")? {
        b"0" => Some(discord_no_content()),
        b"1" if !attempt.json("/event").is_present() => Some(Reply::json(json!({"type": 1}))),
        _ => None,
    }
}

/// An interaction is deferred, so that a handler can follow it up. Autocomplete cannot be, and is offered nothing.
fn discord_acknowledgement(body: &[u8]) -> Reply {
    match Json::new(body).get("type").text().as_deref() {
        Some("2" | "5") => Reply::json(json!({"type": 5})),
        Some("3") => Reply::json(json!({"type": 6})),
        Some("4") => Reply::json(json!({"type": 8, "data": {"choices": []}})),
        _ => discord_no_content(),
    }
}

fn meta_subscription(attempt: &Attempt) -> Result<Reply, Refusal> {
    let own = attempt.settings.verify_token.map(slice::from_ref).unwrap_or_default();
    token::verify("?hub.verify_token", attempt, own)?;
    let challenge = attempt.text("?hub.challenge").filter(|_| attempt.is("?hub.mode", "subscribe"));
    challenge.map(Reply::text).ok_or(Refusal::MissingToken)
}

/// The answer is made with the signing key, so it must never be given to a request that has not passed.
fn zoom_validation(attempt: &Attempt, verified: &Verified) -> Option<Reply> {
    let is_asked = verified.event_type.as_deref() == Some("endpoint.url_validation");
    let token = is_asked.then(|| attempt.text("/payload/plainToken"))??;
    let signature = HEX.signature_of(attempt.settings.secrets.get(verified.secret_index?), &[token.as_bytes().into()]);
    let body = format!(r#"{{"plainToken":{},"encryptedToken":"{}"}}"#, json!(token), signature.ok()?);
    Some(Reply::of("application/json", body))
}
