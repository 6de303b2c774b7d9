//! The `hookledger` binary: its command line, ingress and API.

mod api;
mod cli;
mod config;
mod folders;
mod ingress;
mod problem;
mod serve;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let code = cli::Arguments::parse().run().await.map_or_else(cli::report, |()| 0);
    // Returning would wait for every blocking thread, even one stuck on a dead disk.
    std::process::exit(code)
}
