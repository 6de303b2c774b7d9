//! What ingress does for particular providers, and what it keeps out of the log.

use serde_json::{Value, json};

use super::signing::*;
use crate::support::*;

#[test]
fn a_signed_url_is_the_public_one_and_only_a_trusted_proxy_can_say_what_that_is() {
    let sources = source("square", "square", "") + &source("moved", "square", "public_url = 'https://own.example/x'");
    let gateway = Gateway::running(&sources);
    assert_eq!(gateway.get("/v1/sources/moved")["webhook_url"], "https://own.example/x");
    let forwarded = [("X-Forwarded-Proto", "https"), ("X-Forwarded-Host", "proxy.example, inner")];
    let urls = ["http://test", "https://proxy.example", "https://h.example/in"];
    let sites =
        ["", "trusted_proxies = '127.0.0.1'", "trusted_proxies = '127.0.0.1'\npublic_url = 'https://h.example/in/'"];
    for (site, right) in sites.into_iter().zip(urls) {
        assert!(gateway.reload(&format!("{site}\n{sources}")));
        for base in urls {
            let message = signed("square", KEY, &format!("{base}/webhook/square?a=b%20c"), None);
            post(&gateway, "square", &message, &forwarded).expect(if base == right { 200 } else { 401 });
        }
        post(&gateway, "moved", &signed("square", KEY, "https://own.example/x?a", None), &forwarded).expect(200);
    }
}

#[test]
fn the_query_of_a_delivery_by_get_is_its_payload() {
    let gateway = gateway_for(&["gitea", "twilio"]);
    let headers = [("X-Gitea-Signature", hmac_hex(KEY, &[br#"{"action": "opened"}"#]))];
    let form = "payload=%7B%22action%22%3A+%22opened%22%7D";
    let id = ask(&gateway, "GET", &format!("/webhook/gitea?a=1&{form}"), &headers, b"").expect(202).id();
    assert_eq!((&gateway.settled(&id)["action"], gateway.payload(&id)), (&json!("opened"), form.into()));
    ask(&gateway, "GET", &format!("/webhook/gitea?{form}"), &headers, b"unsigned").expect(401);

    let path = "/webhook/twilio?Body=hi&token=abc";
    let signature = &signed("twilio", KEY, &format!("http://test{path}"), Some("")).headers["x-twilio-signature"];
    let headers = [("X-Twilio-Signature", signature.to_str().unwrap().into())];
    let id = ask(&gateway, "GET", path, &headers, b"").expect(200).id();
    assert_eq!(gateway.payload(&id), "Body=hi&token=«redacted»".as_bytes());
    ask(&gateway, "GET", path, &headers, b"Body=unsigned").expect(401);
}

#[test]
fn an_id_that_a_provider_reuses_merges_no_deliveries() {
    let gateway = gateway_for(&["woocommerce", "mailgun", "telegram"]);
    let (message, same) = (signed("woocommerce", KEY, "", None), [("X-WC-Webhook-Delivery-ID", "one")]);
    assert_ne!(
        post(&gateway, "woocommerce", &message, &same).id(),
        post(&gateway, "woocommerce", &message, &same).id()
    );
    let windows =
        ["mailgun", "telegram"].map(|name| gateway.get(&format!("/v1/sources/{name}"))["dedup_window"].take());
    assert_eq!(windows, ["1d", "2d"]);
}

#[test]
fn mailguns_signature_cannot_be_moved_to_another_event() {
    let gateway = gateway_for(&["mailgun"]);
    let mut message = signed("mailgun", KEY, "", None);
    post(&gateway, "mailgun", &message, &[]).expect(200);
    let mut body: Value = serde_json::from_slice(&message.body).unwrap();
    body["event-data"]["id"] = "another".into();
    message.body = body.to_string().into();
    assert_eq!(post(&gateway, "mailgun", &message, &[]).expect(401).json()["code"], "used_nonce");
}

#[test]
fn a_mailgun_duplicate_spends_its_token_and_may_come_again() {
    let gateway = gateway_for(&["mailgun"]);
    let send = |token: &str, id: &str| {
        let time = now_seconds().to_string();
        let signature = hmac_hex(KEY, &[time.as_bytes(), token.as_bytes()]);
        let proof = json!({"timestamp": time, "token": token, "signature": signature});
        let body = json!({"signature": proof, "event-data": {"id": id}}).to_string();
        gateway.post("/webhook/mailgun", &[], body.as_bytes())
    };
    let id = send("first", "one").expect(200).id();
    for token in ["first", "second", "second"] {
        assert_eq!(send(token, "one").expect(200).id(), id);
    }
    assert_eq!(send("second", "another").expect(401).json()["code"], "used_nonce");
    assert_eq!(gateway.get("/v1/stats")["duplicates"], 3);
}

#[test]
fn mailguns_multipart_post_is_checked_kept_whole_and_routed_by_its_fields() {
    let gateway = gateway_for(&["mailgun"]);
    gateway.connect_by("default", "app", json!({"kind": "pull"}), json!({"when": "body.subject == 'Grüße'"}));
    let time = now_seconds().to_string();
    let form = |secret: &str| {
        let signature = hmac_hex(secret, &[time.as_bytes(), b"once"]);
        let fields = [("subject", "Grüße"), ("timestamp", &time), ("token", "once"), ("signature", &signature)];
        let head = "--line\r\nContent-Disposition: form-data; name=";
        let fields = fields.map(|(name, value)| format!("{head}\"{name}\"\r\n\r\n{value}\r\n")).concat();
        let file = format!("{head}\"attachment-1\"; filename=\"a.png\"\r\nContent-Type: image/png\r\n\r\n");
        [fields.as_bytes(), file.as_bytes(), b"\x89PNG\r\n\0\r\n--line--\r\n"].concat()
    };
    let headers = [("Content-Type", "multipart/form-data; boundary=line".to_owned())];
    let send = |secret: &str| gateway.post("/webhook/mailgun", &headers, &form(secret));
    assert_eq!(send("another").expect(401).json()["code"], "wrong_signature");
    let id = send(KEY).expect(200).id();
    assert_eq!((send(KEY).expect(200).id(), gateway.payload(&id)), (id.clone(), form(KEY)));
    gateway.once(&format!("/v1/deliveries/{id}"), "/targets/0/target", "app");
}

#[test]
fn an_adyen_batch_is_new_only_if_one_of_its_items_is() {
    let mut gateway = gateway_for(&["adyen"]);
    let send = |gateway: &Gateway, references: &str| {
        let item = |reference: char| {
            let item =
                json!({"pspReference": reference, "eventCode": "REFUND", "additionalData": {"hmacSignature": ""}});
            json!({"NotificationRequestItem": item})
        };
        let body = json!({"notificationItems": references.chars().map(item).collect::<Vec<_>>()}).to_string();
        post(gateway, "adyen", &signed("adyen", KEY, "", Some(&body)), &[]).expect(200).id()
    };
    let [batch, single] = ["abc", "d"].map(|references| send(&gateway, references));
    gateway.start();
    assert_eq!(["b", "ca"].map(|references| send(&gateway, references)), [batch.as_str(); 2]);
    assert!([&batch, &single].contains(&&send(&gateway, "ad")));
    assert!(![&batch, &single].contains(&&send(&gateway, "ae")));
    assert_eq!(gateway.get("/v1/stats")["deliveries"]["total"], 3);
}

#[test]
fn an_sns_source_needs_a_topic_and_no_secret() {
    let gateway = Gateway::running("");
    let put = |source| gateway.api("PUT", "/v1/sources/sns", source);
    let topic = "arn:aws:sns:eu-west-1:123456789012:orders";
    put(json!({"provider": "sns"})).expect(422);
    put(json!({"provider": "sns", "topic": topic, "secret": KEY})).expect(422);
    put(json!({"provider": "github", "topic": topic})).expect(422);
    assert_eq!(put(json!({"provider": "sns", "topic": topic})).expect(201).json()["enabled"], true);
    assert_eq!(gateway.post("/webhook/sns", &[], b"{}").expect(401).json()["code"], "missing_signature");
}

#[test]
fn a_senders_free_text_reaches_no_event_and_no_log_line() {
    let providers = ["github", "stripe", "slack", "gitlab", "telegram", "sentry", "twitch", "twilio"];
    let gateway = gateway_for(&providers);
    for planted in ["ann.lee@example.com", "Ann Lee"] {
        let fields = ["id", "type", "action", "event_id", "update_id", "command", planted];
        let body = Value::from_iter(fields.map(|field| (field, planted))).to_string();
        let names = ["X-GitHub-Delivery", "X-GitHub-Event", "X-Gitlab-Event", "Idempotency-Key", "Request-ID"];
        let more = ["Sentry-Hook-Resource", "Twitch-Eventsub-Subscription-Type", "traceparent", "X-Forwarded-Host"];
        let headers: Vec<_> = names.into_iter().chain(more).map(|name| (name, planted)).collect();
        for provider in providers {
            let send = |secret| {
                let message = signed(provider, secret, &format!("http://test/webhook/{provider}"), Some(&body));
                post(&gateway, provider, &message, &headers)
            };
            let delivery = gateway.settled(&send(KEY).id());
            if provider == "github" {
                assert_eq!([&delivery["external_id"], &delivery["event_type"]], [&json!(planted), &Value::Null]);
                assert_eq!(send(KEY).expect(200).id(), delivery["id"]);
            }
            assert!(matches!(send("another").status, 401 | 403));
        }
        let places = [json!(gateway.items("/v1/events")).to_string(), gateway.log()];
        assert!(!places.iter().any(|text| text.contains(planted)));
    }
}
