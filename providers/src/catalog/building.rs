//! Builds, sites, their content, and incidents.

use super::ROW;
use super::standard::STANDARD;
use crate::Evidence::{Docs, Sdk, Vector};
use crate::Provider;
use crate::check::Check::{Odd, Signature};
use crate::encoding::Encoding;
use crate::odd::netlify;
use crate::scheme::{HEX, HOUR, Scheme, TIMED};
use crate::timestamp::Unit;

pub(super) const ROWS: &[Provider] = &[
    Provider {
        name: "buildkite",
        title: "Buildkite",
        check: Signature(Scheme {
            signature: "x-buildkite-signature",
            prefix: "signature=",
            timestamp: "timestamp=",
            ..TIMED
        }),
        event: "x-buildkite-event",
        sample_event: "build.finished",
        evidence: Docs("Buildkite's documentation"),
        setup: "Add the URL under Settings, Notification Services, Webhook, and choose to send a signature rather than \
            the token. The secret is the token.",
        ..ROW
    },
    Provider {
        name: "circleci",
        title: "CircleCI",
        check: Signature(Scheme { signature: "circleci-signature", prefix: "v1=", ..HEX }),
        id: "/id",
        event: "/type | circleci-event-type",
        sample_event: "workflow-completed",
        evidence: Vector("CircleCI's published example"),
        setup: "Choose a secret, and paste it as the secret token with the URL under Project Settings, Webhooks.",
        ..ROW
    },
    Provider {
        name: "incident-io",
        title: "incident.io",
        event: "/event_type",
        sample_event: "public_incident.incident_created_v2",
        evidence: Docs("incident.io's API description"),
        setup: "Add the URL under Settings, Webhooks. The secret is the endpoint's signing secret, `whsec_…`.",
        ..STANDARD
    },
    // The body's `id` names the deploy, which has many events.
    Provider {
        name: "netlify",
        title: "Netlify",
        check: Odd(
            Scheme { signature: "x-webhook-signature", encoding: Encoding::Base64Url, ..HEX },
            netlify::verify,
            netlify::sign,
        ),
        event: "x-netlify-event",
        sample_event: "deploy_created",
        evidence: Docs("other receivers' source code"),
        setup: "Choose a secret, and paste it as the JWS secret token with the URL under the project's Notifications.",
        ..ROW
    },
    // A webhook's requests wait in one queue, for any time, and may be signed as they join it.
    Provider {
        name: "sanity",
        title: "Sanity",
        check: Signature(Scheme {
            signature: "sanity-webhook-signature",
            encoding: Encoding::Base64Url,
            unit: Unit::Milliseconds,
            tolerance: None,
            ..TIMED
        }),
        id: "idempotency-key",
        event: "sanity-operation",
        forwarded: "sanity-project-id | sanity-dataset | sanity-document-id | sanity-transaction-id",
        sample_event: "update",
        evidence: Sdk("@sanity/webhook"),
        setup: "Choose a secret, and paste it with the URL under the project's API, Webhooks. Keep the method POST.",
        ..ROW
    },
    // The last retry comes half an hour on, and may keep its time.
    Provider {
        name: "webflow",
        title: "Webflow",
        check: Signature(Scheme {
            signature: "x-webflow-signature",
            signed: "{timestamp}:{body}",
            timestamp: "x-webflow-timestamp",
            unit: Unit::Milliseconds,
            tolerance: Some(HOUR),
            ..HEX
        }),
        event: "/triggerType",
        sample_event: "form_submission",
        evidence: Sdk("webflow-api"),
        setup: "The secret is the webhook's secret key, shown once, or the client secret if an OAuth app created it.",
        ..ROW
    },
];
