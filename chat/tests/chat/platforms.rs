use std::time::Duration;

use hookledger_chat::Platform::{Discord, Slack, Telegram};
use hookledger_chat::Reply;
use serde_json::json;

use crate::support::*;

#[test]
fn posts_and_edits_go_where_each_platform_takes_them() {
    let message = message("custom", "custom", &json!({}));
    for (platform, url, channel, thread, post, edit) in [
        (Discord, "/w/t/", None, None, "POST /w/t?wait=true", "PATCH /w/t/messages/9"),
        (
            Discord,
            "/w/t?thread_id=3",
            None,
            None,
            "POST /w/t?wait=true&thread_id=3",
            "PATCH /w/t/messages/9?thread_id=3",
        ),
        (
            Discord,
            "/w/t?thread_id=3",
            None,
            Some("4"),
            "POST /w/t?wait=true&thread_id=4",
            "PATCH /w/t/messages/9?thread_id=4",
        ),
        (Discord, "/v10", Some("2"), None, "POST /v10/channels/2/messages", "PATCH /v10/channels/2/messages/9"),
        (Discord, "/v10", Some("2"), Some("4"), "POST /v10/channels/4/messages", "PATCH /v10/channels/4/messages/9"),
        (Telegram, "/bot1:a", Some("-2"), Some("4"), "POST /bot1:a/sendMessage", "POST /bot1:a/editMessageText"),
    ] {
        let destination = destination(platform, &format!("https://chat.test{url}"), channel, thread);
        let lines = [None, Some("9")].map(|id| destination.request(&message, id));
        let lines = lines.map(|request| format!("{} {}", request.method, &request.url[url::Position::BeforePath..]));
        assert_eq!(lines, [post, edit]);
    }
}

#[test]
fn answers_are_read_beyond_their_status() {
    let wait = |milliseconds| Reply::Limited(Some(Duration::from_millis(milliseconds)));
    for (platform, status, body, expected) in [
        (Discord, 200, r#"{"id":"18446744073709551615"}"#, Reply::Taken(Some(u64::MAX.to_string()))),
        (Discord, 200, r#"{"id":"../1"}"#, Reply::Taken(None)),
        (Discord, 429, r#"{"retry_after":1.5,"global":false}"#, wait(1500)),
        (Discord, 429, r#"{"retry_after":-1}"#, Reply::Limited(None)),
        (Discord, 404, r#"{"code":10008}"#, Reply::Gone),
        (Discord, 404, r#"{"code":10015}"#, Reply::Failed),
        (Slack, 200, "ok", Reply::Taken(None)),
        (Slack, 429, "rate_limited", Reply::Limited(None)),
        (Slack, 410, "channel_is_archived", Reply::Barred),
        (Telegram, 200, r#"{"ok":true,"result":{"message_id":5}}"#, Reply::Taken(Some("5".into()))),
        (Telegram, 429, r#"{"ok":false,"parameters":{"retry_after":7}}"#, wait(7000)),
        (Telegram, 400, r#"{"description":"Bad Request: message is not modified: same"}"#, Reply::Taken(None)),
        (Telegram, 400, r#"{"description":"Bad Request: message to edit not found"}"#, Reply::Gone),
        (Telegram, 400, r#"{"description":"Bad Request: chat not found"}"#, Reply::Barred),
        (Telegram, 502, "<html>", Reply::Failed),
    ] {
        assert_eq!(platform.read(status, body.as_bytes()), expected, "{body}");
    }
}
