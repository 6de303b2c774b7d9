//! `hookledger show`

use std::collections::BTreeMap;
use std::io::IsTerminal;

use hookledger_schemas::DeliveryId;
use http::Method;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::client::{Connection, TIMEOUT};
use super::output::{self, Format, Table, plain, printable_lines};
use super::tail::particulars;

const FIELDS: [&str; 24] = [
    "id",
    "status",
    "failure",
    "next_step",
    "next_at",
    "received_at",
    "tenant",
    "source",
    "provider",
    "event_type",
    "action",
    "external_id",
    "family",
    "trust_mode",
    "verified",
    "verify_detail",
    "attempts",
    "duplicates",
    "source_ip",
    "query",
    "content_type",
    "payload_size",
    "payload_state",
    "payload_sha256",
];

#[derive(clap::Args)]
pub struct Options {
    /// The delivery's id
    #[arg(value_parser = super::filter::delivery_id)]
    id: DeliveryId,
    /// Write only the payload, byte for byte
    #[arg(long, conflicts_with = "json")]
    payload: bool,
    /// With --payload: another body that came under the same id, counted from 1
    #[arg(long, requires = "payload", value_name = "NUMBER")]
    variant: Option<u32>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (api, path) = (options.connection.open(TIMEOUT)?, format!("/v1/deliveries/{}", options.id));
    if options.payload {
        let path = format!("{path}/payload?variant={}", options.variant.unwrap_or(0));
        let payload = api.bytes(Method::GET, &path, None).await?;
        return if std::io::stdout().is_terminal() {
            output::line(printable_lines(&String::from_utf8_lossy(&payload)))
        } else {
            output::write(&payload)
        };
    }
    let mut fields: BTreeMap<String, Box<RawValue>> = api.get(&path).await?;
    fields.insert("history".into(), to_raw_value(&api.list::<Box<RawValue>>(&format!("{path}/events")).await?)?);
    if options.format.json { output::json(&fields) } else { print(&serde_json::to_value(fields)?) }
}

fn print(delivery: &Value) -> anyhow::Result<()> {
    let mut table = Table::default();
    for field in FIELDS.into_iter().filter(|field| !delivery[field].is_null() && delivery[field] != "") {
        table.add([field.replace('_', " "), plain(&delivery[field])]);
    }
    table.print()?;
    if let Some(headers) = delivery["headers"].as_object() {
        let mut table = Table::with_headings(&["HEADER", "VALUE"]);
        headers.iter().for_each(|(name, value)| table.add([name, &plain(value)]));
        output::line("")?;
        table.print()?;
    }
    let list = |field: &str| delivery[field].as_array().map_or(&[][..], Vec::as_slice);
    if !list("variants").is_empty() {
        output::line("")?;
        Table::print_fields(&["variant", "position", "payload_size"], list("variants"))?;
    }
    if !list("targets").is_empty() {
        output::line("")?;
        let fields = ["target", "route", "status", "tries", "last_status", "last_error", "next_at"];
        Table::print_fields(&fields, list("targets"))?;
    } else if delivery["status"] == "processed" {
        output::line("\nNo route matched, so it was sent nowhere.")?;
    }
    let mut table = Table::with_headings(&["POSITION", "AT", "EVENT", "BY", "DETAILS"]);
    let shown_above = [&FIELDS[..], &["delivery"]].concat();
    for event in list("history") {
        let hidden = if event["type"] == "DeliveryReceived" { &shown_above[..] } else { &["delivery"] };
        let cells = ["position", "at", "type", "by"].map(|field| plain(&event[field]));
        table.add(cells.into_iter().chain([particulars(event, hidden)]));
    }
    output::line("")?;
    table.print()
}
