//! The fields of a `multipart/form-data` body.

use memchr::memmem;

use crate::body::{MAX_FORM_FIELDS, to_text};

const MEDIA_TYPE: &str = "multipart/form-data";
/// RFC 2046's limit.
const BOUNDARY_BYTES: usize = 70;

/// Each field's name and text; a file stands as its name. None unless the body is such a form from its first byte to
/// its closing line: no provider signs the content type, so changing it must not find fields inside another body.
pub(crate) fn fields(content_type: &str, body: &[u8]) -> Option<Vec<(String, String)>> {
    let (media_type, parameters) = content_type.split_once(';')?;
    if !media_type.trim().eq_ignore_ascii_case(MEDIA_TYPE) {
        return None;
    }
    let boundary = parameter(parameters, "boundary").filter(|own| (1..=BOUNDARY_BYTES).contains(&own.len()))?;
    let delimiter = format!("\n--{boundary}");
    let mut rest = body.trim_ascii_start().strip_prefix(&delimiter.as_bytes()[1..])?;
    let mut fields = Vec::new();
    while !rest.starts_with(b"--") {
        let end = memmem::find(rest, delimiter.as_bytes()).filter(|_| fields.len() < MAX_FORM_FIELDS)?;
        fields.push(field(&rest[..end])?);
        rest = &rest[end + delimiter.len()..];
    }
    Some(fields)
}

/// `part` begins with the end of its boundary's line.
fn field(part: &[u8]) -> Option<(String, String)> {
    let (mut disposition, mut start) = (None, 0);
    for (index, line) in part.split_inclusive(|byte| *byte == b'\n').enumerate() {
        start += line.len();
        match line.trim_ascii().split_at_checked("content-disposition:".len()) {
            Some((name, value)) if name.eq_ignore_ascii_case(b"content-disposition:") => disposition = Some(value),
            None if index > 0 && line.trim_ascii().is_empty() => break,
            _ => {}
        }
    }
    let (disposition, content) = (to_text(disposition?), &part[start..]);
    let text = || to_text(content.strip_suffix(b"\r").unwrap_or(content));
    Some((parameter(&disposition, "name")?.into(), parameter(&disposition, "filename").map_or_else(text, Into::into)))
}

fn parameter<'a>(list: &'a str, wanted: &str) -> Option<&'a str> {
    let mut is_quoted = false;
    let entries = list.split(|character: char| {
        is_quoted ^= character == '"';
        character == ';' && !is_quoted
    });
    let mut pairs = entries.filter_map(|entry| entry.split_once('='));
    pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim().trim_matches('"'))
}
