//! `provider = "hmac"`, and the settings of other providers.

use hookledger_providers::*;

use crate::support::*;

type Given<'a> = &'a [(&'static str, &'static str)];

#[test]
fn configuration_alone_describes_schemes_of_the_catalog() {
    let cases: [(&str, Given); 7] = [
        ("vercel", &[("header", "X-Vercel-Signature"), ("algorithm", "SHA1")]),
        (
            "linear",
            &[
                ("header", "Linear-Signature"),
                ("timestamp_pointer", "/webhookTimestamp"),
                ("timestamp_unit", "milliseconds"),
            ],
        ),
        ("adyen", &[("header", "HmacSignature"), ("encoding", "base64"), ("key_encoding", "hex")]),
        (
            "square",
            &[("header", "X-Square-HmacSha256-Signature"), ("encoding", "base64"), ("signed_text", "{url}{body}")],
        ),
        ("terraform", &[("header", "X-TFE-Notification-Signature"), ("algorithm", "sha512")]),
        (
            "paddle",
            &[
                ("header", "Paddle-Signature"),
                ("prefix", "h1="),
                ("separator", ";"),
                ("timestamp_prefix", "ts="),
                ("signed_text", "{timestamp}:{body}"),
            ],
        ),
        (
            "twitch",
            &[
                ("header", "Twitch-Eventsub-Message-Signature"),
                ("prefix", "sha256="),
                ("timestamp_header", "Twitch-Eventsub-Message-Timestamp"),
                ("timestamp_unit", "rfc3339"),
                ("signed_text", "{header:Twitch-Eventsub-Message-Id}{timestamp}{body}"),
            ],
        ),
    ];
    for (name, options) in cases {
        let theirs = Case::new(name, "{}").secret("00ff").signed();
        let ours = Case::new("hmac", "{}").secret("00ff").options(options).signed();
        assert_eq!((&ours.headers, &ours.body), (&theirs.headers, &theirs.body), "{name}");
        assert_eq!(ours.delivery().verify_detail, theirs.delivery().verify_detail, "{name}");
        assert_eq!(ours.secret("00fe").refusal(), Some(Refusal::WrongSignature));
    }
}

#[test]
fn a_signature_that_leaves_out_the_body_is_only_a_token() {
    let case = Case::new("hmac", "{}").options(&[
        ("header", "x-s"),
        ("timestamp_header", "x-t"),
        ("signed_text", "{timestamp}"),
    ]);
    let verified = case.signed().delivery();
    assert_eq!((verified.trust, verified.verify_detail), (Trust::Token, "hmac-sha256+timestamp, body not signed"));
}

#[test]
fn a_setting_that_would_do_nothing_or_prove_nothing_is_refused() {
    let field = |name, given: Given| find(name).unwrap().options(given.iter().copied()).unwrap_err().field;
    assert_eq!(field("hmac", &[]), "header");
    assert_eq!(field("sns", &[]), "topic");
    assert_eq!(field("github", &[("header", "x-s")]), "header");
    assert_eq!(field("svix", &[("endpoint_id", "a.b")]), "endpoint_id");
    let cases: [(Given, &str); 11] = [
        (&[("algorithm", "md5")], "algorithm"),
        (&[("event_header", "not a name")], "event_header"),
        (&[("id_pointer", "id")], "id_pointer"),
        (&[("id_header", "x-id"), ("id_pointer", "/id")], "id_pointer"),
        (&[("timestamp_prefix", "t")], "timestamp_prefix"),
        (&[("timestamp_header", "x-t")], "signed_text"),
        (&[("signed_text", "{timestamp}.{body}")], "signed_text"),
        (&[("signed_text", "{bdy}")], "signed_text"),
        (&[("signed_text", "{body")], "signed_text"),
        (&[("signed_text", "{header:}{body}")], "signed_text"),
        (&[("signed_text", "body")], "signed_text"),
    ];
    for (given, expected) in cases {
        assert_eq!(field("hmac", &[&[("header", "x-s")], given].concat()), expected, "{given:?}");
    }
}

#[test]
fn a_secret_that_is_no_key_is_refused() {
    for (name, text) in
        [("adyen", "xyz"), ("svix", "whsec_!"), ("svix", "whpk_AAAA"), ("discord", "00ff"), ("sendgrid", "AAAA")]
    {
        assert!(find(name).unwrap().check_secret(&Options::default(), &Secret::new(text)).is_err(), "{name}");
    }
}

#[test]
fn grafana_with_a_timestamp_header_takes_no_request_without_one() {
    let plain = Case::new("grafana", "{}").signed();
    let timed = |case: Case| case.options(&[("timestamp_header", "X-Time")]);
    assert_eq!(timed(plain.clone()).refusal(), Some(Refusal::MalformedSignature));
    assert_eq!(timed(plain).signed().headers["x-grafana-alerting-signature"], hex_hmac(format!("{NOW}:{{}}")));
}
