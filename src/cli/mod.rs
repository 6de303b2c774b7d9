//! The command line. Exit status 0 is success, 1 a failure and 2 bad usage.

mod offline;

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
    /// Validate a configuration file
    Check(ConfigArgument),
    /// Fold the projections again from the log of a stopped ledger
    Rebuild(Folders),
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(options) => serve::run(options).await,
            Command::Check(config) => offline::check(&config),
            Command::Rebuild(folders) => offline::rebuild(&folders),
        }
    }
}
