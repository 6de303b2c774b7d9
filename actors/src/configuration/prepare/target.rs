use base64::Engine;
use hookledger_outbound::{Category, Client, Policy, check_url};
use hookledger_providers as providers;
use hookledger_routing::OrderKey;
use hookledger_schemas::DEFAULT_TENANT;
use hookledger_schemas::command::Object;
use hookledger_schemas::settings::{Auth, Invalid, RetryOn, SignAs, Target, TargetKind, check_name};
use http::{HeaderName, HeaderValue};

use super::chat::take_chat;
use super::{Prepared, check_template, saved};
use crate::configuration::credentials::{Credentials, Hidden, Resolver};
use crate::configuration::oauth::client_credentials;
use crate::sending::is_reserved_header;

impl Prepared {
    pub fn target(
        id: &str,
        mut settings: Target,
        resolver: &Resolver,
        kept: Option<&Credentials>,
    ) -> Result<Self, Invalid> {
        check_name("id", id)?;
        settings.tenant.get_or_insert_with(|| DEFAULT_TENANT.into());
        settings.check()?;
        settings.retry_on.0.iter().try_for_each(check_retry_on)?;
        check_template(settings.template.as_deref())?;
        settings
            .order_by
            .as_deref()
            .map(OrderKey::compile)
            .transpose()
            .map_err(|error| Invalid::new("order_by", error))?;

        let credentials = target_credentials(&mut settings, resolver, kept)?;
        for secret in credentials.secrets.iter().filter(|_| settings.sign_as == SignAs::Standard) {
            providers::check_standard_webhooks_secret(secret.text.expose())
                .map_err(|cause| Invalid::new("secret", cause))?;
        }
        let can_sign = settings.sign_as == SignAs::Standard || !credentials.secrets.is_empty();
        Invalid::unless(can_sign, "secret", "sign_as = \"provider\" needs the secret that the handler checks")?;
        Ok(Self { object: Object::Target(saved(id, settings)), credentials })
    }
}

fn target_credentials(
    settings: &mut Target,
    resolver: &Resolver,
    kept: Option<&Credentials>,
) -> Result<Credentials, Invalid> {
    let chat = Some(settings.kind).filter(|kind| kind.is_chat());
    let kept = kept.filter(|kept| kept.chat == chat);
    let mut given = Credentials {
        chat,
        secrets: resolver.secrets(settings.secret.take(), kept)?,
        url: resolver.optional("url", settings.url.take())?,
        probe: resolver.optional("probe", settings.probe.take())?,
        ca: resolver.optional("ca", settings.ca.take())?,
        ..Credentials::default()
    };
    settings.auth.take().map(|auth| take_auth(*auth, resolver, &mut given)).transpose()?;
    chat.map(|_| take_chat(settings, resolver, &mut given, kept)).transpose()?;
    let has_auth = given.auth.is_some() || given.oauth.is_some();
    if settings.kind == TargetKind::Pull {
        let fields = [
            ("url", given.url.is_some()),
            ("probe", given.probe.is_some()),
            ("ca", given.ca.is_some()),
            ("auth", has_auth),
        ];
        fields.iter().try_for_each(|(field, is_set)| Invalid::unless(!is_set, field, "a pull target has none"))?;
        return Ok(given);
    }
    // These stay only while the URL does, so that nobody can have a credential that they cannot read sent elsewhere.
    if let (None, Some(kept)) = (&given.url, kept) {
        given.url = kept.url.clone();
        given.probe = given.probe.or(kept.probe.clone());
        given.ca = given.ca.or(kept.ca.clone());
        if !has_auth {
            (given.auth, given.oauth) = (kept.auth.clone(), kept.oauth.clone());
        }
    }
    given.oauth.as_ref().map(|client| client.check_urls(settings.allow_private)).transpose()?;
    let url = given.url.as_ref().ok_or_else(|| Invalid::new("url", "an http target needs one"))?;
    let url = check_url(url.expose(), settings.allow_private).map_err(|error| Invalid::new("url", error))?;
    if let Some(probe) = given.probe.as_ref().filter(|probe| probe.expose().starts_with('/')) {
        given.probe = Some(Hidden::new(&(given.origin().unwrap_or_default() + probe.expose())));
    }
    if let Some(probe) = &given.probe {
        let probe = check_url(probe.expose(), settings.allow_private).map_err(|error| Invalid::new("probe", error))?;
        let is_beside = (probe.scheme(), probe.authority()) == (url.scheme(), url.authority());
        Invalid::unless(is_beside, "probe", "must be a path, or a URL on the same host as `url`")?;
    }
    let ca_pem = given.ca.as_ref().map(|ca| ca.expose().to_owned());
    Client::new(Policy { ca_pem, ..Policy::default() }).map_err(|error| Invalid::new("ca", error))?;
    Ok(given)
}

fn take_auth(auth: Auth, resolver: &Resolver, into: &mut Credentials) -> Result<(), Invalid> {
    let authorization = http::header::AUTHORIZATION;
    let (name, value) = match auth {
        Auth::Oauth(client) => return client_credentials(client, resolver).map(|client| into.oauth = Some(client)),
        Auth::Bearer(token) => (authorization, format!("Bearer {}", resolver.one("auth", &token)?.expose())),
        Auth::Basic { username, password } => {
            let (username, password) = (resolver.one("auth", &username)?, resolver.one("auth", &password)?);
            Invalid::unless(!username.expose().contains(':'), "auth", "a username cannot hold a colon")?;
            let pair = format!("{}:{}", username.expose(), password.expose());
            (authorization, format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair)))
        }
        Auth::Header { name, value } => {
            (header_name("auth", &name)?, resolver.one("auth", &value)?.expose().to_owned())
        }
    };
    Invalid::unless(
        !is_reserved_header(name.as_str()),
        "auth",
        format_args!("hookledger sets the header {name} itself"),
    )?;
    Invalid::unless(HeaderValue::from_str(&value).is_ok(), "auth", "a header cannot hold control characters")?;
    into.auth = Some((name.to_string(), Hidden::new(&value)));
    Ok(())
}

fn header_name(field: &'static str, name: &str) -> Result<HeaderName, Invalid> {
    name.parse().map_err(|_| Invalid::new(field, format_args!("{name:?} is not a header's name")))
}

fn check_retry_on(wanted: &RetryOn) -> Result<(), Invalid> {
    use Category::*;
    let categories =
        [Dns, Connect, Tls, Timeout, Malformed, TooLarge, ClientError, RateLimited, ServerError, Blocked, Redirect];
    let codes = categories.map(Category::code);
    let is_known = match wanted {
        RetryOn::Status(status) => (300..=599).contains(status),
        RetryOn::Category(code) => codes.contains(&code.as_str()),
    };
    Invalid::unless(
        is_known,
        "retry_on",
        format_args!("takes statuses from 300 to 599, as numbers, and {}", codes.join(", ")),
    )
}
