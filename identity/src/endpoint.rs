//! Calling a provider that answers in JSON.

use bytes::Bytes;
use hookledger_outbound::{Category, Client, Truncated, UrlError, check_url};
use hookledger_schemas::Time;
use http::{HeaderValue, Request, Response};
use serde::de::DeserializeOwned;
use url::{Host, Url};

/// None of these repeats free text of the provider's, which may quote a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the provider cannot be reached: {0}")]
    Unreachable(Category),
    #[error("the provider answered {0}")]
    Status(u16),
    /// An OAuth error code.
    #[error("the provider refused: {0}")]
    Refused(String),
    #[error("the provider's rate limit is used up until {0}")]
    RateLimited(Time),
    #[error("the provider's answer cannot be used: {0}")]
    Unusable(&'static str),
}

impl Failure {
    /// Error codes are short words; anything else that stands in their place is not repeated.
    pub fn refused(code: &str) -> Self {
        let is_word = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        Self::Refused(if is_word { code.into() } else { "unknown_error".into() })
    }
}

/// Credentials go only over HTTPS, or to this very machine.
pub fn check_endpoint(text: &str, allow_private: bool) -> Result<Url, String> {
    let url = check_url(text, allow_private).and_then(|uri| Url::parse(&uri.to_string()).map_err(UrlError::Invalid));
    let url = url.map_err(|error| error.to_string())?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    };
    if url.scheme() == "https" || is_loopback { Ok(url) } else { Err("it must be https".into()) }
}

pub(crate) fn authorization(value: &str) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::try_from(value).map_err(|_| Failure::Unusable("a token holds control characters"))?;
    value.set_sensitive(true);
    Ok(value)
}

pub fn bearer(token: &str) -> Result<HeaderValue, Failure> {
    authorization(&format!("Bearer {token}"))
}

pub(crate) async fn call(
    http: &Client,
    request: http::request::Builder,
    body: Bytes,
) -> Result<Response<Bytes>, Failure> {
    let request: Request<Bytes> = request.body(body).map_err(|_| Failure::Unusable("it names a URL that is none"))?;
    let response = http.send(request).await.map_err(|failure| Failure::Unreachable(failure.category))?;
    match response.extensions().get::<Truncated>() {
        Some(_) => Err(Failure::Unusable("it was cut short")),
        None => Ok(response),
    }
}

pub(crate) fn json<T: DeserializeOwned>(response: &Response<Bytes>) -> Result<T, Failure> {
    if !response.status().is_success() {
        return Err(Failure::Status(response.status().as_u16()));
    }
    serde_json::from_slice(response.body()).map_err(|_| Failure::Unusable("it lacks a field, or is not JSON"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_only_for_loopback() {
        for (url, is_good) in [
            ("https://id.example.com/token", true),
            ("http://127.0.0.1:9000/token", true),
            ("http://[::1]/token", true),
            ("http://localhost/token", true),
            ("http://id.example.com/token", false),
            ("http://10.0.0.1/token", false),
            ("javascript:alert(1)", false),
        ] {
            assert_eq!(check_endpoint(url, true).is_ok(), is_good, "{url}");
        }
        assert!(check_endpoint("http://127.0.0.1:9000/token", false).is_err());
    }
}
