//! Failures that are safe to store and show: they hold nothing that a target or a library wrote.

use std::error::Error;
use std::{fmt, io, iter};

use hyper_util::client::legacy;
use rustls::AlertDescription;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    Dns,
    Connect,
    Tls,
    Timeout,
    /// The answer was not HTTP, or the connection ended before it was whole.
    Malformed,
    TooLarge,
    ClientError,
    RateLimited,
    ServerError,
    /// The address guard refused.
    Blocked,
    /// A 3xx that was not followed, or too many of them.
    Redirect,
}

impl Category {
    /// `None` for a 2xx.
    pub fn of_status(status: u16) -> Option<Category> {
        match status {
            200..=299 => None,
            300..=399 => Some(Category::Redirect),
            408 => Some(Category::Timeout),
            425 | 429 => Some(Category::RateLimited),
            400..=499 => Some(Category::ClientError),
            500..=599 => Some(Category::ServerError),
            _ => Some(Category::Malformed),
        }
    }

    pub fn code(self) -> &'static str {
        match self {
            Category::Dns => "dns",
            Category::Connect => "connect",
            Category::Tls => "tls",
            Category::Timeout => "timeout",
            Category::Malformed => "malformed",
            Category::TooLarge => "too_large",
            Category::ClientError => "client_error",
            Category::RateLimited => "rate_limited",
            Category::ServerError => "server_error",
            Category::Blocked => "blocked",
            Category::Redirect => "redirect",
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(self) -> bool {
        !matches!(self, Category::TooLarge | Category::ClientError | Category::Blocked | Category::Redirect)
    }
}

impl fmt::Display for Category {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Category::Dns => "the host name could not be resolved",
            Category::Connect => "no connection could be made",
            Category::Tls => "the TLS handshake failed or the certificate is not trusted",
            Category::Timeout => "no answer came in time",
            Category::Malformed => "the answer was cut off or was not HTTP",
            Category::TooLarge => "the answer's headers were too large",
            Category::ClientError => "the request was refused",
            Category::RateLimited => "the request was rate limited",
            Category::ServerError => "the server failed",
            Category::Blocked => "the address is not allowed",
            Category::Redirect => "a redirect could not be followed",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{category}")]
pub struct Failure {
    pub category: Category,
    /// The request may have reached the target.
    pub maybe_delivered: bool,
}

impl Failure {
    pub(crate) fn unsent(category: Category) -> Failure {
        Failure { category, maybe_delivered: false }
    }

    pub(crate) fn sent(category: Category) -> Failure {
        Failure { category, maybe_delivered: true }
    }

    /// `connected` says whether the pool had given the request a connection.
    pub(crate) fn of_exchange(error: &legacy::Error, connected: bool) -> Failure {
        if error.is_connect() {
            return Failure::of_connecting(error);
        }
        let protocol = cause::<hyper::Error>(error);
        // hyper cancels only a request of which it has written nothing.
        if protocol.is_some_and(|error| error.is_canceled() || !connected) {
            return Failure::unsent(Category::Connect);
        }
        if protocol.is_some_and(hyper::Error::is_parse_too_large) {
            return Failure::sent(Category::TooLarge);
        }
        // In TLS 1.3 a server that wants a client certificate says so only after our side of the handshake is over.
        if cause(error) == Some(&rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) {
            return Failure::unsent(Category::Tls);
        }
        if connected { Failure::sent(Category::Malformed) } else { Failure::unsent(Category::Blocked) }
    }

    pub(crate) fn of_connecting(error: &(dyn Error + 'static)) -> Failure {
        let timed_out = cause::<io::Error>(error).is_some_and(|error| error.kind() == io::ErrorKind::TimedOut);
        let category = if timed_out { Category::Timeout } else { Category::Connect };
        cause(error).copied().unwrap_or(Failure::unsent(category))
    }
}

fn cause<'error, T: Error + 'static>(error: &'error (dyn Error + 'static)) -> Option<&'error T> {
    // `io::Error::source` skips the error that it wraps.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
    .find_map(|error| error.downcast_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_have_a_code_and_say_whether_to_try_again() {
        for (statuses, expected) in [
            (&[200, 204, 299][..], None),
            (&[300, 304, 399], Some(("redirect", false))),
            (&[400, 401, 404, 410, 499], Some(("client_error", false))),
            (&[408], Some(("timeout", true))),
            (&[425, 429], Some(("rate_limited", true))),
            (&[500, 503, 599], Some(("server_error", true))),
            (&[101, 600], Some(("malformed", true))),
        ] {
            for &status in statuses {
                let found = Category::of_status(status).map(|category| (category.code(), category.is_transient()));
                assert_eq!(found, expected, "{status}");
            }
        }
    }
}
