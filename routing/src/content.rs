use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::json::{self, Json, Kind};
use crate::{EvalError, forge};

/// What is known of a delivery without its payload.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub id: &'a str,
    pub source: &'a str,
    pub provider: &'a str,
    /// As the provider named it.
    pub event: Option<&'a str>,
    pub action: Option<&'a str>,
}

impl<'a> Facts<'a> {
    pub(crate) fn github_event(&self) -> Option<&'a str> {
        forge::github_event(self.provider, self.event)
    }
}

/// A delivery's headers and payload. Make one for all of a delivery's rules: they share what has been parsed.
pub struct Content<'a> {
    provider: &'a str,
    event: Option<&'a str>,
    headers: &'a [(String, String)],
    bytes: &'a [u8],
    text: OnceLock<Cow<'a, str>>,
    unescaped: OnceLock<Option<String>>,
    body: OnceLock<Arc<Json>>,
}

impl<'a> Content<'a> {
    /// `text` is the payload once inflated and taken out of its form. Nothing is read yet.
    pub fn new(
        provider: &'a str,
        event: Option<&'a str>,
        headers: &'a [(String, String)],
        text: &'a [u8],
    ) -> Content<'a> {
        Content {
            provider,
            event: forge::github_event(provider, event),
            headers,
            bytes: text,
            text: OnceLock::new(),
            unescaped: OnceLock::new(),
            body: OnceLock::new(),
        }
    }

    /// By lower-case name, with the values of a repeated header joined as HTTP joins them.
    pub(crate) fn headers(&self) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::<String, String>::new();
        for (name, value) in self.headers {
            let entry = headers.entry(name.to_ascii_lowercase());
            entry.and_modify(|earlier| earlier.extend([", ", value])).or_insert_with(|| value.clone());
        }
        headers
    }

    /// Bytes that are not UTF-8 are read as Latin-1.
    pub(crate) fn text(&self) -> &str {
        self.text.get_or_init(|| match str::from_utf8(self.bytes) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => (self.bytes.utf8_chunks())
                .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().copied().map(char::from)))
                .collect(),
        })
    }

    /// None when the text has no escapes.
    pub(crate) fn unescaped(&self) -> Option<&str> {
        let unescape = || match json::unescape(self.text()) {
            Cow::Borrowed(_) => None,
            Cow::Owned(text) => Some(text),
        };
        self.unescaped.get_or_init(unescape).as_deref()
    }

    pub(crate) fn body(&self) -> &Arc<Json> {
        self.body.get_or_init(|| forge::in_github_shape(self.provider, self.event, Json::new(self.text().to_owned())))
    }

    pub(crate) fn within_limits(&self) -> Result<(), EvalError> {
        self.body.get().map_or(Ok(()), |body| body.within_limits())
    }

    /// The event under the name that GitHub gives it.
    pub fn event(&self) -> Option<&'a str> {
        self.event
    }

    /// The string, number or boolean at a path of keys and indexes joined by dots. None if it is empty.
    pub fn at(&self, path: &str) -> Option<&str> {
        self.find(path)?.scalar()
    }

    /// How many items the array at a path has.
    pub fn count(&self, path: &str) -> usize {
        self.find(path).filter(|value| matches!(value.kind(), Kind::Array)).map_or(0, |array| array.values().len())
    }

    fn find(&self, path: &str) -> Option<&Json> {
        self.body().find(&path.split('.').collect::<Vec<_>>())
    }

    pub fn repo(&self) -> Option<&str> {
        let path: &[&str] = if self.provider == "custom" { &["repo"] } else { &["repository", "full_name"] };
        self.body().find(path)?.scalar()
    }

    pub fn actor(&self) -> Option<&str> {
        self.body().find(&["sender", "login"])?.scalar()
    }

    pub fn branch(&self) -> Option<&str> {
        let name = forge::branch_paths(self.event?).iter().find_map(|path| self.body().find(path)?.scalar())?;
        Some(name.strip_prefix("refs/heads/").unwrap_or(name))
    }
}
