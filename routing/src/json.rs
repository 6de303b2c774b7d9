//! A payload that is parsed one level at a time, as rules reach into it. Each value remembers how it was written, so
//! numbers keep their digits and objects their order.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde::Deserializer as _;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::EvalError;
use crate::limits::{MAX_JSON_DEPTH, MAX_JSON_VALUES, MAX_JSON_WORK};

struct Document {
    text: String,
    values: AtomicUsize,
    work: AtomicUsize,
}

impl Document {
    fn is_exhausted(&self) -> bool {
        self.values.load(Relaxed) > MAX_JSON_VALUES || self.work.load(Relaxed) > MAX_JSON_WORK
    }

    fn afford(&self, values: usize, work: usize) -> bool {
        self.values.fetch_add(values, Relaxed);
        self.work.fetch_add(work, Relaxed);
        !self.is_exhausted()
    }

    fn span_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }
}

pub(crate) struct Json {
    document: Arc<Document>,
    span: Range<usize>,
    depth: usize,
    children: OnceLock<Children>,
    string: OnceLock<Arc<str>>,
}

#[derive(Default)]
struct Children {
    /// Each with the span of its key, which is empty in an array.
    read: Vec<(Range<usize>, Arc<Json>)>,
    is_complete: bool,
}

pub(crate) enum Kind<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(&'a Arc<str>),
    Array,
    Object,
}

impl Json {
    /// Text that is not JSON reads as a string, except that an object keeps the members that come before its damage.
    pub fn new(text: String) -> Arc<Json> {
        let document = Document { text, values: AtomicUsize::new(0), work: AtomicUsize::new(0) };
        let span = document.span_of(document.text.trim_ascii());
        let root = Json::at(Arc::new(document), span, 0);
        if !root.is_valid() && root.entries().next().is_none() {
            root.string.get_or_init(|| root.document.text.as_str().into());
        }
        root
    }

    fn at(document: Arc<Document>, span: Range<usize>, depth: usize) -> Arc<Json> {
        Arc::new(Json { document, span, depth, children: OnceLock::new(), string: OnceLock::new() })
    }

    /// Past a limit, values read as absent. Whoever acts on what was read asks this afterwards.
    pub fn within_limits(&self) -> Result<(), EvalError> {
        if self.document.is_exhausted() { Err(EvalError::PayloadTooComplex) } else { Ok(()) }
    }

    /// Whether `written` is JSON. Only a whole payload can fail to be.
    pub fn is_valid(&self) -> bool {
        match self.written().as_bytes().first() {
            _ if self.depth > 0 => true,
            Some(b'{' | b'[') => self.children().is_complete,
            _ => serde_json::from_str::<IgnoredAny>(self.written()).is_ok(),
        }
    }

    pub fn written(&self) -> &str {
        &self.document.text[self.span.clone()]
    }

    pub fn kind(&self) -> Kind<'_> {
        if let Some(string) = self.string.get() {
            return Kind::String(string);
        }
        let written = self.written();
        match written.as_bytes()[0] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String(self.string.get_or_init(|| unquote(written).into())),
            b'n' => Kind::Null,
            b't' => Kind::Boolean(true),
            b'f' => Kind::Boolean(false),
            _ => Kind::Number(written),
        }
    }

    /// A string's text, or a number or a boolean as written. None if it is empty.
    pub fn scalar(&self) -> Option<&str> {
        match self.kind() {
            Kind::String(text) => Some(&**text).filter(|text| !text.is_empty()),
            Kind::Number(_) | Kind::Boolean(_) => Some(self.written()),
            Kind::Null | Kind::Array | Kind::Object => None,
        }
    }

    /// An array's items or an object's values.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Arc<Json>> {
        self.children().read.iter().map(|(_, value)| value)
    }

    pub fn item(&self, index: usize) -> Option<&Arc<Json>> {
        self.children().read.get(index).map(|(_, value)| value)
    }

    /// An object's members in the order written.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (Cow<'_, str>, &Arc<Json>)> {
        let members = if self.written().starts_with('{') { &self.children().read[..] } else { &[] };
        let key_bytes = members.iter().map(|(key, _)| key.len()).sum();
        let affordable = if self.document.afford(0, key_bytes) { members } else { &[] };
        affordable.iter().map(|(key, value)| (unquote(&self.document.text[key.clone()]), value))
    }

    /// Of a repeated key the last counts, as it does for most handlers.
    pub fn get(&self, key: &str) -> Option<&Arc<Json>> {
        if self.document.is_exhausted() {
            return None;
        }
        self.entries().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Follows keys and array indexes.
    pub fn find(&self, path: &[impl AsRef<str>]) -> Option<&Json> {
        path.iter().try_fold(self, |value, step| match value.kind() {
            Kind::Array => value.item(step.as_ref().parse().ok()?).map(Arc::as_ref),
            _ => value.get(step.as_ref()).map(Arc::as_ref),
        })
    }

    /// The whole payload with this object's `key` set to `value`.
    pub fn with_member(&self, key: &str, value: &Json) -> String {
        let mut text = self.document.text.clone();
        match self.get(key) {
            Some(present) => text.replace_range(present.span.clone(), value.written()),
            None => {
                let comma = if self.values().len() == 0 { "" } else { "," };
                text.insert_str(self.span.start + 1, &format!("\"{key}\":{}{comma}", value.written()));
            }
        }
        text
    }

    fn children(&self) -> &Children {
        self.children.get_or_init(|| {
            let mut children = Children::default();
            let work = if self.depth < MAX_JSON_DEPTH { self.span.len() } else { MAX_JSON_WORK + 1 };
            if self.document.afford(0, work) {
                let mut parser = serde_json::Deserializer::from_str(self.written());
                let outcome = parser.deserialize_any(Level { parent: self, read: &mut children.read });
                children.is_complete = outcome.and_then(|()| parser.end()).is_ok();
            }
            children
        })
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.written())
    }
}

/// Reads one level. serde_json passes over what is below without recursing.
struct Level<'a> {
    parent: &'a Json,
    read: &'a mut Vec<(Range<usize>, Arc<Json>)>,
}

impl Level<'_> {
    fn push<E: de::Error>(&mut self, key: Option<&RawValue>, value: &RawValue) -> Result<(), E> {
        let document = &self.parent.document;
        if !document.afford(1, 0) {
            return Err(E::custom("too many values"));
        }
        let value = Json::at(Arc::clone(document), document.span_of(value.get()), self.parent.depth + 1);
        self.read.push((key.map_or(0..0, |key| document.span_of(key.get())), value));
        Ok(())
    }
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((key, value)) = members.next_entry()? {
            self.push(Some(key), value)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.push(None, item)?;
        }
        Ok(())
    }
}

fn unquote(quoted: &str) -> Cow<'_, str> {
    unescape(&quoted[1..quoted.len() - 1])
}

/// Undoes JSON's escapes in any text. A lone surrogate becomes U+FFFD, and what is no escape stays.
pub(crate) fn unescape(mut text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return Cow::Borrowed(text);
    }
    let unit_at = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut plain = String::with_capacity(text.len());
    while let Some(at) = text.find('\\') {
        plain.push_str(&text[..at]);
        text = &text[at..];
        let (character, length) = match (text.as_bytes().get(1), unit_at(text)) {
            (_, Some(unit)) => match char::decode_utf16([unit].into_iter().chain(unit_at(&text[6..]))).next() {
                Some(Ok(character)) => (character, 6 * character.len_utf16()),
                _ => (char::REPLACEMENT_CHARACTER, 6),
            },
            (Some(byte @ (b'"' | b'\\' | b'/')), _) => (char::from(*byte), 2),
            (Some(b'n'), _) => ('\n', 2),
            (Some(b'r'), _) => ('\r', 2),
            (Some(b't'), _) => ('\t', 2),
            (Some(b'b'), _) => ('\u{8}', 2),
            (Some(b'f'), _) => ('\u{c}', 2),
            _ => ('\\', 1),
        };
        plain.push(character);
        text = &text[length..];
    }
    Cow::Owned(plain + text)
}
