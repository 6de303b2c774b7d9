//! What a target receives, and what is made of its answer.

use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use serde_json::json;

use super::setup::{APP, Gate, SIGNING_KEY, SIGNING_SECRET, aimed_at, answer, assert_has, merged, reserved_port};
use crate::support::{Gateway, Handler, Reaction, SECRET, github_headers, hmac_hex};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const TOKEN_SOURCE: &str = "sources.nas = { provider = 'token', secret.env = 'SECRET' }";

#[test]
fn a_target_gets_the_contracts_headers_and_never_the_senders_in_their_place() {
    let (handler, body) = (Handler::accepting(), "{ \"zen\":  \"é\" }\n");
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"secret": [SIGNING_SECRET, SIGNING_SECRET]})));
    let mut headers = github_headers(SECRET, "push", "guid-1", body.as_bytes());
    let forged = ["Webhook-Id", "Webhook-Signature", "Idempotency-Key", "Hookledger-Trust", "Cookie", "Authorization"];
    headers.extend(forged.map(|name| (name, "forged".into())));
    headers.push(("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01")));
    let id = gateway.post("/webhook/github", &headers, body.as_bytes()).id();
    let seen = &handler.wait_for(1)[0];
    let signed = format!("{id}.{}.{body}", seen.header("webhook-timestamp").unwrap());
    let signature =
        base64::prelude::BASE64_STANDARD.encode(hex::decode(hmac_hex(SIGNING_KEY, &[signed.as_bytes()])).unwrap());
    for (name, value) in [
        ("webhook-id", &*id),
        ("idempotency-key", &id),
        ("hookledger-id", &id),
        ("webhook-signature", &format!("v1,{signature} v1,{signature}")),
        ("hookledger-external-id", "guid-1"),
        ("hookledger-source", "github"),
        ("hookledger-event", "push"),
        ("hookledger-trust", "signed"),
        ("hookledger-attempt", "1"),
        ("content-type", "application/json"),
        ("x-github-event", "push"),
        ("x-github-delivery", "guid-1"),
    ] {
        assert_eq!(seen.header(name), Some(value), "{name}");
    }
    assert_eq!((&*seen.method, &seen.body[..]), ("POST", body.as_bytes()));
    assert!(seen.header("traceparent").unwrap().starts_with(&format!("00-{TRACE}-")));
    assert!(!seen.headers.iter().any(|(name, value)| value == "forged" || name == "x-hub-signature-256"));
}

#[test]
fn compressed_bodies_and_forms_go_on_as_they_came() {
    let (gateway, handler) = (Gateway::running(TOKEN_SOURCE), Handler::accepting());
    gateway.connect("default", "app", aimed_at(&handler, json!({})));
    let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipper.write_all(b"{}").unwrap();
    for (content_type, encoding, body) in [
        ("application/json", Some("gzip"), zipper.finish().unwrap()),
        ("application/x-www-form-urlencoded; charset=utf-8", None, b"payload=%7b%7D&a=b+c".to_vec()),
        ("application/octet-stream", None, (0..=255).cycle().take(300_000).collect()),
    ] {
        let mut headers = vec![("Content-Type", content_type.into()), ("Authorization", format!("Bearer {SECRET}"))];
        headers.extend(encoding.map(|encoding| ("Content-Encoding", encoding.into())));
        gateway.settled(&gateway.post("/webhook/nas", &headers, &body).id());
        let seen = handler.seen().pop().unwrap();
        let described = ["content-type", "content-encoding", "authorization"].map(|name| seen.header(name));
        assert_eq!(described, [Some(content_type), encoding, None]);
        assert!(seen.body == body, "{content_type}");
    }
}

#[test]
fn each_kind_of_auth_is_sent() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    for (auth, name, value) in [
        (json!({"bearer": "abc"}), "authorization", "Bearer abc"),
        (json!({"basic": {"username": "user", "password": "pass"}}), "authorization", "Basic dXNlcjpwYXNz"),
        (json!({"header": {"name": "X-Api-Key", "value": "abc"}}), "x-api-key", "abc"),
    ] {
        gateway.connect("default", "app", aimed_at(&handler, json!({"auth": auth})));
        gateway.settled(&gateway.push());
        assert_eq!(handler.seen().pop().unwrap().header(name), Some(value));
    }
    let in_the_url = json!({"url": format!("http://user:pass@{}/", handler.address)});
    gateway.api("PUT", APP, aimed_at(&handler, in_the_url)).expect(422);
}

#[test]
fn https_needs_a_trusted_certificate_for_that_name() {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "a private authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let (gateway, ca) = (Gateway::running(""), authority.pem());
    for (name, ca, failure) in
        [("127.0.0.1", Some(&ca), None), ("127.0.0.1", None, Some("tls")), ("other.test", Some(&ca), Some("tls"))]
    {
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
        #[expect(deprecated, reason = "ring is the only cryptography built in")]
        let server = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let server = server.with_single_cert(vec![certificate.into()], key.serialize_der().try_into().unwrap());
        let server = Arc::new(server.unwrap());
        let secure = move |tcp| rustls::StreamOwned::new(rustls::ServerConnection::new(server.clone()).unwrap(), tcp);
        let handler = Handler::over(secure, |_| Reaction::Status(204));
        let target = json!({"url": format!("https://{}/", handler.address), "ca": ca, "retry": []});
        gateway.connect("default", "app", aimed_at(&handler, target));
        assert_eq!(gateway.settled(&gateway.push())["failure"], json!(failure), "{name}");
        assert_eq!(handler.seen().len(), usize::from(failure.is_none()));
    }
}

#[test]
fn redirects_are_followed_only_when_asked_for_at_most_thrice_and_without_secrets() {
    let (gateway, elsewhere) = (Gateway::running(""), Handler::accepting());
    let last = elsewhere.url();
    let handler = Handler::start(move |seen| {
        let left: u8 = seen.path[1..].parse().unwrap();
        let next = if left == 1 { last.clone() } else { format!("/{}", left - 1) };
        answer(307, &format!("Location: {next}\r\n"), "")
    });
    for (follow, redirects, failure) in [(false, 1, Some("redirect")), (true, 4, Some("redirect")), (true, 3, None)] {
        let url = format!("http://{}/{redirects}", handler.address);
        let target =
            json!({"url": url, "follow_redirects": follow, "auth": {"bearer": "abc"}, "secret": SIGNING_SECRET});
        gateway.connect("default", "app", aimed_at(&handler, target));
        assert_eq!(gateway.settled(&gateway.push())["failure"], json!(failure), "{follow} {redirects}");
    }
    let [seen] = &elsewhere.seen()[..] else { panic!("one request should have gone all the way") };
    assert_eq!(
        (seen.header("authorization"), seen.header("webhook-signature"), &seen.body[..]),
        (None, None, &b"{}"[..])
    );
    assert!(handler.seen().iter().all(|seen| seen.header("authorization").is_some()));
}

#[test]
fn failures_are_categories_and_only_transient_ones_are_retried() {
    let (gateway, gate, (_held, closed)) = (Gateway::running(""), Gate::default(), reserved_port());
    let own_gate = gate.clone();
    let handler = Handler::start(move |seen| match &seen.path[1..] {
        "hang" => own_gate.pass(),
        "babble" => Reaction::Raw("private-answer\r\n\r\n".into()),
        "heady" => answer(200, &"X-Filler: private-answer\r\n".repeat(300), ""),
        "wordy" => answer(200, "", &"private-answer".repeat(10_000)),
        status => answer(status.parse().unwrap(), "", "private-answer"),
    });
    let at = |path: &str| json!({"url": format!("http://{}/{path}", handler.address), "retry": ["1ms"]});
    for (target, more, failure, tries) in [
        (at("500"), json!({}), Some("server_error"), 2),
        (at("429"), json!({}), Some("rate_limited"), 2),
        (at("409"), json!({}), Some("client_error"), 1),
        (at("409"), json!({"retry_on": [409]}), Some("client_error"), 2),
        (at("babble"), json!({}), Some("malformed"), 2),
        (at("heady"), json!({}), Some("too_large"), 1),
        (at("wordy"), json!({}), None, 1),
        (at("hang"), json!({"timeout": "100ms"}), Some("timeout"), 2),
        (at("hang"), json!({"timeout": "1s", "idempotent": false}), Some("outcome_unknown"), 1),
        (at("500"), json!({"idempotent": false}), Some("server_error"), 2),
        (at(""), json!({"url": format!("http://127.0.0.1:{closed}/"), "idempotent": false}), Some("connect"), 2),
    ] {
        let target = merged(target, more);
        gateway.connect("default", "app", aimed_at(&handler, target.clone()));
        let id = gateway.push();
        assert_eq!((&gateway.settled(&id)["failure"], gateway.tries(&id).len()), (&json!(failure), tries), "{target}");
    }
    gateway.assert_nowhere("private-answer");
    gate.open();
}

#[test]
fn a_try_is_on_record_and_retry_after_is_honoured_up_to_its_bound() {
    for (asked, minutes) in [(600, 10), (999_999, 60)] {
        let hints = format!(
            "Retry-After: {asked}\r\nX-Request-Id: r-1\r\nX-RateLimit-Limit: 60\r\nX-RateLimit-Remaining: 0\r\n"
        );
        let handler = Handler::start(move |_| answer(429, &hints, ""));
        let gateway = Gateway::sending_to(aimed_at(&handler, json!({"retry": ["1ms"]})));
        let id = gateway.push();
        let event = gateway.first_event("SendTried");
        let tried = &event["data"];
        assert_has(tried, json!({"target": "app", "status": 429, "category": "rate_limited", "request_id": "r-1"}));
        assert_has(&tried["rate_limit"], json!({"limit": 60, "remaining": 0}));
        assert!(tried["duration_ms"].is_u64());
        let [at, next] =
            [&event["at"], &tried["next_at"]].map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert_eq!((next.as_second() - at.as_second() + 30) / 60, minutes);
        assert_has(
            &gateway.delivery(&id),
            json!({"status": "pending", "next_step": "send", "next_at": tried["next_at"]}),
        );
        let health = &gateway.get(APP)["health"];
        assert_has(health, json!({"status": "degraded", "code": "rate_limited", "rate_budget": tried["rate_limit"]}));
        assert!(health["latency_ms"].is_number());
    }
}
