use serde_json::{Value, json};

use super::stand_in::*;
use crate::forwarding::setup::{answer, column};
use crate::support::{Gateway, SECRET};

#[test]
fn every_platform_gets_the_message_and_the_trust_and_nobody_sees_its_credentials() {
    let gateway = Gateway::running("");
    let chats = WAYS.map(StandIn::start);
    for (index, chat) in chats.iter().enumerate() {
        gateway.connect("default", &format!("chat-{index}"), chat.target(json!({})));
    }
    gateway.put("/v1/sources/nas", json!({"provider": "token", "secret": SECRET}));
    let issue =
        json!({"action": "opened", "issue": {"number": 4, "title": "Leak"}, "repository": {"full_name": "a/b"}});
    assert_eq!(gateway.settled(&gateway.deliver("github", "issues", &issue.to_string()))["status"], "processed");
    gateway.settled(&gateway.post(&format!("/webhook/nas?token={SECRET}"), &[], b"not JSON").expect(202).id());
    for chat in &chats {
        let [signed, token] = chat.messages().try_into().unwrap();
        assert!(signed.contains("a/b: Issue #4 opened: Leak") && !signed.contains("Not signed"), "{signed}");
        assert!(token.contains("Not signed (token)"), "{token}");
    }
    for credential in [TOKEN, HOOK_TOKEN] {
        gateway.assert_nowhere(credential);
        assert!(!gateway.get("/v1/tenants/default/targets").to_string().contains(credential));
    }
}

#[test]
fn threads_and_topics_are_addressed() {
    let gateway = Gateway::running("");
    let [webhook, bot, telegram] = [Way::DiscordWebhook, Way::DiscordBot, Way::Telegram].map(StandIn::start);
    gateway.connect("default", "webhook", webhook.target(json!({"thread": "31"})));
    gateway.connect("default", "bot", bot.target(json!({"thread": 32})));
    gateway.connect("default", "telegram", telegram.target(json!({"topic": 33})));
    gateway.settled(&gateway.push());
    assert!(webhook.handler.seen()[0].path.ends_with("?wait=true&thread_id=31"));
    assert_eq!(bot.handler.seen()[0].path, "/channels/32/messages");
    assert_eq!((telegram.count(r#""chat_id":-100"#), telegram.count(r#""message_thread_id":33"#)), (1, 1));
}

#[test]
fn a_429_holds_the_whole_target_as_long_as_it_asks_and_uses_up_no_retry() {
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
    for (way, headers, body) in [
        (Way::DiscordWebhook, "", r#"{"message":"You are being rate limited.","retry_after":2.0,"global":false}"#),
        (Way::Slack, "Retry-After: 2\r\n", "rate_limited"),
        (Way::Telegram, "", r#"{"ok":false,"error_code":429,"parameters":{"retry_after":2}}"#),
    ] {
        let chat = StandIn::start(way);
        chat.script(answer(429, headers, body));
        let gateway = Gateway::sending_to(chat.target(json!({"retry": []})));
        let ids = gateway.push_many(3);
        assert_eq!((gateway.settle()["deliveries"]["processed"].clone(), chat.messages().len()), (json!(3), 3));
        assert_eq!(column(&gateway.tries(&ids[0]), "/status"), json!([429, 200]));
        let earliest = time(&gateway.delivery(&ids[0])["received_at"]) + 2000;
        assert!(gateway.events("SendTried")[1..].iter().all(|event| time(&event["at"]) >= earliest), "{way:?}");
    }
}

#[test]
fn a_template_writes_a_custom_message_of_a_large_payload() {
    let chat = StandIn::start(Way::Telegram);
    let gateway = Gateway::sending_to(chat.target(json!({"template": r#"{"title": "Paid by {{ body.name }}"}"#})));
    let body = json!({"name": "<Ann>", "padding": "x".repeat(25_000_000)});
    gateway.settled(&gateway.deliver("github", "sponsorship", &body.to_string()));
    assert_eq!(chat.count("<b>Paid by &lt;Ann&gt;</b>"), 1);
}
