//! Reads requests back as each platform's documentation says that it does, with none of the crate's own constants.

use hookledger_chat::{Destination, Message, Platform};
use hookledger_routing::{Content, Facts};
use hookledger_schemas::event::TrustMode;
use serde_json::Value;

pub const PLATFORMS: [Platform; 3] = [Platform::Discord, Platform::Slack, Platform::Telegram];
pub const FORGE_EVENTS: &str = "push pull_request pull_request_review pull_request_review_comment issues issue_comment \
    workflow_run workflow_job status deployment deployment_status check_run check_suite ping release create delete star \
    fork commit_comment member label milestone discussion discussion_comment repository code_scanning_alert \
    dependabot_alert";

pub fn read<T>(provider: &str, event: &str, body: &Value, work: impl FnOnce(&Facts, &Content) -> T) -> T {
    let facts = Facts { id: "the-id", source: "forge", provider, event: Some(event), action: body["action"].as_str() };
    work(&facts, &Content::new(provider, Some(event), &[], body.to_string().as_bytes()))
}

pub fn message(provider: &str, event: &str, body: &Value) -> Message {
    read(provider, event, body, |facts, content| Message::of(facts, content, TrustMode::Signed))
}

pub fn destination(platform: Platform, url: &str, channel: Option<&str>, thread: Option<&str>) -> Destination {
    Destination {
        platform,
        url: url.parse().unwrap(),
        channel: channel.map(Into::into),
        thread: thread.map(Into::into),
    }
}

pub fn body(platform: Platform, message: &Message) -> Value {
    destination(platform, "https://chat.test/hook", None, None).request(message, None).body
}

pub fn embed(message: &Message) -> Value {
    body(Platform::Discord, message)["embeds"][0].take()
}

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// The text that a reader sees. Panics if the platform would refuse the message, or find a mention or stray markup in it.
pub fn shown(platform: Platform, message: &Message) -> String {
    let body = body(platform, message);
    let text = match platform {
        Platform::Discord => discord(&body),
        Platform::Slack => slack(&body),
        Platform::Telegram => telegram(body["text"].as_str().unwrap()),
    };
    let can_ping = text.split('@').skip(1).any(|rest| !rest.starts_with('\u{2060}'));
    assert!(platform == Platform::Discord || !can_ping, "{text}");
    text.replace('\u{2060}', "")
}

fn check_link(url: &str) {
    assert!(url.starts_with("https://") || url.starts_with("http://"), "{url}");
    assert!(url.len() <= 2048 && !url.contains([' ', '"', '<', '>', '(', ')', '|', '\\', '\n']), "{url}");
}

fn discord(body: &Value) -> String {
    assert_eq!(body["allowed_mentions"], serde_json::json!({"parse": []}));
    let embed = &body["embeds"][0];
    let fields = embed["fields"].as_array().map_or(&[][..], |fields| fields);
    assert!(fields.len() <= 25);
    let mut texts = vec![(&embed["title"], 256, true), (&embed["description"], 4096, true)];
    texts.extend(fields.iter().flat_map(|field| [(&field["name"], 256, true), (&field["value"], 1024, true)]));
    texts.extend([(&embed["author"]["name"], 256, false), (&embed["footer"]["text"], 2048, false)]);
    let (mut total, mut shown) = (0, body["content"].as_str().unwrap_or_default().to_owned());
    for (text, most, is_markdown) in texts.into_iter().filter(|(text, ..)| !text.is_null()) {
        let text = text.as_str().unwrap();
        assert!(!text.trim().is_empty() && units(text) <= most, "{text}");
        total += units(text);
        shown = shown + "\n" + &if is_markdown { markdown(text) } else { text.into() };
    }
    assert!(total <= 6000, "{total}");
    let links = [&embed["url"], &embed["author"]["url"], &embed["author"]["icon_url"]];
    links.into_iter().filter_map(Value::as_str).for_each(check_link);
    shown
}

/// Allows escapes, and a link at the start of a line.
fn markdown(text: &str) -> String {
    let mut shown = Vec::new();
    for line in text.split('\n') {
        assert!(!line.trim_start_matches(' ').starts_with(['#', '-', '+', '>']), "{line}");
        let mut plain = String::new();
        let line = match line.strip_prefix('[').map(|rest| rest.split_once("](https://").unwrap()) {
            Some((label, rest)) => {
                let (url, rest) = rest.split_once(')').unwrap();
                check_link(&format!("https://{url}"));
                format!("{label}{rest}")
            }
            None => line.to_owned(),
        };
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            assert!(!"*_~`|<[]@".contains(character), "{line}");
            assert!(character != ':' || !characters.as_str().starts_with("//"), "{line}");
            let escaped = || characters.next().filter(char::is_ascii_punctuation).expect("a whole escape");
            plain.push((character == '\\').then(escaped).unwrap_or(character));
        }
        shown.push(plain);
    }
    shown.join("\n")
}

fn slack(body: &Value) -> String {
    let attachment = &body["attachments"][0];
    without_entities(attachment["fallback"].as_str().unwrap());
    let mut shown = String::new();
    for element in attachment["blocks"][0]["elements"][0]["elements"].as_array().unwrap() {
        element["url"].as_str().inspect(|url| check_link(url));
        assert_ne!(element["text"], "");
        shown += element["text"].as_str().unwrap();
    }
    assert!(units(&shown) <= 3000 && !shown.contains("<!"), "{shown}");
    format!("{}\n{shown}", body["text"].as_str().unwrap_or_default())
}

fn telegram(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut shown, mut open, mut entities) = (without_entities(pieces.next().unwrap()), Vec::new(), 0);
    for (tag, text) in pieces.map(|piece| piece.split_once('>').unwrap()) {
        match (tag.strip_prefix('/'), tag.strip_prefix("a href=\"")) {
            (Some(name), _) => assert_eq!(open.pop(), Some(name)),
            (None, Some(url)) => check_link(&without_entities(url.strip_suffix('"').unwrap())),
            (None, None) => assert_eq!(tag, "b"),
        }
        if !tag.starts_with('/') {
            open.push(&tag[..1]);
            entities += 1;
        }
        shown += &without_entities(text);
    }
    assert!(open.is_empty() && entities <= 100 && (1..=4096).contains(&units(&shown)), "{html}");
    assert!(!shown.contains("://"), "{shown}");
    shown
}

fn without_entities(text: &str) -> String {
    let is_whole = |rest: &str| ["amp;", "lt;", "gt;"].iter().any(|name| rest.starts_with(name));
    assert!(!text.contains(['<', '>']) && text.split('&').skip(1).all(is_whole), "{text}");
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
