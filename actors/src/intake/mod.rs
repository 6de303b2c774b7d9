//! A webhook's way from the HTTP layer to the log, and its answer.

mod floods;
mod kit;
mod repeat;
mod verifier;

use std::any::Any;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use floods::Floods;
use hookledger_providers::{Provider, Refusal};
use hookledger_schemas::command::Declined;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{AUTO_PROVIDER, Source};
use hookledger_schemas::{DeliveryId, Text};
use http::HeaderMap;
pub(crate) use kit::Kits;
use verifier::Verdict;
pub(crate) use verifier::{Verifier, Verifiers};

use crate::journal::in_time;
use crate::{Error, Gateway, Result};

/// How often a request is verified again after its source changed, or its verifier died, under it.
const ROUNDS: usize = 4;
const VERIFIER_PAUSE: Duration = Duration::from_millis(5);

/// A request as it arrived.
pub struct Inbound {
    pub source: Text,
    pub headers: HeaderMap,
    pub query: String,
    pub body: Bytes,
    pub address: IpAddr,
    pub traceparent: Option<Text>,
    /// Whatever accounts for the body's memory. It lives until the append ends, even if the client has hung up.
    pub room: Box<dyn Any + Send + Sync>,
}

/// An open source, and the provider that a request with these headers is checked as.
#[derive(Clone)]
pub struct Door {
    pub source: Arc<Entry<Source>>,
    pub provider: &'static Provider,
}

pub enum Reception {
    Stored { id: DeliveryId, is_duplicate: bool },
    Handshake { content_type: &'static str, body: String },
    Refused(Rejection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rejection {
    pub status: u16,
    pub reason: &'static str,
    pub hint: &'static str,
}

impl Rejection {
    pub const UNKNOWN_SOURCE: Self = Self::new(404, "unknown_source", "Check the source's name in the webhook's URL.");
    pub const DISABLED_SOURCE: Self =
        Self::new(404, "disabled_source", "The source has no secret, is disabled, or has left the file.");
    pub const TOO_LARGE: Self = Self::new(413, "too_large", "Send less, or raise the source's `max_body`.");
    pub const TOO_SLOW: Self = Self::new(408, "too_slow", "The body did not arrive in time. Check the network.");
    pub const INCOMPLETE: Self = Self::new(400, "incomplete_body", "The connection ended before the body did.");
    const USED_NONCE: Self = Self::new(401, "used_nonce", "Sign each request, and each retry, with a new nonce.");
    const ID_CONFLICT: Self = Self::new(409, "id_conflict", "This id came before with another body. Use a new id.");

    const fn new(status: u16, reason: &'static str, hint: &'static str) -> Self {
        Self { status, reason, hint }
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status(), refusal.code(), refusal.hint())
    }
}

impl Gateway {
    pub fn door(&self, source: &str, headers: &HeaderMap) -> std::result::Result<Door, Rejection> {
        let registry = self.registry();
        let source = registry.sources.get(source).ok_or(Rejection::UNKNOWN_SOURCE)?;
        let provider = match source.settings.provider.as_str() {
            AUTO_PROVIDER => Some(hookledger_providers::detect(headers)),
            name => hookledger_providers::find(name),
        };
        let provider = provider.filter(|_| registry.is_receiving(source)).ok_or(Rejection::DISABLED_SOURCE)?;
        Ok(Door { source: source.clone(), provider })
    }

    /// Returns once a delivery is durable. An error means that the sender should try again.
    pub async fn receive(self: &Arc<Self>, door: Door, inbound: Inbound) -> Result<Reception> {
        let inbound = Arc::new(inbound);
        let reception = match in_time(self.take_in(door, &inbound)).await? {
            Err(Error::Declined(Declined::UsedNonce)) => Reception::Refused(Rejection::USED_NONCE),
            other => other.map_err(|error| self.noting_quota(error))?,
        };
        if let Reception::Refused(rejection) = reception {
            let (source, headers, address) = (inbound.source.clone(), inbound.headers.clone(), inbound.address);
            drop(inbound);
            self.reject(&source, &headers, address, rejection).await;
        }
        Ok(reception)
    }

    async fn take_in(self: &Arc<Self>, mut door: Door, inbound: &Arc<Inbound>) -> Result<Reception> {
        for _ in 0..ROUNDS {
            let provider = door.provider;
            let verdict = loop {
                match self.verifiers.submit(&door, inbound).await {
                    Some(verdict) => break verdict,
                    None => tokio::time::sleep(VERIFIER_PAUSE).await,
                }
            };
            match verdict.await {
                Ok(Ok(Verdict::Settled(reception))) => return Ok(reception),
                Ok(Ok(Verdict::Seen(seen))) => return self.repeat(provider, inbound, *seen).await,
                // A dropped reply means that nothing was proposed.
                Ok(Err(Error::Declined(Declined::Stale))) | Err(_) => {}
                Ok(Err(error)) => return Err(error),
            }
            door = match self.door(&inbound.source, &inbound.headers) {
                Ok(door) => door,
                Err(rejection) => return Ok(Reception::Refused(rejection)),
            };
        }
        Err(Error::unavailable("the request could not be verified"))
    }
}
