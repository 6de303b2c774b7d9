//! Opens connections. Every one passes the guard here, so no caller can forget it.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::trust::Trust;
use crate::{Category, Failure, Policy, PolicyError, check_url, is_public};

/// A stream has no deadline, so only these probes notice that its peer is gone.
const KEEPALIVE_PROBE_TIME: Duration = Duration::from_secs(15);
/// How long one of a host's addresses may stay silent before the next is tried beside it (RFC 8305).
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Attempt<T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send>>;

#[derive(Clone)]
pub(crate) struct Connector(Arc<Dialer>);

struct Dialer {
    tcp: HttpConnector<Resolver>,
    trust: Trust,
    allow_private: bool,
    timeout: Duration,
}

impl Connector {
    pub(crate) fn new(policy: &Policy) -> Result<Connector, PolicyError> {
        let &Policy { allow_private, connect_timeout: timeout, .. } = policy;
        let mut tcp = HttpConnector::new_with_resolver(Resolver { allow_private });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE_PROBE_TIME));
        tcp.set_keepalive_interval(Some(KEEPALIVE_PROBE_TIME));
        tcp.set_connection_attempt_delay(Some(NEXT_ADDRESS_DELAY));
        let trust = Trust::new(policy.ca_pem.as_deref())?;
        Ok(Connector(Arc::new(Dialer { tcp, trust, allow_private, timeout })))
    }
}

impl Dialer {
    async fn dial(&self, origin: Uri) -> Result<Stream, Failure> {
        // A literal address never reaches the resolver, so it is judged here.
        let origin =
            check_url(&origin.to_string(), self.allow_private).map_err(|_| Failure::unsent(Category::Blocked))?;
        let tcp = self.tcp.clone().call(origin.clone()).await.map_err(|error| Failure::of_connecting(&error))?;
        if origin.scheme() == Some(&Scheme::HTTP) {
            return Ok(MaybeHttpsStream::Http(tcp));
        }
        self.secure(&origin, tcp).await.ok_or(Failure::unsent(Category::Tls))
    }

    async fn secure(&self, origin: &Uri, tcp: TokioIo<TcpStream>) -> Option<Stream> {
        let name = ServerName::try_from(origin.host()?.trim_matches(['[', ']']).to_owned()).ok()?;
        let stream = self.trust.connector().await?.connect(name, TokioIo::new(tcp)).await.ok()?;
        Some(MaybeHttpsStream::Https(TokioIo::new(stream)))
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = Failure;
    type Future = Attempt<Stream>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        let dialer = Arc::clone(&self.0);
        Box::pin(async move {
            let dialled = tokio::time::timeout(dialer.timeout, dialer.dial(origin)).await;
            dialled.unwrap_or(Err(Failure::unsent(Category::Timeout)))
        })
    }
}

/// What this gives is what is dialled, so a name cannot change its answer between the check and the connection.
#[derive(Clone, Copy)]
struct Resolver {
    allow_private: bool,
}

impl Resolver {
    fn permitted(self, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Failure> {
        if addresses.is_empty() {
            return Err(Failure::unsent(Category::Dns));
        }
        addresses.retain(|address| self.allow_private || is_public(address.ip()));
        if addresses.is_empty() { Err(Failure::unsent(Category::Blocked)) } else { Ok(addresses) }
    }
}

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Failure;
    type Future = Attempt<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = *self;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.into_iter().flatten().collect();
            resolver.permitted(found).map(Vec::into_iter)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_addresses_of_a_name_are_kept() {
        let [public, private] = ["8.8.8.8:0", "10.0.0.1:0"].map(|address| address.parse().unwrap());
        let strict = Resolver { allow_private: false };
        assert_eq!(strict.permitted(vec![private, public]), Ok(vec![public]));
        assert_eq!(strict.permitted(vec![private]), Err(Failure::unsent(Category::Blocked)));
        assert_eq!(strict.permitted(vec![]), Err(Failure::unsent(Category::Dns)));
        assert_eq!(Resolver { allow_private: true }.permitted(vec![private]), Ok(vec![private]));
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_loopback_is_not_dialled() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin: Uri = format!("https://localhost:{}", listener.local_addr().unwrap().port()).parse().unwrap();
        for (allow_private, expected) in [(false, Some(Failure::unsent(Category::Blocked))), (true, None)] {
            // Below `dial`, which would refuse this name without resolving it.
            let mut tcp = Connector::new(&Policy { allow_private, ..Policy::default() }).unwrap().0.tcp.clone();
            assert_eq!(tcp.call(origin.clone()).await.err().map(|error| Failure::of_connecting(&error)), expected);
        }
    }
}
