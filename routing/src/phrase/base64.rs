//! A phrase as base64 would write it, so that no text has to be decoded to be searched.

use regex_automata::meta::Regex;

use crate::RuleError;

/// A shorter phrase would be found by chance, in text that is no base64.
const SHORTEST_PHRASE_BYTES: usize = 8;
/// The last two digits each have a second form, for URLs.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const CASE_BIT: u8 = 0x20;
/// Mail breaks its lines between groups of four digits, and JSON escapes the breaks.
const LINE_BREAK: &str = r"(?:\r?\n|(?:\\r)?\\n)?";

/// The phrase at each of the three places that it can have in a group of bytes. ASCII letters match in either case.
pub(super) struct InBase64 {
    /// One whole group for each place. These few literals are searched for several times as fast as `whole` is.
    trace: Regex,
    whole: Regex,
}

impl InBase64 {
    pub fn new(phrase: &str) -> Result<Option<Self>, RuleError> {
        if phrase.len() < SHORTEST_PHRASE_BYTES {
            return Ok(None);
        }
        let places = [0, 1, 2].map(|offset| groups(phrase, offset));
        let any_of = |patterns: [String; 3]| Regex::new(&patterns.join("|")).map_err(RuleError::new);
        // Only the first and the last group can be partly another text's.
        let trace = any_of(places.each_ref().map(|groups| groups[1].clone()))?;
        Ok(Some(Self { trace, whole: any_of(places.map(|groups| groups.join(LINE_BREAK)))? }))
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.trace.is_match(text) && self.whole.is_match(text)
    }
}

fn groups(phrase: &str, offset: usize) -> Vec<String> {
    // Each byte, and which of its bits are certain.
    let own = phrase.bytes().map(|byte| (byte, if byte.is_ascii_alphabetic() { !CASE_BIT } else { u8::MAX }));
    let bytes: Vec<_> = std::iter::repeat_n((0, 0), offset).chain(own).collect();
    bytes.chunks(3).map(group).collect()
}

fn group(bytes: &[(u8, u8)]) -> String {
    let (bits, certain) = bytes.iter().zip([16, 8, 0]).fold((0, 0), |(bits, certain), ((byte, mask), shift)| {
        (bits | usize::from(*byte) << shift, certain | usize::from(*mask) << shift)
    });
    let digits = [18, 12, 6, 0].map(|shift| (bits >> shift & 63, certain >> shift & 63));
    digits.into_iter().filter(|(_, certain)| *certain != 0).map(|(bits, certain)| class(bits, certain)).collect()
}

fn class(bits: usize, certain: usize) -> String {
    let digits = DIGITS.iter().enumerate().filter(|(value, _)| (value ^ bits) & certain == 0);
    let digits: String = digits.map(|(_, digit)| char::from(*digit)).collect();
    format!("[{}]", digits.replace('+', r"+\-").replace('/', "/_"))
}
