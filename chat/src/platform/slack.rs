//! One rich text block. Unlike `mrkdwn`, which has no escape for `*`, `_` or `~`, its texts are shown as they are.

use serde_json::{Value, json};

use super::flow::{Span, spans};
use crate::message::{Message, NAME};
use crate::text::{Room, WORD_JOINER, entities, fit};

/// The status of `channel_is_archived`.
pub(super) const ARCHIVED: u16 = 410;
/// The limit of a section's text. Slack states none for rich text.
const BLOCK: usize = 3000;

pub(super) fn body(message: &Message) -> Value {
    let elements: Vec<_> = spans(message, Room(BLOCK), defuse).into_iter().map(element).collect();
    let attachment = json!({
        "color": format!("#{:06x}", message.color),
        "fallback": fit(&fit(&message.title, NAME, defuse), NAME, entities),
        "blocks": [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}],
    });
    let mut body = json!({"attachments": [attachment], "unfurl_links": false, "unfurl_media": false});
    if let Some(warning) = message.warning {
        body["text"] = warning.into();
    }
    body
}

fn element(Span { text, is_bold, link }: Span) -> Value {
    let mut element = match link {
        Some(url) => json!({"type": "link", "url": url, "text": text}),
        None => json!({"type": "text", "text": text}),
    };
    if is_bold {
        element["style"] = json!({"bold": true});
    }
    element
}

/// Slack also makes notifications of this text, and there `@here` or `<!here>` must not be found either.
fn defuse(_: &str, character: char, after: &str, out: &mut String) {
    out.push(character);
    if character == '@' || (character == '<' && after.starts_with(['!', '@', '#'])) {
        out.push(WORD_JOINER);
    }
}
