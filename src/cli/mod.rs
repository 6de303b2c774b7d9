//! The command line. Exit status 0 is success, 1 a failure and 2 bad usage.

mod client;
mod deliveries;
mod filter;
mod listen;
mod offline;
mod output;
mod providers;
mod pull_target;
mod replay;
mod send;
mod show;
mod status;
mod tail;

use clap::{Parser, Subcommand};

use crate::config::ConfigArgument;
use crate::folders::Folders;
use crate::serve;

/// A self-hosted gateway for inbound webhooks, with an append-only ledger.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Options),
    /// Write a starter configuration file
    Init(ConfigArgument),
    /// Validate a configuration file
    Check(ConfigArgument),
    /// Sign a sample or a file as a provider would, and post it
    Send(send::Options),
    /// List deliveries, newest first
    Deliveries(deliveries::Options),
    /// Show a delivery with its targets and history, or write its payload
    Show(show::Options),
    /// Follow the log's events
    Tail(tail::Options),
    /// Show the counts, the actors and the unhealthy targets
    Status(status::Options),
    /// Send deliveries to their targets again
    Replay(replay::Options),
    /// Feed a handler on this machine from a pull target
    Listen(listen::Options),
    /// List the providers, and what each was checked against
    Providers(output::Format),
    /// Fold the projections again from the log of a stopped ledger
    Rebuild(Folders),
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(options) => serve::run(options).await,
            Command::Init(config) => offline::init(&config),
            Command::Check(config) => offline::check(&config),
            Command::Send(options) => send::run(options).await,
            Command::Deliveries(options) => deliveries::run(options).await,
            Command::Show(options) => show::run(options).await,
            Command::Tail(options) => tail::run(options).await,
            Command::Status(options) => status::run(options).await,
            Command::Replay(options) => replay::run(options).await,
            Command::Listen(options) => listen::run(options).await,
            Command::Providers(format) => providers::run(format),
            Command::Rebuild(folders) => offline::rebuild(&folders),
        }
    }
}

/// Bad usage that the parser of arguments cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

fn bad_usage(message: impl ToString) -> anyhow::Error {
    BadUsage(message.to_string()).into()
}

/// Tells the user, and returns the exit status.
pub fn report(error: anyhow::Error) -> i32 {
    if error.is::<output::ClosedPipe>() {
        return 0;
    }
    output::remark(format_args!("hookledger: {error:#}"));
    if error.is::<BadUsage>() { 2 } else { 1 }
}
