//! `hookledger status`

use anyhow::{bail, ensure};
use http::{Method, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::client::{Connection, TIMEOUT};
use super::output::{self, Format, Table, plain};
use crate::arguments::{self, query};

#[derive(clap::Args)]
pub struct Options {
    /// Only this tenant's counts and targets
    #[arg(long, value_parser = arguments::name)]
    tenant: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
struct Report {
    ready: bool,
    /// Sending and retention wait, after a restore or a repair.
    paused: bool,
    stats: Value,
    /// None for a role that may not see them.
    actors: Option<Vec<Value>>,
    /// None when there are too many tenants to ask.
    unhealthy_targets: Option<Vec<Value>>,
    queues: Vec<Value>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (api, tenant) = (options.connection.open(TIMEOUT)?, options.tenant.as_deref());
    match api.bytes(Method::GET, "/readyz", None).await {
        Err(error) if error.has_status(StatusCode::SERVICE_UNAVAILABLE) => {
            if options.format.json {
                output::json(&Report::default())?;
            }
            bail!("the gateway at {} is not ready: {error}", api.base);
        }
        answer => answer?,
    };
    let mut sources: Vec<Value> = api.list("/v1/sources").await?;
    sources.retain(|source| tenant.is_none_or(|tenant| source["tenant"] == tenant));
    let report = Report {
        ready: true,
        paused: api.get::<Value>("/v1/retention").await?["paused"] == true,
        stats: api.get(&format!("/v1/stats?{}", query([("tenant", tenant)]))).await?,
        actors: match api.list("/v1/actors").await {
            Err(error) if error.has_status(StatusCode::FORBIDDEN) => None,
            actors => Some(actors?),
        },
        unhealthy_targets: api.targets(tenant).await?.map(|targets| targets.iter().filter_map(unhealthy).collect()),
        queues: sources.iter().filter(|source| source["health"].is_object()).map(queue).collect(),
    };
    let printed = if options.format.json { output::json(&report) } else { print(&api.base, &report) };
    let down = report.actors.iter().flatten().filter(|actor| actor["state"] == "down");
    let down: Vec<_> = down.map(|actor| plain(&actor["name"])).collect();
    ensure!(down.is_empty(), "down, and tried again slowly: {}. The gateway's log has the cause", down.join(", "));
    printed
}

fn unhealthy(target: &Value) -> Option<Value> {
    let health = &target["health"];
    (health["status"] != "available").then(|| {
        json!({
            "tenant": target["tenant"],
            "target": target["id"],
            "health": health["status"],
            "code": health["code"],
            "pending": health["pending"],
            "next_at": health["next_at"],
        })
    })
}

fn queue(source: &Value) -> Value {
    let health = &source["health"];
    json!({
        "source": source["id"],
        "provider": source["provider"],
        "health": health["status"],
        "since": health["since"],
        "cause": health["cause"],
        "warning": source["warning"],
    })
}

fn print(base: &str, Report { paused, stats, actors, unhealthy_targets, queues, .. }: &Report) -> anyhow::Result<()> {
    output::line(format_args!("The gateway at {base} is ready, at log position {}.\n", plain(&stats["head"])))?;
    if *paused {
        output::line("SENDING AND RETENTION ARE PAUSED, after a restore or a repair, until `hookledger resume`.\n")?;
    }
    let mut counts = stats["deliveries"].clone();
    for field in ["duplicates", "rejections"] {
        counts[field] = stats[field].clone();
    }
    let fields = ["total", "pending", "processed", "failed", "ignored", "unknown", "duplicates", "rejections"];
    Table::print_fields(&fields, [&counts])?;
    if let Some(actors) = actors {
        let mut table = Table::with_headings(&["ACTOR", "STATE", "RESTARTS", "QUEUED", "LAST FAILURE"]);
        for actor in actors.iter().filter(|actor| actor["state"] != "idle") {
            let cells = ["name", "state", "restarts", "queued"].map(|field| plain(&actor[field]));
            let failure = ["at", "reason"].map(|field| actor["last_failure"][field].as_str().unwrap_or_default());
            table.add(cells.into_iter().chain([failure.join(" ").trim().to_owned()]));
        }
        output::line("")?;
        table.print()?;
    }
    if !queues.is_empty() {
        output::line("")?;
        Table::print_fields(&["source", "provider", "health", "since", "cause", "warning"], queues)?;
    }
    output::line("")?;
    match unhealthy_targets.as_deref() {
        None => output::line("There are too many tenants to look at every target; give --tenant."),
        Some([]) => output::line("No target is unhealthy."),
        Some(targets) => Table::print_fields(&["tenant", "target", "health", "code", "pending", "next_at"], targets),
    }
}
