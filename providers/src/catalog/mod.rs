//! Every provider, one row each.

mod building;
mod commerce;
mod forges;
mod identity;
mod media;
mod messaging;
mod operations;
mod own;
mod payments;
mod standard;
mod work;

use std::sync::LazyLock;

use http::{HeaderMap, Method};

use crate::attempt::Attempt;
use crate::check::Check;
use crate::{Evidence, Provider, Refusal, Reply};

static ALL: LazyLock<Vec<Provider>> = LazyLock::new(|| {
    [
        forges::ROWS,
        own::ROWS,
        standard::ROWS,
        commerce::ROWS,
        messaging::ROWS,
        operations::ROWS,
        payments::ROWS,
        identity::ROWS,
        work::ROWS,
        building::ROWS,
        media::ROWS,
    ]
    .concat()
});

/// What a row leaves out. Its check passes nothing.
const ROW: Provider = Provider {
    name: "",
    title: "",
    evidence: Evidence::Own,
    setup: "",
    settings: &[],
    sender_chooses_ids: false,
    dedup_seconds: None,
    has_nonces: false,
    methods: &[],
    refuses_empty: false,
    acknowledge: Some(|_| Reply::EMPTY),
    check: Check::Token(""),
    choose: None,
    key_url: None,
    greeting: None,
    challenge: None,
    id: "",
    event: "",
    action: "",
    describe: None,
    delivers_in_query: false,
    needs_json: false,
    forwarded: "",
    sample_event: "sample",
    sample_headers: &[],
    sample_body: None,
};

/// For a provider that first asks whether the URL exists.
fn answer_head(attempt: &Attempt) -> Option<Result<Reply, Refusal>> {
    (attempt.request.method == Method::HEAD).then_some(Ok(Reply::EMPTY))
}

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
        &forges::GITEA
    } else if has_any(["x-github-event", "x-hub-signature-256"]) {
        &forges::GITHUB
    } else {
        &own::CUSTOM
    }
}
