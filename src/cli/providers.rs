//! `hookledger providers`

use hookledger_providers::{Provider, Trust};
use serde_json::{Value, json};

use super::output::{self, Format, Table, remark};

pub fn run(format: Format) -> anyhow::Result<()> {
    let providers: Vec<_> = hookledger_providers::all().iter().map(describe).collect();
    if format.json {
        return output::json(&providers);
    }
    Table::print_fields(&["name", "trust_mode", "evidence", "checked_against"], &providers)?;
    remark("\nNone has been checked against a live provider.");
    Ok(())
}

fn describe(provider: &Provider) -> Value {
    let trust_mode = match provider.trust {
        Trust::Signed => "signed",
        Trust::Token => "token",
        Trust::Open => "open",
    };
    let (evidence, checked_against) = match provider.name {
        "github" => ("sdk", "GitHub's published example, and verdicts of @octokit/webhooks-methods"),
        "stripe" => ("sdk", "verdicts of Stripe's Python SDK"),
        "slack" => ("sdk", "Slack's published example, and verdicts of its Python SDK"),
        "gitea" => ("derived", "requests signed from a description of Gitea's source; nothing independent"),
        "custom" | "token" | "open" => ("own", "hookledger's own tests, since it defines the format"),
        _ => ("none", "nothing"),
    };
    json!({
        "name": provider.name,
        "trust_mode": trust_mode,
        "verify_detail": provider.verify_detail,
        "evidence": evidence,
        "checked_against": checked_against,
    })
}
