use base64::prelude::*;
use hookledger_providers::*;

use crate::support::*;

#[track_caller]
fn assert_says(case: Case, expected: &str) {
    let hint = case.hint();
    assert!(hint.contains(expected), "{hint}");
    assert!(![SECRET, "example", "00ff"].iter().any(|private| hint.contains(private)), "{hint}");
}

fn signed_with(provider: &str, secret: &str) -> Case {
    Case::new(provider, "{}").secret(secret).signed()
}

#[test]
fn a_clock_is_said_to_be_off_and_by_how_much() {
    let case = signed_with("stripe", SECRET);
    assert_says(Case { now: NOW + 421, ..case.clone() }, "421 seconds behind this clock, and the tolerance is 300");
    assert_says(Case { now: NOW - 3600, ..case.clone() }, "3600 seconds ahead of");
    assert_says(Case { now: NOW / 1000, ..case }, "in milliseconds where seconds");
}

#[test]
fn a_mistake_in_the_secret_is_named() {
    let mistakes = [
        ("github", "former", SECRET, "previous secret"),
        ("telegram", "former", SECRET, "previous secret"),
        ("github", SECRET, &format!("{SECRET} "), "source's secret has stray whitespace"),
        ("stripe", &format!("{SECRET}\n"), SECRET, "sender's secret has stray whitespace"),
        ("github", SECRET, &format!("\"{SECRET}\""), "quotation marks"),
        ("stripe", "whsec_00ff", "00ff", "lacks its prefix"),
        ("github", "another", SECRET, "both sides have the same secret"),
    ];
    for (provider, senders, ours, expected) in mistakes {
        assert_says(signed_with(provider, senders).secret(ours), expected);
    }
}

#[test]
fn a_mistake_in_the_format_is_named() {
    let made_as = |provider: &str, options: &[(&'static str, &'static str)]| {
        let case = Case::new("hmac", "{}").secret("00ff").options(options).signed();
        Case { provider: provider.into(), ..case.options(&[]) }
    };
    assert_says(made_as("shopify", &[("header", "x-shopify-hmac-sha256")]), "in hex where base64 is expected");
    assert_says(made_as("adyen", &[("header", "hmacsignature"), ("encoding", "base64")]), "as text, without decoding");
    assert_says(made_as("sentry", &[("header", "sentry-hook-signature"), ("key_encoding", "hex")]), "decoded from hex");
    assert_says(made_as("vercel", &[("header", "x-vercel-signature")]), "HMAC and sha256");
    assert_says(made_as("github", &[("header", "x-hub-signature-256")]), "`sha256=` must come before it");
    assert_says(Case { body: b"{}\n".into(), ..signed_with("github", SECRET) }, "line ending");
}

#[test]
fn another_providers_request_is_named() {
    let sent_to = |provider: &str, case| Case { provider: provider.into(), ..case };
    assert_says(sent_to("github", signed_with("stripe", SECRET)), "passes as `stripe`");
    assert_says(sent_to("bitbucket", signed_with("intercom", SECRET)), "passes as `intercom`");
    assert_says(sent_to("github", signed_with("slack", "another").secret(SECRET)), "another provider, `slack`");
    assert_says(Case::new("token", "{}"), "`authorization: Bearer` or `x-switchboard-token` or `?token=`");
}

#[test]
fn a_url_that_differs_is_described_and_never_quoted() {
    for provider in ["twilio", "square", "hubspot"] {
        let case = Case::new(provider, "").signed();
        assert_says(case.clone().url(&URL.replace("https", "http")), "with https, not http");
        assert_says(case.clone().url(&format!("{URL}/")), "final slash");
        let behind_a_proxy = case.url("http://10.0.0.1:8080/webhook/in");
        assert_says(behind_a_proxy.clone(), "Check that `public_url`");
        assert_says(behind_a_proxy.header("x-forwarded-host", "hooks.example.com"), "its X-Forwarded-Host header");
    }
}

#[test]
fn a_long_body_gets_the_general_hint() {
    let case = |length| {
        let signature = BASE64_STANDARD.encode(hex::decode(hex_hmac(" ".repeat(length))).unwrap());
        Case::new("sentry", " ".repeat(length)).header("sentry-hook-signature", signature)
    };
    assert_says(case(MAX_EXPLAINED_BYTES), "in base64 where hex");
    assert_eq!(case(MAX_EXPLAINED_BYTES + 1).hint(), Refusal::MalformedSignature.hint());
}
