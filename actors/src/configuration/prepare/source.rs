use hookledger_outbound::check_url;
use hookledger_providers::{self as providers, BadSetting, Provider, Secret, Settings};
use hookledger_routing::Patterns;
use hookledger_schemas::Span;
use hookledger_schemas::command::Object;
use hookledger_schemas::settings::{AUTO_PROVIDER, Invalid, Source};
use http::HeaderMap;

use super::{Prepared, queue, saved};
use crate::configuration::credentials::{Credentials, Resolver};
use crate::configuration::oauth::app_credentials;

/// For `auto` the headers choose, among three that take the same settings and secrets and are trusted alike.
pub fn provider_for(name: &str, headers: &HeaderMap) -> std::result::Result<&'static Provider, Invalid> {
    let provider = if name == AUTO_PROVIDER { Some(providers::detect(headers)) } else { providers::find(name) };
    provider.ok_or_else(|| {
        Invalid::new("provider", format_args!("there is no {name:.80}; `hookledger providers` lists them"))
    })
}

impl Prepared {
    /// `kept` are the credentials that the source has now.
    pub fn source(
        id: &str,
        mut settings: Source,
        resolver: &Resolver,
        kept: Option<&Credentials>,
    ) -> Result<Self, Invalid> {
        settings.provider = settings.provider.to_ascii_lowercase().into();
        settings.settle(id)?;
        known_events(&settings)?;
        if let Some(broker) = settings.broker() {
            let credentials = queue::credentials(broker, &mut settings, resolver, kept)?;
            return Ok(Self { object: Object::Source(saved(id, settings)), credentials });
        }
        // A broker's secret does not become a sender's.
        let kept = kept.filter(|kept| kept.url.is_none());
        let provider = provider_for(&settings.provider, &HeaderMap::new())?;
        let credentials = credentials(provider, &mut settings, resolver, kept)?;
        let options = provider_settings(provider, &settings)?.options;
        for secret in &credentials.secrets {
            let checked = provider.check_secret(&options, &Secret::new(secret.text.expose()));
            checked.map_err(|cause| Invalid::new("secret", cause))?;
        }
        if let Some(url) = &settings.public_url {
            check_url(url, true).map_err(|error| Invalid::new("public_url", error))?;
            Invalid::unless(!url.contains(['?', '#']), "public_url", "leave out the query, which each request brings")?;
        }

        // The journal decides by these, and knows nothing of providers.
        settings.dedup_window = settings.dedup_window.or(provider.dedup_seconds.map(Span::seconds));
        if provider.has_nonces {
            settings.tolerance = settings.tolerance.or(provider.tolerance().map(Span::seconds));
        }
        Ok(Self { object: Object::Source(saved(id, settings)), credentials })
    }
}

/// What a source says about checking its requests, but for the secrets.
pub fn provider_settings<'a>(provider: &Provider, source: &'a Source) -> Result<Settings<'a>, Invalid> {
    Ok(Settings {
        tolerance_seconds: source.tolerance.map(|tolerance| tolerance.0.div_ceil(1000)),
        max_inflated: source.max_body(),
        wants_account: source.shared,
        shares_secret_with_custom: source.provider == AUTO_PROVIDER && provider.name != "custom",
        options: provider.options(source.provider_settings()).map_err(invalid)?,
        ..Settings::default()
    })
}

fn invalid(BadSetting { field, cause }: BadSetting) -> Invalid {
    Invalid::new(field, cause)
}

fn credentials(
    provider: &Provider,
    settings: &mut Source,
    resolver: &Resolver,
    kept: Option<&Credentials>,
) -> Result<Credentials, Invalid> {
    let secrets = resolver.secrets(settings.secret.take(), kept.filter(|_| provider.takes_secret()))?;
    let cause = format_args!("the provider `{}` checks none", provider.name);
    Invalid::unless(provider.takes_secret() || secrets.is_empty(), "secret", cause)?;
    let takes_token = provider.check_takes("verify_token").map_err(invalid);
    let verify_token = match resolver.optional("verify_token", settings.verify_token.take())? {
        Some(given) => takes_token.map(|()| Some(given))?,
        None => kept.filter(|_| takes_token.is_ok()).and_then(|kept| kept.verify_token.clone()),
    };
    let app = app_credentials(settings, resolver, kept)?;
    Invalid::unless(app.is_none() || !secrets.is_empty(), "secret", "an App needs its webhook secret")?;
    Ok(Credentials { secrets, verify_token, app, ..Credentials::default() })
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
