//! What happens to the demo's gateway, round after round.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use http::Method;

use self::Step::{Again, Kill, Send};
use super::sandbox::Sandbox;
use crate::cli::client::Api;

const PAUSE: Duration = Duration::from_secs(1);

enum Step {
    /// The arguments of `hookledger send`.
    Send(&'static str),
    /// The last request once more, under the same id.
    Again,
    Kill(&'static str),
}

const ROUND: &[Step] = &[
    Send("github --event push"),
    Send("orders --event orders/create"),
    Send("billing --event invoice.payment_failed"),
    Kill("tenant.shop"),
    Send("github --event pull_request"),
    Again,
    Send("slack --event app_mention"),
    Send("billing --event customer.created"),
    Send("github --secret not-the-secret"),
    Send("thermostat --event temperature.read"),
    Send("orders --event orders/paid"),
    Send("github --event issues"),
    Send("billing --event invoice.paid"),
    Send("backups --event backup.finished"),
    Send("backups --secret not-the-token"),
    Send("github --event push"),
    Send("orders --event orders/fulfilled"),
    Again,
    Send("billing --event payout.created"),
    Send("gihtub --provider github --secret-file secret"),
    Send("slack --event reaction_added"),
    Send("billing --event customer.updated"),
    Send("github --event push"),
    Send("thermostat --event temperature.read"),
];

/// The first round has no pauses, so that there is something to see at once.
pub async fn run(sandbox: &Sandbox, ingress: SocketAddr, api: &Api) -> anyhow::Result<()> {
    let mut request = String::new();
    for (number, step) in ROUND.iter().cycle().enumerate() {
        if number >= ROUND.len() {
            tokio::time::sleep(PAUSE).await;
        }
        match step {
            Send(arguments) => request = format!("send {arguments} --id demo_{number} --ingress {ingress}"),
            Again => {}
            Kill(actor) => {
                // It is a 404 once the visitor has deleted the tenant, which need not end the show.
                drop(api.bytes(Method::POST, &format!("/v1/actors/{actor}/restart"), None).await);
                continue;
            }
        }
        // Some are meant to be refused, so the exit status says nothing.
        sandbox.command(request.split(' ')).status().await.context("cannot run `hookledger send`")?;
    }
    Ok(())
}
