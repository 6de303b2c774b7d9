//! `hookledger setup`

use serde_json::{Value, json};

use super::client::{Connection, TIMEOUT};
use super::output::{self, Format, plain, remark};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let link: Value = options.connection.open(TIMEOUT)?.post("/v1/setup-links", &json!({})).await?;
    if options.format.json {
        return output::json(&link);
    }
    remark("This link signs one browser in as an operator. It works once, for an hour.");
    output::line(plain(&link["url"]))
}
