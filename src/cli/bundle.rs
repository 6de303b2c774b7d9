//! `hookledger bundle`.

use indicatif::{ProgressBar, ProgressStyle};

use super::bad_usage;
use super::client::{Connection, TIMEOUT};
use super::export::download;
use super::filter::Filter;
use crate::arguments::query;

#[derive(clap::Args)]
pub struct Options {
    /// With the bodies. The read is put on record.
    #[arg(long)]
    payloads: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let fields = options.filter.fields();
    if fields.iter().all(|(_, value)| value.is_none()) {
        return Err(bad_usage("give --tenant or a filter; `hookledger export` writes the whole log"));
    }
    let path =
        format!("/v1/bundle?{}", query(fields.into_iter().chain([("payloads", options.payloads.then_some("true"))])));
    let bar = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {human_pos} events")?);
    download(&options.connection.open(TIMEOUT)?, &path, &bar).await.map(drop)
}
