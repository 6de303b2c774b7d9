//! Text in Telegram's HTML. Telegram counts what is left once tags and entities have been read.

use http::Method;
use serde_json::{Value, json};

use super::flow::{Span, spans};
use super::{Destination, Request};
use crate::message::{Message, TEXT};
use crate::text::{Room, WORD_JOINER, entities, fit};

/// Telegram tells its errors apart only by their descriptions.
pub(super) const GONE: [&str; 3] = ["message to edit not found", "message can't be edited", "MESSAGE_ID_INVALID"];
pub(super) const BARRED: [&str; 5] =
    ["chat not found", "message thread not found", "upgraded to a supergroup", "TOPIC_CLOSED", "not enough rights"];

pub(super) fn request(destination: &Destination, message: &Message, replacing: Option<&str>) -> Request {
    let number = |id: &str| id.parse::<i64>().map_or_else(|_| Value::from(id), Value::from);
    let mut body = json!({
        "chat_id": destination.channel.as_deref().map(number),
        "text": html(message),
        "parse_mode": "HTML",
        "link_preview_options": {"is_disabled": true},
    });
    match (replacing, &destination.thread) {
        (Some(id), _) => body["message_id"] = number(id),
        (None, Some(topic)) => body["message_thread_id"] = number(topic),
        (None, None) => {}
    }
    let url = destination.below([if replacing.is_some() { "editMessageText" } else { "sendMessage" }]);
    Request { method: Method::POST, url, body }
}

fn html(message: &Message) -> String {
    let mut room = Room(TEXT);
    let mut html = message.warning.map(|warning| format!("{warning}\n")).unwrap_or_default();
    room.claim(&html);
    for Span { text, is_bold, link } in spans(message, room, defuse) {
        let mut text = fit(&text, usize::MAX, entities);
        if let Some(url) = link {
            text = format!("<a href=\"{}\">{text}</a>", fit(url, usize::MAX, entities));
        }
        html.push_str(&if is_bold { format!("<b>{text}</b>") } else { text });
    }
    html
}

/// Telegram finds mentions, commands, tags and `tg://` links in plain text, and a bot cannot turn that off.
fn defuse(before: &str, character: char, after: &str, out: &mut String) {
    let would_be_found = match character {
        '@' => true,
        ':' => after.starts_with('/'),
        '/' | '#' | '$' => {
            !before.ends_with(|last: char| last.is_alphanumeric() || last == '/')
                && after.starts_with(char::is_alphabetic)
        }
        _ => false,
    };
    out.extend([character].into_iter().chain(would_be_found.then_some(WORD_JOINER)));
}
