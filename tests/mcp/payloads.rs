//! What an agent is shown of what a sender wrote.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{agents, operator};
use crate::forwarding::setup::{NO_BODY, assert_has};
use crate::support::{ADMIN_TOKEN, Gateway};

const OPEN: &str = "[sources.lobby]\nprovider = 'open'";
const CAP: usize = 32 << 10;

fn shown(gateway: &Gateway, headers: &[(&str, String)], body: &[u8]) -> Value {
    operator(gateway).event(&gateway.post("/webhook/lobby", headers, body).expect(202).id())["untrusted"].take()
}

#[test]
fn a_payload_is_cut_between_characters_or_given_in_base64() {
    let gateway = Gateway::running(OPEN);
    let filler = |length| "a".repeat(length);
    for (body, text, is_cut) in [
        (String::new(), String::new(), false),
        ("Grüße\r\n\t".into(), "Grüße\r\n\t".into(), false),
        (filler(CAP), filler(CAP), false),
        (filler(CAP + 1), filler(CAP), true),
        (filler(CAP - 3) + "🦀", filler(CAP - 3), true),
        (filler(CAP - 4) + "🦀!", filler(CAP - 4) + "🦀", true),
    ] {
        let expected = json!({"payload": text, "payload_encoding": "text", "payload_truncated": is_cut});
        assert_has(&shown(&gateway, &[], body.as_bytes()), expected);
    }
    for body in [&b"\xff\xfe"[..], b"a\0b", b"\x1b[2J", b"ends within \xc3", &[0xff; CAP], &[0xff; CAP + 1]] {
        let start = BASE64_STANDARD.encode(&body[..body.len().min(CAP)]);
        let expected = json!({"payload": start, "payload_encoding": "base64", "payload_truncated": body.len() > CAP});
        assert_has(&shown(&gateway, &[], body), expected);
    }
}

#[test]
fn a_compressed_payload_is_inflated_up_to_4_mib() {
    let gateway = Gateway::running(OPEN);
    for (length, is_inflated, encoding) in [(4 << 20, true, "text"), ((4 << 20) + 1, false, "base64")] {
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&vec![b'a'; length]).unwrap();
        let shown = shown(&gateway, &[("Content-Encoding", "gzip".into())], &packer.finish().unwrap());
        assert_has(&shown, json!({"payload_inflated": is_inflated, "payload_encoding": encoding}));
    }
}

#[test]
fn headers_and_the_query_are_redacted_capped_and_marked() {
    let gateway = Gateway::running(OPEN);
    let headers = [("Authorization", "Bearer theirs".into()), ("X-Long", format!("a{}", "é".repeat(600)))];
    let id = gateway.post(&format!("/webhook/lobby?q={}", "b".repeat(1023)), &headers, b"{}").expect(202).id();
    let event = operator(&gateway).event(&id);
    assert_has(&event, json!({"family": "webhook", "trust_mode": "open", "verified": false, "withheld": null}));
    let (untrusted, query) = (&event["untrusted"], format!("q={}", "b".repeat(1022)));
    assert_has(untrusted, json!({"headers_truncated": true, "query_truncated": true, "query": query}));
    assert_has(
        &untrusted["headers"],
        json!({"authorization": "«redacted»", "x-long": format!("a{}", "é".repeat(511))}),
    );
    assert!(untrusted["caution"].as_str().unwrap().starts_with("UNTRUSTED DATA"));
    assert_has(&shown(&gateway, &[], b"{}"), json!({"headers_truncated": false, "query_truncated": false}));
}

#[test]
fn an_erased_payload_says_so() {
    let gateway = Gateway::running("");
    let id = gateway.push();
    gateway.settled(&id);
    gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload"), NO_BODY).expect(204);
    for agent in agents(&gateway, ADMIN_TOKEN) {
        let (event, withheld) = (agent.event(&id), "the payload and its headers have been erased");
        assert_has(
            &event,
            json!({"payload_state": "erased", "untrusted": null, "withheld": withheld, "verified": true}),
        );
        assert_eq!(event["erasure"]["by"], "token:admin");
        agent.assert_refused("replay_webhook_event", json!({"id": id}), "erased");
    }
}
