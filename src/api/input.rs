//! A request's path, query and body. The query and the body are parsed only once the caller has been let in.

use std::sync::LazyLock;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request};
use bytes::Bytes;
use hookledger_schemas::Position;
use hookledger_serving::{BodyBudget, BodyError, BodyLimits, holding};
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Answer;
use super::document::takes_no_query;
use crate::problem::Problem;

const BODY_BYTES: usize = 1 << 20;
/// For all requests' bodies together. It is apart from the memory for webhooks, so that neither can crowd the other out.
const BODIES_BYTES: usize = 64 << 20;
static BODIES: LazyLock<BodyBudget> =
    LazyLock::new(|| BodyBudget::new(BodyLimits { memory: BODIES_BYTES, ..BodyLimits::default() }));

/// What the API adds to an object's settings, and does not take for settings when it is sent back.
pub const SHOWN_ONLY: [&str; 15] = [
    "id",
    "origin",
    "state",
    "version",
    "changed",
    "family",
    "trust_mode",
    "takes_secret",
    "has_secret",
    "webhook_url",
    "host",
    "health",
    "warning",
    "quotas_in_force",
    "objects",
];

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Problem::not_found("path"))
    }
}

/// Handlers take what they know, and what is left is refused: a misspelt filter must not widen a query.
pub struct Parameters(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned();
        Ok(Self(pairs.filter(|(_, value)| !value.is_empty()).map(as_meant).collect()))
    }
}

fn as_meant((name, mut value): (String, String)) -> (String, String) {
    match name.as_str() {
        "status" | "trust_mode" => value.make_ascii_lowercase(),
        // The + of an offset, typed into a URL, arrives as a space.
        "since" | "until" | "as_of" => {
            if let Some(space) = value.rfind(' ').filter(|space| *space > "2027-01-02T".len()) {
                value.replace_range(space..=space, "+");
            }
        }
        _ => {}
    }
    (name, value)
}

impl Parameters {
    pub fn take_all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(own, _)| own == name).map(|(_, value)| value).collect()
    }

    pub fn take<T: std::str::FromStr<Err: std::fmt::Display>>(&mut self, name: &str) -> Answer<Option<T>> {
        match &self.take_all(name)[..] {
            [] => Ok(None),
            [value] => value.parse().map(Some).map_err(|error| Problem::invalid(format_args!("{name}: {error}"))),
            _ => Err(given_twice(name)),
        }
    }

    pub fn rest<T: DeserializeOwned>(self) -> Answer<T> {
        let mut fields = Map::new();
        for (name, value) in self.0 {
            if fields.insert(name.clone(), value.into()).is_some() {
                return Err(given_twice(&name));
            }
        }
        from_value(fields.into())
    }

    /// For a request whose handler reads no parameters. A change must not go ahead past an unheeded `?dry_run=true`.
    pub async fn refuse_unheeded(parts: &mut Parts) -> Answer<()> {
        let path =
            parts.extensions.get::<MatchedPath>().filter(|_| !parts.method.is_safe() && parts.uri.query().is_some());
        if path.is_some_and(|path| takes_no_query(&parts.method, path.as_str())) {
            Self::from_request_parts(parts, &()).await?.finish()?;
        }
        Ok(())
    }

    pub fn finish(self) -> Answer<()> {
        self.0
            .first()
            .map_or(Ok(()), |(name, _)| Err(Problem::invalid(format_args!("{name}: there is no such parameter"))))
    }
}

fn given_twice(name: &str) -> Problem {
    Problem::invalid(format_args!("{name}: give it once"))
}

pub struct Input(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Input {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        Self::read(request.into_body(), BODY_BYTES).await
    }
}

impl Input {
    pub async fn read(body: Body, most: usize) -> Answer<Self> {
        let (bytes, room) = BODIES.read(body, most).await.map_err(|error| match error {
            BodyError::TooLarge => Problem::new(413, "too_large", format_args!("the body may have {most} bytes")),
            BodyError::TooSlow => Problem::new(408, "too_slow", error),
            BodyError::NoRoom => Problem::unavailable(error),
            BodyError::Broken => Problem::new(400, "unreadable_body", error),
        })?;
        Ok(Self(holding(bytes, room)))
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    /// The body is JSON whatever its content type says, and an empty one is an empty object.
    fn fields(&self) -> Answer<Map<String, Value>> {
        let json = self.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.0).trim_ascii();
        match serde_json::from_slice(if json.is_empty() { b"{}" } else { json }) {
            Ok(Value::Object(mut fields)) => {
                fields.values_mut().for_each(make_whole);
                Ok(fields)
            }
            Ok(_) => Err(Problem::invalid("the body must be a JSON object")),
            Err(error) => Err(Problem::new(400, "not_json", format_args!("the body is not JSON: {error}"))),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Answer<T> {
        from_value(self.fields()?.into())
    }

    /// An object's settings, as written by hand or as a GET gave them.
    pub fn settings<T: DeserializeOwned>(&self) -> Answer<T> {
        let mut fields = self.fields()?;
        fields.retain(|name, _| !SHOWN_ONLY.contains(&name.as_str()));
        from_value(fields.into())
    }

    /// The same for a PUT. What a GET gave names its `version`, and must not undo a change that was made since.
    pub fn replacement<T: DeserializeOwned>(&self, id: &str, current: Option<Position>) -> Answer<T> {
        #[derive(Deserialize)]
        struct Read {
            id: Option<String>,
            version: Option<Position>,
        }

        let read: Read = self.parse()?;
        let is_copy = read.id.is_some_and(|own| own != id);
        if let Some(version) = read.version.filter(|version| !is_copy && Some(*version) != current) {
            let change = if current.is_some() { "changed" } else { "deleted" };
            let detail = format!(
                "{id} has been {change} since version {version} was read: read it again, or leave out `version` to overwrite"
            );
            return Err(Problem::new(409, "changed_meanwhile", detail));
        }
        self.settings()
    }
}

/// To JSON Schema, and to clients that have only floats, `5.0` is an integer.
fn make_whole(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            // A float is displayed with neither an exponent nor a fraction of zero.
            if let Some(whole) = number.as_f64().and_then(|float| (float + 0.0).to_string().parse().ok()) {
                *number = whole;
            }
        }
        _ => {}
    }
}

fn from_value<T: DeserializeOwned>(value: Value) -> Answer<T> {
    serde_path_to_error::deserialize(value).map_err(Problem::invalid)
}
