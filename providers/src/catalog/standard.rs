//! Standard Webhooks, on which other rows build.

use super::ROW;
use crate::Evidence::Sdk;
use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::check::Check::{self, Signature};
use crate::encoding::{Encoding, KeyEncoding};
use crate::scheme::{BASE64, Scheme};
use crate::secret::Key;
use crate::{Options, Provider, Refusal, Reply};

pub(super) const V1: Scheme = Scheme {
    signature: "webhook-signature",
    prefix: "v1,",
    separator: " ",
    key: KeyEncoding::Base64,
    signed: "{header:webhook-id}.{timestamp}.{body}",
    timestamp: "webhook-timestamp",
    ..BASE64
};
pub(super) const SVIX_V1: Scheme = Scheme {
    signature: "svix-signature | webhook-signature",
    signed: "{header:svix-id | webhook-id}.{timestamp}.{body}",
    timestamp: "svix-timestamp | webhook-timestamp",
    ..V1
};

/// `v1a`, or `v2a` for a source that has an `endpoint_id`.
const fn asymmetric(v1: Scheme<'static>, bound_text: &'static str) -> [Check; 2] {
    [
        Signature(Scheme { prefix: "v1a,", algorithm: Algorithm::Ed25519, ..v1 }),
        Signature(Scheme { prefix: "v2a,", algorithm: Algorithm::Ed25519OfSha256, signed: bound_text, ..v1 }),
    ]
}
static BY_KEY: [Check; 2] = asymmetric(V1, "{endpoint_id}.{header:webhook-id}.{timestamp}.{body}");
static SVIX_BY_KEY: [Check; 2] = asymmetric(SVIX_V1, "{endpoint_id}.{header:svix-id | webhook-id}.{timestamp}.{body}");

/// For a provider that sends `webhook-*` headers.
pub(super) const STANDARD: Provider = Provider { check: Signature(V1), id: "webhook-id", event: "/type", ..ROW };
/// For a provider that sends through Svix.
pub(super) const SVIX: Provider = Provider { check: Signature(SVIX_V1), id: "svix-id | webhook-id", ..STANDARD };

const ANY_VERSION: Provider = Provider {
    settings: &["endpoint_id"],
    methods: &["GET"],
    greeting: Some(endpoint_challenge),
    sample_event: "user.created",
    setup: "The secret is the endpoint's `whsec_…`, or a public `whpk_…` key. Set `endpoint_id` for `v2a` signatures.",
    ..SVIX
};

pub(super) const ROWS: &[Provider] = &[
    Provider {
        name: "standard-webhooks",
        title: "Standard Webhooks",
        check: Signature(V1),
        choose: Some(|options, secret| by_key(&BY_KEY, options, secret)),
        id: "webhook-id",
        evidence: Sdk("standardwebhooks for Python"),
        ..ANY_VERSION
    },
    Provider {
        name: "svix",
        title: "Svix",
        choose: Some(|options, secret| by_key(&SVIX_BY_KEY, options, secret)),
        evidence: Sdk("svix for Python"),
        ..ANY_VERSION
    },
];

fn by_key(checks: &'static [Check; 2], options: &Options, secret: &str) -> Option<&'static Check> {
    is_public(secret).then(|| &checks[usize::from(options.endpoint_id.is_some())])
}

fn is_public(secret: &str) -> bool {
    secret.trim_start().starts_with("whpk_")
}

/// It needs no signature, since the answer is made with a key that signs nothing else.
fn endpoint_challenge(attempt: &Attempt) -> Option<Result<Reply, Refusal>> {
    let (challenge, secret) = (attempt.find("webhook-challenge")?, attempt.settings.secrets.first()?);
    let (label, key) = if is_public(secret.expose()) {
        let mut key = Algorithm::Ed25519.key(V1.key, secret)?;
        key.extend([b".", attempt.settings.options.endpoint_id?.as_bytes()].concat());
        ("v2a", key)
    } else {
        ("v1", V1.algorithm.key(V1.key, secret)?)
    };
    let answer = Key::new(&Key::new(&key).sign([&b"wev-v1"[..]])).sign([&*challenge]);
    Some(Ok(Reply::with_header("webhook-challenge-response", format!("{label},{}", Encoding::Base64.encode(&answer)))))
}
