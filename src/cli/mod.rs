//! The command line. Exit status 0 is success, 1 a failure and 2 bad usage.

mod backup;
mod bundle;
mod check;
mod client;
mod completions;
mod deliveries;
mod demo;
mod diagnose;
mod erase;
mod export;
mod filter;
mod grant;
mod job;
mod keys;
mod listen;
mod mcp;
mod migrate;
mod offline;
mod output;
mod place;
mod providers;
mod pull_target;
mod rejections;
mod repair;
mod replay;
mod restore;
mod resume;
mod send;
mod setup;
mod show;
mod status;
mod tail;
mod verify;

use std::io::{self, ErrorKind};

use clap::{Parser, Subcommand};
use hookledger_actors::OpenError;
use hookledger_store::SealError::{MissingDigestKey, MissingKeyringVersion, WrongKeyring};

use crate::config::ConfigArgument;
use crate::folders::{Folders, IF_KEYS_ARE_LOST};
use crate::serve;

/// A self-hosted gateway for inbound webhooks, with an append-only ledger.
#[derive(Parser)]
#[command(version, after_help = "To look around, run `hookledger demo`. To begin a gateway, run `hookledger init`.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Options),
    /// Run a throwaway gateway with sample traffic, to look around
    Demo(demo::Options),
    /// Write a starter configuration file
    Init(ConfigArgument),
    /// Issue a one-time link that signs a browser in as an operator
    Setup(setup::Options),
    /// Validate a configuration file
    Check(ConfigArgument),
    /// Sign a sample or a file as a provider would, and post it
    Send(send::Options),
    /// List deliveries, newest first
    Deliveries(deliveries::Options),
    /// Show a delivery with its targets and history, or write its payload
    Show(show::Options),
    /// List refused requests, each with its reason and a hint
    Rejections(rejections::Options),
    /// Follow the log's events
    Tail(tail::Options),
    /// Show the counts, the actors and the unhealthy targets
    Status(status::Options),
    /// Send deliveries to their targets again
    Replay(replay::Options),
    /// Feed a handler on this machine from a pull target
    Listen(listen::Options),
    /// Serve MCP on standard input and output
    Mcp(client::Connection),
    /// List the providers, and what each was checked against
    Providers(output::Format),
    /// Say why a captured request is accepted or refused
    Diagnose(diagnose::Options),
    /// Erase the payloads of a delivery, a filter or a tenant
    Erase(erase::Options),
    /// Write the log, one event a line
    Export(export::Options),
    /// Write an evidence bundle for a tenant or a filter
    Bundle(bundle::Options),
    /// Check a stopped ledger, a backup, an export or a bundle
    Verify(verify::Options),
    /// Show the checkpoint key, or rotate the keyring
    Keys(keys::Options),
    /// Copy the log of a running or stopped ledger
    Backup(backup::Options),
    /// Make a ledger from a backup
    Restore(restore::Options),
    /// Get a damaged ledger receiving again
    Repair(repair::Options),
    /// Let sending and retention go on after a restore or a repair
    Resume(resume::Options),
    /// Copy a stopped ledger into another store
    Migrate(migrate::Options),
    /// Make PostgreSQL's tables as their owner, and let another role serve from them
    Grant(grant::Options),
    /// Fold the projections again from the log of a stopped ledger
    Rebuild(Folders),
    /// Print a shell's script for completing commands and options
    Completions(completions::Options),
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(options) => serve::run(options).await,
            Command::Demo(options) => demo::run(options).await,
            Command::Init(config) => offline::init(&config),
            Command::Setup(options) => setup::run(options).await,
            Command::Check(config) => check::run(&config),
            Command::Send(options) => send::run(options).await,
            Command::Deliveries(options) => deliveries::run(options).await,
            Command::Show(options) => show::run(options).await,
            Command::Rejections(options) => rejections::run(options).await,
            Command::Tail(options) => tail::run(options).await,
            Command::Status(options) => status::run(options).await,
            Command::Replay(options) => replay::run(options).await,
            Command::Listen(options) => listen::run(options).await,
            Command::Mcp(connection) => mcp::run(connection).await,
            Command::Providers(format) => providers::run(format),
            Command::Diagnose(options) => diagnose::run(options).await,
            Command::Erase(options) => erase::run(options).await,
            Command::Export(options) => export::run(options).await,
            Command::Bundle(options) => bundle::run(options).await,
            Command::Verify(options) => verify::run(options).await,
            Command::Keys(options) => keys::run(options).await,
            Command::Backup(options) => backup::run(options).await,
            Command::Restore(options) => restore::run(options).await,
            Command::Repair(options) => repair::run(options).await,
            Command::Resume(options) => resume::run(options).await,
            Command::Migrate(options) => migrate::run(options).await,
            Command::Grant(options) => grant::run(options),
            Command::Rebuild(folders) => offline::rebuild(&folders),
            Command::Completions(options) => completions::run(options),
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
    if let Some(OpenError::Keys(WrongKeyring | MissingKeyringVersion(_) | MissingDigestKey)) = error.downcast_ref() {
        output::remark(format_args!("Mount the right keys. {IF_KEYS_ARE_LOST}."));
    }
    if place::is_locked(&error) {
        output::remark("A gateway is probably running there. Stop it first, or give another --data.");
    }
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::AddrInUse) {
        output::remark("Another program has that port, perhaps a gateway or a demo. Stop it, or give another address.");
    }
    if error.is::<BadUsage>() { 2 } else { 1 }
}
