use hookledger_providers::Refusal::*;
use hookledger_providers::*;

use crate::support::*;

#[test]
fn signatures_are_in_each_providers_format() {
    let header = |provider, name| Case::new(provider, "{}").signed().headers[name].to_str().unwrap().to_owned();
    assert_eq!(header("github", "x-hub-signature-256"), format!("sha256={}", hex_hmac("{}")));
    assert_eq!(header("gitea", "x-gitea-signature"), hex_hmac("{}"));
    assert_eq!(header("gitea", "x-hub-signature-256"), format!("sha256={}", hex_hmac("{}")));
    assert_eq!(header("custom", "x-webhooker-signature"), format!("sha256={}", hex_hmac("{}")));
    assert_eq!(header("stripe", "stripe-signature"), format!("t={NOW},v1={}", hex_hmac(format!("{NOW}.{{}}"))));
    assert_eq!(header("slack", "x-slack-signature"), format!("v0={}", hex_hmac(format!("v0:{NOW}:{{}}"))));
    assert_eq!(header("token", "authorization"), format!("Bearer {SECRET}"));
}

#[test]
fn a_bad_signature_header_is_told_from_a_missing_one() {
    let digits = hex_hmac("{}");
    for (value, expected) in [
        (format!("SHA256={}", digits.to_uppercase()), None),
        (String::new(), Some(MissingSignature)),
        ("sha256=".to_owned(), Some(MissingSignature)),
        (digits.clone(), Some(MalformedSignature)),
        (format!("sha256={}", &digits[..62]), Some(MalformedSignature)),
        (format!("sha256={digits}00"), Some(MalformedSignature)),
        ("sha256=é".to_owned(), Some(MalformedSignature)),
    ] {
        assert_eq!(Case::new("github", "{}").header("x-hub-signature-256", &value).refusal(), expected, "{value}");
    }
}

#[test]
fn stripe_takes_any_right_signature_in_the_list() {
    let (right, other) = (hex_hmac(format!("{NOW}.{{}}")), hex_hmac("other"));
    for (value, expected) in [
        (format!("t={NOW},v1={right},v1={other}"), None),
        (format!("v1={other}, v1=zz, v1={right}, secret=x, t={NOW}"), None),
        (format!("t={NOW},v0={right}"), Some(MalformedSignature)),
        (format!("v1={right}"), Some(MalformedSignature)),
        (format!("t=99999999999999999999,v1={right}"), Some(MalformedSignature)),
        (format!("t={},v1={right}", NOW + 1), Some(WrongSignature)),
    ] {
        assert_eq!(Case::new("stripe", "{}").header("stripe-signature", &value).refusal(), expected, "{value}");
    }
    let both = Case { secrets: vec![Secret::new("a"), Secret::new("b")], ..Case::new("stripe", "{}") }.signed();
    for secret in ["a", "b"] {
        assert_eq!(Case { secrets: vec![Secret::new(secret)], ..both.clone() }.refusal(), None);
    }
}

fn timestamped(nonce: &str, body: &str) -> Case {
    Case::new("custom", body)
        .header("x-webhooker-timestamp", NOW.to_string())
        .header("x-webhooker-nonce", nonce)
        .header("x-webhooker-signature", format!("sha256={}", hex_hmac(format!("{NOW}.{nonce}.{body}"))))
}

#[test]
fn the_tolerance_applies_both_ways() {
    for mut case in [Case::new("stripe", "{}").signed(), Case::new("slack", "{}").signed(), timestamped("n", "{}")] {
        assert_eq!(case.delivery().signed_timestamp, Some(NOW));
        for (setting, limit) in [(None, 300), (Some(10), 10)] {
            case.settings.tolerance_seconds = setting;
            let refusals =
                [-limit - 1, -limit, limit, limit + 1].map(|by| Case { now: NOW + by, ..case.clone() }.refusal());
            assert_eq!(refusals, [Some(StaleTimestamp), None, None, Some(StaleTimestamp)]);
        }
    }
}

#[test]
fn custom_signs_the_body_alone_unless_both_headers_come() {
    let verified = timestamped("n-1", "{}").delivery();
    assert_eq!((verified.nonce.as_deref(), verified.verify_detail), (Some("n-1"), "hmac-sha256+timestamp+nonce"));
    assert_eq!(timestamped("", "{}").refusal(), Some(MalformedSignature));
    for name in ["x-webhooker-timestamp", "x-webhooker-nonce"] {
        let verified = Case::new("custom", "{}").signed().header(name, "1").delivery();
        assert_eq!((verified.nonce, verified.signed_timestamp, verified.verify_detail), (None, None, "hmac-sha256"));
        let mut stripped = timestamped("n", "{}");
        stripped.headers.remove(name);
        assert_eq!(stripped.refusal(), Some(WrongSignature));
    }
}

#[test]
fn a_custom_signature_has_one_reading() {
    for (nonce, body) in [("n", "1.5"), ("0.25", r#"{"a":1.5}"#), ("a.1", "[2.5]"), ("n", r#"[".[",",1,"," ]"]"#)] {
        let text = format!("{nonce}.{body}");
        let splits = text.match_indices('.').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let accepted: Vec<_> = splits.filter(|(nonce, body)| timestamped(nonce, body).verify().is_ok()).collect();
        assert_eq!(accepted, [(nonce, body)]);
        for content_type in ["application/json", FORM] {
            let as_plain = Case::new("custom", format!("{NOW}.{text}")).header("content-type", content_type).signed();
            assert_eq!(as_plain.refusal(), Some(NotJson));
        }
    }
    assert_eq!(timestamped("n.1", "5").refusal(), Some(AmbiguousNonce));
}

#[test]
fn github_signs_a_form_encoded_and_gitea_decoded() {
    let (form, json) = ("payload=%7B%22action%22%3A+%22a%2Fb%22%7D", r#"{"action": "a/b"}"#);
    let github = |text| Case::new("github", form).header("x-hub-signature-256", format!("sha256={}", hex_hmac(text)));
    let gitea = |body: &str, text| Case::new("gitea", body).header("x-gitea-signature", hex_hmac(text));
    for case in [github(form), gitea(form, json)] {
        let case = case.header("content-type", FORM);
        assert_eq!(case.delivery().action.as_deref(), Some("a/b"));
        assert_eq!(case.signed().refusal(), None);
    }
    for case in [github(json), gitea(form, form), gitea(&format!("{form}&payload=%7B%7D"), json)] {
        assert_eq!(case.header("content-type", FORM).refusal(), Some(WrongSignature));
    }
}

#[test]
fn a_right_token_in_any_place_is_enough() {
    let case = |secret, query: &str| Case::new("token", "").secret(secret).url(&format!("/?{query}"));
    for accepted in [
        case("a+b=", "").header("authorization", "bEARER  a+b="),
        case("a+b=", "token=no").header("authorization", "Basic eDp5").header("x-switchboard-token", "a+b="),
        case("a+b=", "x=1&token=a+b=").header("authorization", "Bearer no"),
        case("a+b=", "%54oken=a%2Bb%3D"),
        case("a b", "token=a+b"),
    ] {
        assert_eq!(accepted.refusal(), None, "{}", accepted.url);
    }
    assert_eq!(case("abc", "token=").header("authorization", "Basic abc").refusal(), Some(MissingToken));
    for query in ["token=ab", "token=abcd", "token=ABC", "token=no&token=abc"] {
        assert_eq!(case("abc", query).refusal(), Some(WrongToken));
    }
}

#[test]
fn slack_handshakes_are_answered() {
    let reply = |body: &str| Ok(body.to_owned());
    let challenge = Case::new("slack", r#"{"challenge":"c-1","type":"url_verification"}"#);
    assert_eq!(challenge.refusal(), Some(MissingSignature));
    assert_eq!(challenge.signed().answer(), reply("c-1"));

    let form = |body: &str| Case::new("slack", body).header("content-type", FORM).answer();
    assert_eq!(form(&format!("{:x<256}", "ssl_check=1&token=")), reply(""));
    assert_eq!(form(&format!("{:x<257}", "ssl_check=1&token=")), Err(MissingSignature));
    assert_eq!(form("ssl_check=1&command=%2Fdeploy"), Err(MissingSignature));
}

#[test]
fn gitea_is_detected_before_github() {
    let detected = |names: &[&str]| {
        detect(&names.iter().fold(Case::new("", ""), |case, name| case.header(name, "x")).headers).name
    };
    assert_eq!(detected(&["X-GitHub-Event", "X-Hub-Signature-256", "X-Gitea-Event"]), "gitea");
    assert_eq!(detected(&["X-GitHub-Event", "X-WebHooker-Signature"]), "github");
    assert_eq!(detected(&[]), "custom");
}

#[test]
fn standard_webhooks_keys_are_decoded() {
    use base64::prelude::*;
    let expected = format!("v1,{}", BASE64_STANDARD.encode(hex::decode(hex_hmac("id.7.{}")).unwrap()));
    let encoded = BASE64_STANDARD.encode(SECRET);
    let unpadded = format!("whsec_{}", encoded.trim_end_matches('='));
    let texts = [&format!("whsec_{encoded}"), &unpadded, &encoded, SECRET];
    let signature = standard_webhooks_signature(&texts.map(Secret::new), "id", 7, b"{}");
    assert_eq!(signature, [expected.as_str(); 4].join(" "));
    assert_eq!(texts.map(check_standard_webhooks_secret), [Ok(()); 4]);
    for refused in ["", "whsec_", "whsec_not base64", "whsec_a"] {
        assert!(check_standard_webhooks_secret(refused).is_err(), "{refused}");
    }
}
