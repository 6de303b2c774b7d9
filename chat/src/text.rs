//! Cleaning text, and cutting it to fit.

const ELLIPSIS: char = '…';
/// Invisible, and ends whatever a platform would have recognised there.
pub(crate) const WORD_JOINER: char = '\u{2060}';

/// Writes one character, given the text before and after it.
pub(crate) type Escape = fn(&str, char, &str, &mut String);

pub(crate) fn verbatim(_: &str, character: char, _: &str, out: &mut String) {
    out.push(character);
}

/// For the three characters that HTML and Slack reserve.
pub(crate) fn entities(_: &str, character: char, _: &str, out: &mut String) {
    match character {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        _ => out.push(character),
    }
}

/// In UTF-16 units, which are never fewer than what any platform means by characters.
pub(crate) fn length(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

/// At most `most` characters, without those that control a display or reverse its direction.
pub(crate) fn paragraphs(text: &str, most: usize) -> String {
    let is_shown = |character: &char| {
        !character.is_control() && !matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    let mut characters = text.trim().chars();
    let kept = characters.by_ref().take(most).filter_map(|character| match character {
        '\n' | '\u{2028}' | '\u{2029}' => Some('\n'),
        '\t' => Some(' '),
        _ => Some(character).filter(is_shown),
    });
    let mut kept = kept.collect::<String>().trim().to_owned();
    kept.extend(characters.next().map(|_| ELLIPSIS));
    kept
}

pub(crate) fn line(text: &str, most: usize) -> String {
    paragraphs(text, most).replace('\n', " ")
}

/// Escapes as much as fits in `room`. A cut falls between whole escapes, and is marked.
pub(crate) fn fit(text: &str, room: usize, escape: Escape) -> String {
    let (mut out, mut used, mut cut) = (String::new(), 0, 0);
    for (at, character) in text.char_indices() {
        let start = out.len();
        escape(&text[..at], character, &text[at + character.len_utf8()..], &mut out);
        used += length(&out[start..]);
        if used > room {
            out.truncate(cut);
            out.extend((room > 0).then_some(ELLIPSIS));
            break;
        }
        if used < room {
            cut = out.len();
        }
    }
    out
}

/// What is left of a limit that several texts share.
pub(crate) struct Room(pub usize);

impl Room {
    pub fn take(&mut self, text: &str, most: usize, escape: Escape) -> String {
        let taken = fit(text, most.min(self.0), escape);
        self.0 -= length(&taken);
        taken
    }

    /// Takes room for our own text, all of it or none.
    pub fn claim(&mut self, text: &str) -> bool {
        self.0.checked_sub(length(text)).map(|left| self.0 = left).is_some()
    }

    /// Runs `work` with `kept` units out of its reach.
    pub fn keeping<T>(&mut self, kept: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let kept = kept.min(self.0);
        self.0 -= kept;
        let outcome = work(self);
        self.0 += kept;
        outcome
    }
}
