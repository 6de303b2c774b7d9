//! Posts something of the gateway's own to an HTTP target: no delivery, no queue and no record.

use bytes::Bytes;
use hookledger_providers::standard_webhooks_signature;
use http::Request;
use http::header::CONTENT_TYPE;

use super::kit::Kit;
use crate::{Error, Gateway, Result, clock};

pub(crate) struct Courier(Kit);

impl Courier {
    pub fn new(gateway: &Gateway, tenant: &str, id: &str) -> Result<Self> {
        let registry = gateway.registry();
        let entry = registry.target(tenant, id).ok_or_else(|| Error::unavailable("there is no such target"))?;
        match registry.hold_on(tenant, id, entry) {
            Some(hold) => Err(Error::unavailable(format_args!("the target's work is held: {hold}"))),
            None => Kit::new(gateway, entry).map(Self),
        }
    }

    /// Signed as Standard Webhooks asks, if the target has a secret.
    pub async fn post_text(&self, id: &str, body: Vec<u8>) -> Result<()> {
        let endpoint = self.0.endpoint.as_ref().ok_or_else(|| Error::unavailable("the target has no URL"))?;
        let (secrets, now) = (&self.0.secrets, clock::now().seconds());
        let mut request = Request::post(endpoint.url.clone())
            .header(CONTENT_TYPE, "text/plain; charset=utf-8")
            .header("webhook-id", id)
            .header("idempotency-key", id)
            .header("webhook-timestamp", now);
        if !secrets.is_empty() {
            request = request.header("webhook-signature", standard_webhooks_signature(secrets, id, now, &body));
        }
        let mut request = request.body(Bytes::from(body)).map_err(Error::unavailable)?;
        request.headers_mut().extend(endpoint.auth.clone());
        match endpoint.client.send(request).await.map_err(|failure| Error::unavailable(failure.category))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::unavailable(format_args!("it answered {status}"))),
        }
    }
}
