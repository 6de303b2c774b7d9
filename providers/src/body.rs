//! From the bytes that arrived to the text whose fields are read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use percent_encoding::percent_decode;
use serde_json::Value;

use crate::{Refusal, multipart};

/// A form with more fields than this is left as it is.
pub const MAX_FORM_FIELDS: usize = 1000;

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What filters, templates and search read: the body inflated, without a byte order mark, and for a form either the
/// JSON in its `payload` or its fields as a JSON object. Anything else is returned as it is.
pub fn json_text<'a>(
    content_type: Option<&str>,
    content_encoding: Option<&str>,
    body: &'a [u8],
    max_inflated: usize,
) -> Result<Cow<'a, [u8]>, Refusal> {
    Ok(unwrap_form(content_type, unpack(content_encoding, body, max_inflated)?))
}

/// Inflates and drops a byte order mark. A body that does not inflate is taken as it is.
pub(crate) fn unpack<'a>(encoding: Option<&str>, body: &'a [u8], limit: usize) -> Result<Cow<'a, [u8]>, Refusal> {
    let is = |name| encoding.is_some_and(|encoding| encoding.trim().eq_ignore_ascii_case(name));
    let inflated = if is("gzip") || is("x-gzip") {
        inflate(MultiGzDecoder::new(body), limit)
    } else if is("deflate") {
        // Senders disagree on whether `deflate` has the zlib wrapper.
        inflate(ZlibDecoder::new(body), limit).or_else(|| inflate(DeflateDecoder::new(body), limit))
    } else {
        None
    };
    match inflated {
        Some(text) if text.len() > limit => Err(Refusal::InflatedTooLarge),
        Some(mut text) => {
            text.drain(..text.len() - without_mark(&text).len());
            Ok(Cow::Owned(text))
        }
        None => Ok(Cow::Borrowed(without_mark(body))),
    }
}

/// Reads at most one byte past the limit.
fn inflate(decoder: impl Read, limit: usize) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut text).ok()?;
    Some(text)
}

pub(crate) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

pub(crate) fn opens_as_json(text: &[u8]) -> bool {
    matches!(without_mark(text).trim_ascii_start().first(), Some(b'{' | b'['))
}

/// JSON under a form's content type is JSON: `curl -d` sends that, and no provider signs the content type, so
/// changing it must not make `&payload=` inside a string the payload.
pub(crate) fn is_form(content_type: Option<&str>, body: &[u8]) -> bool {
    let media_type = content_type.and_then(|value| value.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM_TYPE)) && !opens_as_json(body)
}

pub(crate) fn unwrap_form<'a>(content_type: Option<&str>, text: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    let json = match is_form(content_type, &text) {
        true => form_as_json(text.trim_ascii_end()),
        false => content_type.and_then(|content_type| fields_as_json(multipart::fields(content_type, &text)?)),
    };
    json.map_or(text, Cow::Owned)
}

fn form_as_json(form: &[u8]) -> Option<Vec<u8>> {
    let pairs = || form.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty());
    let payload = pairs().find_map(|pair| pair.strip_prefix(b"payload=")).map(form_decode);
    if let Some(payload) = payload.filter(|payload| opens_as_json(payload)) {
        return Some(without_mark(&payload).to_vec());
    }
    if form.is_empty() || pairs().nth(MAX_FORM_FIELDS).is_some() {
        return None;
    }
    fields_as_json(pairs().map(|pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=').map(|half| to_text(&form_decode(half)));
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    }))
}

fn fields_as_json(pairs: impl IntoIterator<Item = (String, String)>) -> Option<Vec<u8>> {
    let mut fields = BTreeMap::<String, Vec<String>>::new();
    for (name, value) in pairs {
        fields.entry(name).or_default().push(value);
    }
    let object = fields.into_iter().map(|(name, mut values)| match values.len() {
        1 => (name, Value::from(values.remove(0))),
        _ => (name, Value::from(values)),
    });
    serde_json::to_vec(&object.collect::<Value>()).ok()
}

/// Decodes to bytes, not text, since a signature may be over them.
pub(crate) fn form_decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if !encoded.contains(&b'+') {
        return percent_decode(encoded).into();
    }
    let spaced: Vec<u8> = encoded.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    Cow::Owned(percent_decode(&spaced).collect())
}

/// What is not UTF-8 is read as Latin-1. A replacement character would make different ids equal.
pub(crate) fn to_text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned)
}
