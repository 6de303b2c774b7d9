//! `hookledger demo`: runs `serve` and `send` as a user would, in a sandbox. The gateway does not know that it is a demo.

mod handlers;
mod sandbox;
mod traffic;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::TcpSocket;
use tokio::process::ChildStderr;
use tokio::signal::unix::{SignalKind, signal};

use self::sandbox::Sandbox;
use super::client::{self, Api, TIMEOUT};
use super::output::{self, plain, remark};

#[derive(clap::Args)]
pub struct Options {
    /// The port for webhooks, on 127.0.0.1; a free one if it is taken, or 0
    #[arg(long, default_value_t = 8080, value_name = "PORT")]
    ingress_port: u16,
    /// The same for the console and the API
    #[arg(long, default_value_t = 8081, value_name = "PORT")]
    admin_port: u16,
}

/// As in the gateway's log line `ready`.
#[derive(Clone, Copy, Deserialize)]
struct Addresses {
    ingress: SocketAddr,
    admin: SocketAddr,
}

type Log = Lines<BufReader<ChildStderr>>;

pub async fn run(options: Options) -> anyhow::Result<()> {
    // Before the folder is made, so that none of these can leave it behind.
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let Addresses { ingress, admin } = options.addresses()?;
    let sandbox = Sandbox::new(handlers::start()?)?;
    let mut serve = sandbox.command(["serve", "--ingress", &ingress.to_string(), "--admin", &admin.to_string()]);
    let mut gateway = serve.stderr(Stdio::piped()).spawn().context("cannot start the gateway")?;
    let log = BufReader::new(gateway.stderr.take().expect("it is piped")).lines();
    let ended = tokio::select! {
        // Ctrl-C reaches the gateway too, whose end is then no failure.
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
        ended = show(&sandbox, log) => ended,
    };
    gateway.kill().await?;
    sandbox.remove()?;
    ended.inspect(|()| {
        remark("\nThe demo has ended, and its folder is gone. `hookledger init` begins your own gateway.")
    })
}

impl Options {
    /// With the port 0 for each that is taken.
    fn addresses(&self) -> anyhow::Result<Addresses> {
        // They lack SO_REUSEADDR, with which macOS would let the demo take loopback from a gateway on 0.0.0.0.
        let probes = [TcpSocket::new_v4()?, TcpSocket::new_v4()?];
        let choose = |probe: &TcpSocket, port| {
            let is_free = probe.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok();
            SocketAddr::from((Ipv4Addr::LOCALHOST, if is_free { port } else { 0 }))
        };
        Ok(Addresses { ingress: choose(&probes[0], self.ingress_port), admin: choose(&probes[1], self.admin_port) })
    }
}

async fn show(sandbox: &Sandbox, mut log: Log) -> anyhow::Result<()> {
    let addresses = next_ready(&mut log).await?;
    let api = Api::new(&client::address(&addresses.admin.to_string())?, &sandbox.token()?, "the demo".into(), TIMEOUT)?;
    let link: Value = api.post("/v1/setup-links", &json!({})).await?;
    output::line(format_args!(
        include_str!("tour.txt"),
        link = plain(&link["url"]),
        alias = sandbox.alias(addresses)?,
        ingress = addresses.ingress,
        api = api.base,
        folder = sandbox.path().display(),
    ))?;
    tokio::select! {
        ended = next_ready(&mut log) => ended.map(drop),
        ended = traffic::run(sandbox, addresses.ingress, &api) => ended,
    }
}

/// Reads the gateway's log until it says that it is ready, or ends with its last words.
async fn next_ready(log: &mut Log) -> anyhow::Result<Addresses> {
    let mut last_words = String::new();
    while let Some(line) = log.next_line().await? {
        match serde_json::from_str::<Value>(&line) {
            Ok(entry) if entry["message"] == "ready" => return Ok(Addresses::deserialize(entry)?),
            Ok(_) => {}
            Err(_) => last_words.extend(["\n", &line]),
        }
    }
    Err(anyhow!("the demo's gateway has stopped{last_words}"))
}
