use hookledger_providers::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// The field `action`, whatever it holds. A forge finds it in another way, and must agree where it is a label.
fn action(body: impl AsRef<[u8]>) -> Option<String> {
    let found = Case::new("open", &body).options(&[("id_pointer", "/action")]).delivery().external_id;
    assert_eq!(Case::new("github", body).signed().delivery().action, found.clone().filter(|text| is_label(text)));
    found
}

fn id(provider: &str, body: impl AsRef<[u8]>) -> Option<String> {
    Case::new(provider, body).signed().delivery().external_id
}

#[test]
fn the_action_is_read_from_the_top_level_of_whatever_can_be_read() {
    let cases: [(&[u8], Option<&str>); 15] = [
        (b"\xEF\xBB\xBF \r\n{ \"action\" : \"opened\" }\n", Some("opened")),
        (br#"{"a":{"action":"no"},"b":["}\"\\",{}],"c":-1e3,"action":"yes"}"#, Some("yes")),
        (br#"{"a":{"action":"no"},"b":"action"}"#, None),
        (br#"{"a":1,"\u0061cti\u006Fn":"a\/b\u00e9"}"#, Some("a/bé")),
        (br#"{"t":"\ud83c","\ud83c":0,"action":"a\u0000b"}"#, Some("a\0b")),
        (b"{\"t\":\"\0\xE9\",\"action\":\"caf\xE9\"}", Some("café")),
        (br#"{"action":"opened","issue":{"ti"#, Some("opened")),
        (br#"{"action":"ope"#, None),
        (br#"{"action":"ope\"#, None),
        (br#"{"action":12"#, None),
        (br#"{"action":null}"#, None),
        (br#"{"action":{"a":"b"}}"#, None),
        (br#"[{"action":"no"}]"#, None),
        (b"plain text", None),
        (b"", None),
    ];
    for (body, expected) in cases {
        assert_eq!(action(body).as_deref(), expected, "{}", body.escape_ascii());
    }
}

#[test]
fn depth_costs_no_stack() {
    let body = format!(r#"{{"a":{}{},"deliveryId":"d","action":"a"}}"#, "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!((action(&body).as_deref(), id("custom", &body).as_deref()), (Some("a"), Some("d")));
}

#[test]
fn different_ids_stay_different() {
    for digits in ["9007199254740993", "9007199254740992", "123456789012345678901234567890"] {
        assert_eq!(id("custom", format!(r#"{{"deliveryId":{digits}}}"#)).as_deref(), Some(digits));
    }
    assert_ne!(id("custom", br#"{"deliveryId":"\ud83c"}"#), id("custom", br#"{"deliveryId":"\ud83d"}"#));
    assert_ne!(id("custom", b"{\"deliveryId\":\"\xE8\"}"), id("custom", b"{\"deliveryId\":\"\xE9\"}"));
    assert_eq!(id("custom", r#"{"deliveryId":""}"#), None);
    assert_eq!(Case::new("github", "").header("x-github-delivery", "").signed().delivery().external_id, None);
}

#[test]
fn only_what_looks_like_a_label_or_an_id_may_be_logged() {
    let event = |text: &str| Case::new("gitea", "").header("x-gitea-event", text).signed().delivery().event_type;
    let longest = "a".repeat(MAX_LABEL_BYTES);
    let thin = "v2.core.account[configuration.merchant].capability_status_updated";
    for label in [&longest, thin, "orders/create", "zen:event-type:user.created", "Merge Request Hook", "/天気", "1"]
    {
        assert_eq!(event(label).as_deref(), Some(label));
    }
    let sentence = "Ann Lee of Elm Road Hook";
    for text in
        [&format!("{longest}a"), "ann@example.com", "ann%40example.com", "Ann Lee", sentence, "=1+1", "<b>", "é"]
    {
        assert_eq!(event(text), None);
        assert_eq!(is_plain_id(text), text.len() > MAX_LABEL_BYTES, "{text}");
    }
    assert!(["evt_1", "{f86563cb-535e}", "3986.4744.803a", "9007199254740993"].into_iter().all(is_plain_id));
}

#[test]
fn a_field_is_found_behind_any_number_of_others() {
    for count in [0, 255, 256, 257, 1000] {
        let others: String = (0..count).map(|index| format!(r#""k{index}":{{"id":0}},"#)).collect();
        let verified = Case::new("stripe", format!(r#"{{{others}"type":"t","id":"i"}}"#)).signed().delivery();
        assert_eq!([verified.external_id.unwrap(), verified.event_type.unwrap()], ["i", "t"]);
    }
}

#[test]
fn custom_refuses_what_is_not_json() {
    for body in ["", "a=1", "{\"a\":", "{} x"] {
        assert_eq!(Case::new("custom", body).header("content-type", FORM).signed().refusal(), Some(Refusal::NotJson));
    }
    for body in ["\u{feff}{\"deliveryId\":\"d\"}\r\n", r#"{"a":1e999,"deliveryId":"d"}"#] {
        assert_eq!(id("custom", body).as_deref(), Some("d"));
    }
}

#[test]
fn slack_requests_of_each_kind_are_described() {
    for (body, id, event) in [
        (r#"{"event":{"type":"message"},"type":"event_callback","event_id":"Ev1"}"#, Some("Ev1"), "message"),
        (r#"{"type":"app_rate_limited"}"#, None, "app_rate_limited"),
        ("command=%2Fdeploy&text=a%26type%3Durl_verification&trigger_id=1.2", Some("1.2"), "/deploy"),
        ("payload=%7B%22type%22%3A%22shortcut%22%2C%22trigger_id%22%3A%223.4%22%7D", Some("3.4"), "shortcut"),
    ] {
        let Message { headers, body, .. } =
            find("slack").unwrap().sample(&Options::default(), None, "unused", Some(body.into()));
        let verified = Case { headers, ..Case::new("slack", body) }.signed().delivery();
        assert_eq!((verified.external_id.as_deref(), verified.event_type.as_deref()), (id, Some(event)));
    }
}

#[test]
fn a_source_may_say_where_the_id_is() {
    let case =
        Case::new("open", r#"{"a/b":[0,{"~":7}],"0":"zero"}"#).header("idempotency-key", "k").header("x-id", "h");
    assert_eq!(case.delivery().external_id.as_deref(), Some("k"));
    for (option, expected) in [
        (("id_header", "X-Id"), Some("h")),
        (("id_header", "x-absent"), None),
        (("id_pointer", "/0"), Some("zero")),
        (("id_pointer", "/a~1b/1/~0"), Some("7")),
        (("id_pointer", "/a~1b/2"), None),
    ] {
        assert_eq!(case.clone().options(&[option]).delivery().external_id.as_deref(), expected, "{option:?}");
    }
}

#[test]
fn the_account_is_read_only_when_wanted() {
    for (body, installation, owner) in [
        (json!({"organization": {"login": "b"}, "repository": {"owner": {"login": "AcMe"}}}), None, Some("acme")),
        (json!({"repository": {"owner": {"username": "Old"}}}), None, Some("old")),
        (json!({"repository": null, "organization": {"login": "Org"}}), None, Some("org")),
        (json!({"installation": {"account": {"id": 1, "login": "A"}, "id": u64::MAX}}), Some(u64::MAX), Some("a")),
        (json!({"issue": {"installation": {"id": 1}}, "sender": {"login": "a"}}), None, None),
    ] {
        let mut case = Case::new("gitea", body.to_string()).signed();
        assert_eq!((case.delivery().installation, case.delivery().owner.as_deref()), (installation, owner));
        case.settings.wants_account = false;
        assert_eq!((case.delivery().installation, case.delivery().owner), (None, None));
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || r#"(action|[a"\\{}\[\],: é\n]{0,6})"#;
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            3 => prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_reader_agrees_with_a_parser_and_invents_nothing_when_cut(value in any_json(), cut: prop::sample::Index) {
        let expected = match &value["action"] {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        for text in [format!("{value}"), format!("{value:#}")] {
            prop_assert_eq!(&action(&text), &expected);
            let from_part = action(&text.as_bytes()[..cut.index(text.len())]);
            prop_assert!(from_part.is_none() || from_part == expected);
        }
    }

    #[test]
    fn any_signed_body_is_a_delivery(body in r#"\{("id":|"action":|\\u00|[\]\[{}",:\\1 é=&%+]){0,24}"#) {
        for provider in ["github", "gitea", "stripe", "slack", "token"] {
            Case::new(provider, &body).signed().delivery();
            Case::new(provider, &body[1..]).header("content-type", FORM).signed().delivery();
        }
    }
}
