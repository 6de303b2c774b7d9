//! Every provider, one row each.

mod commerce;
mod forges;
mod messaging;
mod operations;
mod own;
mod standard;

use std::sync::LazyLock;

use http::HeaderMap;

use crate::check::Check;
use crate::{Evidence, Provider, Reply};

static ALL: LazyLock<Vec<Provider>> = LazyLock::new(|| {
    [forges::ROWS, own::ROWS, standard::ROWS, commerce::ROWS, messaging::ROWS, operations::ROWS].concat()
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
    sample_body: None,
};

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
