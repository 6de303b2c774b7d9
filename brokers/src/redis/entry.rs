//! A stream's entry as a message.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use redis::Value;
use serde::{Serialize, Serializer};

use crate::{Failure, Message, Result};

pub(super) type Fields = Vec<(Vec<u8>, Vec<u8>)>;

pub(super) struct Entry {
    pub id: String,
    /// None of them when the entry was deleted while it was pending.
    pub fields: Fields,
}

pub(super) fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

impl Entry {
    /// By hand, since the library's own type forgets the fields' order, and their names unless they are text.
    pub fn parse(value: Value) -> Result<Self> {
        let bytes = |value| match value {
            Value::BulkString(bytes) => Ok(bytes),
            _ => Err(Failure::new("Redis answered with something that is no entry")),
        };
        let mut halves = items(value).into_iter();
        let id = String::from_utf8(bytes(halves.next().unwrap_or_default())?)?;
        let (mut flat, mut fields) = (items(halves.next().unwrap_or_default()).into_iter(), Vec::new());
        while let (Some(name), Some(value)) = (flat.next(), flat.next()) {
            fields.push((bytes(name)?, bytes(value)?));
        }
        Ok(Self { id, fields })
    }

    pub fn size(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    /// The named field is the body and the others are headers. Without it the body is an object of all the fields.
    pub fn message(&self, body_field: Option<&str>) -> Message {
        let at = body_field.and_then(|wanted| self.fields.iter().position(|(name, _)| name == wanted.as_bytes()));
        let Some(at) = at else {
            let mut body = Vec::with_capacity(self.size() * 5 / 4 + 32);
            let members = self.fields.iter().map(|(name, value)| (name_as_text(name), Member::of(value)));
            serde_json::Serializer::new(&mut body)
                .collect_map(members)
                .expect("names are text, and a Vec takes any write");
            let mut message = Message::of(body);
            message.add_header("content-type", "application/json");
            return message;
        };
        let mut message = Message::of(self.fields[at].1.clone());
        for (_, (name, value)) in self.fields.iter().enumerate().filter(|(index, _)| *index != at) {
            message.add_header(&name_as_text(name), value);
        }
        message
    }
}

fn name_as_text(name: &[u8]) -> Cow<'_, str> {
    str::from_utf8(name).map_or_else(|_| name.escape_ascii().to_string().into(), Cow::Borrowed)
}

#[derive(Serialize)]
#[serde(untagged)]
enum Member<'a> {
    Text(&'a str),
    Bytes { base64: String },
}

impl<'a> Member<'a> {
    fn of(value: &'a [u8]) -> Self {
        str::from_utf8(value).map_or_else(|_| Self::Bytes { base64: BASE64_STANDARD.encode(value) }, Self::Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_keep_their_order_their_repeats_and_their_bytes() {
        let fields: [(&[u8], &[u8]); 4] = [(b"z", b"\"1\""), (b"A", b"\xff\0"), (b"z", b""), (b"\xfe", b"x")];
        let entry = Entry { id: "1-1".into(), fields: fields.map(|(name, value)| (name.into(), value.into())).into() };
        let object = r#"{"z":"\"1\"","A":{"base64":"/wA="},"z":"","\\xfe":"x"}"#;
        assert_eq!(entry.message(None).body, object);
        assert_eq!(entry.message(Some("absent")).body, object);

        let message = entry.message(Some("z"));
        let headers: Vec<_> = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        assert_eq!(headers, [("a", ":/wA=:"), ("z", ""), ("\\xfe", "x")]);
        assert_eq!(message.body, "\"1\"");
    }
}
