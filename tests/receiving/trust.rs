//! What each provider accepts and refuses, and what is then said of a delivery's trust.

use serde_json::{Value, json};

use super::senders::*;
use crate::support::*;

#[test]
fn each_provider_is_accepted_with_its_own_trust() {
    let gateway = Gateway::running(SOURCES);
    for (provider, status, trust_mode, event_type) in [
        ("github", 202, "signed", json!("push")),
        ("gitea", 202, "signed", json!("push")),
        ("stripe", 202, "signed", json!("note.made")),
        ("slack", 200, "signed", json!("note.made")),
        ("custom", 202, "signed", json!("custom")),
        ("token", 202, "token", Value::Null),
        ("open", 202, "open", Value::Null),
    ] {
        let body = body_with_id("one");
        let reply = send(&gateway, provider, "one", &body).expect(status);
        let id = reply.id();
        assert_eq!(id.parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
        let acknowledgement = if status == 202 { format!(r#"{{"id":"{id}","duplicate":false}}"#) } else { "".into() };
        assert_eq!(reply.text(), acknowledgement);
        let expected = json!({
            "id": id, "tenant": "default", "source": provider, "provider": provider, "family": "webhook",
            "trust_mode": trust_mode, "verified": trust_mode == "signed", "external_id": "one",
            "event_type": event_type, "payload_size": body.len(), "payload_state": "stored", "status": "processed",
            "attempts": 1, "duplicates": 0,
        });
        for view in [gateway.settled(&id), gateway.get("/v1/deliveries")["items"][0].take()] {
            expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(view[name], *value, "{view}"));
            assert!(!view["verify_detail"].as_str().unwrap().is_empty());
        }
        assert_eq!(gateway.payload(&id), body);
        assert_eq!(send(&gateway, provider, "one", &body).expect(200).id(), id);
    }
}

#[test]
fn missing_malformed_and_wrong_proofs_are_refused() {
    let (gateway, body) = (Gateway::running(SOURCES), body_with_id("one"));
    for (provider, header) in [
        ("github", "X-Hub-Signature-256"),
        ("gitea", "X-Gitea-Signature"),
        ("stripe", "Stripe-Signature"),
        ("slack", "X-Slack-Signature"),
        ("custom", "X-WebHooker-Signature"),
    ] {
        let right = headers_of(provider, SECRET, "one", &body);
        // No weaker proof stands in for the missing one.
        let mut missing = with(right.clone(), "Authorization", &format!("Bearer {SECRET}"));
        missing.retain(|(name, _)| *name != header);
        for (headers, reason) in [
            (missing, "missing_signature"),
            (with(right, header, "nonsense"), "malformed_signature"),
            (headers_of(provider, "another secret", "one", &body), "wrong_signature"),
            (headers_of(provider, SECRET, "one", b"{}"), "wrong_signature"),
        ] {
            let reply = gateway.post(&format!("/webhook/{provider}"), &headers, &body).expect(401);
            assert_eq!(reply.json()["code"], reason, "{provider}");
            assert_eq!(reply.header("hookledger-id"), None);
            let rejection = &gateway.get("/v1/rejections")["items"][0];
            assert_eq!((&rejection["source"], &rejection["reason"]), (&json!(provider), &json!(reason)));
        }
    }
    let stats = gateway.get("/v1/stats");
    assert_eq!((&stats["deliveries"]["total"], &stats["rejections"]), (&json!(0), &json!(20)));
}

#[test]
fn a_token_is_taken_from_three_places() {
    let gateway = Gateway::running(SOURCES);
    for (token, status) in [(SECRET, 202), (&SECRET[1..], 403), (&format!("{SECRET}0"), 403), ("", 403)] {
        gateway.post("/webhook/token", &[("Authorization", format!("bearer {token}"))], b"up").expect(status);
        gateway.post("/webhook/token", &[("X-Switchboard-Token", token.into())], b"up").expect(status);
        gateway.post(&format!("/webhook/token/?a=1&token={token}"), &[], b"up").expect(status);
    }
    gateway.post("/webhook/token", &[], b"up").expect(403);
    assert_eq!(gateway.settle()["deliveries"]["total"], 3);
}

#[test]
fn a_signed_time_must_be_within_the_tolerance() {
    let patient = r#"patient = { provider = "stripe", secret = { env = "SECRET" }, tolerance = "1h" }"#;
    let gateway = Gateway::running(&format!("{SOURCES}{patient}"));
    for (offset, is_good) in [(-240, true), (2, true), (240, true), (-302, false), (360, false)] {
        let (at, body) = (now_seconds() + offset, body_with_id(&fresh_id()));
        for (source, headers) in [
            ("stripe", stripe_headers(SECRET, at, &body)),
            ("slack", slack_headers(SECRET, at, &body)),
            ("custom", nonce_headers(SECRET, at, &fresh_id(), &body)),
        ] {
            let reply = gateway.post(&format!("/webhook/{source}"), &headers, &body);
            match is_good {
                true => assert_eq!(shown(&gateway, &reply.id())["verified"], true),
                false => assert_eq!(reply.expect(401).json()["code"], "stale_timestamp", "{source} {offset}"),
            }
        }
        gateway.post("/webhook/patient", &stripe_headers(SECRET, at, &body), &body).expect(202);
        assert_eq!(gateway.events("DeliveryReceived").pop().unwrap()["data"]["signed_at"], at);
    }
}

#[test]
fn a_nonce_is_good_once_across_restarts() {
    let mut gateway = Gateway::running(SOURCES);
    let post = |gateway: &Gateway, secret, nonce, id| {
        let body = body_with_id(id);
        gateway.post("/webhook/custom", &nonce_headers(secret, now_seconds(), nonce, &body), &body).status
    };
    assert_eq!(post(&gateway, "a forger uses up nothing", "first", "one"), 401);
    assert_eq!(post(&gateway, SECRET, "first", "one"), 202);
    assert_eq!(post(&gateway, SECRET, "retry", "one"), 200);
    for restart in [(|_| {}) as fn(&mut Gateway), Gateway::start, |gateway| {
        gateway.stop();
        gateway.start();
    }] {
        restart(&mut gateway);
        for (nonce, id) in [("first", "one"), ("first", "two"), ("retry", "two")] {
            assert_eq!(post(&gateway, SECRET, nonce, id), 401, "{nonce} {id}");
        }
    }
    assert_eq!(post(&gateway, SECRET, "second", "two"), 202);
}

#[test]
fn a_timestamped_signature_does_not_pass_as_a_plain_one() {
    let gateway = Gateway::running(SOURCES);
    let signed_text = format!("{}.nonce.{{}}", now_seconds());
    send(&gateway, "custom", "", signed_text.as_bytes()).expect(400);
    assert_eq!(gateway.get("/v1/stats")["deliveries"]["total"], 0);
}

#[test]
fn secrets_rotate_and_the_log_says_which_one_verified() {
    let config = |secrets| format!("[sources.forge]\nprovider = 'github'\nsecret = {secrets}");
    let mut gateway = Gateway::new(&config("{ env = 'SECRET' }")).with_env("NEXT", "the next secret");
    gateway.start();
    let version = |secret| {
        let reply = gateway.post("/webhook/forge", &github_headers(secret, "push", &fresh_id(), b"{}"), b"{}");
        let last = || gateway.events("DeliveryReceived").pop().unwrap()["data"]["secret_version"].take();
        (reply.status != 401).then(|| last().as_str().unwrap().to_owned())
    };
    let old = version(SECRET).unwrap();
    assert_eq!(version("the next secret"), None);
    assert!(gateway.reload(&config("[{ env = 'NEXT' }, { env = 'SECRET' }]")));
    let new = version("the next secret").unwrap();
    assert_ne!(old, new);
    assert_eq!(version(SECRET), Some(old));
    assert!(gateway.reload(&config("{ env = 'NEXT' }")));
    assert_eq!((version(SECRET), version("the next secret")), (None, Some(new)));
}

#[test]
fn slacks_handshake_is_answered_after_verification_and_not_stored() {
    let gateway = Gateway::running(SOURCES);
    let body = br#"{"type":"url_verification","challenge":"say-this-back"}"#;
    assert!(send(&gateway, "slack", "", body).expect(200).text().contains("say-this-back"));
    let forged = gateway.post("/webhook/slack", &slack_headers("other", now_seconds(), body), body).expect(401);
    assert!(!forged.text().contains("say-this-back"));
    assert_eq!(gateway.get("/v1/stats")["deliveries"]["total"], 0);
}

#[test]
fn paths_choose_the_source() {
    let closed = "off = { provider = 'open', enabled = false }\nbare = { provider = 'token' }";
    let gateway = Gateway::running(&format!("{SOURCES}{closed}\n[tenants.acme]"));
    for provider in ["github", "gitea", "custom"] {
        for path in ["/webhook".into(), "/webhook/".into(), format!("/webhook/{provider}/")] {
            let id = fresh_id();
            let body = body_with_id(&id);
            let reply = gateway.post(&path, &headers_of(provider, SECRET, &id, &body), &body).expect(202);
            assert_eq!(shown(&gateway, &reply.id())["source"], provider);
        }
    }
    gateway.post("/webhook/stripe", &github_headers(SECRET, "push", "one", b"{}"), b"{}").expect(401);
    let unknown = gateway.post("/webhook/nobody", &[], b"{}").expect(404);
    for source in ["off", "bare", "acme", "open/more"] {
        assert_eq!(gateway.post(&format!("/webhook/{source}"), &[], b"{}").expect(404).body, unknown.body);
    }
    let admin = [("Authorization", format!("Bearer {ADMIN_TOKEN}"))];
    for (path, status) in
        [("/healthz", 200), ("/readyz", 200), ("/webhook/open", 405), ("/v1/stats", 404), ("/metrics", 404)]
    {
        Connection::open(gateway.ingress).unwrap().request("GET", path, &admin, b"").unwrap().expect(status);
    }
    gateway.api("POST", "/webhook/open", json!({})).expect(404);
}

#[test]
fn a_timestamped_custom_signature_does_not_pass_as_a_forges_on_an_auto_source() {
    let gateway = Gateway::running("");
    gateway.add_tenant("acme", json!({}));
    let post = |headers: Headers, body: &str| gateway.post("/webhook/acme", &headers, body.as_bytes());
    post(nonce_headers(SECRET, now_seconds(), "once", b"{}"), "{}").expect(202);
    for time in ["1800000000", "+1800000000", "001800000000", "-1"] {
        let text = format!("{time}.once.{{}}");
        let gitea = gitea_headers(SECRET, &fresh_id(), text.as_bytes());
        let form = with(gitea.clone(), "Content-Type", "application/x-www-form-urlencoded");
        for reply in [
            post(github_headers(SECRET, "push", &fresh_id(), text.as_bytes()), &text),
            post(gitea, &text),
            post(form, &format!("payload={}", text.replace('+', "%2B").replace('.', "%2E"))),
        ] {
            assert_eq!(reply.expect(401).json()["code"], "ambiguous_body");
        }
        gateway.deliver("github", "push", &text);
    }
    for body in ["{}", "18", ".5", "v1.2"] {
        gateway.deliver("acme", "push", body);
    }
    post(custom_headers(SECRET, b"1.5"), "1.5").expect(202);
}
