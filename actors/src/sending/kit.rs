//! A target made ready for use, and the request that it gets for a delivery.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use hookledger_chat::Destination;
use hookledger_outbound::{Client, Policy, check_url};
use hookledger_providers::{self as providers, Options, Provider, Secret, Settings};
use hookledger_routing::Template;
use hookledger_schemas::event::{Data, TrustMode};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{SignAs, Target};
use hookledger_schemas::{Position, Text};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use parking_lot::Mutex;

use super::connection::Link;
use super::picker::Job;
use super::routes::{PANICKED, PAYLOAD_UNREADABLE, with_content};
use crate::sealed::Envelope;
use crate::{Error, Gateway, Ledger, Result, clock};

/// Servers refuse long headers, and a sender's id may be of any length.
const LONGEST_VALUE: usize = 1024;
const CANNOT_SIGN: &str = "cannot_sign";

pub(super) struct Kit {
    pub entry: Arc<Entry<Target>>,
    /// None for a pull target.
    pub endpoint: Option<Endpoint>,
    pub chat: Option<Destination>,
    pub link: Option<Arc<Link>>,
    pub secrets: Vec<Secret>,
    /// By the position of the event that holds each; the target's own is under none.
    templates: Mutex<HashMap<Option<Position>, Option<Arc<Template>>>>,
}

pub(super) struct Endpoint {
    pub client: Client,
    pub url: Uri,
    pub probe: Option<Uri>,
    pub auth: Option<(HeaderName, HeaderValue)>,
}

pub(super) struct Message {
    /// In place of the target's, since a provider's signature may add to it.
    pub url: Option<Uri>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Whether a header is one that hookledger, or HTTP itself, decides.
pub(crate) fn is_reserved_header(name: &str) -> bool {
    ["webhook-", "hookledger-", "content-"].iter().any(|prefix| name.starts_with(prefix))
        || ["idempotency-key", "traceparent", "host", "connection", "transfer-encoding", "upgrade", "expect"]
            .contains(&name)
}

/// Makes a panic or an unreadable payload the fault of that one delivery.
pub(super) fn guarded<T>(
    compose: impl FnOnce() -> Result<std::result::Result<T, &'static str>>,
) -> Result<std::result::Result<T, &'static str>> {
    match catch_unwind(AssertUnwindSafe(compose)) {
        Ok(Err(Error::Unreadable(_) | Error::Erased)) => Ok(Err(PAYLOAD_UNREADABLE)),
        Ok(composed) => composed,
        Err(_) => Ok(Err(PANICKED)),
    }
}

impl Kit {
    pub fn new(gateway: &Gateway, entry: &Arc<Entry<Target>>) -> Result<Self> {
        let (credentials, target) = (gateway.credentials(entry)?, &entry.settings);
        let address = |url: &crate::configuration::Hidden| {
            check_url(url.expose(), target.allow_private).map_err(Error::unavailable)
        };
        let endpoint = credentials.url.as_ref().map(|url| {
            let policy = Policy {
                allow_private: target.allow_private,
                ca_pem: credentials.ca.as_ref().map(|ca| ca.expose().to_owned()),
                follow_redirects: target.follow_redirects,
                timeout: target.timeout().duration(),
                ..Policy::default()
            };
            let auth = credentials
                .auth
                .as_ref()
                .and_then(|(name, value)| Some((name.parse().ok()?, value.expose().parse().ok()?)));
            let probe = credentials.probe.as_ref().map(address).transpose()?;
            Ok::<_, Error>(Endpoint {
                client: Client::new(policy).map_err(Error::unavailable)?,
                url: address(url)?,
                probe,
                auth,
            })
        });
        let secrets = credentials.secrets.iter().map(|secret| Secret::new(secret.text.expose())).collect();
        let link = Link::new(&gateway.ledger, entry, &credentials)?.map(Arc::new);
        let endpoint = endpoint.transpose()?;
        let chat = super::chat::destination(target, endpoint.as_ref());
        Ok(Self { entry: entry.clone(), link, endpoint, chat, secrets, templates: Mutex::default() })
    }

    /// The inner error is the reason why this delivery can never be sent to this target as things stand.
    pub fn message(
        &self,
        ledger: &Ledger,
        job: &Job,
        traceparent: &str,
    ) -> Result<std::result::Result<Message, &'static str>> {
        guarded(|| self.compose(ledger, job, traceparent))
    }

    fn compose(
        &self,
        ledger: &Ledger,
        job: &Job,
        traceparent: &str,
    ) -> Result<std::result::Result<Message, &'static str>> {
        let delivery = &*job.delivery;
        let (envelope, mut body) = (ledger.envelope(delivery.into())?, ledger.body(delivery.into())?);
        let (registry, provider) = (ledger.projections.registry(), providers::find(&delivery.provider));
        let source =
            registry.sources.get(&delivery.source).filter(|source| source.settings.provider == delivery.provider);
        // None for a provider that only its source describes, once that has gone.
        let options = provider.and_then(|provider| {
            provider.options(source.into_iter().flat_map(|source| source.settings.provider_settings())).ok()
        });
        let mut headers = HeaderMap::with_capacity(24);
        let own = provider.into_iter().flat_map(|provider| provider.forwarded_headers(&options.unwrap_or_default()));
        let own = own.filter_map(|name| name.parse::<HeaderName>().ok());
        for name in own.filter(|name| !is_reserved_header(name.as_str())).chain([CONTENT_TYPE, CONTENT_ENCODING]) {
            let value = envelope.header(name.as_str()).filter(|value| *value != providers::REDACTED);
            headers.extend(value.and_then(|value| Some((name, value.parse().ok()?))));
        }
        if let Some(template) = self.template(ledger, job.send().assignment.template)? {
            body = match with_content(delivery, &envelope, &body, |facts, content| template.render(facts, content)) {
                Ok(rendered) => rendered,
                Err(error) => return Ok(Err(error.code())),
            };
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.remove(CONTENT_ENCODING);
        }
        let id = describe(&mut headers, job, &envelope, traceparent);

        // Signing as the provider vouches that the provider signed it, so only then is it done.
        let is_as_provider =
            self.entry.settings.sign_as == SignAs::Provider && delivery.trust_mode == TrustMode::Signed;
        let now = clock::now().seconds();
        // Nobody else has a provider's private key, and a pull target has no URL to sign.
        let can_sign = |provider: &&Provider| {
            !provider.is_asymmetric() && (self.endpoint.is_some() || !provider.signs_url(&options.unwrap_or_default()))
        };
        if let Some(provider) = provider.filter(|_| is_as_provider).filter(can_sign) {
            return Ok(options
                .and_then(|options| self.signed_as(provider, options, headers, body, now))
                .ok_or(CANNOT_SIGN));
        }
        headers.insert("webhook-timestamp", now.into());
        if !self.secrets.is_empty() {
            let signature = providers::standard_webhooks_signature(&self.secrets, &id, now, &body);
            headers.insert("webhook-signature", text(&signature));
        }
        Ok(Ok(Message { url: None, headers, body: body.into() }))
    }

    fn signed_as(
        &self,
        provider: &Provider,
        options: Options,
        headers: HeaderMap,
        body: Vec<u8>,
        now: i64,
    ) -> Option<Message> {
        let endpoint = self.endpoint.as_ref().filter(|_| provider.signs_url(&options));
        let url = endpoint.map(|endpoint| endpoint.url.to_string()).unwrap_or_default();
        let mut message = providers::Message { url, headers, body };
        provider.sign(&mut message, &Settings { secrets: &self.secrets, options, ..Settings::default() }, now).ok()?;
        Some(Message { url: message.url.parse().ok(), headers: message.headers, body: message.body.into() })
    }

    pub fn has_template(&self, job: &Job) -> bool {
        job.send().assignment.template.is_some() || self.entry.settings.template.is_some()
    }

    /// A route's template is the one that it had when it took the delivery, even if it has changed or gone since.
    pub fn template(&self, ledger: &Ledger, saved_at: Option<Position>) -> Result<Option<Arc<Template>>> {
        if let Some(known) = self.templates.lock().get(&saved_at) {
            return Ok(known.clone());
        }
        let source = match saved_at.map(|position| ledger.event(position)).transpose()?.map(|event| event.data) {
            Some(Data::RouteSaved(saved)) => saved.settings.template,
            _ => self.entry.settings.template.clone(),
        };
        let template =
            source.map(|source| Template::compile(&source).map(Arc::new)).transpose().map_err(Error::unavailable)?;
        self.templates.lock().insert(saved_at, template.clone());
        Ok(template)
    }
}

/// Adds our own headers, and returns the id that the target is to deduplicate on.
fn describe(headers: &mut HeaderMap, job: &Job, envelope: &Envelope, traceparent: &str) -> Text {
    let (delivery, send) = (&job.delivery, job.send());
    let own_id = Text::of(delivery.id);
    let id =
        if send.taken_before { Text::of(format_args!("{own_id}_{}", delivery.now().attempts)) } else { own_id.clone() };
    let described = [
        ("webhook-id", Some(&*id)),
        ("idempotency-key", Some(&id)),
        ("hookledger-id", Some(&own_id)),
        ("hookledger-external-id", delivery.external_id.as_deref().or(envelope.external_id.as_deref())),
        ("hookledger-source", Some(&delivery.source)),
        ("hookledger-event", delivery.event_type.as_deref()),
        ("hookledger-family", Some(delivery.trust_mode.family().word())),
        ("hookledger-trust", Some(delivery.trust_mode.word())),
        ("hookledger-verified", Some(if delivery.is_verified() { "true" } else { "false" })),
        ("hookledger-verify-detail", Some(&delivery.verify_detail)),
        ("traceparent", Some(traceparent)),
    ];
    for (name, value) in described {
        if let Some(value) = value.filter(|value| value.len() <= LONGEST_VALUE) {
            headers.insert(name, text(value));
        }
    }
    headers.insert("hookledger-attempt", (send.tries + 1).into());
    id
}

/// A sender's text as a header's value: as it is where that is plain ASCII, and otherwise percent-encoded.
fn text(value: &str) -> HeaderValue {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let encoded = if is_plain {
        value.into()
    } else {
        form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().replace('+', "%20")
    };
    HeaderValue::try_from(encoded).expect("visible ASCII")
}
