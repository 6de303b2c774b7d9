//! `hookledger replay`

use anyhow::{anyhow, bail, ensure};
use clap::ArgGroup;
use hookledger_schemas::DeliveryId;
use http::Method;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use super::client::{Api, ApiError, Connection};
use super::filter::{self, Filter};
use super::job::{TIMEOUT, follow};
use super::output::{self, Format, counted, plain, progress_bar, remark};
use crate::arguments;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["ids", "all", "cancel"]).conflicts_with("Filter"))]
pub struct Options {
    /// The deliveries to replay; or give filters
    #[arg(value_name = "ID", value_parser = filter::delivery_id)]
    ids: Vec<DeliveryId>,
    /// Replay every delivery that the token can see
    #[arg(long)]
    all: bool,
    /// Only say what would be replayed
    #[arg(long)]
    dry_run: bool,
    /// Send to this target, whatever the routes say; may be repeated
    #[arg(long = "target", value_name = "TARGET", value_parser = arguments::name)]
    targets: Vec<String>,
    /// Send a failed delivery to the targets that did get it, too
    #[arg(long, conflicts_with = "targets")]
    all_targets: bool,
    /// Stop the replay with this id
    #[arg(long, value_name = "REPLAY", conflicts_with_all = ["dry_run", "targets", "all_targets"])]
    cancel: Option<Uuid>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let filter = options.filter.to_json();
    if filter.is_empty() && options.ids.is_empty() && !options.all && options.cancel.is_none() {
        return Err(super::bad_usage("say what to replay: ids, filters such as --status failed, or --all"));
    }
    let api = options.connection.open(TIMEOUT)?;
    if let Some(id) = options.cancel {
        return report(&api.call(Method::DELETE, &format!("/v1/replays/{id}"), None).await?, options.format);
    }
    let targets = Some(&options.targets).filter(|targets| !targets.is_empty());
    let mut order = json!({"targets": targets, "all_targets": options.all_targets});
    if !options.ids.is_empty() {
        return each(&api, &options, &order).await;
    }
    (order["filter"], order["dry_run"]) = (filter.into(), options.dry_run.into());
    if !options.dry_run {
        return all_matching(&api, &order, options.format).await;
    }
    let counted: Value = api.post("/v1/replays", &order).await?;
    if options.format.json {
        output::json(&counted)
    } else {
        output::line(format_args!("The filter matches {}. Nothing was replayed.", deliveries(&counted["total"])))
    }
}

fn deliveries(count: &Value) -> String {
    counted(count.as_u64().unwrap_or_default(), "delivery", "deliveries")
}

/// One that is refused does not stop the rest. Nothing is printed until all are done, so a closed pipe cannot either.
async fn each(api: &Api, options: &Options, order: &Value) -> anyhow::Result<()> {
    let mut seen = std::collections::HashSet::new();
    let ids: Vec<_> = options.ids.iter().filter(|id| seen.insert(id.uuid())).collect();
    let (bar, mut results, mut failure) = (progress_bar(ids.len() as u64), Vec::new(), None);
    for id in bar.wrap_iter(ids.iter()) {
        let answer: Result<Value, _> = if options.dry_run {
            api.get(&format!("/v1/deliveries/{id}")).await
        } else {
            api.post(&format!("/v1/deliveries/{id}/replay"), order).await
        };
        let error = match answer {
            Ok(delivery) if options.dry_run && delivery["status"] == "pending" => Some("it is still pending".into()),
            Ok(_) => None,
            Err(ApiError::Refused { status, explanation }) if matches!(status.as_u16(), 404 | 409 | 422) => {
                Some(explanation)
            }
            Err(error) => {
                failure = Some(error);
                break;
            }
        };
        results.push(json!({"id": id, "replayed": error.is_none() && !options.dry_run, "error": error}));
    }
    bar.finish_and_clear();
    let done = if options.dry_run { "would be replayed" } else { "replayed" };
    let describe = |result: &Value| {
        output::line(format_args!("{}  {}", plain(&result["id"]), result["error"].as_str().unwrap_or(done)))
    };
    let printed = if options.format.json { output::json(&results) } else { results.iter().try_for_each(describe) };
    failure.map_or(Ok(()), Err)?;
    let refused = results.iter().filter(|result| !result["error"].is_null()).count();
    ensure!(refused == 0, "{refused} of {} cannot be replayed", ids.len());
    printed
}

async fn all_matching(api: &Api, order: &Value, format: Format) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let started: Value = tokio::select! {
        started = api.post("/v1/replays", order) => started?,
        _ = interrupt.recv() => bail!("interrupted. If the replay had begun it goes on, and GET /v1/replays lists it"),
    };
    let id = plain(&started["id"]);
    remark(format_args!("Replay {id} has begun, of {}.", deliveries(&started["total"])));
    let ended = tokio::select! {
        ended = follow(api, "/v1/replays", started, ["replayed", "skipped"]) => ended?,
        _ = interrupt.recv() => {
            return Err(anyhow!("the replay goes on in the gateway. To stop it: hookledger replay --cancel {id}"));
        }
    };
    let printed = report(&ended, format);
    ensure!(ended["state"] == "finished", "the replay was cancelled before its end");
    printed
}

fn report(replay: &Value, format: Format) -> anyhow::Result<()> {
    if format.json {
        return output::json(replay);
    }
    let [state, replayed, skipped] = ["state", "replayed", "skipped"].map(|field| plain(&replay[field]));
    let total = deliveries(&replay["total"]);
    output::line(format_args!("Replay {state}: {replayed} of {total} queued to be sent again, {skipped} skipped."))?;
    if replay["skipped"] != 0 {
        remark(
            "A delivery is skipped when it is still pending, has no tenant, is of an unknown type, or its tenant \
             lacks the target. `hookledger replay ID` says which.",
        );
    }
    Ok(())
}
