//! The file's `[github]` and `[oidc.*]`.

use std::collections::BTreeMap;
use std::time::Duration;

use hookledger_actors::apps;
use hookledger_actors::configuration::{Hidden, Resolver};
use hookledger_identity::github::GitHub;
use hookledger_identity::{check_endpoint, oidc};
use hookledger_outbound::{Client, Policy};
use hookledger_schemas::Span;
use hookledger_schemas::settings::{Confidential, Invalid, check_name};
use serde::Deserialize;

const GITHUB_URL: &str = "https://github.com";
const RECOVER_EVERY: Span = Span::minutes(10);
/// What GitHub asks for between requests that change something.
const REDELIVERY_PAUSE: Span = Span::seconds(1);
const TIMEOUT: Duration = Duration::from_secs(15);
/// A page of a hundred installations is about half of this.
const ANSWER_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenGitHub {
    url: Option<String>,
    api_url: Option<String>,
    ca: Option<Confidential>,
    /// An OAuth app to sign people in with, in place of a GitHub App.
    client_id: Option<String>,
    client_secret: Option<Confidential>,
    recover_every: Option<Span>,
    redelivery_pause: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenOidc {
    issuer: String,
    client_id: String,
    client_secret: Option<Confidential>,
    title: Option<String>,
    ca: Option<Confidential>,
}

/// The ways to sign in that the file gives.
#[derive(Default)]
pub struct SignIn {
    pub github_client: Option<(String, Hidden)>,
    /// By name, each with its title.
    pub oidc: BTreeMap<String, (String, oidc::Settings)>,
}

/// An operator chose the provider, which may well be on a private network.
fn client(ca: Option<Confidential>, resolver: &Resolver) -> Result<Client, Invalid> {
    let ca_pem = resolver.optional("ca", ca)?.map(|ca| ca.expose().to_owned());
    let policy =
        Policy { allow_private: true, ca_pem, timeout: TIMEOUT, max_response: ANSWER_BYTES, ..Policy::default() };
    Client::new(policy).map_err(|error| Invalid::new("ca", error))
}

impl WrittenGitHub {
    pub fn read(self, resolver: &Resolver) -> Result<(apps::Settings, Option<(String, Hidden)>), Invalid> {
        let endpoint = |field, url: &str| check_endpoint(url, true).map_err(|cause| Invalid::new(field, cause));
        let url = endpoint("url", self.url.as_deref().unwrap_or(GITHUB_URL))?;
        let usual_api = match url.host_str() {
            Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ => format!("{}/api/v3", url.as_str().trim_end_matches('/')),
        };
        let api_url = endpoint("api_url", &self.api_url.unwrap_or(usual_api))?;
        let secret = resolver.optional("client_secret", self.client_secret)?;
        Invalid::unless(
            self.client_id.is_some() == secret.is_some(),
            "client_id",
            "give it and `client_secret`, or neither",
        )?;
        Invalid::unless(self.recover_every != Some(Span(0)), "recover_every", "must be more than zero")?;
        let settings = apps::Settings {
            github: GitHub { http: client(self.ca, resolver)?, url, api_url },
            recover_every: self.recover_every.unwrap_or(RECOVER_EVERY),
            redelivery_pause: self.redelivery_pause.unwrap_or(REDELIVERY_PAUSE),
        };
        Ok((settings, self.client_id.zip(secret)))
    }
}

impl WrittenOidc {
    pub fn read(self, name: &str, resolver: &Resolver) -> Result<(String, oidc::Settings), Invalid> {
        check_name("id", name)?;
        Invalid::unless(name != "github", "id", "that name is GitHub's own")?;
        let issuer = self.issuer.trim().trim_end_matches("/.well-known/openid-configuration").to_owned();
        check_endpoint(&issuer, true).map_err(|cause| Invalid::new("issuer", cause))?;
        let client_secret =
            resolver.optional("client_secret", self.client_secret)?.map(|secret| secret.expose().into());
        let settings =
            oidc::Settings { http: client(self.ca, resolver)?, issuer, client_id: self.client_id, client_secret };
        Ok((self.title.unwrap_or_else(|| name.into()), settings))
    }
}
