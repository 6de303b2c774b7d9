//! The template of a signed text, such as `v0:{timestamp}:{body}`.

use std::borrow::Cow;

use crate::attempt::Attempt;
use crate::{Request, body};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part<'a> {
    Literal(&'a str),
    Body,
    /// The decoded value when the request is a form of `payload` alone; otherwise the body.
    Payload,
    Timestamp,
    Url,
    Method,
    EndpointId,
    /// `{header:x-id}` or `{/json/pointer}`, with alternatives if need be.
    Value(&'a str),
    Unknown,
}

pub(crate) fn parts(mut template: &str) -> impl Iterator<Item = Part<'_>> {
    std::iter::from_fn(move || {
        let Some(rest) = template.strip_prefix('{') else {
            let literal;
            (literal, template) = template.split_at(template.find('{').unwrap_or(template.len()));
            return (!literal.is_empty()).then_some(Part::Literal(literal));
        };
        let name;
        (name, template) = rest.split_once('}').unwrap_or_default();
        Some(match name {
            "body" => Part::Body,
            "payload" => Part::Payload,
            "timestamp" => Part::Timestamp,
            "url" => Part::Url,
            "method" => Part::Method,
            "endpoint_id" => Part::EndpointId,
            _ if name.starts_with('/') => Part::Value(name),
            _ => name.strip_prefix("header:").map_or(Part::Unknown, Part::Value),
        })
    })
}

/// The places whose values the text holds.
pub(crate) fn values(template: &str) -> impl Iterator<Item = &str> {
    parts(template).filter_map(|part| if let Part::Value(places) = part { Some(places) } else { None })
}

/// None if the request lacks something that the text holds.
pub(crate) fn fill<'a>(template: &'a str, attempt: &'a Attempt, timestamp: &'a [u8]) -> Option<Vec<Cow<'a, [u8]>>> {
    let request = &attempt.request;
    let filled = parts(template).map(|part| {
        Some(match part {
            Part::Literal(text) => text.as_bytes().into(),
            Part::Body => request.body.into(),
            Part::Payload => payload(request),
            Part::Timestamp => timestamp.into(),
            Part::Url => request.url.as_bytes().into(),
            Part::Method => request.method.as_str().as_bytes().into(),
            Part::EndpointId => attempt.settings.options.endpoint_id?.as_bytes().into(),
            Part::Value(places) => attempt.find(places)?,
            Part::Unknown => return None,
        })
    });
    filled.collect()
}

fn payload<'a>(request: &Request<'a>) -> Cow<'a, [u8]> {
    let encoded = if request.is_bodiless_get() {
        request.parameter("payload").map(str::as_bytes)
    } else {
        // A field beside `payload` would be stored as verified though nothing signed it.
        request.body.strip_prefix(b"payload=").filter(|encoded| request.is_form() && !encoded.contains(&b'&'))
    };
    encoded.map_or(request.body.into(), body::form_decode)
}
