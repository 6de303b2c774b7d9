//! Picks a few fields out of JSON without parsing the rest.
//!
//! It neither recurses nor validates, so depth costs no stack, and damage in one place does not hide the fields
//! that can still be found.

use std::borrow::Cow;
use std::fmt;

use memchr::{memchr2, memmem};
use serde::Deserializer as _;
use serde::de::Visitor;

use crate::body::to_text;
use crate::nesting::container_length;

/// The text from the start of one value to the end of the document; empty when the value is absent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Json<'a>(&'a [u8]);

impl<'a> Json<'a> {
    pub fn new(text: &'a [u8]) -> Json<'a> {
        Json(text.trim_ascii_start())
    }

    pub fn get(self, key: &str) -> Json<'a> {
        let [value] = self.pick([key]);
        value
    }

    /// This object's values for `keys`, in one pass that ends at the last of them.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Json<'a>; N] {
        let mut found = [Json::default(); N];
        let mut next = self.after(b'{');
        while let Some((key, value)) = next.and_then(Json::member) {
            if let Some(index) = keys.iter().position(|wanted| wanted.as_bytes() == &*key) {
                found[index] = value;
                if found.iter().all(|value| !value.0.is_empty()) {
                    break;
                }
            }
            next = value.next_sibling();
        }
        found
    }

    /// As `get`, for a lower-case key that is often absent: a substring search is far quicker than walking the object.
    pub fn get_optional(self, key: &str) -> Json<'a> {
        let is_written = || {
            memmem::find_iter(self.0, key)
                .any(|at| self.0[..at].ends_with(b"\"") && self.0[at + key.len()..].starts_with(b"\""))
        };
        let has_escaped_letter =
            || memmem::find_iter(self.0, br"\u00").any(|at| matches!(self.0.get(at + 4), Some(b'6' | b'7')));
        match self.after(b'{').and_then(Json::member) {
            Some((first, value)) if *first == *key.as_bytes() => value,
            Some(_) if is_written() || has_escaped_letter() => self.get(key),
            _ => Json::default(),
        }
    }

    /// Follows an RFC 6901 pointer.
    pub fn pointer(self, pointer: &str) -> Json<'a> {
        let Some(path) = pointer.strip_prefix('/') else { return Json::default() };
        path.split('/').fold(self, |value, step| match (value.after(b'['), step.parse::<usize>()) {
            (Some(first), Ok(index)) => (0..index).try_fold(first, |item, _| item.next_sibling()).unwrap_or_default(),
            _ => value.get(&step.replace("~1", "/").replace("~0", "~")),
        })
    }

    /// A string's text, or a number's digits as written. None for anything else, or if it is empty or cut short.
    pub fn text(self) -> Option<String> {
        let bytes = match self.0.first()? {
            b'"' => self.string()?.0,
            b'-' | b'0'..=b'9' => Cow::Borrowed(&self.0[..self.length()?]),
            _ => return None,
        };
        (!bytes.is_empty()).then(|| to_text(&bytes))
    }

    fn after(self, punctuation: u8) -> Option<Json<'a>> {
        self.0.strip_prefix(&[punctuation]).map(Json::new)
    }

    fn member(self) -> Option<(Cow<'a, [u8]>, Json<'a>)> {
        let (key, rest) = self.string()?;
        Some((key, rest.after(b':')?))
    }

    fn next_sibling(self) -> Option<Json<'a>> {
        Json::new(&self.0[self.length()?..]).after(b',')
    }

    /// This string without its escapes, and what follows it.
    fn string(self) -> Option<(Cow<'a, [u8]>, Json<'a>)> {
        let (quoted, rest) = self.0.split_at(1 + string_end(self.0.strip_prefix(b"\"")?)?);
        let inner = &quoted[1..quoted.len() - 1];
        let bytes = if inner.contains(&b'\\') { unescape(quoted).map(Cow::Owned) } else { None };
        Some((bytes.unwrap_or(Cow::Borrowed(inner)), Json::new(rest)))
    }

    fn length(self) -> Option<usize> {
        match self.0.first()? {
            b'{' | b'[' => container_length(self.0),
            b'"' => Some(1 + string_end(&self.0[1..])?),
            _ => self.0.iter().position(|byte| b",]}".contains(byte) || byte.is_ascii_whitespace()),
        }
    }
}

/// The offset just past the closing quote, in text that starts inside a string.
fn string_end(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Asked for bytes, serde_json lets lone surrogates and other encodings through.
fn unescape(quoted: &[u8]) -> Option<Vec<u8>> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    serde_json::Deserializer::from_slice(quoted).deserialize_bytes(Bytes).ok()
}
