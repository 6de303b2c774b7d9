//! `hookledger erase`

use anyhow::ensure;
use hookledger_schemas::DeliveryId;
use http::Method;
use serde_json::{Value, json};

use super::client::Connection;
use super::filter::{Filter, delivery_id};
use super::job::{TIMEOUT, count, follow};
use super::output::{self, Format, counted};

#[derive(clap::Args)]
pub struct Options {
    /// The delivery to erase; or give filters
    #[arg(value_name = "ID", conflicts_with_all = ["Filter", "dry_run"])]
    #[arg(value_parser = delivery_id)]
    id: Option<DeliveryId>,
    /// Why, for the record; it is sealed, not logged
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only count what would be erased
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let filter = options.filter.to_json();
    if filter.is_empty() && options.id.is_none() {
        return Err(super::bad_usage("say what to erase: an id, or filters such as --tenant acme"));
    }
    let (api, reason) = (options.connection.open(TIMEOUT)?, &options.reason);
    let say =
        |answer: &Value, text: String| if options.format.json { output::json(answer) } else { output::line(text) };
    if let Some(id) = options.id {
        api.bytes(Method::DELETE, &format!("/v1/deliveries/{id}/payload"), Some(&json!({"reason": reason}))).await?;
        return say(&json!({"id": id, "payload_state": "erased"}), format!("Erased the payload of {id}."));
    }
    let answer =
        api.post("/v1/erasures", &json!({"filter": filter, "reason": reason, "dry_run": options.dry_run})).await?;
    let answer = follow(&api, "/v1/erasures", answer, ["erased", "held"]).await?;
    let [total, erased, held, pending, unreadable] =
        ["total", "erased", "held", "pending", "unreadable"].map(|field| count(&answer, field));
    let payloads = |count| counted(count, "payload", "payloads");
    let mut text = match options.dry_run {
        true => format!(
            "The filter matches {}: {held} under a legal hold, {pending} still pending. Nothing was erased.",
            payloads(total)
        ),
        false => format!("Erased {}.", payloads(erased)),
    };
    if unreadable > 0 {
        text += &format!(" {} could not be searched; `hookledger deliveries` names them.", payloads(unreadable));
    }
    say(&answer, text)?;
    ensure!(options.dry_run || answer["state"] == "finished", "the erasure was cancelled before its end");
    ensure!(options.dry_run || held == 0, "legal holds keep {}", payloads(held));
    ensure!(options.dry_run || unreadable == 0, "the text may remain in {}", payloads(unreadable));
    Ok(())
}
