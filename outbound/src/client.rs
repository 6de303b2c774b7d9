//! Sends one request within a policy's bounds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::capture_connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::{Instant, timeout_at};

use crate::connector::Connector;
use crate::redirect::{self, MAX_REDIRECTS};
use crate::{Category, Failure, PolicyError};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_RESPONSE: usize = 64 * 1024;
/// Keeps the sum of a timeout and the clock from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(u32::MAX as u64);
const MAX_RESPONSE_HEAD: usize = 64 * 1024;
const MAX_RESPONSE_HEADERS: usize = 256;
/// Node, Apache and uvicorn close an idle connection after 5 s, and a request that crosses such a close has an
/// unknown outcome.
const POOL_IDLE_TIME: Duration = Duration::from_secs(4);
const DEFAULT_USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("hookledger/", env!("CARGO_PKG_VERSION")));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    /// Allows private addresses and plain HTTP.
    pub allow_private: bool,
    /// A private CA, trusted besides the system's.
    pub ca_pem: Option<String>,
    pub follow_redirects: bool,
    /// For DNS, TCP and TLS together.
    pub connect_timeout: Duration,
    /// For the whole request, with its redirects.
    pub timeout: Duration,
    pub max_response: usize,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            allow_private: false,
            ca_pem: None,
            follow_redirects: false,
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            timeout: DEFAULT_TIMEOUT,
            max_response: DEFAULT_MAX_RESPONSE,
        }
    }
}

/// The extension of a response whose body is not whole: it was too long, too slow, or broke off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncated;

/// Clones share one pool of connections, which no other client uses.
#[derive(Clone, Debug)]
pub struct Client {
    pool: Arc<legacy::Client<Connector, Full<Bytes>>>,
    allow_private: bool,
    follow_redirects: bool,
    timeout: Duration,
    max_response: usize,
}

impl Client {
    pub fn new(policy: Policy) -> Result<Client, PolicyError> {
        // The pool moves a request to another connection only when none of it was written.
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIME)
            .http1_max_buf_size(MAX_RESPONSE_HEAD)
            .http1_max_headers(MAX_RESPONSE_HEADERS)
            .build(Connector::new(&policy)?);
        let Policy { allow_private, follow_redirects, timeout, max_response, .. } = policy;
        let timeout = timeout.min(LONGEST_TIMEOUT);
        Ok(Client { pool: pool.into(), allow_private, follow_redirects, timeout, max_response })
    }

    /// Any status is `Ok`. Once it has come it stands, whatever becomes of the body: see [`Truncated`].
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Failure> {
        let deadline = Instant::now() + self.timeout;
        let (mut head, body) = self.final_response(request, deadline).await?.into_parts();
        let mut kept = Vec::new();
        if timeout_at(deadline, body.read_into(&mut kept, self.max_response)).await != Ok(Ok(())) {
            head.extensions.insert(Truncated);
        }
        Ok(Response::from_parts(head, kept.into()))
    }

    /// The timeout covers only the head, and the body may be of any length.
    pub async fn stream(&self, request: Request<Bytes>) -> Result<Response<Streaming>, Failure> {
        self.final_response(request, Instant::now() + self.timeout).await
    }

    async fn final_response(
        &self,
        mut request: Request<Bytes>,
        deadline: Instant,
    ) -> Result<Response<Streaming>, Failure> {
        if !self.follow_redirects {
            return self.exchange(request, deadline).await;
        }
        for redirects in 0..=MAX_REDIRECTS {
            // Whoever redirected us has seen the request, whatever happens to it next.
            let response = self
                .exchange(request.clone(), deadline)
                .await
                .map_err(|failure| Failure { maybe_delivered: failure.maybe_delivered || redirects > 0, ..failure })?;
            match redirect::follow(request, &response, self.allow_private).map_err(Failure::sent)? {
                Some(next) => request = next,
                None => return Ok(response),
            }
        }
        Err(Failure::sent(Category::Redirect))
    }

    async fn exchange(&self, mut request: Request<Bytes>, deadline: Instant) -> Result<Response<Streaming>, Failure> {
        request.headers_mut().entry(USER_AGENT).or_insert(DEFAULT_USER_AGENT);
        // hyper leaves this out, and some servers answer 411 to a POST without it.
        if request.body().is_empty() && !request.method().is_safe() {
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let connection = capture_connection(&mut request);
        let connected = || connection.connection_metadata().is_some();
        match timeout_at(deadline, self.pool.request(request.map(Full::new))).await {
            Ok(Ok(response)) => Ok(response.map(Streaming)),
            Ok(Err(error)) => Err(Failure::of_exchange(&error, connected())),
            Err(_) => Err(Failure { category: Category::Timeout, maybe_delivered: connected() }),
        }
    }
}

/// A response body, read as it comes.
#[derive(Debug)]
pub struct Streaming(Incoming);

impl Streaming {
    /// Safe to cancel: no bytes are lost.
    pub async fn next(&mut self) -> Option<Result<Bytes, Failure>> {
        match self.0.frame().await? {
            // Trailers come last, so they end the body.
            Ok(frame) => frame.into_data().ok().map(Ok),
            Err(_) => Some(Err(Failure::sent(Category::Malformed))),
        }
    }

    async fn read_into(mut self, kept: &mut Vec<u8>, max: usize) -> Result<(), Truncated> {
        while let Some(chunk) = self.next().await {
            let chunk = chunk.map_err(|_| Truncated)?;
            let room = max - kept.len();
            kept.extend_from_slice(&chunk[..chunk.len().min(room)]);
            if chunk.len() > room {
                return Err(Truncated);
            }
        }
        Ok(())
    }
}
