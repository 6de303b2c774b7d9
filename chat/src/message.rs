//! The neutral message. Its texts are cleaned and bounded as they go in, however large the payload is.

use hookledger_schemas::event::TrustMode;
use url::Url;

use crate::text::{length, line, paragraphs};

/// Each is the most that any platform shows.
pub(crate) const NAME: usize = 256;
pub(crate) const TEXT: usize = 4096;
pub(crate) const VALUE: usize = 1024;
pub(crate) const FIELDS: usize = 25;
/// A longer link is left out, since half of one is of no use.
pub const LINK_BYTES: usize = 1024;

pub(crate) const RED: u32 = 0xda_36_33;
pub(crate) const GREEN: u32 = 0x2e_a0_43;
pub(crate) const YELLOW: u32 = 0xd2_99_22;
pub(crate) const BLUE: u32 = 0x2f_81_f7;
pub(crate) const PURPLE: u32 = 0x89_57_e5;
pub(crate) const ORANGE: u32 = 0xdb_6d_28;
pub(crate) const CYAN: u32 = 0x39_c5_cf;
pub(crate) const GRAY: u32 = 0x8b_94_9e;

/// Which formatter made a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Forge,
    Custom,
    Generic,
    Notice,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub form: Form,
    /// Our own words, which no sender's text can crowd out.
    pub(crate) warning: Option<&'static str>,
    pub(crate) title: String,
    pub(crate) link: Option<Link>,
    pub(crate) color: u32,
    pub(crate) author: Option<Author>,
    pub(crate) lines: Vec<Line>,
    pub(crate) fields: Vec<Field>,
    pub(crate) footer: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Author {
    pub name: String,
    pub link: Option<Link>,
    pub icon: Option<Link>,
}

#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// Goes before the text, and carries the link.
    pub label: String,
    pub link: Option<Link>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub value: String,
    pub is_inline: bool,
}

/// An http or https URL with no character that could end a link in any platform's markup.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub url: String,
    pub has_dotted_host: bool,
}

impl Link {
    pub fn new(text: &str) -> Option<Self> {
        let parsed = Url::parse(Some(text).filter(|text| text.len() <= LINK_BYTES)?).ok()?;
        let host = parsed.host_str()?;
        let is_plain = matches!(parsed.scheme(), "http" | "https")
            && (parsed.username(), parsed.password()) == ("", None)
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
        let mut url = parsed[..url::Position::BeforePath].to_owned();
        for byte in parsed[url::Position::BeforePath..].bytes() {
            match byte.is_ascii_alphanumeric() || b"-._~:/?#@!$&+,;=%".contains(&byte) {
                true => url.push(byte.into()),
                false => url.push_str(&format!("%{byte:02X}")),
            }
        }
        (is_plain && url.len() <= LINK_BYTES).then(|| Self { url, has_dotted_host: host.contains('.') })
    }
}

impl Author {
    pub fn new(name: Option<&str>, link: Option<&str>, icon: Option<&str>) -> Option<Self> {
        let name = Some(line(name?, NAME)).filter(|name| !name.is_empty())?;
        Some(Self { name, link: link.and_then(Link::new), icon: icon.and_then(Link::new) })
    }
}

impl Message {
    pub(crate) fn new(form: Form, repository: Option<&str>, title: &str, color: u32) -> Self {
        let title = match repository {
            Some(repository) => format!("{}: {}", line(repository, NAME / 2), line(title, NAME)),
            None => line(title, NAME),
        };
        let (lines, fields, footer) = Default::default();
        Self { form, warning: None, title, link: None, color, author: None, lines, fields, footer }
    }

    pub(crate) fn add_text(&mut self, text: &str, most: usize) {
        let text = paragraphs(text, most);
        self.lines.extend((!text.is_empty()).then(|| Line { label: String::new(), link: None, text }));
    }

    pub(crate) fn add_field(&mut self, name: Option<&str>, value: Option<&str>, is_inline: bool) {
        let (name, value) = (line(name.unwrap_or_default(), NAME), paragraphs(value.unwrap_or_default(), VALUE));
        if !name.is_empty() || !value.is_empty() {
            // Discord refuses a field with an empty side.
            let [name, value] = [name, value].map(|side| if side.is_empty() { "–".into() } else { side });
            self.fields.push(Field { name, value, is_inline });
        }
    }

    pub(crate) fn trusted_as(self, trust: TrustMode) -> Self {
        let warning = match trust {
            TrustMode::Signed => None,
            TrustMode::Token => {
                Some("⚠ Not signed (token): the sender showed a token, and the content is not verified")
            }
            TrustMode::Open => Some("⚠ Not signed (open): anyone could have sent this"),
            TrustMode::Queue => Some("⚠ Not signed (queue): read from a broker, and the content is not verified"),
        };
        Self { warning, ..self }
    }

    /// How much of `room` the fields must leave for the lines.
    pub(crate) fn share_of_lines(&self, room: usize) -> usize {
        self.lines.iter().map(|line| length(&line.label) + length(&line.text) + 2).sum::<usize>().min(room / 2)
    }
}
