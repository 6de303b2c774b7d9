//! A request on its way out.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::encoding::Encoding;
use crate::place::{Place, places};
use crate::{Request, json};

/// A POST to be signed. Some schemes write into its URL or its body.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    pub url: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CannotSign {
    #[error("only the provider has the private key")]
    NoPrivateKey,
    #[error("the secret is not in the form that the provider's are")]
    BadSecret,
    #[error("the body is not in the form that the provider's are")]
    BadBody,
}

impl Message {
    pub fn request(&self) -> Request<'_> {
        Request { method: &Method::POST, url: &self.url, headers: &self.headers, body: &self.body }
    }

    /// Writes into the first of these places.
    pub(crate) fn set(&mut self, alternatives: &str, value: &str) -> Result<(), CannotSign> {
        places(alternatives).next().map_or(Ok(()), |place| self.put(place, value))
    }

    pub(crate) fn put(&mut self, place: Place, value: &str) -> Result<(), CannotSign> {
        match place {
            Place::Header(name) => {
                let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_str(value).ok());
                let (name, value) = header.ok_or(CannotSign::BadSecret)?;
                self.headers.insert(name, value);
            }
            Place::Bearer => self.set(AUTHORIZATION.as_str(), &format!("Bearer {value}"))?,
            Place::Basic => {
                self.set(AUTHORIZATION.as_str(), &format!("Basic {}", Encoding::Base64.encode(value.as_bytes())))?;
            }
            Place::Body(pointer) => self.body = json::put(&self.body, pointer, value).ok_or(CannotSign::BadBody)?,
            Place::Query(name) => {
                self.url.push(if self.url.contains('?') { '&' } else { '?' });
                self.url += &form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
            }
        }
        Ok(())
    }
}
