//! `hookledger resume`

use serde_json::{Value, json};

use super::client::{Connection, TIMEOUT};
use super::output::{self, Format};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let answer: Value = options.connection.open(TIMEOUT)?.post("/v1/resume", &json!({})).await?;
    match (options.format.json, answer["was_paused"] == true) {
        (true, _) => output::json(&answer),
        (false, true) => output::line("Sending and retention go on."),
        (false, false) => output::line("Nothing was paused."),
    }
}
