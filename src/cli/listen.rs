//! `hookledger listen`: leases deliveries from a pull target and posts them to a local handler, one at a time.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hookledger_actors::clock;
use hookledger_outbound::{Category, Client, Failure};
use hookledger_schemas::{DeliveryId, Span, Time};
use http::{HeaderMap, HeaderName, StatusCode, Uri};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{self, Api, ApiError, Connection, Page, RETRY_PAUSE, TIMEOUT, insist, reconnect, within};
use super::output::{self, Format, plain, remark};
use super::pull_target::Choice;

const POLL_WAIT: Span = Span::seconds(20);
/// A lease is twice the timeout, and the gateway grants an hour at most.
const LONGEST_TIMEOUT: Span = Span::minutes(30);
/// A delivery whose lease ran out goes behind those that came meanwhile. So many are then leased at once and sorted.
const REGROUPED: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// The handler to post to, such as http://localhost:3000/hooks
    #[arg(value_name = "URL", value_parser = handler_address)]
    handler: Uri,
    #[command(flatten)]
    choice: Choice,
    /// How long the handler has to answer
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = timeout)]
    timeout: Span,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

/// A number alone is a port on this machine.
fn handler_address(text: &str) -> anyhow::Result<Uri> {
    client::address(&text.parse::<u16>().map_or(text.into(), |port| format!("localhost:{port}")))
}

fn timeout(text: &str) -> Result<Span, String> {
    let span = text.parse().ok().filter(|span| (Span(1)..=LONGEST_TIMEOUT).contains(span));
    span.ok_or(format!("expected a length of time such as 30s, above zero and {LONGEST_TIMEOUT} or less"))
}

#[derive(Deserialize)]
struct Leased {
    id: DeliveryId,
    receipt: String,
    headers: BTreeMap<String, String>,
    body_base64: String,
}

struct Listener {
    api: Api,
    /// The pull target's path.
    target: String,
    client: Client,
    options: Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let api = options.connection.open(TIMEOUT)?;
    let (tenant, target) = options.choice.resolve(&api).await?;
    let client = client::http_client(options.timeout.duration())?;
    let listener = Listener { api, target: within(&tenant, "targets", &target), client, options };
    let listened = async {
        listener.check_access().await?;
        remark(format_args!("Listening to {tenant}/{target}, for {}. Ctrl-C stops.", listener.options.handler));
        listener.feed().await
    };
    listened.await.with_context(|| format!("cannot listen to {tenant}/{target}"))
}

impl Listener {
    /// Acknowledges nothing, which tries the token and the target without taking a lease.
    async fn check_access(&self) -> Result<Value, ApiError> {
        self.api.post(&format!("{}/ack", self.target), &json!({"receipts": []})).await
    }

    async fn feed(&self) -> anyhow::Result<()> {
        if !self.is_handler_up().await {
            self.wait_for_handler().await?;
        }
        let (lease, mut limit) = (Span(self.options.timeout.0 * 2), 1);
        loop {
            let request = json!({"limit": limit, "wait": POLL_WAIT, "lease": lease});
            let mut leased = match self.api.post::<Page<Leased>>(&format!("{}/pull", self.target), &request).await {
                Ok(page) => page.items,
                Err(error) => {
                    reconnect(error, async || self.check_access().await).await?;
                    continue;
                }
            };
            if leased.is_empty() {
                // A gateway that is stopping answers at once.
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            leased.sort_by_key(|delivery| delivery.id.position());
            // By the wall clock, which runs on while the machine sleeps.
            let expires = clock::now() + lease;
            limit = 1;
            for delivery in leased {
                if !self.deliver(delivery, expires).await? {
                    limit = REGROUPED;
                    break;
                }
            }
        }
    }

    /// False when the lease ran out first. The gateway then offers it again, signed afresh and at no cost in tries.
    async fn deliver(&self, delivery: Leased, expires: Time) -> anyhow::Result<bool> {
        let body = Bytes::from(BASE64_STANDARD.decode(&delivery.body_base64)?);
        let header = |(name, value): (&String, &String)| Ok((name.parse::<HeaderName>()?, value.parse()?));
        let headers: HeaderMap = delivery.headers.iter().map(header).collect::<anyhow::Result<_>>()?;
        while clock::now() < expires {
            let request = client::post(self.options.handler.clone(), headers.clone(), body.clone());
            match self.client.send(request).await {
                Err(Failure { category: cause @ (Category::Tls | Category::Blocked), .. }) => {
                    bail!("cannot post to {}: {cause}", self.options.handler)
                }
                Err(Failure { maybe_delivered: false, .. }) => self.wait_for_handler().await?,
                answer => {
                    let answer = answer.map(|response| response.status()).map_err(|failure| failure.category);
                    return self.settle(&delivery, answer).await.map(|()| true);
                }
            }
        }
        Ok(false)
    }

    async fn settle(&self, delivery: &Leased, answer: Result<StatusCode, Category>) -> anyhow::Result<()> {
        let (is_taken, status) = (answer.is_ok_and(|status| status.is_success()), answer.ok().map(u16::from));
        let (verb, body) = if is_taken {
            ("ack", json!({"receipts": delivery.receipt}))
        } else {
            ("nack", json!({"receipts": delivery.receipt, "status": status}))
        };
        insist(async || self.api.post::<Value>(&format!("{}/{verb}", self.target), &body).await).await?;

        let [source, event, trust] =
            ["source", "event", "trust"].map(|name| json!(delivery.headers.get(&format!("hookledger-{name}"))));
        let (id, at) = (delivery.id, clock::now());
        if self.options.format.json {
            return output::json(&json!({
                "at": at, "id": id, "source": source, "event_type": event, "trust_mode": trust,
                "acknowledged": is_taken, "status": status, "error": answer.err().map(Category::code),
            }));
        }
        let outcome = answer.map_or_else(|cause| cause.to_string(), |status| status.to_string());
        let sequel = if is_taken { "" } else { "; returned to the gateway" };
        let [source, event, trust] = [source, event, trust].map(|value| plain(&value));
        output::line(format_args!("{at}  {id}  {source} {event} ({trust})  {outcome}{sequel}"))
    }

    /// Opens a connection and sends nothing, since any request might mean something to the handler.
    async fn is_handler_up(&self) -> bool {
        let url = &self.options.handler;
        let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
        let connect = tokio::net::TcpStream::connect(format!("{}:{port}", url.host().unwrap_or_default()));
        matches!(tokio::time::timeout(self.options.timeout.duration(), connect).await, Ok(Ok(_)))
    }

    async fn wait_for_handler(&self) -> anyhow::Result<()> {
        remark(format_args!("Nothing answers at {}. Waiting for it; no tries are used up.", self.options.handler));
        loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            insist(async || self.check_access().await).await?;
            if self.is_handler_up().await {
                remark("The handler is up.");
                return Ok(());
            }
        }
    }
}
