//! Every provider, one row each.

use http::HeaderMap;

use crate::fields::Fields;
use crate::provider::Check;
use crate::scheme::{Part, Scheme, Timestamp};
use crate::{Provider, sample};

static ALL: [Provider; 7] = [GITHUB, GITEA, STRIPE, SLACK, CUSTOM, TOKEN, OPEN];

const GITHUB: Provider = Provider {
    forwarded_headers: &[
        "x-github-event",
        "x-github-delivery",
        "x-github-hook-id",
        "x-github-hook-installation-target-id",
        "x-github-hook-installation-target-type",
        "x-github-enterprise-host",
        "x-github-enterprise-version",
    ],
    ..Provider::new(
        "github",
        Check::Hmac(Scheme::of_body("x-hub-signature-256", "sha256=")),
        Fields::Forge { id_header: "x-github-delivery", event_header: "x-github-event" },
        sample::FORGE,
    )
};

const GITEA: Provider = Provider {
    forwarded_headers: &[
        "x-gitea-event",
        "x-gitea-event-type",
        "x-gitea-delivery",
        "x-forgejo-event",
        "x-forgejo-event-type",
        "x-forgejo-delivery",
        "x-gogs-event",
        "x-gogs-event-type",
        "x-gogs-delivery",
        "x-github-event",
        "x-github-event-type",
        "x-github-delivery",
    ],
    ..Provider::new(
        "gitea",
        Check::Hmac(Scheme {
            signed: &[Part::Payload],
            copies: &[("x-forgejo-signature", ""), ("x-gogs-signature", ""), ("x-hub-signature-256", "sha256=")],
            ..Scheme::of_body("x-gitea-signature", "")
        }),
        Fields::Forge { id_header: "x-gitea-delivery", event_header: "x-gitea-event" },
        sample::FORGE,
    )
};

const STRIPE: Provider = Provider::new(
    "stripe",
    Check::Hmac(Scheme {
        timestamp: Timestamp::Entry("t="),
        signed: &[Part::Timestamp, Part::Literal("."), Part::Body],
        ..Scheme::of_body("stripe-signature", "v1=")
    }),
    Fields::Body { id_key: "id", event_key: "type" },
    sample::STRIPE,
);

// `X-Slack-Retry-Num` is not forwarded: many handlers drop a retry, and it may be the only copy that they get.
const SLACK: Provider = Provider {
    acknowledges_empty: true,
    ..Provider::new(
        "slack",
        Check::Hmac(Scheme {
            timestamp: Timestamp::Header("x-slack-request-timestamp"),
            signed: &[Part::Literal("v0:"), Part::Timestamp, Part::Literal(":"), Part::Body],
            ..Scheme::of_body("x-slack-signature", "v0=")
        }),
        Fields::Slack,
        sample::SLACK,
    )
};

const CUSTOM: Provider =
    Provider::new("custom", Check::Custom, Fields::OneEvent { id_key: "deliveryId", event: "custom" }, sample::MESSAGE);

const TOKEN: Provider = Provider::new("token", Check::Token, Fields::Configured, sample::MESSAGE);

const OPEN: Provider = Provider::new("open", Check::Open, Fields::Configured, sample::MESSAGE);

pub fn all() -> &'static [Provider] {
    &ALL
}

pub fn find(name: &str) -> Option<&'static Provider> {
    ALL.iter().find(|provider| provider.name == name)
}

/// Tells Gitea, GitHub and `custom` apart. Gitea comes first because it sends GitHub's headers too.
pub fn detect(headers: &HeaderMap) -> &'static Provider {
    let has_any = |names: [&str; 2]| names.iter().any(|name| headers.contains_key(*name));
    if has_any(["x-gitea-event", "x-gitea-signature"]) {
        &GITEA
    } else if has_any(["x-github-event", "x-hub-signature-256"]) {
        &GITHUB
    } else {
        &CUSTOM
    }
}
