use http::HeaderMap;
use http::header::{AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE};

use crate::Secret;

/// A request as it arrived. It has no `Debug`, since it holds signatures and tokens.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub headers: &'a HeaderMap,
    /// Without the `?`, still encoded.
    pub query: &'a str,
    pub body: &'a [u8],
}

/// What a source's configuration says about checking and reading its requests.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'a> {
    /// Tried in order; there are several during a rotation.
    pub secrets: &'a [Secret],
    /// How far a signed timestamp may be from now, either way.
    pub tolerance_seconds: Option<u64>,
    pub max_inflated: usize,
    /// For `token` and `open`: the header that holds the id.
    pub id_header: Option<&'a str>,
    /// For `token` and `open`: a JSON pointer to the id, tried after `id_header`.
    pub id_pointer: Option<&'a str>,
    /// Whether to read the installation and the owner, which takes a pass over the whole body.
    pub wants_account: bool,
}

impl<'a> Request<'a> {
    pub(crate) fn header(&self, name: impl AsHeaderName) -> Option<&'a [u8]> {
        Some(self.headers.get(name)?.as_bytes().trim_ascii())
    }

    pub(crate) fn content_type(&self) -> Option<&'a str> {
        self.headers.get(CONTENT_TYPE)?.to_str().ok()
    }

    pub(crate) fn content_encoding(&self) -> Option<&'a str> {
        self.headers.get(CONTENT_ENCODING)?.to_str().ok()
    }
}
