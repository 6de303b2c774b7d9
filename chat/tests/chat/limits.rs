use hookledger_chat::{LINK_BYTES, Message, NOTICE_LINES, Platform};
use hookledger_schemas::event::Event;
use serde_json::{Value, json};

use crate::support::*;

const MARKUP: &str =
    "@everyone <@1> <!here> <b>x</b> &amp; *a* _b_ ~c~ `d` ||e|| [f](https://g.test) tg://h :i: \\ @bob";

fn everywhere(text: &str, link: &str) -> [Message; 2] {
    let fields = vec![json!({"name": text, "value": text}); 30];
    let custom = json!({
        "title": text, "description": text, "repo": text, "footer": text, "fields": fields, "url": link,
        "author": {"name": text, "url": link, "iconUrl": link},
    });
    let commits = vec![json!({"id": text, "message": text, "url": link, "author": {"name": text}}); 9];
    let push = json!({
        "ref": text, "compare": link, "commits": commits, "repository": {"full_name": text, "html_url": link},
        "sender": {"login": text, "html_url": link, "avatar_url": link},
    });
    [message("custom", "custom", &custom), message("github", "push", &push)]
}

#[test]
fn any_text_of_any_length_fits_and_stays_text() {
    let long_link = format!("https://a.test/?{}", "&".repeat(1000));
    for piece in ["a", "*", "&", "@", "😀", "é\\", "<!", "\n# x", "\n  - 1. >", MARKUP] {
        for count in [1, 85, 127, 128, 255, 256, 257, 511, 1024, 4097] {
            let text: String = piece.repeat(count).chars().take(5000).collect();
            for message in everywhere(&text, if count % 2 == 0 { &long_link } else { "https://a.test/(x)|\"<y>" }) {
                PLATFORMS.iter().for_each(|platform| drop(shown(*platform, &message)));
            }
        }
    }
}

#[test]
fn a_reader_sees_what_the_sender_wrote() {
    let text = format!("# {MARKUP}\n- one\n1. two\n> three");
    let message = message("custom", "custom", &json!({"title": MARKUP, "description": text}));
    for platform in PLATFORMS {
        assert_eq!(shown(platform, &message).trim(), format!("{MARKUP}\n{text}"), "{platform:?}");
    }
}

#[test]
fn text_is_cut_only_past_the_limit_as_the_platform_counts() {
    // The title and the line break take two units of Slack's and Telegram's.
    for (platform, piece, most) in [
        (Platform::Discord, "a", 4096),
        (Platform::Discord, "*", 2048),
        (Platform::Slack, "&", 2998),
        (Platform::Telegram, "&", 4094),
        (Platform::Telegram, "😀", 2047),
    ] {
        for count in [most, most + 1] {
            let body = json!({"title": "t", "description": piece.repeat(count)});
            assert_eq!(
                shown(platform, &message("custom", "custom", &body)).ends_with('…'),
                count > most,
                "{platform:?}"
            );
        }
    }
}

#[test]
fn only_whole_web_links_are_kept() {
    let link = |url: &str| embed(&message("custom", "custom", &json!({"url": url})))["url"].take();
    let longest = format!("{:a<LINK_BYTES$}", "https://a.test/");
    assert_eq!(link(&longest), longest.as_str());
    assert_eq!(link("HTTPS://A.test/a (b)"), "https://a.test/a%20%28b%29");
    let others = [
        "javascript:alert(1)",
        "tg://user?id=1",
        "//a.test",
        "https://a.test@b.test",
        "https://a).test",
        "http://gitea",
    ];
    for url in others.into_iter().chain([&*(longest.clone() + "a")]) {
        assert_eq!(link(url), Value::Null, "{url}");
    }
}

#[test]
fn a_payload_of_25_megabytes_makes_a_small_message() {
    let texts = json!({"title": "Large", "description": "x".repeat(25_000_000)});
    let lists = json!({"ref": "Large", "commits": vec![0; 300_000]});
    for message in [message("custom", "custom", &texts), message("github", "push", &lists)] {
        assert!(format!("{message:?}").len() < 5000);
        PLATFORMS.iter().for_each(|platform| assert!(shown(*platform, &message).contains("Large")));
    }
}

#[test]
fn a_full_notice_of_the_longest_lines_loses_none() {
    let (id, name) = ("01a2d5e0-4b0d-7000-8000-0005b9c367af", "n".repeat(64));
    let data = json!({
        "delivery": id, "source": format!("{name}.{name}"), "provider": "token", "family": "webhook", "trust_mode": "token",
        "verified": false, "verify_detail": "", "status": "pending", "event_type": "@".repeat(200), "payload_size": 1,
        "sealed": "0".repeat(64),
    });
    let head =
        r#""position":7,"type":"DeliveryReceived","version":1,"at":"2027-01-02T08:00:00.123Z","tenant":"a","by":"b""#;
    let event = Event::from_line(format!(r#"{{{head},"data":{data}}}"#).as_bytes()).unwrap();
    let message = Message::notice(&name, &vec![event; NOTICE_LINES], 1_000_000);
    for text in PLATFORMS.map(|platform| shown(platform, &message)) {
        assert_eq!(
            (text.matches(id).count(), text.matches("not signed (token)").count()),
            (NOTICE_LINES, NOTICE_LINES)
        );
        assert!(text.contains("1000000 more"));
    }
}
