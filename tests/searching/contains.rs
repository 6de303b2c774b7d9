//! Finding a person's address, in order to erase it.

use super::*;
use crate::cli::process::run;
use crate::support::{SECRET, github_headers};

const TERM: &str = "contains=jane%40example.com";

#[test]
fn an_address_is_found_wherever_and_however_it_was_sent_and_not_once_erased() {
    let gateway = Gateway::running(OPEN);
    let form = ("Content-Type", "application/x-www-form-urlencoded");
    let utf16: Vec<_> = "\u{feff}to jane@example.com".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let redeliver = |body: &str| {
        gateway.post("/webhook/github", &github_headers(SECRET, "push", "one", body.as_bytes()), body.as_bytes()).id()
    };
    redeliver("{}");
    let expected = [
        redeliver(r#"{"only":"in a variant: jane@example.com"}"#),
        post(&gateway, &[], br#"{"to":"JANE\u0040Example.COM"}"#),
        post(&gateway, &[], br#"{"inner":"{\"to\":\"jane\\u0040example.com\"}"}"#),
        post(&gateway, &[form], b"payload=%7B%22to%22%3A%22jane%5Cu0040example.com%22%7D"),
        post(&gateway, &[form], b"payload=%7B%7D&beside=jane%40example.com"),
        post(&gateway, &[form, ("Content-Encoding", "gzip")], &gzip(b"to=jane%40example.com")),
        post(&gateway, &[("Content-Type", "text/plain; charset=utf-16")], &utf16),
        post(&gateway, &[("X-Reply-To", "Jane <jane@example.com>")], b"{}"),
        post(&gateway, &[("Idempotency-Key", "jane@example.com")], b"{}"),
        gateway.post("/webhook/open?to=Jane%40example.com", &[], b"{}").id(),
    ];
    let other = post(&gateway, &[], b"jane@example.org john@example.com");
    assert_eq!(found(&gateway, TERM), expected);
    assert_eq!(found(&gateway, &format!("{TERM}&source=github")), expected[..1]);
    assert_eq!(found(&gateway, "contains=127.0.0.1").len(), expected.len() + 1);

    run(&gateway, &["erase", "--contains", "jane@example.com", "--reason", "asked"], 0).prints("Erased 10 payloads.");
    assert_eq!(gateway.get(&format!("/v1/deliveries?{TERM}")), json!({"items": [], "next_cursor": null}));
    assert_eq!(found(&gateway, "contains=127.0.0.1"), [other]);
}

#[test]
fn a_search_goes_on_by_its_cursor_across_batches() {
    let gateway = Gateway::running(OPEN);
    let body = |number| if number % 7 == 0 { "jane@example.com" } else { "nobody" };
    let all: Vec<_> = (0..50).map(|number| post(&gateway, &[], body(number).as_bytes())).collect();
    for limit in [1, 3, 8] {
        let (mut seen, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(at) = cursor {
            let page = gateway.get(&format!("/v1/deliveries?{TERM}&limit={limit}&cursor={at}"));
            seen.extend(page["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()));
            cursor = page["next_cursor"].as_str().map(Into::into);
        }
        assert!(seen.iter().rev().eq(all.iter().step_by(7)));
    }
    let longest = "x".repeat(1024);
    assert_eq!(found(&gateway, &format!("contains={longest}")).len(), 0);
    gateway.api("GET", &format!("/v1/deliveries?contains={longest}x"), Value::Null).expect(422);
}

#[test]
fn a_payload_that_cannot_be_searched_is_named_counted_and_held() {
    let gateway = Gateway::running(OPEN);
    let (unsearchable, plain) = (post_unsearchable(&gateway), post(&gateway, &[], b"jane@example.com"));
    let page = gateway.get(&format!("/v1/deliveries?{TERM}"));
    assert_eq!((&page["items"][0]["id"], &page["unreadable"]), (&json!(plain), &json!([unsearchable])));
    run(&gateway, &["deliveries", "--contains", "jane"], 0).says(&unsearchable);

    let filter = json!({"contains": "jane@example.com"});
    for (what, request) in [
        ("replays", json!({"filter": filter, "dry_run": true})),
        ("erasures", json!({"filter": filter, "dry_run": true})),
        ("erasures", json!({"filter": filter, "reason": "asked"})),
    ] {
        let answer = gateway.act("/v1", what, request);
        let answer = match answer["id"].as_str() {
            Some(id) => gateway.once(&format!("/v1/erasures/{id}"), "/state", "finished"),
            None => answer,
        };
        assert_eq!((&answer["total"], &answer["unreadable"]), (&json!(1), &json!(1)));
    }
    run(&gateway, &["erase", "--contains", "jane", "--reason", "asked"], 1).says("may remain in 1 payload");
    gateway.api("POST", "/v1/holds", json!({"filter": filter, "reason": "a case"})).expect(201);
    gateway.api("DELETE", &format!("/v1/deliveries/{unsearchable}/payload"), Value::Null).expect(409);
}
