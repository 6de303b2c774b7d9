//! The settings of a source that describe its provider's requests.

use http::HeaderName;

use crate::algorithm::Algorithm;
use crate::encoding::{Encoding, KeyEncoding};
use crate::odd::sns;
use crate::place::{Place, places};
use crate::scheme::Scheme;
use crate::signed_text::{self, Part};
use crate::timestamp::Unit;
use crate::{Provider, all};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub(crate) header: Option<&'a str>,
    pub(crate) prefix: Option<&'a str>,
    pub(crate) separator: Option<&'a str>,
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) key: Option<KeyEncoding>,
    pub(crate) signed_text: Option<&'a str>,
    pub(crate) timestamp: Option<&'a str>,
    pub(crate) unit: Option<Unit>,
    pub(crate) id: Option<&'a str>,
    pub(crate) event: Option<&'a str>,
    pub(crate) endpoint_id: Option<&'a str>,
    pub(crate) topic: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct BadSetting {
    pub field: &'static str,
    pub cause: String,
}

fn unless(holds: bool, field: &'static str, cause: &str) -> Result<(), BadSetting> {
    if holds { Ok(()) } else { Err(BadSetting { field, cause: cause.into() }) }
}

impl Provider {
    /// Reads a source's settings, given by name.
    pub fn options<'a>(
        &self,
        given: impl IntoIterator<Item = (&'static str, &'a str)>,
    ) -> Result<Options<'a>, BadSetting> {
        let mut options = Options::default();
        for (field, value) in given {
            self.check_takes(field)?;
            options.set(field, value)?;
        }
        let needs_topic = self.settings.contains(&"topic");
        unless(!needs_topic || options.topic.is_some(), "topic", "give the ARN of the topic")?;
        match self.check.scheme(&options) {
            Some(scheme) if self.settings.contains(&"signed_text") => check_scheme(&scheme).map(|()| options),
            _ => Ok(options),
        }
    }

    pub fn check_takes(&self, field: &'static str) -> Result<(), BadSetting> {
        if self.settings.contains(&field) {
            return Ok(());
        }
        let takers = all().iter().filter(|provider| provider.settings.contains(&field));
        let names: Vec<_> = takers.map(|provider| provider.name).collect();
        Err(BadSetting { field, cause: format!("only these providers take it: {}", names.join(", ")) })
    }
}

impl<'a> Options<'a> {
    fn set(&mut self, field: &'static str, value: &'a str) -> Result<(), BadSetting> {
        let is_visible = || value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        let (fits, cause) = match field {
            _ if field.ends_with("header") => (is_header(value), "must be a header's name"),
            _ if field.ends_with("pointer") => {
                (value.starts_with('/'), "a JSON pointer starts with /, as in \"/event/id\"")
            }
            "timestamp_prefix" => (value.ends_with('=') && is_visible(), "must end in =, as \"t=\" does"),
            "prefix" => (is_visible(), "must be ASCII"),
            "separator" => (matches!(value, "," | ", " | ";" | "; " | " "), "must be a comma, a semicolon or a space"),
            "endpoint_id" => (!value.is_empty() && !value.contains('.'), "must not be empty or hold a dot"),
            "topic" => {
                (sns::host_of(value).is_some(), "must be an ARN such as arn:aws:sns:us-east-1:123456789012:orders")
            }
            _ => (true, ""),
        };
        unless(fits, field, cause)?;
        let is_first = match field {
            "algorithm" => self.algorithm.replace(named(field, value, Algorithm::NAMED)?).is_none(),
            "encoding" => self.encoding.replace(named(field, value, Encoding::NAMED)?).is_none(),
            "key_encoding" => self.key.replace(named(field, value, KeyEncoding::NAMED)?).is_none(),
            "timestamp_unit" => self.unit.replace(named(field, value, Unit::NAMED)?).is_none(),
            "header" => self.header.replace(value).is_none(),
            "prefix" => self.prefix.replace(value).is_none(),
            "separator" => self.separator.replace(value).is_none(),
            "signed_text" => self.signed_text.replace(value).is_none(),
            "timestamp_header" | "timestamp_pointer" | "timestamp_prefix" => self.timestamp.replace(value).is_none(),
            "id_header" | "id_pointer" => self.id.replace(value).is_none(),
            "event_header" | "event_pointer" => self.event.replace(value).is_none(),
            "endpoint_id" => self.endpoint_id.replace(value).is_none(),
            "topic" => self.topic.replace(value).is_none(),
            _ => true,
        };
        unless(is_first, field, "another setting already says where this is; give one, not both")
    }
}

fn is_header(text: &str) -> bool {
    !text.contains('|') && text.parse::<HeaderName>().is_ok()
}

fn named<T>(field: &'static str, value: &str, names: [(&str, T); 3]) -> Result<T, BadSetting> {
    let [first, second, third] = names.each_ref().map(|(name, _)| *name);
    let found = names.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    found
        .map(|(_, found)| found)
        .ok_or_else(|| BadSetting { field, cause: format!("must be {first}, {second} or {third}") })
}

/// Refuses a description that would prove less than it seems to.
fn check_scheme(scheme: &Scheme) -> Result<(), BadSetting> {
    unless(!scheme.signature.is_empty(), "header", "name the header that holds the signature")?;
    let is_place = |place| matches!(place, Place::Body(_)) || matches!(place, Place::Header(name) if is_header(name));
    let parts = || signed_text::parts(scheme.signed);
    let is_known = parts().all(|part| match part {
        Part::Unknown | Part::EndpointId => false,
        Part::Value(alternatives) => !alternatives.is_empty() && places(alternatives).all(is_place),
        _ => true,
    });
    let known = "may hold {body}, {payload}, {timestamp}, {url}, {method}, {header:NAME} and {/json/pointer}";
    unless(is_known, "signed_text", known)?;
    let varies = parts().any(|part| !matches!(part, Part::Literal(_) | Part::Method));
    unless(varies, "signed_text", "holds nothing of the request; the usual one is \"{body}\"")?;

    let (has_time, signs_time) = (!scheme.timestamp.is_empty(), scheme.signs(Part::Timestamp));
    let needs = "{timestamp} needs timestamp_header, timestamp_prefix or timestamp_pointer";
    unless(has_time || !signs_time, "signed_text", needs)?;
    let is_in_signed_body = scheme.timestamp.starts_with('/') && scheme.signs(Part::Body);
    let unsigned = "must hold {timestamp}: a time that is not signed stops no replay";
    unless(!has_time || signs_time || is_in_signed_body, "signed_text", unsigned)
}
