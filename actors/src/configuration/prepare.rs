//! Checks one object by itself and parts its credentials from its settings. It needs no ledger, so `check` uses it too.

use base64::Engine;
use hookledger_outbound::{Category, Client, Policy, check_url};
use hookledger_providers::{self as providers, Trust};
use hookledger_routing::{OrderKey, Patterns, Rule, RuleText, Template};
use hookledger_schemas::DEFAULT_TENANT;
use hookledger_schemas::command::Object;
use hookledger_schemas::event::{Origin, Saved};
use hookledger_schemas::settings::{
    AUTO_PROVIDER, Auth, Invalid, RetryOn, Route, SignAs, Source, Target, TargetKind, Tenant, check_name,
};
use http::{HeaderName, HeaderValue};

use super::credentials::{Credentials, Hidden, Resolver};
use crate::sending::is_reserved_header;

/// An object that is ready to be saved or declared.
pub struct Prepared {
    pub object: Object,
    pub(super) credentials: Credentials,
}

fn saved<T>(id: &str, settings: T) -> Box<Saved<T>> {
    Box::new(Saved { id: id.into(), origin: Origin::Api, settings, credentials: None })
}

impl Prepared {
    pub fn tenant(id: &str, settings: Tenant) -> Result<Self, Invalid> {
        check_name("id", id)?;
        settings.check()?;
        Ok(Self { object: Object::Tenant(saved(id, settings)), credentials: Credentials::default() })
    }

    /// `kept` are the credentials that the source has now.
    pub fn source(
        id: &str,
        mut settings: Source,
        resolver: &Resolver,
        kept: Option<&Credentials>,
    ) -> Result<Self, Invalid> {
        settings.provider = settings.provider.to_ascii_lowercase().into();
        settings.settle(id)?;
        let trust = match (settings.provider.as_str(), providers::find(&settings.provider)) {
            (_, Some(provider)) => provider.trust,
            (AUTO_PROVIDER, None) => Trust::Signed,
            (other, None) => {
                let names: Vec<_> =
                    providers::all().iter().map(|provider| provider.name).chain([AUTO_PROVIDER]).collect();
                return Err(Invalid::new(
                    "provider",
                    format_args!("there is no {other:.80}; use {}", names.join(", ")),
                ));
            }
        };
        let secrets = resolver.secrets(settings.secret.take(), kept.filter(|_| trust != Trust::Open))?;
        Invalid::unless(
            trust != Trust::Open || secrets.is_empty(),
            "secret",
            "an open source checks none; use `token`",
        )?;
        for (field, is_set) in
            [("id_header", settings.id_header.is_some()), ("id_pointer", settings.id_pointer.is_some())]
        {
            Invalid::unless(!is_set || trust != Trust::Signed, field, "only `token` and `open` sources take it")?;
        }
        if let Some(name) = &mut settings.id_header {
            *name = header_name("id_header", name)?.to_string();
        }
        known_events(&settings)?;
        Ok(Self {
            object: Object::Source(saved(id, settings)),
            credentials: Credentials { secrets, ..Default::default() },
        })
    }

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

    pub fn route(id: &str, mut settings: Route) -> Result<Self, Invalid> {
        check_name("id", id)?;
        settings.tenant.get_or_insert_with(|| DEFAULT_TENANT.into());
        settings.check()?;
        rule_of(&settings)?;
        check_template(settings.template.as_deref())?;
        Ok(Self { object: Object::Route(saved(id, settings)), credentials: Credentials::default() })
    }
}

fn target_credentials(
    settings: &mut Target,
    resolver: &Resolver,
    kept: Option<&Credentials>,
) -> Result<Credentials, Invalid> {
    let mut given = Credentials {
        secrets: resolver.secrets(settings.secret.take(), kept)?,
        url: resolver.optional("url", settings.url.take())?,
        probe: resolver.optional("probe", settings.probe.take())?,
        ca: resolver.optional("ca", settings.ca.take())?,
        auth: settings.auth.take().map(|auth| auth_header(*auth, resolver)).transpose()?,
    };
    if settings.kind == TargetKind::Pull {
        let fields = [
            ("url", given.url.is_some()),
            ("probe", given.probe.is_some()),
            ("ca", given.ca.is_some()),
            ("auth", given.auth.is_some()),
        ];
        fields.iter().try_for_each(|(field, is_set)| Invalid::unless(!is_set, field, "a pull target has none"))?;
        return Ok(given);
    }
    // These stay only while the URL does, so that nobody can have a credential that they cannot read sent elsewhere.
    if let (None, Some(kept)) = (&given.url, kept) {
        given.url = kept.url.clone();
        given.probe = given.probe.or(kept.probe.clone());
        given.ca = given.ca.or(kept.ca.clone());
        given.auth = given.auth.or(kept.auth.clone());
    }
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

fn auth_header(auth: Auth, resolver: &Resolver) -> Result<(String, Hidden), Invalid> {
    let authorization = http::header::AUTHORIZATION;
    let (name, value) = match auth {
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
    Ok((name.to_string(), Hidden::new(&value)))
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

fn check_template(template: Option<&str>) -> Result<(), Invalid> {
    template.map(Template::compile).transpose().map(drop).map_err(|error| Invalid::new("template", error))
}

pub(crate) fn rule_of(route: &Route) -> Result<Rule, Invalid> {
    let compile = |field, matches, exclude, when| {
        Rule::compile(&RuleText { matches, exclude, when }).map_err(|error| Invalid::new(field, error))
    };
    let [matches, exclude] = [&route.matches, &route.exclude].map(|patterns| patterns.clone().into_iter().collect());
    let none = Default::default();
    compile("when", &matches, &exclude, route.when.as_deref()).map_err(|of_the_whole| {
        // Each part is tried alone only to name the one at fault.
        let of_a_part = compile("match", &matches, &none, None).and(compile("exclude", &none, &exclude, None));
        of_a_part.err().unwrap_or(of_the_whole)
    })
}

pub(crate) struct KnownEvents(Option<Patterns>);

impl KnownEvents {
    pub fn allows(&self, event_type: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|known| event_type.is_some_and(|event_type| known.matches(event_type)))
    }
}

pub(crate) fn known_events(source: &Source) -> Result<KnownEvents, Invalid> {
    let patterns = source.known_events.as_ref().map(|patterns| Patterns::compile(&patterns.0)).transpose();
    patterns.map(KnownEvents).map_err(|error| Invalid::new("known_events", error))
}
