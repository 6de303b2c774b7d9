//! `hookledger grant`.

use super::output;
use crate::stores;

#[derive(clap::Args)]
pub struct Options {
    /// The role that the nodes will log in as
    role: String,
    /// The database, with the login of the role that is to own the tables
    #[arg(long, env = "HOOKLEDGER_STORE", value_name = "URL", hide_env_values = true)]
    store: String,
}

pub fn run(Options { role, store }: Options) -> anyhow::Result<()> {
    stores::grant(&store, &role)?;
    output::line(format_args!("The role {role:?} may serve. It can append events, but not change or remove them."))
}
