//! The message that a sender lays out itself.

use hookledger_routing::Content;

use crate::message::*;
use crate::text::line;

const UNTITLED: &str = "Custom message";
const COLORS: [(&str, u32); 8] = [
    ("red", RED),
    ("green", GREEN),
    ("yellow", YELLOW),
    ("blue", BLUE),
    ("purple", PURPLE),
    ("orange", ORANGE),
    ("cyan", CYAN),
    ("gray", GRAY),
];

pub(crate) fn message(content: &Content) -> Message {
    let at = |path: &str| content.at(path);
    let name = |path| at(path).map(|text| line(text, NAME)).filter(|text| !text.is_empty());
    let (repository, title) = (name("repo"), name("title"));
    let color = at("color").and_then(color).unwrap_or(GRAY);
    let mut message = Message::new(Form::Custom, repository.as_deref(), title.as_deref().unwrap_or(UNTITLED), color);
    message.link = at("url").and_then(Link::new);
    message.author = Author::new(at("author.name"), at("author.url"), at("author.iconUrl"));
    message.footer = name("footer").or(repository).unwrap_or_default();
    message.add_text(at("description").unwrap_or_default(), TEXT);
    for index in 0..content.count("fields").min(FIELDS) {
        let [name, value, inline] = ["name", "value", "inline"].map(|key| at(&format!("fields.{index}.{key}")));
        message.add_field(name, value, inline == Some("true"));
    }
    message
}

fn color(text: &str) -> Option<u32> {
    match text.strip_prefix('#') {
        Some(digits) => u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 6),
        None => COLORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, color)| *color),
    }
}
