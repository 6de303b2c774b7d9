//! One embed. Discord counts the text as it is sent, backslashes and links included.

use http::Method;
use serde_json::{Value, json};

use super::{Destination, Request};
use crate::message::{Line, Link, Message, NAME, TEXT, VALUE};
use crate::text::{Room, verbatim};

pub(super) const UNKNOWN_MESSAGE: u32 = 10_008;
/// All of an embed's texts together.
const EMBED: usize = 6000;

pub(super) fn request(destination: &Destination, message: &Message, replacing: Option<&str>) -> Request {
    let thread = destination.thread.as_deref();
    let url = match (destination.channel.as_deref(), replacing) {
        // To a bot, a thread is a channel.
        (Some(channel), _) => {
            destination.below(["channels", thread.unwrap_or(channel), "messages"].into_iter().chain(replacing))
        }
        (None, _) => {
            let mut url = destination.below(replacing.into_iter().flat_map(|id| ["messages", id]));
            let in_url = destination.url.query_pairs().find(|(name, _)| name == "thread_id").map(|(_, id)| id);
            // Without `wait`, Discord neither names the message nor says that it was dropped.
            let pairs = [("wait", replacing.is_none().then_some("true")), ("thread_id", thread.or(in_url.as_deref()))];
            url.set_query(None);
            for (name, value) in pairs.into_iter().filter_map(|(name, value)| Some((name, value?))) {
                url.query_pairs_mut().append_pair(name, value);
            }
            url
        }
    };
    let mut body = json!({"embeds": [embed(message)], "allowed_mentions": {"parse": []}});
    if let Some(warning) = message.warning {
        body["content"] = warning.into();
    }
    Request { method: if replacing.is_some() { Method::PATCH } else { Method::POST }, url, body }
}

fn embed(message: &Message) -> Value {
    let mut room = Room(EMBED);
    let mut embed = json!({"title": room.take(&message.title, NAME, escape), "color": message.color});
    set_link(&mut embed, "url", &message.link);
    // Discord reads no markup in an author's name or a footer, and would show the backslashes.
    if let Some(author) = &message.author {
        embed["author"] = json!({"name": room.take(&author.name, NAME, verbatim)});
        set_link(&mut embed["author"], "url", &author.link);
        set_link(&mut embed["author"], "icon_url", &author.icon);
    }
    if !message.footer.is_empty() {
        embed["footer"] = json!({"text": room.take(&message.footer, NAME, verbatim)});
    }
    let fields: Vec<_> = room.keeping(message.share_of_lines(room.0), |room| {
        let fitted = message.fields.iter().map_while(|field| {
            let (name, value) = (room.take(&field.name, NAME, escape), room.take(&field.value, VALUE, escape));
            (!value.is_empty()).then(|| json!({"name": name, "value": value, "inline": field.is_inline}))
        });
        fitted.collect()
    });
    if !fields.is_empty() {
        embed["fields"] = fields.into();
    }
    if !message.lines.is_empty() {
        embed["description"] = description(&message.lines, Room(room.0.min(TEXT))).into();
    }
    embed
}

fn description(lines: &[Line], mut room: Room) -> String {
    let mut out = String::new();
    for line in lines {
        if !out.is_empty() && room.claim("\n") {
            out.push('\n');
        }
        let label = room.take(&line.label, NAME, escape);
        match usable(&line.link).filter(|url| !label.is_empty() && room.claim(&format!("[]({url})"))) {
            Some(url) => out.push_str(&format!("[{label}]({url})")),
            None => out.push_str(&label),
        }
        if !label.is_empty() && room.claim(" ") {
            out.push(' ');
        }
        out.push_str(&room.take(&line.text, TEXT, escape));
    }
    out
}

/// Discord refuses a whole message for a link to a host such as `gitea`.
fn usable(link: &Option<Link>) -> Option<&str> {
    link.as_ref().filter(|link| link.has_dotted_host).map(|link| &*link.url)
}

fn set_link(object: &mut Value, key: &str, link: &Option<Link>) {
    if let Some(url) = usable(link) {
        object[key] = url.into();
    }
}

/// No more than is needed, since notifications show the backslashes.
fn escape(before: &str, character: char, after: &str, out: &mut String) {
    let begins_line = |before: &str| before.trim_end_matches(' ').chars().next_back().is_none_or(|last| last == '\n');
    let is_markup = match character {
        '\\' | '*' | '_' | '~' | '`' | '|' | '<' | '[' | ']' | '@' => true,
        '#' | '-' | '+' | '>' => begins_line(before),
        '.' => begins_line(before.trim_end_matches(|digit: char| digit.is_ascii_digit())),
        // Emoji and bare links.
        ':' => after.starts_with(|next: char| !next.is_whitespace()),
        _ => false,
    };
    out.extend(is_markup.then_some('\\').into_iter().chain([character]));
}
