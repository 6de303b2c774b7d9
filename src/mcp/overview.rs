//! The tools that show how the gateway is doing: sources, counts, rejections and actors.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::api::{self, Api, Failure, HIGHEST_LIMIT, Page};
use super::tools::Call;

/// Of a list that takes no cursor.
const MOST_LISTED: usize = 1000;

/// The start of a list, and whether there is more.
async fn first<T: DeserializeOwned>(api: &dyn Api, path: &str) -> Result<(Vec<T>, bool), Failure> {
    let Page { items, next_cursor } = api::get(api, &format!("{path}?limit={MOST_LISTED}")).await?;
    Ok((items, next_cursor.is_some()))
}

// Some clients refuse a schema that has no `properties`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct ListProviders {}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Settings {
    tenant: Option<String>,
    /// `auto` takes GitHub, Gitea and custom webhooks.
    provider: String,
    /// `webhook` or `queue`.
    family: String,
    /// `signed`, `token`, `open` or `queue`.
    trust_mode: Option<String>,
    /// Whether it takes requests.
    enabled: bool,
    /// `active`, or why it is not enabled.
    state: String,
}

#[derive(Deserialize)]
struct SourceView {
    id: String,
    #[serde(flatten)]
    settings: Settings,
    takes_secret: bool,
    has_secret: bool,
}

#[derive(Serialize, JsonSchema)]
struct Source {
    source: String,
    #[serde(flatten)]
    settings: Settings,
    /// `configured`, `missing` or `not_needed`.
    secret_status: &'static str,
}

impl From<SourceView> for Source {
    fn from(view: SourceView) -> Self {
        let secret_status = match (view.takes_secret, view.has_secret) {
            (false, _) => "not_needed",
            (true, true) => "configured",
            (true, false) => "missing",
        };
        let enabled = view.settings.state == "active";
        Self { source: view.id, settings: Settings { enabled, ..view.settings }, secret_status }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Providers {
    providers: Vec<Source>,
    /// There are more than are listed.
    truncated: bool,
}

impl Call for ListProviders {
    const NAME: &str = "list_providers";
    const TITLE: &str = "List sources and their providers";
    const DESCRIPTION: &str = "Lists the configured sources, each with its provider, family, trust mode, whether it is \
        enabled and whether it has a secret. Secrets are never shown.";
    type Output = Providers;

    async fn run(self, api: &dyn Api) -> Result<Providers, Failure> {
        let (sources, truncated) = first::<SourceView>(api, "/v1/sources").await?;
        Ok(Providers { providers: sources.into_iter().map(Source::from).collect(), truncated })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct GetStats {}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Stats {
    /// The position of the log's last entry.
    head: u64,
    deliveries: Counts,
    duplicates: u64,
    rejections: u64,
    pending_bytes: u64,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Counts {
    total: u64,
    pending: u64,
    processed: u64,
    failed: u64,
    /// No tenant claimed them.
    ignored: u64,
    /// Their source does not list their event type.
    unknown: u64,
}

impl Call for GetStats {
    const NAME: &str = "get_stats";
    const TITLE: &str = "Count events";
    const DESCRIPTION: &str =
        "Counts events by status, duplicates and refused requests, over all time and all that the token can see.";
    type Output = Stats;

    async fn run(self, api: &dyn Api) -> Result<Stats, Failure> {
        api::get(api, "/v1/stats").await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRejections {
    /// A source's name.
    source: Option<String>,
    /// A `reason` as this tool gives it.
    reason: Option<String>,
    /// 50 unless given.
    #[schemars(range(min = 1, max = HIGHEST_LIMIT))]
    limit: Option<u32>,
    /// The `next_cursor` of the page before, with the same filters.
    cursor: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Rejection {
    at: String,
    tenant: Option<String>,
    /// Null when the request named no source that exists.
    source: Option<String>,
    reason: String,
    /// Above 1 when a flood was counted together.
    count: u64,
    /// What is probably wrong.
    hint: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Rejections {
    rejections: Vec<Rejection>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

impl Call for ListRejections {
    const NAME: &str = "list_rejections";
    const TITLE: &str = "List refused requests";
    const DESCRIPTION: &str = "Lists requests that were refused, newest first, each with its reason and a hint. They are \
        not events and have no payload. Look here when an expected webhook is missing.";
    type Output = Rejections;

    async fn run(self, api: &dyn Api) -> Result<Rejections, Failure> {
        let parameters = [("source", self.source), ("reason", self.reason), ("cursor", self.cursor)];
        let page = api::page(api, "/v1/rejections", self.limit, &parameters).await?;
        Ok(Rejections { rejections: page.items, next_cursor: page.next_cursor })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct ListActors {}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Actor {
    name: String,
    state: String,
    restarts: u64,
    /// How much work waits for it.
    queued: u64,
    last_failure: Option<Crash>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Crash {
    at: String,
    reason: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Actors {
    actors: Vec<Actor>,
    /// There are more than are listed.
    truncated: bool,
}

impl Call for ListActors {
    const NAME: &str = "list_actors";
    const TITLE: &str = "List actors";
    const DESCRIPTION: &str = "Lists the supervised actors of the node that answers, with their state, restarts, queue \
        depth and last failure. It needs an operator's or an auditor's token.";
    type Output = Actors;

    async fn run(self, api: &dyn Api) -> Result<Actors, Failure> {
        let (actors, truncated) = first(api, "/v1/actors").await?;
        Ok(Actors { actors, truncated })
    }
}
