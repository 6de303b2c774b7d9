//! From a body's bytes to overlapping windows of its text.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use super::{OVERLAP_BYTES, WINDOW_BYTES};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// How gzip, zstd, zip, xz, bzip2, LZ4 and Snappy begin. Senders do not always declare them.
const PACKED: [&[u8]; 7] =
    [GZIP_MAGIC, b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\xfd7zXZ\0", b"BZh", b"\x04\x22\x4d\x18", b"\xff\x06\0\0sNaPpY"];
/// At the start of a JSON string.
const GZIP_IN_BASE64: &[u8] = b"\"H4sI";

/// The phrase is not in what could be read of a body, and may be in the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its content encoding cannot be undone")]
pub struct Undecodable;

/// Whether `finds` holds for some window of the body's text.
pub(super) fn any_window(
    body: &[u8],
    content_encoding: Option<&str>,
    max_inflated: u64,
    mut finds: impl FnMut(&[u8]) -> bool,
) -> Result<bool, Undecodable> {
    // Some senders put a charset there.
    let is_coding = |name: &&str| !["", "identity"].contains(name) && Encoding::for_label(name.as_bytes()).is_none();
    let declared = content_encoding.unwrap_or_default().to_ascii_lowercase();
    let codings: Vec<_> = declared.split(',').map(str::trim).filter(is_coding).collect();
    let (mut is_first, mut is_hidden) = (true, !matches!(codings[..], [] | ["gzip" | "x-gzip" | "deflate"]));
    let found = any_unpacked(body, codings.first().copied(), max_inflated, &mut |window: &[u8]| {
        is_hidden |= std::mem::take(&mut is_first) && PACKED.iter().any(|magic| window.starts_with(magic));
        is_hidden |= memchr::memmem::find(window, GZIP_IN_BASE64).is_some();
        finds(window)
    })?;
    if is_hidden && !found { Err(Undecodable) } else { Ok(found) }
}

fn any_unpacked(
    body: &[u8],
    coding: Option<&str>,
    max_inflated: u64,
    finds: &mut impl FnMut(&[u8]) -> bool,
) -> Result<bool, Undecodable> {
    if body.starts_with(GZIP_MAGIC) {
        return any_inflated(MultiGzDecoder::new(body), max_inflated, finds);
    }
    let is_zlib = matches!(body, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]);
    if is_zlib || coding == Some("deflate") {
        // Senders disagree on whether `deflate` has the zlib wrapper.
        let inflated = any_inflated(ZlibDecoder::new(body), max_inflated, finds)
            .or_else(|_| any_inflated(DeflateDecoder::new(body), max_inflated, finds));
        if inflated.is_ok() {
            return inflated;
        }
    }
    let starts = (0..body.len().saturating_sub(OVERLAP_BYTES).max(1)).step_by(WINDOW_BYTES - OVERLAP_BYTES);
    let found = starts.into_iter().any(|start| finds(&body[start..body.len().min(start + WINDOW_BYTES)]));
    // A body that is text was not deflated, whatever its header says.
    let is_plain = || (coding.is_none() && !is_zlib) || str::from_utf8(body).is_ok();
    if found || is_plain() { Ok(found) } else { Err(Undecodable) }
}

fn any_inflated(decoder: impl Read, limit: u64, finds: &mut impl FnMut(&[u8]) -> bool) -> Result<bool, Undecodable> {
    let (mut decoder, mut window) = (decoder.take(limit + 1), Vec::new());
    loop {
        let room = WINDOW_BYTES - window.len();
        let read = decoder.by_ref().take(room as u64).read_to_end(&mut window);
        if finds(&window) {
            return Ok(true);
        }
        match read {
            Ok(count) if count == room => drop(window.drain(..WINDOW_BYTES - OVERLAP_BYTES)),
            Ok(_) if decoder.limit() > 0 => return Ok(false),
            _ => return Err(Undecodable),
        }
    }
}

/// What the text is in wherever it is not UTF-8.
pub(super) fn charset(start: &[u8], content_type: Option<&str>) -> &'static Encoding {
    let declared = || {
        let parameters = content_type?.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, label) = parameters.into_iter().find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Encoding::for_label_no_replacement(label.trim().trim_matches('"').as_bytes())
    };
    match start {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => UTF_16BE,
        _ => declared().filter(|charset| *charset != UTF_8).unwrap_or(WINDOWS_1252),
    }
}
