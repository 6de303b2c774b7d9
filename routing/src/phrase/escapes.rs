//! JSON's escapes and a form's, in bytes that need be neither JSON nor a form.

use memchr::memchr;

/// The characters whose escapes could hide a phrase.
pub(super) struct Alphabet {
    ascii: u128,
    pub has_beyond_ascii: bool,
}

impl Alphabet {
    pub fn of(phrase: &str) -> Self {
        // An escape may stand for the start of another.
        let own = phrase.bytes().filter(u8::is_ascii).chain(*b"\\%").chain(phrase.contains(' ').then_some(b'+'));
        let ascii = own.fold(0, |set, byte| set | 1 << byte.to_ascii_lowercase() | 1 << byte.to_ascii_uppercase());
        Self { ascii, has_beyond_ascii: !phrase.is_ascii() }
    }

    fn may_have(&self, meaning: Meaning) -> bool {
        match meaning {
            Meaning::Byte(byte) if byte.is_ascii() => self.ascii >> byte & 1 == 1,
            _ => self.has_beyond_ascii,
        }
    }
}

#[derive(Clone, Copy)]
enum Meaning {
    Byte(u8),
    BeyondAscii(char),
}

#[derive(Clone, Copy)]
pub(super) enum Escaping {
    Json,
    Percent,
}

impl Escaping {
    /// Whether undoing the escapes could bring out a character of the alphabet.
    pub fn hides_any(self, text: &[u8], alphabet: &Alphabet) -> bool {
        self.escapes(text).any(|(_, meaning, _)| alphabet.may_have(meaning))
    }

    /// What is no escape stays.
    pub fn undo(self, text: &[u8]) -> Vec<u8> {
        let (mut plain, mut copied) = (Vec::with_capacity(text.len()), 0);
        for (start, meaning, end) in self.escapes(text) {
            plain.extend_from_slice(&text[copied..start]);
            match meaning {
                Meaning::Byte(byte) => plain.push(byte),
                Meaning::BeyondAscii(character) => plain.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
            copied = end;
        }
        plain.extend_from_slice(&text[copied..]);
        plain
    }

    /// Each escape's start, meaning and end.
    fn escapes(self, text: &[u8]) -> impl Iterator<Item = (usize, Meaning, usize)> {
        let (opener, read): (_, fn(&[u8]) -> _) = match self {
            Self::Json => (b'\\', json_escape),
            Self::Percent => (b'%', percent_escape),
        };
        let mut next = 0;
        std::iter::from_fn(move || {
            loop {
                let start = next + memchr(opener, &text[next..])?;
                next = start + 1;
                if let Some((meaning, length)) = read(&text[start..]) {
                    next = start + length;
                    return Some((start, meaning, next));
                }
            }
        })
    }
}

fn percent_escape(text: &[u8]) -> Option<(Meaning, usize)> {
    Some((Meaning::Byte(hexadecimal(text.get(1..3)?)? as u8), 3))
}

fn json_escape(text: &[u8]) -> Option<(Meaning, usize)> {
    let byte = match *text.get(1)? {
        b'u' => {
            let unit = |at: usize| hexadecimal(text.get(at..at + 6)?.strip_prefix(b"\\u")?);
            let character = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
            let meaning =
                if character.is_ascii() { Meaning::Byte(character as u8) } else { Meaning::BeyondAscii(character) };
            return Some((meaning, 6 * character.len_utf16()));
        }
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0c,
        _ => return None,
    };
    Some((Meaning::Byte(byte), 2))
}

fn hexadecimal(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |value, digit| Some(value << 4 | char::from(*digit).to_digit(16)? as u16))
}
