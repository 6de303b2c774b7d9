//! `hookledger tail`

use std::time::Duration;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use hookledger_outbound::{Category, Streaming};
use hookledger_schemas::Position;
use serde_json::Value;

use super::client::{Connection, TIMEOUT, reconnect};
use super::output::{self, Format, plain, remark};
use crate::arguments::{self, query};

/// The gateway writes every ten seconds, so a stream that is quiet for this long is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Digests and the like, which tell a person nothing.
const BOOKKEEPING: [&str; 9] = [
    "sealed",
    "dedup_key",
    "nonce",
    "secret_version",
    "traceparent",
    "routes_version",
    "id_is_sealed",
    "key_last_used",
    "credentials",
];

#[derive(clap::Args)]
pub struct Options {
    /// Begin after this log position; 0 is the whole log [default: now]
    #[arg(long, value_name = "POSITION")]
    after: Option<Position>,
    /// Only these event types, such as DeliveryFailed,DeliveryRejected
    #[arg(long = "type", value_name = "TYPE", value_parser = NonEmptyStringValueParser::new())]
    types: Vec<String>,
    /// Only this tenant's events
    #[arg(long, value_parser = arguments::name)]
    tenant: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let api = options.connection.open(TIMEOUT)?;
    let mut last = match options.after {
        Some(after) => after,
        None => api.get::<Value>("/v1/stats").await?["head"].as_u64().context("the gateway gave no position")?,
    };
    let types = options.types.iter().map(|name| ("type", Some(name.as_str())));
    let path = format!("/v1/events/stream?{}", query(types.chain([("tenant", options.tenant.as_deref())])));
    let mut stream = api.stream(&path, last).await?;
    loop {
        remark(format_args!("Following the log after position {last}."));
        let cause = print_events(stream, &mut last, options.format).await?;
        stream = reconnect(api.unreachable(cause), async || api.stream(&path, last).await).await?;
    }
}

/// Returns why the stream ended. A line that it cut short is left for the next one.
async fn print_events(mut stream: Streaming, last: &mut Position, format: Format) -> anyhow::Result<Category> {
    let mut unread = Vec::new();
    loop {
        match tokio::time::timeout(LONGEST_SILENCE, stream.next()).await {
            Ok(Some(Ok(chunk))) => unread.extend(chunk),
            Ok(_) => return Ok(Category::Connect),
            Err(_) => return Ok(Category::Timeout),
        }
        let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let mut text = String::new();
        for line in std::str::from_utf8(&unread[..whole])?.lines().filter_map(|line| line.strip_prefix("data: ")) {
            let event: Value = serde_json::from_str(line)?;
            *last = event["position"].as_u64().context("an event has no position")?;
            text += &if format.json { line.to_owned() } else { describe(&event) };
            text.push('\n');
        }
        unread.drain(..whole);
        output::write(text.as_bytes())?;
    }
}

fn describe(event: &Value) -> String {
    let [position, at, kind, tenant] = ["position", "at", "type", "tenant"].map(|field| plain(&event[field]));
    let delivery = event["data"].get("delivery").map(|id| plain(id) + " ").unwrap_or_default();
    let left_to_show = ["delivery", "family", "provider", "verify_detail", "payload_size", "signed_at"];
    format!("{position:>6}  {at}  {kind:<18}  {tenant}  {delivery}{}", particulars(event, &left_to_show))
}

/// An event's data as `name=value`, less the `hidden` fields.
pub fn particulars(event: &Value, hidden: &[&str]) -> String {
    let is_shown = |name: &str| !hidden.contains(&name) && !BOOKKEEPING.contains(&name);
    let fields = event["data"].as_object().into_iter().flatten();
    let shown = fields.filter(|(name, value)| is_shown(name) && !value.is_null());
    let pair = |(name, value): (&String, &Value)| match value.as_array() {
        Some(items) => {
            let names: Vec<_> = items.iter().map(|item| plain(item.get("target").unwrap_or(item))).collect();
            format!("{name}=[{}]", names.join(","))
        }
        None => format!("{name}={}", plain(value)),
    };
    output::printable(&shown.map(pair).collect::<Vec<_>>().join(" "))
}
