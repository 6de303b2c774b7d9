//! Finding text in a request, however its sender wrote it down.

mod base64;
mod escapes;
mod unpacking;

use encoding_rs::{Encoding, WINDOWS_1252};
use escapes::{Alphabet, Escaping};
use regex_automata::meta::Regex;
pub use unpacking::Undecodable;

use self::base64::InBase64;
use crate::RuleError;

/// Escapes inside escapes, as in JSON inside a JSON string inside a form field, are undone this deep.
const ESCAPE_LAYERS: u8 = 4;
/// A long text is searched a window at a time, so that what is decoded from it stays small.
const WINDOW_BYTES: usize = 1 << 20;
/// Room for the longest phrase with each of its characters escaped several times over.
const OVERLAP_BYTES: usize = 64 << 10;

/// Text to look for in payloads, in any letter case. Unlike in a `keyword`, no character of it is special.
pub struct Phrase {
    pattern: Regex,
    /// Apart from `pattern`, which is much quicker alone.
    in_base64: Option<InBase64>,
    alphabet: Alphabet,
}

/// Looks for a phrase in one text after another, and counts the work.
pub struct Scanner<'a> {
    phrase: &'a Phrase,
    /// Every pass over every text, once inflated.
    pub bytes: u64,
}

impl Phrase {
    pub fn new(text: &str) -> Result<Phrase, RuleError> {
        // Forms and URLs write a space as a plus.
        let pattern = format!("(?i){}", regex_syntax::escape(text).replace(' ', "[ +]"));
        let pattern = Regex::new(&pattern).map_err(RuleError::new)?;
        Ok(Phrase { pattern, in_base64: InBase64::new(text)?, alphabet: Alphabet::of(text) })
    }

    pub fn scanner(&self) -> Scanner<'_> {
        Scanner { phrase: self, bytes: 0 }
    }
}

impl Scanner<'_> {
    /// For a short text with no declared charset, such as a header or a query.
    pub fn finds(&mut self, text: &[u8]) -> bool {
        self.finds_under(text, WINDOWS_1252, ESCAPE_LAYERS)
    }

    /// For a body as it arrived. It is inflated no further than `max_inflated`.
    pub fn finds_in_body(
        &mut self,
        body: &[u8],
        content_type: Option<&str>,
        content_encoding: Option<&str>,
        max_inflated: u64,
    ) -> Result<bool, Undecodable> {
        let mut charset = None;
        unpacking::any_window(body, content_encoding, max_inflated, |window| {
            let charset = *charset.get_or_insert_with(|| unpacking::charset(window, content_type));
            // The label may be wrong, so the bytes as they are count too.
            self.finds_under(window, charset, ESCAPE_LAYERS)
                || (!charset.is_ascii_compatible() && self.finds_once_decoded(window, charset, ESCAPE_LAYERS))
        })
    }

    /// Each way of decoding is tried by itself, since a text that looks like an escape may be meant as it is.
    fn finds_under(&mut self, text: &[u8], charset: &'static Encoding, layers: u8) -> bool {
        let Phrase { pattern, in_base64, alphabet } = self.phrase;
        self.bytes += text.len() as u64;
        if pattern.is_match(text) || in_base64.as_ref().is_some_and(|encoded| encoded.is_in(text)) {
            return true;
        }
        let is_in_charset = alphabet.has_beyond_ascii && charset.is_ascii_compatible() && str::from_utf8(text).is_err();
        (is_in_charset && self.finds_once_decoded(text, charset, layers))
            || (layers > 0
                && [Escaping::Json, Escaping::Percent].into_iter().any(|escaping| {
                    escaping.hides_any(text, alphabet) && self.finds_under(&escaping.undo(text), charset, layers - 1)
                }))
    }

    fn finds_once_decoded(&mut self, text: &[u8], charset: &'static Encoding, layers: u8) -> bool {
        self.finds_under(charset.decode_without_bom_handling(text).0.as_bytes(), charset, layers)
    }
}
