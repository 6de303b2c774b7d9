//! The two requests that Amazon SNS needs of us: its certificate, and the confirmation of a subscription. The
//! provider has held both URLs to Amazon's own hosts.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::BoxFuture;
use hookledger_outbound::{Client, Policy, Truncated};
use hookledger_providers::Secret;
use hookledger_schemas::flood::Pace;
use hookledger_schemas::{Rate, Span, Text};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{Error, Result, clock};

const CACHED_CERTIFICATES: usize = 256;
/// For each source. Anyone who knows its topic can name a certificate that is not cached.
const FETCH_RATE: Rate = Rate::per_second(1);
const FETCH_BURST: Span = Span::seconds(10);
const FETCH_TIME: Duration = Duration::from_secs(5);

type Fetch = Box<dyn Fn(String) -> BoxFuture<'static, Result<Bytes>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Amazon {
    fetch: OnceLock<Fetch>,
    /// By URL. Requests that want one at the same time share a fetch.
    certificates: Mutex<HashMap<String, Arc<OnceCell<Secret>>>>,
    paces: Mutex<HashMap<Text, Pace>>,
}

impl Amazon {
    pub fn known_certificate(&self, url: &str) -> Option<Secret> {
        self.certificates.lock().get(url)?.get().cloned()
    }

    pub async fn fetch_certificate(&self, source: &Text, url: &str) -> Result<()> {
        let cell = {
            let mut certificates = self.certificates.lock();
            // Those that nobody could fetch go first, so that made-up URLs cannot push the real ones out.
            certificates.retain(|_, cell| cell.initialized() || Arc::strong_count(cell) > 1);
            if certificates.values().filter(|cell| cell.initialized()).count() >= CACHED_CERTIFICATES {
                certificates.clear();
            }
            certificates.entry(url.into()).or_default().clone()
        };
        let fetch = || async {
            let text = self.get(source, url).await?;
            let pem = str::from_utf8(&text).ok().filter(|text| text.contains("-----BEGIN CERTIFICATE-----"));
            pem.map(Secret::new).ok_or_else(|| Error::unavailable("Amazon SNS sent no certificate"))
        };
        cell.get_or_try_init(fetch).await.map(drop)
    }

    pub async fn confirm(&self, source: &Text, url: &str) -> Result<()> {
        self.get(source, url).await?;
        tracing::info!(source = source.as_str(), "confirmed an Amazon SNS subscription");
        Ok(())
    }

    async fn get(&self, source: &Text, url: &str) -> Result<Bytes> {
        let now = clock::now();
        let turn = {
            let mut paces = self.paces.lock();
            paces.retain(|_, pace| !pace.is_rested(now));
            paces.entry(source.clone()).or_default().take(FETCH_RATE, FETCH_BURST, now)
        };
        turn.map_err(|_| Error::unavailable("too many requests to Amazon SNS"))?;
        let fetched = self.fetch.get_or_init(|| Box::new(|url| Box::pin(get(url))))(url.into()).await;
        fetched.inspect_err(|cause| tracing::warn!(source = source.as_str(), %cause, "a request to Amazon SNS failed"))
    }
}

/// By HTTPS, to a public address, and without following redirects. The error never holds the URL, which has a token.
async fn get(url: String) -> Result<Bytes> {
    let client = Client::new(Policy { timeout: FETCH_TIME, ..Policy::default() }).map_err(Error::unavailable)?;
    let request = http::Request::get(url).body(Bytes::new()).map_err(Error::unavailable)?;
    let response = client.send(request).await.map_err(|failure| Error::unavailable(failure.category))?;
    match response.status() {
        _ if response.extensions().get::<Truncated>().is_some() => Err(Error::unavailable("the answer broke off")),
        status if status.is_success() => Ok(response.into_body()),
        status => Err(Error::unavailable(status)),
    }
}

#[cfg(test)]
mod tests;
