//! One request being checked: what every check and handshake is given.

use std::borrow::Cow;
use std::cell::OnceCell;

use http::header::AUTHORIZATION;

use crate::encoding::Encoding;
use crate::json::{Document, Json};
use crate::place::{Place, places};
use crate::{Request, Settings, body};

pub(crate) struct Attempt<'a> {
    pub request: Request<'a>,
    pub settings: Settings<'a>,
    /// In seconds.
    pub now: i64,
    /// Made when a field is first asked for. A body is inflated only once the request has passed.
    document: OnceCell<Document<'a>>,
}

impl<'a> Attempt<'a> {
    pub fn new(request: Request<'a>, settings: Settings<'a>, now: i64) -> Self {
        Self { request, settings, now, document: OnceCell::new() }
    }

    /// The same, with another request in its place.
    pub fn with<'b>(&self, request: Request<'b>) -> Attempt<'b>
    where
        'a: 'b,
    {
        Attempt::new(request, self.settings, self.now)
    }

    /// Has fields read from this text from now on.
    pub fn read_from(&mut self, text: Cow<'a, [u8]>) {
        self.document = Document::new(text).into();
    }

    pub fn document(&self) -> &Document<'a> {
        self.document.get_or_init(|| {
            let text = Cow::Borrowed(body::without_mark(self.request.body));
            Document::new(body::unwrap_form(self.request.content_type(), text))
        })
    }

    pub fn json(&self, pointer: &str) -> Json<'_> {
        self.document().pointer(pointer)
    }

    /// Never empty.
    pub fn value(&self, place: Place) -> Option<Cow<'_, [u8]>> {
        let value = match place {
            Place::Header(name) => self.request.header(name)?.into(),
            Place::Body(pointer) => self.json(pointer).bytes()?,
            Place::Query(name) => body::form_decode(self.request.parameter(name)?.as_bytes()),
            Place::Bearer => self.authorization(b"bearer ")?.into(),
            Place::Basic => Encoding::Base64.decode(self.authorization(b"basic ")?)?.into(),
        };
        Some(value).filter(|value| !value.is_empty())
    }

    /// The value in the first of these places that has one.
    pub fn find(&self, alternatives: &str) -> Option<Cow<'_, [u8]>> {
        places(alternatives).find_map(|place| self.value(place))
    }

    pub fn text(&self, alternatives: &str) -> Option<String> {
        self.find(alternatives).map(|bytes| body::to_text(&bytes))
    }

    pub fn is(&self, alternatives: &str, expected: &str) -> bool {
        self.find(alternatives).is_some_and(|found| *found == *expected.as_bytes())
    }

    fn authorization(&self, scheme: &[u8]) -> Option<&'a [u8]> {
        let (own, rest) = self.request.header(AUTHORIZATION)?.split_at_checked(scheme.len())?;
        own.eq_ignore_ascii_case(scheme).then(|| rest.trim_ascii())
    }
}
