//! The `hookledger` binary: its command line, ingress and API.

mod api;
mod arguments;
mod auth;
mod cli;
mod config;
mod console;
mod folders;
mod ingress;
mod keyring;
mod mcp;
mod memory;
mod problem;
mod serve;
mod stores;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

/// Small helpings keep requests from moving as one convoy, which leaves the cores idle during each sync.
const SOCKETS_PER_POLL: usize = 8;

fn main() -> ExitCode {
    let arguments = cli::Arguments::parse();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = memory::frugal(builder.enable_all().max_io_events_per_tick(SOCKETS_PER_POLL)).build();
    let code = match &runtime {
        Ok(runtime) => runtime.block_on(arguments.run()).map_or_else(cli::report, |()| 0),
        Err(error) => cli::report(anyhow::anyhow!("cannot start its threads: {error}")),
    };
    // Returning would wait for every blocking thread, even one stuck on a dead disk.
    std::process::exit(code)
}
