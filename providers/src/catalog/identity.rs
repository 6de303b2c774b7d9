//! Sign-in, directories and access.

use std::slice;

use serde_json::json;

use super::ROW;
use super::standard::SVIX;
use crate::Evidence::{Docs, Sdk};
use crate::check::Check::{Odd, Signature, Token};
use crate::scheme::{DAY, Scheme, TIMED};
use crate::timestamp::Unit;
use crate::{CannotSign, Message, Provider, Reply, Settings};

pub(super) const ROWS: &[Provider] = &[
    // A request is a batch of log entries.
    Provider {
        name: "auth0",
        title: "Auth0 log streams",
        check: Token("authorization | bearer:"),
        sample_body: Some(|_, id| json!([{"log_id": id, "data": {"type": "s"}}]).to_string()),
        evidence: Docs("other receivers' source code"),
        setup: "Choose a secret, and paste it as the authorization token with the URL under Monitoring, Log Streams, \
            Custom Webhook.",
        ..ROW
    },
    Provider {
        name: "clerk",
        title: "Clerk",
        sample_event: "user.created",
        evidence: Sdk("@clerk/backend"),
        setup: "Add the URL under Configure, Webhooks. The secret is the endpoint's signing secret, `whsec_…`.",
        ..SVIX
    },
    // A request is a batch, and its own `eventType` never varies.
    Provider {
        name: "okta",
        title: "Okta event hooks",
        check: Token("authorization | bearer:"),
        id: "/eventId",
        methods: &["GET"],
        challenge: Some(|attempt, _| {
            attempt
                .text("x-okta-verification-challenge")
                .map(|challenge| Reply::json(json!({"verification": challenge})))
        }),
        evidence: Docs("Okta's documentation"),
        setup: "Choose a secret. Under Workflow, Event Hooks give the URL, `Authorization` as the authentication field \
            and the secret, then verify.",
        ..ROW
    },
    // A request is a batch. Retries go on for a day, and may keep their time.
    Provider {
        name: "tailscale",
        title: "Tailscale",
        check: Signature(Scheme { signature: "tailscale-webhook-signature", tolerance: Some(2 * DAY), ..TIMED }),
        sample_body: Some(|_, _| json!([{"version": 1, "type": "test", "tailnet": "example.com"}]).to_string()),
        evidence: Docs("Tailscale's example receiver"),
        setup: "Add the URL under Settings, Webhooks, with no destination. The secret is shown once.",
        ..ROW
    },
    Provider {
        name: "workos",
        title: "WorkOS",
        check: Odd(
            Scheme { signature: "workos-signature", separator: ", ", unit: Unit::Milliseconds, ..TIMED },
            |scheme, attempt| scheme.verify(attempt),
            by_first_secret,
        ),
        id: "/id",
        event: "/event",
        sample_event: "user.created",
        evidence: Sdk("@workos-inc/node"),
        setup: "Add the URL under Webhooks. The secret is the endpoint's signing secret.",
        ..ROW
    },
];

/// WorkOS's libraries split the header at `, ` into exactly a time and one signature.
fn by_first_secret(scheme: &Scheme, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
    let first = settings.secrets.first().ok_or(CannotSign::BadSecret)?;
    scheme.sign(message, &Settings { secrets: slice::from_ref(first), ..*settings }, now)
}
