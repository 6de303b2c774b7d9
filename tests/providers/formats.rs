//! Requests written out by hand from providers' own descriptions, where no SDK can judge or none reads ids and types.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Connection, Gateway, Headers, Reply, hmac_hex, now_seconds};

/// The text of every source's secret, and what that decodes to.
const KEY: &str = "c2VjcmV0IG9mIGEgdGVzdA==";
const DECODED: &str = "secret of a test";

/// Each provider's own example: the secret, the body, the header and its value.
pub const PUBLISHED: [(&str, &str, &str, &str, &str); 2] = [
    (
        "circleci",
        "secret",
        "hello world",
        "circleci-signature",
        "v1=734cc62f32841568f45715aeb9f4d7891324e6d948e4c6c60c0621cdac48623a",
    ),
    (
        "jira",
        "It's a Secret to Everybody",
        "Hello World!",
        "X-Hub-Signature",
        "sha256=a4771c39fbe90f317c7824e83ddef3caae9cb3d976c214ace1f2937e133263c9",
    ),
];

/// One source for each provider, by its name.
struct Sources(Gateway);

impl Sources {
    fn of(providers: &str) -> Self {
        Self::with_secret(providers, KEY)
    }

    fn with_secret(providers: &str, secret: &str) -> Self {
        let source = |name| format!("sources.{name} = {{ provider = '{name}', secret.env = 'KEY' }}\n");
        let sources: String = providers.split(' ').map(source).collect();
        let mut gateway = Gateway::new(&format!("public_url = 'https://hooks.example.com'\n{sources}"));
        gateway = gateway.with_env("KEY", secret);
        gateway.start();
        Self(gateway)
    }

    fn ask(&self, method: &str, path: &str, headers: &[(&str, String)], body: &str) -> Reply {
        let path = format!("/webhook/{path}");
        Connection::open(self.0.ingress).unwrap().request(method, &path, headers, body.as_bytes()).unwrap()
    }

    /// Checks the trust, the id and the event type of the stored delivery, and that a signed body cannot be changed.
    #[track_caller]
    fn takes(&self, source: &str, headers: Headers, body: &str, expected: Value) {
        let id = self.ask("POST", source, &headers, body).expect(200).id();
        let stored = self.0.get(&format!("/v1/deliveries/{id}"));
        assert_eq!(json!([stored["trust_mode"], stored["external_id"], stored["event_type"]]), expected);
        if expected[0] == "signed" {
            self.ask("POST", source, &headers, &format!("{body} ")).expect(401);
        }
    }

    fn delivery_count(&self) -> usize {
        self.0.items("/v1/deliveries").len()
    }
}

fn hex(text: &str) -> String {
    hmac_hex(KEY, &[text.as_bytes()])
}

fn base64(key: &str, text: &str) -> String {
    BASE64_STANDARD.encode(hex::decode(hmac_hex(key, &[text.as_bytes()])).unwrap())
}

#[test]
fn published_examples_pass() {
    for (provider, secret, body, header, signature) in PUBLISHED {
        let sources = Sources::with_secret(provider, secret);
        sources.takes(provider, vec![(header, signature.into())], body, json!(["signed", null, null]));
    }
}

#[test]
fn signatures_of_the_body_pass_with_their_ids_and_types() {
    let sources = Sources::of("airtable coinbase-commerce jira lemon-squeezy paystack trello");
    let body = r#"{"base":{"id":"app1"},"webhook":{"id":"ach1"}}"#;
    let headers = vec![("X-Airtable-Content-MAC", format!("hmac-sha256={}", hmac_hex(DECODED, &[body.as_bytes()])))];
    sources.takes("airtable", headers, body, json!(["signed", null, null]));

    let body = r#"{"id":"attempt","event":{"id":"one","type":"charge:confirmed"}}"#;
    let headers = vec![("X-CC-Webhook-Signature", hex(body))];
    sources.takes("coinbase-commerce", headers, body, json!(["signed", "one", "charge:confirmed"]));

    let body = r#"{"webhookEvent":"jira:issue_updated","issue":{"id":"7"}}"#;
    let signature = ("X-Hub-Signature", format!("sha256={}", hex(body)));
    let headers = vec![signature, ("X-Atlassian-Webhook-Identifier", "12".into())];
    sources.takes("jira", headers, body, json!(["signed", "12", "jira:issue_updated"]));

    let body = r#"{"meta":{"event_name":"order_created"},"data":{"id":"1"}}"#;
    sources.takes("lemon-squeezy", vec![("X-Signature", hex(body))], body, json!(["signed", null, "order_created"]));

    // These two were signed with Python's `hmac`.
    let body = r#"{"event":"charge.success","data":{"id":1}}"#;
    let signature = "63bbde090408261f7accd88caf559aae6c27f31383ac6776e09322d2f757ff59\
        5d4741205f7beecce8de09a3b8be2c7d4cee0c741fcb30b9807114daf1a69bbe";
    let headers = vec![("x-paystack-signature", signature.into())];
    sources.takes("paystack", headers, body, json!(["signed", null, "charge.success"]));

    let body = r#"{"action":{"id":"one","type":"createCard"}}"#;
    let headers = vec![("X-Trello-Webhook", "cnbwWJaENR71RgJu926p5Pl/GHA=".into())];
    sources.takes("trello", headers, body, json!(["signed", "one", "createCard"]));
}

#[test]
fn signed_times_pass_as_old_as_the_last_retry_and_no_older_than_the_window() {
    let sources = Sources::of("buildkite calendly elevenlabs tailscale");
    let (body, day) = (r#"{"event":"invitee.created","type":"post_call_audio"}"#, 24 * 3600);
    for (source, header, [time, signature], event, [retry, too_old]) in [
        ("buildkite", "X-Buildkite-Signature", ["timestamp", "signature"], json!("ping"), [0, 600]),
        ("calendly", "Calendly-Webhook-Signature", ["t", "v1"], json!("invitee.created"), [day, 3 * day]),
        ("elevenlabs", "ElevenLabs-Signature", ["t", "v0"], json!("post_call_audio"), [1800, 7200]),
        ("tailscale", "Tailscale-Webhook-Signature", ["t", "v1"], Value::Null, [day, 3 * day]),
    ] {
        let signed = |age: i64| {
            let at = now_seconds() - age;
            let list = format!("{time}={at},{signature}={}", hex(&format!("{at}.{body}")));
            vec![(header, list), ("X-Buildkite-Event", "ping".into())]
        };
        sources.takes(source, signed(retry), body, json!(["signed", null, event]));
        sources.ask("POST", source, &signed(too_old), body).expect(401);
    }
}

#[test]
fn any_one_of_several_signature_headers_passes() {
    let sources = Sources::of("box docusign mollie");
    let (body, at) =
        (r#"{"id":"one","trigger":"FILE.MOVED"}"#, jiff::Timestamp::now().strftime("%FT%T-00:00").to_string());
    let signed = |key| base64(key, &format!("{body}{at}"));
    let mut headers = vec![("BOX-SIGNATURE-PRIMARY", signed("other")), ("BOX-SIGNATURE-SECONDARY", signed(KEY))];
    headers.push(("BOX-DELIVERY-TIMESTAMP", at.clone()));
    sources.takes("box", headers, body, json!(["signed", "one", "FILE.MOVED"]));

    let body = r#"{"event":"envelope-sent","retryCount":0}"#;
    let headers =
        vec![("X-DocuSign-Signature-1", base64("other", body)), ("X-DocuSign-Signature-12", base64(KEY, body))];
    sources.takes("docusign", headers, body, json!(["signed", null, "envelope-sent"]));

    let body = r#"{"resource":"event","id":"event_1","type":"payment-link.paid"}"#;
    let header = |key| ("X-Mollie-Signature", format!("sha256={}", hmac_hex(key, &[body.as_bytes()])));
    sources.takes(
        "mollie",
        vec![header("other"), header(KEY)],
        body,
        json!(["signed", "event_1", "payment-link.paid"]),
    );
    sources.ask("POST", "mollie", &[], "id=tr_1").expect(401);
}

#[test]
fn presented_secrets_pass_as_tokens() {
    let sources = Sources::with_secret("auth0 figma postmark", "user:password");
    let body = r#"[{"log_id":"1","data":{"type":"s"}}]"#;
    for token in ["user:password", "Bearer user:password"] {
        sources.takes("auth0", vec![("Authorization", token.into())], body, json!(["token", null, null]));
    }
    let body = r#"{"event_type":"FILE_UPDATE","passcode":"user:password","webhook_id":"2"}"#;
    sources.takes("figma", vec![], body, json!(["token", null, "FILE_UPDATE"]));
    // A 400 would make Figma stop the webhook.
    sources.ask("POST", "figma", &[], &body.replace("user:", "")).expect(403);

    let headers = vec![("Authorization", format!("Basic {}", BASE64_STANDARD.encode("user:password")))];
    sources.takes("postmark", headers, r#"{"RecordType":"Open","MessageID":"1"}"#, json!(["token", null, "Open"]));
}

#[test]
fn netlifys_token_must_be_its_own_and_hold_the_bodys_hash() {
    let (sources, body) = (Sources::of("netlify"), r#"{"id":"deploy","state":"ready"}"#);
    let token = |key: &str, claims: Value| {
        let parts = [json!({"typ": "JWT", "alg": "HS256"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(hex::decode(hmac_hex(key, &[signed.as_bytes()])).unwrap());
        vec![("X-Webhook-Signature", format!("{signed}.{signature}")), ("X-Netlify-Event", "deploy_created".into())]
    };
    let hash = hex::encode(Sha256::digest(body));
    let claims = json!({"iss": "netlify", "sha256": hash});
    sources.takes("netlify", token(KEY, claims.clone()), body, json!(["signed", null, "deploy_created"]));
    for (key, claims) in
        [("other", claims), (KEY, json!({"iss": "netlify"})), (KEY, json!({"iss": "x", "sha256": hash}))]
    {
        sources.ask("POST", "netlify", &token(key, claims), body).expect(401);
    }
}

#[test]
fn teams_is_answered_with_a_message() {
    let (sources, body) = (Sources::of("teams"), r#"{"type":"message","id":"1","text":"hello"}"#);
    let headers = vec![("Authorization", format!("HMAC {}", base64(DECODED, body)))];
    assert_eq!(sources.ask("POST", "teams", &headers, body).json(), json!({"type": "message", "text": "Received."}));
    sources.takes("teams", headers, body, json!(["signed", null, "message"]));
}

#[test]
fn asanas_offered_secret_is_echoed_and_not_adopted_and_heartbeats_are_not_stored() {
    let sources = Sources::of("asana");
    let reply = sources.ask("POST", "asana", &[("X-Hook-Secret", "offered".into())], "").expect(200);
    assert_eq!(reply.header("x-hook-secret"), Some("offered"));
    let (heartbeat, body) = (r#"{"events":[]}"#, r#"{"events":[{"action":"added"}]}"#);
    sources.ask("POST", "asana", &[("X-Hook-Signature", hex(heartbeat))], heartbeat).expect(200);
    sources.ask("POST", "asana", &[("X-Hook-Signature", hmac_hex("offered", &[body.as_bytes()]))], body).expect(401);
    assert_eq!(sources.delivery_count(), 0);
    sources.takes("asana", vec![("X-Hook-Signature", hex(body))], body, json!(["signed", null, null]));
}

#[test]
fn dropboxs_challenge_is_echoed_as_text_and_equal_notices_are_all_kept() {
    let sources = Sources::of("dropbox");
    let reply = sources.ask("GET", "dropbox?challenge=%3Cb%3E1", &[], "").expect(200);
    assert_eq!(reply.text(), "<b>1");
    assert_eq!(reply.header("content-type"), Some("text/plain"));
    assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
    let body = r#"{"list_folder":{"accounts":["dbid:1"]}}"#;
    for _ in 0..2 {
        sources.takes("dropbox", vec![("X-Dropbox-Signature", hex(body))], body, json!(["signed", null, null]));
    }
    assert_eq!(sources.delivery_count(), 2);
}

#[test]
fn oktas_challenge_needs_the_secret_and_trellos_head_does_not() {
    let sources = Sources::of("okta trello");
    let headers = vec![("Authorization", KEY.to_owned()), ("X-Okta-Verification-Challenge", "a_1".into())];
    assert_eq!(sources.ask("GET", "okta", &headers, "").expect(200).json(), json!({"verification": "a_1"}));
    sources.ask("GET", "okta", &headers[1..], "").expect(403);
    sources.ask("HEAD", "trello", &[], "").expect(200);
    assert_eq!(sources.delivery_count(), 0);
    let body = r#"{"eventType":"com.okta.event_hook","eventId":"one","data":{"events":[]}}"#;
    sources.takes("okta", headers[..1].to_vec(), body, json!(["token", "one", null]));
}

#[test]
fn notions_secret_is_read_from_a_token_source_and_not_stored_again() {
    let config = |provider: &str, secret: &str| {
        format!("sources.notion = {{ provider = '{provider}', secret.env = '{secret}' }}")
    };
    let mut gateway = Gateway::new(&config("token", "FIRST")).with_env("FIRST", "chosen-for-now").with_env("KEY", KEY);
    gateway.start();
    let (sources, path) = (Sources(gateway), "notion?token=chosen-for-now");
    let post = |body: &str| sources.ask("POST", path, &[("X-Notion-Signature", format!("sha256={}", hex(body)))], body);
    let handshake = json!({"verification_token": KEY}).to_string();
    assert_eq!(sources.0.payload(&post(&handshake).id()), handshake.as_bytes());

    assert!(sources.0.reload(&config("notion", "KEY")));
    post(&handshake).expect(200);
    let [first, retry] = [1, 2].map(|attempt| json!({"id": "one", "type": "page.created", "attempt_number": attempt}));
    assert_eq!(post(&first.to_string()).expect(200).id(), post(&retry.to_string()).expect(200).id());
    assert_eq!(sources.delivery_count(), 2);
}
