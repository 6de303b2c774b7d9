//! `hookledger rejections`

use clap::builder::NonEmptyStringValueParser;
use serde_json::Value;

use super::client::{Connection, PAGE, Page, TIMEOUT};
use super::output::{self, Format, Table, remark};
use crate::arguments::{self, query};

#[derive(clap::Args)]
pub struct Options {
    /// Show this many at most, up to 1000
    #[arg(long, short = 'n', default_value_t = 20, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=PAGE as i64))]
    limit: u16,
    /// Only those of this tenant
    #[arg(long, value_parser = arguments::name)]
    tenant: Option<String>,
    /// Only those at this source
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    source: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Options { limit, tenant, source, format, connection }: Options) -> anyhow::Result<()> {
    let filters = query([("tenant", tenant.as_deref()), ("source", source.as_deref())]);
    let page: Page<Value> = connection.open(TIMEOUT)?.get(&format!("/v1/rejections?limit={limit}&{filters}")).await?;
    if format.json {
        return output::json(&page.items);
    }
    if page.items.is_empty() {
        remark("No refused request is on record.");
        return Ok(());
    }
    Table::print_fields(&["at", "source", "reason", "count", "hint"], &page.items)?;
    if page.next_cursor.is_some() {
        remark(format_args!("These are the newest {limit}; --limit shows more."));
    }
    Ok(())
}
