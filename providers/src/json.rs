//! Picks a few fields out of JSON without parsing the rest.
//!
//! It neither recurses nor validates, so depth costs no stack, and damage in one place does not hide the fields
//! that can still be found.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use memchr::{memchr2, memmem};
use serde::Deserializer as _;
use serde::de::Visitor;
use serde_json::Value;

use crate::body::{to_text, without_mark};
use crate::nesting::container_length;

/// How many of a document's top-level members are skipped only once, however many fields are asked for.
const REMEMBERED_MEMBERS: usize = 256;

pub(crate) struct Document<'a> {
    text: Cow<'a, [u8]>,
    /// For each top-level member that has been skipped, the length of the text from the next one on.
    skipped: RefCell<Vec<usize>>,
}

impl<'a> Document<'a> {
    pub fn new(text: Cow<'a, [u8]>) -> Self {
        Self { text, skipped: RefCell::default() }
    }

    pub fn root(&self) -> Json<'_> {
        Json::new(&self.text)
    }

    /// Follows an RFC 6901 pointer.
    pub fn pointer(&self, pointer: &str) -> Json<'_> {
        let mut steps = steps(pointer);
        let first = match steps.next() {
            Some(key) if self.root().after(b'{').is_some() => {
                self.member(|name| name == key.as_bytes()).map(|pair| pair.1)
            }
            index => index.map(|index| self.root().child(&index)),
        };
        steps.fold(first.unwrap_or_default(), |value, step| value.child(&step))
    }

    /// The first top-level member whose name is wanted.
    pub fn member(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Option<(Cow<'_, [u8]>, Json<'_>)> {
        let (mut skipped, mut next, mut index) = (self.skipped.borrow_mut(), self.root().after(b'{')?, 0);
        loop {
            let (name, value) = next.member()?;
            if is_wanted(&name) {
                return Some((name, value));
            }
            let rest = skipped.get(index).copied().unwrap_or_else(|| value.next_sibling().unwrap_or_default().0.len());
            if index == skipped.len() && index < REMEMBERED_MEMBERS {
                skipped.push(rest);
            }
            (next, index) = (Json(&self.text[self.text.len() - rest..]), index + 1);
        }
    }
}

/// The string or number that a JSON pointer leads to.
pub fn text_at(json: &[u8], pointer: &str) -> Option<String> {
    Document::new(without_mark(json).into()).pointer(pointer).text()
}

fn steps(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let unescaped = |step: &str| step.replace("~1", "/").replace("~0", "~");
    pointer.split('/').skip(1).map(move |step| if step.contains('~') { unescaped(step).into() } else { step.into() })
}

/// The text with `value` at `pointer` and every other byte as it was. Digits are written as a number, except in place
/// of a string. None if there is no object to put it in.
pub(crate) fn put(text: &[u8], pointer: &str, value: &str) -> Option<Vec<u8>> {
    let (mut at, mut steps) = (Json::new(without_mark(text)), steps(pointer).peekable());
    while let Some(child) = steps.peek().map(|step| at.child(step)).filter(|child| child.is_present()) {
        (at, _) = (child, steps.next());
    }
    let is_number = value.parse::<u64>().is_ok_and(|number| number.to_string() == value) && !at.0.starts_with(b"\"");
    let value = if is_number { value.to_owned() } else { Value::from(value).to_string() };
    let member = |name: &str, value: &str| format!("{}:{value}", Value::from(name));
    let start = text.len() - at.0.len();
    let Some(name) = steps.next() else {
        return Some([&text[..start], value.as_bytes(), &at.0[at.length()?..]].concat());
    };
    let nested = steps.collect::<Vec<_>>().iter().rfold(value, |inner, step| match &**step {
        "0" => format!("[{inner}]"),
        name => format!("{{{}}}", member(name, &inner)),
    });
    let comma = if at.after(b'{')?.0.starts_with(b"}") { "" } else { "," };
    Some([&text[..=start], member(&name, &nested).as_bytes(), comma.as_bytes(), &at.0[1..]].concat())
}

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

    fn child(self, step: &str) -> Json<'a> {
        match (self.after(b'['), step.parse::<usize>()) {
            (Some(first), Ok(index)) => (0..index).try_fold(first, |item, _| item.next_sibling()).unwrap_or_default(),
            _ => self.get(step),
        }
    }

    pub fn is_present(self) -> bool {
        self.0.first().is_some_and(|byte| *byte != b']')
    }

    pub fn is_empty_list(self) -> bool {
        self.after(b'[').is_some_and(|inside| inside.0.starts_with(b"]"))
    }

    /// A string's bytes, or a number's digits as written. None for anything else, or if it is cut short.
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        match self.0.first()? {
            b'"' => Some(self.string()?.0),
            b'-' | b'0'..=b'9' => Some(Cow::Borrowed(&self.0[..self.length()?])),
            _ => None,
        }
    }

    /// Never empty.
    pub fn text(self) -> Option<String> {
        self.bytes().filter(|bytes| !bytes.is_empty()).map(|bytes| to_text(&bytes))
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
