//! A webhook's way from the HTTP layer to the log, and its answer.

mod amazon;
mod arrival;
mod checking;
mod floods;
mod hints;
mod kit;
mod repeat;
mod verifier;

use std::any::Any;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use arrival::{Admitted, Sealed};
use bytes::Bytes;
pub(crate) use floods::Floods;
use futures_util::future::OptionFuture;
use hookledger_providers::{FORM_TYPE, Provider, Refusal, Reply, Request};
use hookledger_schemas::command::{Command, Declined, Object};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Source;
use hookledger_schemas::{DeliveryId, Text};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
pub(crate) use kit::{Kit, Kits};
use verifier::Verdict;
pub(crate) use verifier::{Verifier, Verifiers};

use crate::configuration::provider_for;
use crate::journal::in_time;
use crate::{Error, Gateway, Result, clock};

/// How often a request is verified again after its source changed, or its verifier died, under it.
const ROUNDS: usize = 4;
const VERIFIER_PAUSE: Duration = Duration::from_millis(5);

/// A request as it arrived.
pub struct Inbound {
    pub source: Text,
    pub method: Method,
    /// As the sender knows it.
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// False as it arrives. The payload of a delivery by GET is then made from its query.
    pub is_body_from_query: bool,
    pub address: IpAddr,
    pub traceparent: Option<Text>,
    /// Whatever accounts for the body's memory. It lives until the append ends, even if the client has hung up.
    pub room: Box<dyn Any + Send + Sync>,
}

impl Inbound {
    fn request(&self) -> Request<'_> {
        let body = if self.is_body_from_query { &[][..] } else { &self.body };
        Request { method: &self.method, url: &self.url, headers: &self.headers, body }
    }
}

/// An open source, and the provider that a request with these headers is checked as.
#[derive(Clone)]
pub struct Door {
    pub source: Arc<Entry<Source>>,
    pub provider: &'static Provider,
}

pub enum Reception {
    Stored { id: DeliveryId, is_duplicate: bool },
    Handshake(Reply),
    Refused(Rejection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rejection {
    pub status: u16,
    pub reason: &'static str,
    /// The general one. It is for the operator, never for the sender.
    hint: &'static str,
    refusal: Option<Refusal>,
}

impl Rejection {
    pub const UNKNOWN_SOURCE: Self = Self::new(404, "unknown_source", "Check the source's name in the webhook's URL.");
    pub const DISABLED_SOURCE: Self =
        Self::new(404, "disabled_source", "The source has no secret, is disabled, or has left the file.");
    pub const TOO_LARGE: Self = Self::new(413, "too_large", "Send less, or raise the source's `max_body`.");
    pub const TOO_SLOW: Self = Self::new(408, "too_slow", "The body did not arrive in time. Check the network.");
    pub const INCOMPLETE: Self = Self::new(400, "incomplete_body", "The connection ended before the body did.");
    const QUEUE_SOURCE: Self = Self::new(404, "queue_source", "This source reads a broker, and takes no webhooks.");
    const LARGE_MESSAGE: Self =
        Self::new(413, "too_large", "The message is with the broker's dead letters. Raise the source's `max_body`.");
    const USED_NONCE: Self = Self::new(401, "used_nonce", "Sign each request, and each retry, with a new nonce.");
    const ID_CONFLICT: Self = Self::new(409, "id_conflict", "This id came before with another body. Use a new id.");

    const fn new(status: u16, reason: &'static str, hint: &'static str) -> Self {
        Self { status, reason, hint, refusal: None }
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::new(refusal.status(), refusal.code(), refusal.hint()) }
    }
}

impl Gateway {
    pub fn door(&self, source: &str, headers: &HeaderMap) -> std::result::Result<Door, Rejection> {
        let registry = self.registry();
        let source = registry.sources.get(source).ok_or(Rejection::UNKNOWN_SOURCE)?;
        if source.settings.broker().is_some() {
            return Err(Rejection::QUEUE_SOURCE);
        }
        let provider = provider_for(&source.settings.provider, headers).ok();
        let provider = provider.filter(|_| registry.is_receiving(source)).ok_or(Rejection::DISABLED_SOURCE)?;
        Ok(Door { source: source.clone(), provider })
    }

    /// As [`Self::door`], but refuses only once it has seen what other nodes have changed.
    pub async fn current_door(
        &self,
        source: &str,
        headers: &HeaderMap,
    ) -> Result<std::result::Result<Door, Rejection>> {
        match self.door(source, headers) {
            Err(_) if self.ledger.is_shared() => self.sync().await.map(|()| self.door(source, headers)),
            door => Ok(door),
        }
    }

    /// Returns once a delivery is durable. An error means that the sender should try again.
    pub async fn receive(self: &Arc<Self>, mut door: Door, mut inbound: Inbound) -> Result<Reception> {
        if let Some(form) = door.provider.form_in_query(&inbound.request()) {
            inbound.headers.insert(CONTENT_TYPE, HeaderValue::from_static(FORM_TYPE));
            (inbound.body, inbound.is_body_from_query) = (form.into(), true);
        }
        let inbound = Arc::new(inbound);
        let reception = match in_time(self.take_in(&mut door, &inbound)).await? {
            Err(Error::Declined(Declined::UsedNonce)) => Reception::Refused(Rejection::USED_NONCE),
            other => other.map_err(|error| self.noting_quota(error))?,
        };
        match &reception {
            Reception::Refused(rejection) => {
                let source = inbound.source.clone();
                let is_alone = self.logs_rejection(&source, &inbound.headers, inbound.address, *rejection);
                // Either way the body's memory is given back before the wait.
                let inbound = is_alone.then_some(inbound);
                let hint = OptionFuture::from(inbound.map(|inbound| self.hint(door, inbound, *rejection))).await;
                self.record_rejection(&source, *rejection, hint).await;
            }
            Reception::Handshake(Reply { confirmation: Some(url), .. }) => {
                self.verifiers.amazon.confirm(&inbound.source, url).await?;
            }
            _ => {}
        }
        Ok(reception)
    }

    async fn take_in(self: &Arc<Self>, door: &mut Door, inbound: &Arc<Inbound>) -> Result<Reception> {
        for _ in 0..ROUNDS {
            let verdict = loop {
                match self.submit(door, inbound).await {
                    Some(verdict) => break verdict,
                    None => tokio::time::sleep(VERIFIER_PAUSE).await,
                }
            };
            match verdict.await {
                Ok(Ok(Verdict::Settled(Reception::Refused(_)))) if self.has_changed(door, inbound).await? => {}
                Ok(Ok(Verdict::Settled(reception))) => return Ok(reception),
                Ok(Ok(Verdict::Seen(seen))) => return self.repeat(door.provider, inbound, *seen).await,
                Ok(Ok(Verdict::Keyless(url))) => self.verifiers.amazon.fetch_certificate(&inbound.source, &url).await?,
                // A node that is behind may find the old secret erased before it has heard of the new one.
                Ok(Err(Error::Declined(Declined::Stale))) => self.sync().await?,
                // A dropped reply means that nothing was proposed.
                Err(_) => {}
                Ok(Err(error)) => return Err(error),
            }
            *door = match self.current_door(&inbound.source, &inbound.headers).await? {
                Ok(door) => door,
                Err(rejection) => return Ok(Reception::Refused(rejection)),
            };
        }
        Err(Error::unavailable("the request could not be verified"))
    }

    /// Whether another node has changed the source. Its new secret must work here at once: GitHub never retries.
    async fn has_changed(&self, door: &Door, inbound: &Inbound) -> Result<bool> {
        if !self.ledger.is_shared() {
            return Ok(false);
        }
        self.sync().await?;
        Ok(self.registry().sources.get(&inbound.source).is_none_or(|now| now.version != door.source.version))
    }

    /// Starts the verifiers that a change will need, and has the secrets that it may replace at hand for hints.
    pub(crate) async fn prepare_intake_for(self: &Arc<Self>, command: &Command) {
        let objects = match command {
            Command::Save { object, .. } => std::slice::from_ref(object),
            Command::Declare(file) => {
                self.start_all_verifiers();
                &file.objects
            }
            _ => &[],
        };
        let (registry, mut replaced) = (self.registry(), Vec::new());
        for object in objects {
            let Object::Source(saved) = object else { continue };
            self.start_verifiers(&saved.settings);
            replaced.extend(registry.sources.get(&saved.id).map(|source| (saved.id.clone(), source.clone())));
        }
        if !replaced.is_empty() {
            let load = move |gateway: &Self| {
                replaced
                    .iter()
                    .for_each(|(id, source)| drop(gateway.verifiers.kits.get(gateway, id, source, clock::now())));
                Ok(())
            };
            drop(self.blocking(load).await);
        }
    }

    pub(crate) fn start_all_verifiers(&self) {
        self.registry().sources.values().for_each(|source| self.start_verifiers(&source.settings));
    }
}
