//! Which store a URL names. This is the only place that knows the back ends.

use std::sync::Arc;

use anyhow::bail;
use hookledger_store::Store;

/// None for the embedded store, which lives in the data folder.
pub fn open(url: Option<&str>, sealed: Option<&str>) -> anyhow::Result<Option<Arc<dyn Store>>> {
    let Some(url) = url.filter(|url| !is_embedded(Some(url))).map(str::trim) else { return Ok(None) };
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default();
    Ok(Some(match scheme.trim_end_matches("+discover") {
        "postgres" | "postgresql" => hookledger_postgres::open(url)?,
        "kurrentdb" | "kurrent" | "kdb" | "esdb" => open_kurrent(url, sealed)?,
        // The URL may hold a password.
        _ => bail!("--store must be `embedded`, or begin with postgres://, kurrentdb:// or esdb://"),
    }))
}

#[cfg(feature = "kurrentdb")]
fn open_kurrent(url: &str, sealed: Option<&str>) -> anyhow::Result<Arc<dyn Store>> {
    Ok(hookledger_kurrent::open(url, sealed)?)
}

#[cfg(not(feature = "kurrentdb"))]
fn open_kurrent(_: &str, _: Option<&str>) -> anyhow::Result<Arc<dyn Store>> {
    bail!("--store names KurrentDB, and this hookledger was built without the Cargo feature `kurrentdb`")
}

/// Only PostgreSQL has roles that the program manages.
pub fn grant(owner_url: &str, serving_role: &str) -> anyhow::Result<()> {
    Ok(hookledger_postgres::grant(owner_url, serving_role)?)
}

pub fn is_embedded(url: Option<&str>) -> bool {
    url.is_none_or(|url| url.trim().eq_ignore_ascii_case("embedded"))
}
