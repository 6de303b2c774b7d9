//! The sources that variables make, with no file.

use anyhow::{Context, bail};
use hookledger_actors::configuration::{Prepared, Resolver};
use hookledger_schemas::DEFAULT_TENANT;
use hookledger_schemas::settings::{App, Confidential, Several, Source};

pub fn secret_variable(source: &str) -> String {
    format!("{}_WEBHOOK_SECRET", source.to_ascii_uppercase())
}

pub fn source_from_variable(name: &str, resolver: &Resolver) -> anyhow::Result<Option<(Prepared, String)>> {
    let variable = secret_variable(name);
    let app = (name == "github").then(app_from_variables).transpose()?.flatten();
    if std::env::var_os(&variable).is_none() && app.is_none() {
        return Ok(None);
    }
    let secret = Some(Several(vec![Confidential::Env(variable.clone())]));
    match Prepared::source(
        name,
        Source { shared: true, secret, app, ..Source::new(name, DEFAULT_TENANT) },
        resolver,
        None,
    ) {
        Ok(prepared) => Ok(Some((prepared, variable))),
        Err(invalid) if invalid.field == "app" => bail!("GITHUB_APP_ID and GITHUB_PRIVATE_KEY: {}", invalid.cause),
        Err(invalid) => bail!(invalid.cause),
    }
}

fn app_from_variables() -> anyhow::Result<Option<Box<App>>> {
    let given =
        |name: &str| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    let Some(id) = given("GITHUB_APP_ID") else { return Ok(None) };
    let client_id = given("GITHUB_CLIENT_ID");
    Ok(Some(Box::new(App {
        id: id.parse().ok().context("GITHUB_APP_ID must be the App's number, not its name or client id")?,
        client_secret: client_id.as_ref().map(|_| Confidential::Env("GITHUB_CLIENT_SECRET".into())),
        client_id,
        private_key: Some(Confidential::Env("GITHUB_PRIVATE_KEY".into())),
    })))
}
