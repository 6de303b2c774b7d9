//! A phrase as base64 would write it, so that no text has to be decoded to be searched.

/// A shorter phrase would be found by chance, in text that is no base64.
const SHORTEST_PHRASE_BYTES: usize = 8;
/// The last two digits each have a second form, for URLs.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const CASE_BIT: u8 = 0x20;
/// Mail breaks its lines between groups of four digits, and JSON escapes the breaks.
const LINE_BREAK: &str = r"(?:\r?\n|(?:\\r)?\\n)?";

/// A regular expression for the phrase at each of the three places that it can have in a group of bytes. ASCII letters
/// match in either case.
pub(super) fn pattern(phrase: &str) -> Option<String> {
    (phrase.len() >= SHORTEST_PHRASE_BYTES).then(|| [0, 1, 2].map(|offset| at_offset(phrase, offset)).join("|"))
}

fn at_offset(phrase: &str, offset: usize) -> String {
    // Each byte, and which of its bits are certain.
    let own = phrase.bytes().map(|byte| (byte, if byte.is_ascii_alphabetic() { !CASE_BIT } else { u8::MAX }));
    let bytes: Vec<_> = std::iter::repeat_n((0, 0), offset).chain(own).collect();
    bytes.chunks(3).map(group).collect::<Vec<_>>().join(LINE_BREAK)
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
