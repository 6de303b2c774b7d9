use http::header::{AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method};

use crate::{Options, Secret, body};

/// A request as it arrived. It has no `Debug`, since it holds signatures and tokens.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a Method,
    /// The URL as the sender knows it. Unless the provider signs it, the part from the `?` on is enough.
    pub url: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// What a source's configuration says about checking and reading its requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings<'a> {
    /// Tried in order; there are several during a rotation.
    pub secrets: &'a [Secret],
    /// The second secret, which Meta's handshake presents.
    pub verify_token: Option<&'a Secret>,
    /// How far a signed timestamp may be from now, either way, in place of the provider's own window.
    pub tolerance_seconds: Option<u64>,
    pub max_inflated: usize,
    /// Whether to read the installation and the owner, which takes a pass over the whole body.
    pub wants_account: bool,
    /// Whether the source also takes `custom` requests under these secrets.
    pub shares_secret_with_custom: bool,
    pub options: Options<'a>,
}

impl<'a> Request<'a> {
    /// Without the `?`, still encoded.
    pub fn query(&self) -> &'a str {
        self.url.split_once('?').map_or("", |(_, query)| query)
    }

    /// The first value of a query parameter, still encoded.
    pub(crate) fn parameter(&self, name: &str) -> Option<&'a str> {
        let is_named = |own: &str| body::form_decode(own.as_bytes()).eq_ignore_ascii_case(name.as_bytes());
        self.query()
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .find(|(own, _)| is_named(own))
            .map(|pair| pair.1)
    }

    pub(crate) fn header(&self, name: impl AsHeaderName) -> Option<&'a [u8]> {
        Some(self.headers.get(name)?.as_bytes().trim_ascii())
    }

    pub(crate) fn content_type(&self) -> Option<&'a str> {
        self.headers.get(CONTENT_TYPE)?.to_str().ok()
    }

    pub(crate) fn content_encoding(&self) -> Option<&'a str> {
        self.headers.get(CONTENT_ENCODING)?.to_str().ok()
    }

    pub(crate) fn is_form(&self) -> bool {
        body::is_form(self.content_type(), self.body)
    }

    pub(crate) fn is_bodiless_get(&self) -> bool {
        self.method == Method::GET && self.body.is_empty()
    }
}
