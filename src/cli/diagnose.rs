//! `hookledger diagnose`.

#[derive(clap::Args)]
pub struct Options {}

pub async fn run(_: Options) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
