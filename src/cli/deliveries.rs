//! `hookledger deliveries`

use std::num::NonZeroUsize;

use serde_json::Value;
use serde_json::value::RawValue;

use super::client::{Api, Connection, PAGE, Page, TIMEOUT};
use super::filter::Filter;
use super::output::{self, Format, Table, plain, remark};
use crate::arguments::query;

/// One sender's long event type must not push every row off the screen.
const WIDEST_EVENT: usize = 40;
const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub struct Options {
    /// Show this many at most [default: 50, or all with --csv]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Show every one that matches
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Write CSV, for spreadsheets
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let api = options.connection.open(TIMEOUT)?;
    if options.csv {
        return write_csv(&api, &options).await;
    }
    let limit = if options.all { usize::MAX } else { options.limit.map_or(DEFAULT_LIMIT, NonZeroUsize::get) };
    let mut table = Table::with_headings(&["ID", "RECEIVED", "TENANT", "SOURCE", "TRUST", "STATUS", "EVENT"]);
    let (mut shown, mut cursor) = (0, None::<String>);
    loop {
        let filters = query(options.filter.fields().into_iter().chain([("cursor", cursor.as_deref())]));
        let page: Page<Box<RawValue>> =
            api.get(&format!("/v1/deliveries?limit={}&{filters}", PAGE.min(limit - shown))).await?;
        if options.format.json {
            let entries = (shown..).zip(&page.items);
            let text: String =
                entries.flat_map(|(index, item)| [if index == 0 { "[\n" } else { ",\n" }, item.get()]).collect();
            output::write(text.as_bytes())?;
        } else if !page.items.is_empty() {
            for item in &page.items {
                table.add(row(&serde_json::from_str(item.get())?));
            }
            table.print()?;
        }
        for id in &page.unreadable {
            remark(format_args!("The payload of {id} cannot be searched, and may match."));
        }
        (shown, cursor) = (shown + page.items.len(), page.next_cursor);
        if cursor.is_none() || shown >= limit {
            break;
        }
    }
    match (options.format.json, shown, cursor) {
        (true, 0, _) => output::line("[]")?,
        (true, ..) => output::line("\n]")?,
        (false, 0, _) => remark("No delivery matches."),
        (false, _, Some(_)) => remark(format_args!("These are the newest {shown}; --limit or --all shows more.")),
        (false, _, None) => {}
    }
    Ok(())
}

async fn write_csv(api: &Api, options: &Options) -> anyhow::Result<()> {
    let limit = options.limit.map(|limit| limit.to_string());
    let filters = query(options.filter.fields().into_iter().chain([("limit", limit.as_deref())]));
    let unseen = indicatif::ProgressBar::hidden();
    super::export::download(api, &format!("/v1/deliveries.csv?{filters}"), &unseen).await.map(drop)
}

fn row(delivery: &Value) -> impl Iterator<Item = String> {
    let mut event = plain(&delivery["event_type"]);
    event.extend(delivery["action"].as_str().map(|action| format!(" {action}")));
    if let Some((end, _)) = event.char_indices().nth(WIDEST_EVENT) {
        event.replace_range(end.., "…");
    }
    let fields = ["id", "received_at", "tenant", "source", "trust_mode", "status"];
    fields.map(|field| plain(&delivery[field])).into_iter().chain([event])
}
