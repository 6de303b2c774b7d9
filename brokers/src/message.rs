//! A message, whichever broker it came from.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hookledger_schemas::Text;
use hookledger_schemas::command::Sameness;

use crate::Limits;

/// The names and values of one message's headers together.
const HEADER_BYTES: usize = 1 << 20;

pub enum Item {
    Message(Message),
    TooLarge(Message),
}

#[derive(Default)]
pub struct Message {
    pub id: Option<Id>,
    /// With lower-case names, and the same each time that the message comes.
    pub headers: Vec<(Text, String)>,
    pub body: Bytes,
}

pub struct Id {
    pub text: Text,
    /// Tells apart messages that were given the same text, as by a stream that was made again.
    pub scope: Text,
    /// The publisher chose it, or may have.
    pub is_private: bool,
    pub sameness: Sameness,
}

/// What is not text is written as HTTP's structured fields write bytes: base64 between colons.
pub(crate) fn as_text(value: &[u8]) -> String {
    str::from_utf8(value).map_or_else(|_| format!(":{}:", BASE64_STANDARD.encode(value)), str::to_owned)
}

impl Message {
    pub(crate) fn of(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    pub(crate) fn add_header(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.headers.push((name.to_ascii_lowercase().into(), as_text(value.as_ref())));
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn content_encoding(&self) -> Option<&str> {
        self.header("content-encoding")
    }

    pub(crate) fn within(self, limits: Limits) -> Item {
        let header_bytes: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if self.body.len() <= limits.max_body && header_bytes <= HEADER_BYTES {
            Item::Message(self)
        } else {
            Item::TooLarge(self)
        }
    }
}

impl Item {
    /// Whether the reader must keep the original, for the dead letters. A compressed body may yet prove too large.
    pub(crate) fn may_be_rejected(&self) -> bool {
        match self {
            Self::Message(message) => message.content_encoding().is_some(),
            Self::TooLarge(_) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_body_and_the_headers_each_have_a_limit() {
        let is_too_large = |body: usize, header: usize| {
            let mut message = Message::of(vec![0; body]);
            message.add_header("a", "b".repeat(header - 1));
            matches!(message.within(Limits { max_body: 10, redeliver_after: Duration::ZERO }), Item::TooLarge(_))
        };
        assert!(!is_too_large(10, HEADER_BYTES));
        assert!(is_too_large(11, 1) && is_too_large(0, HEADER_BYTES + 1));
    }
}
