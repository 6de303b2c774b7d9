use hookledger_providers::*;

use crate::support::*;

#[test]
fn credential_headers_are_redacted_whoever_sends_them() {
    let secret = "Authorization proxy-authorization cookie x-hub-signature x-gitlab-token x-shopify-hmac-sha256 \
        HmacSignature x-api-key x_apikey x-auth x-webhook-secret x-password ocp-apim-subscription-key \
        cf-access-jwt-assertion paypal-transmission-sig x-amzn-oidc-data";
    for name in secret.split_whitespace() {
        assert_eq!(redact_header(name, b"value"), Some("«redacted»"), "{name}");
    }
    for name in "host user-agent Idempotency-Key x-event-key x-author x-design traceparent".split_whitespace() {
        assert_eq!(redact_header(name, b"value"), None, "{name}");
    }
    assert_eq!(redact_header("content-type", FORM.as_bytes()), None);
}

#[test]
fn a_header_that_repeats_a_token_url_is_redacted() {
    for url in ["/webhook/a?token=x", "https://h.example/?a=1&%54OKEN=x", "/in?next=%2Fa%3Ftoken%3Dx", "token=x"] {
        assert_eq!(redact_header("x-original-uri", url.as_bytes()), Some(REDACTED), "{url}");
    }
    assert_eq!(redact_header("referer", b"https://h.example/webhook/token?page=1"), None);
}

#[test]
fn queries_keep_all_but_their_credentials() {
    for (query, expected) in [
        ("a=%20+b&&token=x=y;z&c", "a=%20+b&&token=«redacted»&c"),
        ("%74oKen=x&secret=y&api_key=z", "%74oKen=«redacted»&secret=«redacted»&api_key=«redacted»"),
        ("a=1?token=x&token%3Dx&token%3Dx=", "a=«redacted»&«redacted»&«redacted»"),
        ("kind=token&keyword=a&monkey=b", "kind=token&keyword=a&monkey=b"),
        ("", ""),
    ] {
        assert_eq!(redact_query(query), expected);
    }
}

#[test]
fn a_secret_does_not_print() {
    assert_eq!(format!("{:?}", Secret::new(SECRET)), "Secret(«redacted»)");
}
