//! Monitoring, deployment, support and planning.

use super::ROW;
use crate::Evidence::{Docs, Sdk};
use crate::algorithm::Algorithm;
use crate::check::Check::{self, Odd, Signature};
use crate::check::PLAINLY;
use crate::encoding::KeyEncoding;
use crate::odd::sns;
use crate::scheme::{BASE64, DAY, HEX, HOUR, Scheme};
use crate::timestamp::Unit;
use crate::{Provider, Reply};

const GRAFANA: Scheme = Scheme { signature: "x-grafana-alerting-signature", ..HEX };
static GRAFANA_TIMESTAMPED: Check = Signature(Scheme { signed: "{timestamp}:{body}", ..GRAFANA });

pub(super) const ROWS: &[Provider] = &[
    // The last retry comes seven hours on, and may keep the body's time.
    Provider {
        name: "linear",
        title: "Linear",
        check: Signature(Scheme {
            signature: "linear-signature",
            timestamp: "/webhookTimestamp",
            unit: Unit::Milliseconds,
            tolerance: Some(8 * HOUR),
            ..HEX
        }),
        id: "linear-delivery",
        event: "/type | linear-event",
        action: "/action",
        sample_event: "Issue",
        evidence: Sdk("@linear/sdk"),
        setup: "Add the URL under Settings, API, Webhooks. The secret is its signing secret.",
        ..ROW
    },
    Provider {
        name: "pagerduty",
        title: "PagerDuty",
        check: Signature(Scheme { signature: "x-pagerduty-signature", prefix: "v1=", separator: ",", ..HEX }),
        id: "x-webhook-id | /event/id",
        event: "/event/event_type",
        forwarded: "x-webhook-subscription",
        sample_event: "incident.triggered",
        evidence: Docs("PagerDuty's documentation"),
        setup: "Add the URL under Integrations, Generic Webhooks (v3). The secret is shown once.",
        ..ROW
    },
    // `Sentry-Hook-Timestamp` is not signed, so it gives no window.
    Provider {
        name: "sentry",
        title: "Sentry",
        check: Signature(Scheme { signature: "sentry-hook-signature", ..HEX }),
        id: "request-id",
        event: "sentry-hook-resource",
        action: "/action",
        forwarded: "sentry-hook-timestamp",
        sample_event: "issue",
        evidence: Docs("Sentry's source code"),
        setup: "Set the URL in an integration under Settings, Developer Settings. The secret is its client secret.",
        ..ROW
    },
    Provider {
        name: "grafana",
        title: "Grafana alerting",
        check: Signature(GRAFANA),
        settings: &["header", "timestamp_header"],
        choose: Some(|options, _| options.timestamp.map(|_| &GRAFANA_TIMESTAMPED)),
        event: "/status",
        sample_event: "firing",
        evidence: Docs("Grafana's source code"),
        setup: "Choose a secret for the contact point's HMAC signature. If you name its headers there, set `header` \
            and `timestamp_header` to match.",
        ..ROW
    },
    // `run_id` is no id: it comes again for each state.
    Provider {
        name: "terraform",
        title: "HCP Terraform",
        check: Signature(Scheme {
            signature: "x-tfe-notification-signature | x-tfc-task-signature",
            algorithm: Algorithm::Sha512,
            ..HEX
        }),
        event: "/notifications/0/trigger | /stage",
        challenge: Some(|_, verified| (verified.event_type.as_deref() == Some("verification")).then_some(Reply::EMPTY)),
        sample_event: "run:completed",
        evidence: Docs("other receivers' source code"),
        setup: "Choose a secret, and paste it as the token with the URL under the workspace's Settings, Notifications.",
        ..ROW
    },
    Provider {
        name: "vercel",
        title: "Vercel",
        check: Signature(Scheme { signature: "x-vercel-signature", algorithm: Algorithm::Sha1, ..HEX }),
        id: "/id",
        event: "/type",
        sample_event: "deployment.created",
        evidence: Docs("other receivers' source code"),
        setup: "Add the URL under the team's Settings, Webhooks. The secret is shown once.",
        ..ROW
    },
    // A confirmation can be used for two days. The signed text is in `sns`.
    Provider {
        name: "sns",
        title: "Amazon SNS",
        check: Odd(
            Scheme {
                signature: "/Signature",
                algorithm: Algorithm::RsaSha1,
                key: KeyEncoding::Base64,
                timestamp: "/Timestamp",
                unit: Unit::Rfc3339,
                tolerance: Some(2 * DAY),
                detail: Some("rsa-sha1+timestamp, some fields only"),
                ..BASE64
            },
            sns::verify,
            PLAINLY,
        ),
        settings: &["topic"],
        key_url: Some(sns::certificate_url),
        challenge: Some(sns::confirm),
        id: "/MessageId",
        event: "/Type",
        forwarded: "x-amz-sns-message-type | x-amz-sns-message-id | x-amz-sns-topic-arn | x-amz-sns-subscription-arn",
        sample_event: "Notification",
        evidence: Sdk("sns-validator, with a certificate of our own"),
        setup: "There is no secret: set `topic` to the topic's ARN. Subscribe the URL without raw message delivery; \
            the subscription is confirmed for you.",
        ..ROW
    },
    Provider {
        name: "zendesk",
        title: "Zendesk",
        check: Signature(Scheme {
            signature: "x-zendesk-webhook-signature",
            signed: "{timestamp}{body}",
            timestamp: "x-zendesk-webhook-signature-timestamp",
            unit: Unit::Rfc3339,
            tolerance: Some(HOUR),
            ..BASE64
        }),
        id: "x-zendesk-webhook-invocation-id",
        event: "/type",
        methods: &["GET", "PUT", "PATCH", "DELETE"],
        forwarded: "x-zendesk-account-id | x-zendesk-webhook-id",
        sample_event: "zen:event-type:user.created",
        evidence: Docs("other receivers' source code"),
        setup: "Create the webhook in Admin Center, then reveal its signing secret. A test before it is saved is refused.",
        ..ROW
    },
    Provider {
        name: "intercom",
        title: "Intercom",
        check: Signature(Scheme { signature: "x-hub-signature", prefix: "sha1=", algorithm: Algorithm::Sha1, ..HEX }),
        id: "/id",
        event: "/topic",
        methods: &["HEAD"],
        greeting: Some(super::answer_head),
        sample_event: "contact.created",
        evidence: Docs("Intercom's documentation"),
        setup: "Set the URL under the app's Webhooks. The secret is the client secret under Basic information.",
        ..ROW
    },
    Provider {
        name: "typeform",
        title: "Typeform",
        check: Signature(Scheme { signature: "typeform-signature", prefix: "sha256=", ..BASE64 }),
        id: "/event_id",
        event: "/event_type",
        sample_event: "form_response",
        evidence: Docs("other receivers' source code"),
        setup: "Add the URL under the form's Connect, Webhooks, then edit it to paste a secret that you choose.",
        ..ROW
    },
];
