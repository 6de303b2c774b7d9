//! Handshakes are answered and not stored, and a delivery gets the reply that its provider needs.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use serde_json::json;

use super::signing::*;
use crate::support::*;

#[track_caller]
fn assert_is(reply: Reply, status: u16, content_type: Option<&str>, body: &str) {
    assert_eq!((reply.status, reply.header("content-type"), &*reply.text()), (status, content_type, body));
}

#[track_caller]
fn assert_stored(gateway: &Gateway, count: u64) {
    assert_eq!(gateway.get("/v1/stats")["deliveries"]["total"], count);
}

#[test]
fn a_signed_handshake_is_answered_only_when_it_passes() {
    let gateway = gateway_for(&["slack", "zoom", "twitch", "xero", "line", "terraform"]);
    let zoom = format!(r#"{{"plainToken":"p\"1","encryptedToken":"{}"}}"#, hmac_hex(KEY, &[b"p\"1"]));
    for (provider, body, content_type, answer) in [
        ("slack", r#"{"type":"url_verification","challenge":"c-1"}"#, Some("text/plain"), "c-1"),
        (
            "zoom",
            r#"{"event":"endpoint.url_validation","payload":{"plainToken":"p\"1"}}"#,
            Some("application/json"),
            &zoom,
        ),
        ("twitch", r#"{"challenge":"c-2"}"#, Some("text/plain"), "c-2"),
        ("xero", r#"{"events":[ ],"entropy":"A"}"#, None, ""),
        ("line", r#"{"destination":"U0","events":[]}"#, None, ""),
        ("terraform", r#"{"notifications":[{"trigger":"verification"}]}"#, None, ""),
    ] {
        let kind = [("Twitch-Eventsub-Message-Type", "webhook_callback_verification")];
        let send = |secret| post(&gateway, provider, &signed(provider, secret, "", Some(body)), &kind);
        assert_is(send(KEY), 200, content_type, answer);
        assert_eq!(send("another").expect(401).body.is_empty(), provider == "xero");
    }
    assert_stored(&gateway, 0);
}

#[test]
fn an_unsigned_handshake_is_answered_in_exactly_its_shape() {
    let gateway = gateway_for(&["woocommerce", "intercom", "slack"]);
    let form = [("Content-Type", "application/x-www-form-urlencoded".to_owned())];
    assert_is(gateway.post("/webhook/woocommerce", &form, b"webhook_id=12"), 200, None, "");
    for body in ["webhook_id=", "webhook_id=12&order=1", "webhook_id=x"] {
        gateway.post("/webhook/woocommerce", &form, body.as_bytes()).expect(401);
    }
    gateway.post("/webhook/slack", &form, b"ssl_check=1&token=x").expect(200);
    assert_is(ask(&gateway, "HEAD", "/webhook/intercom", &[], b""), 200, None, "");
    assert_eq!(ask(&gateway, "GET", "/webhook/intercom", &[], b"").expect(405).header("allow"), Some("POST, HEAD"));
    assert_stored(&gateway, 0);
}

#[test]
fn metas_handshake_needs_the_second_secret() {
    let gateway = gateway_for(&["meta"]);
    gateway.put("/v1/sources/made", json!({"provider": "meta", "secret": KEY, "verify_token": "chosen one"}));
    assert!(gateway.put("/v1/sources/made", json!({"provider": "meta", "max_body": "3MiB"}))["verify_token"].is_null());
    let get = |source: &str, mode: &str, token: &str| {
        let path = format!("/webhook/{source}?hub.mode={mode}&hub.verify_token={token}&hub.challenge=%3Cb%3E");
        ask(&gateway, "GET", &path, &[], b"")
    };
    let reply = get("made", "subscribe", "chosen+one");
    assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
    assert_is(reply, 200, Some("text/plain"), "<b>");
    for (source, mode, token) in
        [("made", "other", "chosen+one"), ("made", "subscribe", KEY), ("meta", "subscribe", "")]
    {
        get(source, mode, token).expect(403);
    }
    assert!(gateway.items("/v1/rejections")[0]["hint"].as_str().unwrap().contains("`verify_token`"));
    assert!(!json!(gateway.items("/v1/events")).to_string().contains("chosen"));
    assert_stored(&gateway, 0);
}

#[test]
fn a_standard_webhooks_challenge_is_answered_with_a_derived_key() {
    let public = format!("secret = 'whpk_{}'\nendpoint_id = 'ep_1'", BASE64_STANDARD.encode([7; 32]));
    let gateway =
        Gateway::running(&(source("v1", "svix", "") + "[sources.v2a]\nprovider = 'standard-webhooks'\n" + &public));
    let mac = |key: &[u8], text: &str| {
        Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    for (version, key) in [("v1", BASE64_STANDARD.decode(KEY).unwrap()), ("v2a", [&[7; 32][..], b".ep_1"].concat())] {
        let expected = format!("{version},{}", BASE64_STANDARD.encode(mac(&mac(&key, "wev-v1"), "c-1")));
        for method in ["GET", "POST"] {
            let reply =
                ask(&gateway, method, &format!("/webhook/{version}"), &[("webhook-challenge", "c-1".into())], b"");
            assert_eq!(reply.expect(200).header("webhook-challenge-response"), Some(&*expected));
        }
    }
    assert_stored(&gateway, 0);
}

#[test]
fn discords_two_kinds_of_endpoint_are_told_apart() {
    let pair = KeyPair::generate_for(&PKCS_ED25519).unwrap();
    let gateway = Gateway::running(&source("discord", "discord", "").replace(KEY, &hex::encode(pair.public_key_raw())));
    let send = |body: &str, signed: &str| {
        let time = now_seconds().to_string();
        let signature = hex::encode(pair.sign(format!("{time}{signed}").as_bytes()).unwrap());
        gateway.post(
            "/webhook/discord",
            &[("X-Signature-Ed25519", signature), ("X-Signature-Timestamp", time)],
            body.as_bytes(),
        )
    };
    for (body, status, answer, is_stored) in [
        (r#"{"id":"1","type":1}"#, 200, r#"{"type":1}"#, false),
        (r#"{"type":0}"#, 204, "", false),
        (r#"{"type":1,"event":{"type":"ENTITLEMENT_CREATE"}}"#, 204, "", true),
        (r#"{"id":"2","type":2}"#, 200, r#"{"type":5}"#, true),
        (r#"{"id":"3","type":3}"#, 200, r#"{"type":6}"#, true),
    ] {
        let reply = send(body, body);
        assert_eq!(reply.header("hookledger-id").is_some(), is_stored, "{body}");
        assert_is(reply, status, Some("application/json"), answer);
        send(body, "another").expect(401);
    }
    assert_eq!(gateway.items("/v1/deliveries?event_type=ENTITLEMENT_CREATE").len(), 1);
    assert_stored(&gateway, 3);
}

#[test]
fn a_delivery_and_its_duplicate_get_the_providers_own_reply() {
    let gateway = gateway_for(&["twilio", "adyen", "shopify", "mailgun", "zoom"]);
    for (provider, content_type, body) in [
        ("twilio", Some("text/xml"), "<Response/>"),
        ("adyen", Some("text/plain"), "[accepted]"),
        ("shopify", None, ""),
        ("mailgun", None, ""),
        ("zoom", None, ""),
    ] {
        let message = signed(provider, KEY, &format!("http://test/webhook/{provider}"), None);
        let [first, again] = [(); 2].map(|()| post(&gateway, provider, &message, &[]));
        assert_eq!(first.id(), again.id(), "{provider}");
        [first, again].into_iter().for_each(|reply| assert_is(reply, 200, content_type, body));
    }
}
