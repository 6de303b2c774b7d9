//! The credentials of a GitHub App, and of a target's OAuth client.

use std::collections::BTreeMap;

use hookledger_identity::check_endpoint;
use hookledger_identity::github::AppKey;
use hookledger_schemas::settings::{Confidential, Invalid, OAuth, Source};
use serde::{Deserialize, Serialize};

use super::credentials::{Credentials, Hidden, Resolver};

/// What the flow sets itself.
const OWN_PARAMETERS: [&str; 10] = [
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "nonce",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AppCredentials {
    pub id: u64,
    pub private_key: Hidden,
    pub client_secret: Option<Hidden>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClientCredentials {
    pub token_url: Hidden,
    pub authorize_url: Option<Hidden>,
    pub revoke_url: Option<Hidden>,
    pub client_id: Hidden,
    pub client_secret: Option<Hidden>,
    pub secret_in_form: bool,
    pub scopes: Vec<String>,
    pub parameters: BTreeMap<String, String>,
}

/// Takes the App's secrets out of the settings. Those that are left out stay as they are.
pub(super) fn app_credentials(
    source: &mut Source,
    resolver: &Resolver,
    kept: Option<&Credentials>,
) -> Result<Option<AppCredentials>, Invalid> {
    let is_shared_github = source.shared && source.provider == "github";
    Invalid::unless(source.auto_tenants || is_shared_github, "auto_tenants", "only a shared `github` source takes it")?;
    let Some(app) = &mut source.app else { return Ok(None) };
    Invalid::unless(
        is_shared_github,
        "app",
        "an App belongs to the deployment, so its source is `github` and `shared = true`",
    )?;
    let kept = kept.and_then(|kept| kept.app.as_ref()).filter(|kept| kept.id == app.id);
    let private_key = resolver.optional("app", app.private_key.take())?.or_else(|| Some(kept?.private_key.clone()));
    let private_key = private_key.ok_or_else(|| Invalid::new("app", "it needs its `private_key`"))?;
    let is_key = AppKey::new(app.id, private_key.expose()).is_some();
    Invalid::unless(
        is_key,
        "app",
        "its private key is not an RSA key of 2048 bits or more, in PEM as GitHub gives it",
    )?;
    let kept_secret = || kept.filter(|_| app.client_id.is_some())?.client_secret.clone();
    let client_secret = resolver.optional("app", app.client_secret.clone())?.or_else(kept_secret);
    app.client_secret = None;
    Invalid::unless(
        app.client_id.is_some() == client_secret.is_some(),
        "app",
        "give both `client_id` and `client_secret`, or neither",
    )?;
    Ok(Some(AppCredentials { id: app.id, private_key, client_secret }))
}

pub(super) fn client_credentials(given: OAuth, resolver: &Resolver) -> Result<ClientCredentials, Invalid> {
    let url = |url: Option<Confidential>| resolver.optional("auth", url);
    let scopes: Vec<String> =
        given.scopes.0.iter().flat_map(|scopes| scopes.split_whitespace()).map(Into::into).collect();
    let client = ClientCredentials {
        token_url: resolver.one("auth", &given.token_url)?,
        authorize_url: url(given.authorize_url)?,
        revoke_url: url(given.revoke_url)?,
        client_id: resolver.one("auth", &given.client_id)?,
        client_secret: resolver.optional("auth", given.client_secret)?,
        secret_in_form: given.secret_in_form,
        scopes,
        parameters: given.parameters,
    };
    if let Some(name) = client.parameters.keys().find(|name| OWN_PARAMETERS.contains(&name.as_str())) {
        return Err(Invalid::new("auth", format_args!("hookledger sets the parameter {name} itself")));
    }
    match client.authorize_url {
        Some(_) => {
            Invalid::unless(!client.scopes.is_empty(), "auth", "name the `scopes` that the target needs, and no more")?
        }
        None => Invalid::unless(client.client_secret.is_some(), "auth", "client credentials need a `client_secret`")?,
    }
    Ok(client)
}

impl ClientCredentials {
    /// They are held to the same rule as the target's own URL.
    pub(super) fn check_urls(&self, allow_private: bool) -> Result<(), Invalid> {
        let urls = [
            ("token_url", Some(&self.token_url)),
            ("authorize_url", self.authorize_url.as_ref()),
            ("revoke_url", self.revoke_url.as_ref()),
        ];
        urls.into_iter().filter_map(|(name, url)| Some((name, url?))).try_for_each(|(name, url)| {
            check_endpoint(url.expose(), allow_private)
                .map(drop)
                .map_err(|cause| Invalid::new("auth", format_args!("{name}: {cause}")))
        })
    }
}
