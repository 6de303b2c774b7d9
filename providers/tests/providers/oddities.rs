//! The traps of single providers.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use hookledger_providers::Refusal::*;
use hookledger_providers::*;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn base64_hmac(text: &str) -> String {
    BASE64_STANDARD.encode(hex::decode(hex_hmac(text)).unwrap())
}

fn twilio(url: &str, body: &str, signed: &str) -> Case {
    let mac = Hmac::<sha1::Sha1>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(signed).finalize();
    let case = Case::new("twilio", body).url(url).header("content-type", FORM);
    case.header("x-twilio-signature", BASE64_STANDARD.encode(mac.into_bytes()))
}

#[test]
fn twilio_may_have_signed_any_spelling_of_the_url() {
    for (ours, theirs, expected) in [
        ("https://h.example/in", "https://h.example:443/in", None),
        ("http://h.example/in", "http://h.example:80/in", None),
        ("https://h.example:8443/in?a=1", "https://h.example/in?a=1", None),
        ("https://[::1]/in", "https://[::1]:443/in", None),
        ("https://h.example/in?a=it's+so", "https://h.example/in?a=it%27s+so", None),
        ("https://h.example/in?a=it%27s+so", "https://h.example:443/in?a=it's%20so", None),
        ("https://h.example", "https://h.example/", None),
        ("https://h.example/in", "https://h.example:8443/in", Some(WrongSignature)),
        ("https://h.example/in?a=1", "https://h.example/in", Some(WrongSignature)),
    ] {
        assert_eq!(twilio(ours, "", theirs).refusal(), expected, "{ours} {theirs}");
    }
}

#[test]
fn twilio_signs_sorted_fields_and_no_body_goes_uncovered() {
    assert_eq!(twilio(URL, "b=2&a=+x&b=1&b=2&B=&c", &format!("{URL}Ba xb1b2c")).refusal(), None);
    let crowded = |count| twilio(URL, &"a=1&".repeat(count), &format!("{URL}a1")).refusal();
    assert_eq!([MAX_FORM_FIELDS, MAX_FORM_FIELDS + 1].map(crowded), [None, Some(WrongSignature)]);
    assert_eq!(twilio(URL, "{}", URL).refusal(), Some(WrongSignature));
    assert_eq!(twilio(URL, "a=1", URL).header("content-type", "text/plain").refusal(), Some(WrongSignature));

    let hashed = format!("{URL}?bodySHA256={}", hex::encode(Sha256::digest("{}")));
    let refusals = ["{}", "[]", ""].map(|body| twilio(&hashed, body, &hashed).refusal());
    assert_eq!(refusals, [None, Some(WrongSignature), Some(WrongSignature)]);
    assert_eq!(Case::new("twilio", "{}").signed().url, hashed);

    let settings = |value| twilio(URL, "", URL).header("x-twilio-webhooks-signature-settings", value);
    assert_eq!(settings("key=k,algorithm=").refusal(), None);
    assert_eq!(settings("key=k,algorithm=HMAC_MD5").refusal(), Some(MalformedSignature));
    assert_eq!(
        settings("key=k, algorithm = hmac_sha256").header("x-twilio-signature", base64_hmac(URL)).refusal(),
        None
    );
}

#[test]
fn hubspot_signs_the_method_and_a_partly_decoded_url() {
    let case = Case::new("hubspot", "[]").url(&format!("{URL}?e=a%40b%2c%20%2540")).signed();
    assert_eq!(case.headers["x-hubspot-signature-v3"], base64_hmac(&format!("POST{URL}?e=a@b,%20%2540[]{NOW}000")));
    assert_eq!(case.refusal(), None);
    assert_eq!(Case { method: http::Method::PUT, ..case }.refusal(), Some(WrongSignature));
}

#[test]
fn adyen_has_every_item_checked_and_no_field_twice() {
    let item = |reference| json!({"NotificationRequestItem": {"pspReference": reference, "amount": {"value": 5}, "success": true}});
    let adyen = |body: &str| Case::new("adyen", body).secret(&hex::encode(SECRET));
    let body =
        String::from_utf8(adyen(&json!({"notificationItems": [item("a:\\"), item("b")]}).to_string()).signed().body)
            .unwrap();
    assert!(body.contains(&base64_hmac("a:\\::::5:::true")), "{body}");
    assert_eq!(adyen(&body).delivery().verify_detail, "hmac-sha256, some fields only");
    for forged in [
        body.replace(r#""b""#, r#""c""#),
        body.replace(r#""value":5"#, r#""value":5,"value":500"#),
        body.replace("]}", &format!(",{}]}}", item("unsigned"))),
        body.replace("]}", r#"],"notificationItems":[]}"#),
        r#"{"notificationItems":[]}"#.into(),
    ] {
        assert!(adyen(&forged).verify().is_err(), "{forged}");
    }
    assert!(adyen("b::::5:::true").header("hmacsignature", base64_hmac("b::::5:::true")).verify().is_err());
    assert_eq!(
        adyen(&body.replacen('{', r#"{"live":"true","#, 1)).delivery().fingerprint,
        adyen(&body).delivery().fingerprint
    );
}

#[test]
fn gitlabs_mode_follows_the_secret_and_never_the_request() {
    let signing = Case::new("gitlab", "{}").secret("whsec_AAAA");
    assert_eq!(signing.clone().signed().delivery().trust, Trust::Signed);
    assert_eq!(signing.clone().header("x-gitlab-token", "whsec_AAAA").refusal(), Some(MissingSignature));

    let mut moving = Case::new("gitlab", "{}").signed();
    moving.secrets.insert(0, Secret::new("whsec_AAAA"));
    assert_eq!((moving.delivery().trust, moving.delivery().secret_index), (Trust::Token, Some(1)));
}

#[test]
fn a_public_key_is_never_an_hmac_key_and_only_so_many_signatures_are_tried() {
    let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let (bare, text) = (BASE64_STANDARD.encode(pair.public_key()), format!("id.{NOW}.{{}}"));
    let forged = Case::new("svix", "{}").header("svix-id", "id").secret(&bare).signed().secret(&format!("whpk_{bare}"));
    assert_eq!(forged.refusal(), Some(MalformedSignature));

    let entry = |text: &str| format!("v1a,{} ", BASE64_STANDARD.encode(pair.sign(text.as_bytes())));
    let after = |others| forged.clone().header("svix-signature", entry("other").repeat(others) + &entry(&text));
    assert_eq!(after(MAX_PUBLIC_KEY_SIGNATURES - 1).refusal(), None);
    assert_eq!(after(MAX_PUBLIC_KEY_SIGNATURES).refusal(), Some(WrongSignature));
    assert_eq!(after(0).options(&[("endpoint_id", "ep_1")]).refusal(), Some(MalformedSignature));
}

#[test]
fn signing_writes_into_a_body_and_leaves_its_other_bytes() {
    for (body, expected) in [
        ("{ \"a\":1e3, \"webhookTimestamp\": 5 }\n", format!("{{ \"a\":1e3, \"webhookTimestamp\": {NOW}000 }}\n")),
        ("\u{feff}{ }", format!("\u{feff}{{\"webhookTimestamp\":{NOW}000 }}")),
    ] {
        assert_eq!(Case::new("linear", body).signed().body, expected.as_bytes());
    }
    let (case, mut message) =
        (Case::new("linear", ""), Message { url: URL.into(), headers: Default::default(), body: b"[]".into() });
    assert_eq!(case.row().sign(&mut message, &case.settings(), NOW), Err(CannotSign::BadBody));
}

#[test]
fn mailgun_signs_only_a_time_and_a_token_in_any_of_its_forms() {
    let signature = hex_hmac(format!("{NOW}abc"));
    for body in [
        json!({"signature": {"timestamp": NOW, "token": "abc", "signature": signature}}).to_string(),
        json!({"signature": {"timestamp": NOW.to_string(), "token": "abc", "signature": hex_hmac(""), "parent-signature": signature}}).to_string(),
        format!("subject=hi&timestamp={NOW}&token=abc&signature={signature}"),
    ] {
        let verified = Case::new("mailgun", body).header("content-type", FORM).delivery();
        assert_eq!((verified.trust, verified.nonce.as_deref()), (Trust::Token, Some("abc")));
    }
}

#[test]
fn woocommerce_undoes_entities_in_its_secret_and_shopify_keeps_its_format() {
    assert_eq!(
        Case::new("woocommerce", "{}").secret("a&b<").signed().headers,
        Case::new("woocommerce", "{}").secret("a&amp;b&lt;").signed().headers
    );
    let newer = Case::new("shopify", "{}").header("shopify-topic", "Product").signed();
    assert_eq!(newer.headers["shopify-hmac-sha256"], base64_hmac("{}"));
    assert_eq!(newer.delivery().event_type.as_deref(), Some("Product"));
}

fn sns(text: &str, change: impl FnOnce(&mut Value)) -> Case {
    let mut message = serde_json::from_str(text).unwrap();
    change(&mut message);
    Case::new("sns", message.to_string()).secret(SNS_CERTIFICATE).options(&[("topic", SNS_TOPIC)])
}

#[test]
fn sns_signs_its_fields_in_two_versions() {
    let (first, second) = (include_str!("../sns/notification.json"), include_str!("../sns/notification_v2.json"));
    assert_eq!(
        sns(second, |message| message["Subject"] = Value::Null).delivery().verify_detail,
        "rsa-sha256+timestamp, some fields only"
    );
    assert_eq!(sns(second, |message| message["SignatureVersion"] = "1".into()).refusal(), Some(WrongSignature));
    let moved = sns(first, |message| {
        message["MessageId"] = format!("{}\nSubject\nZoë", message["MessageId"].as_str().unwrap()).into();
        message["Subject"] = Value::Null;
    });
    assert_eq!(moved.refusal(), Some(MalformedSignature));
    let twice = first.replace("\"Subject\"", "\"Message\":\"other\",\"Subject\"");
    assert_eq!(Case { body: twice.into(), ..moved.clone() }.refusal(), Some(MalformedSignature));
    assert_eq!(Case { body: b"raw".into(), ..moved }.refusal(), Some(MissingSignature));
}

#[test]
fn sns_names_no_url_but_amazons_own_in_the_topics_region() {
    let key_url = |field: &str, url: &str| {
        let case = sns(include_str!("../sns/confirmation.json"), |message| message[field] = url.into());
        case.row().key_url(&case.request(), &case.settings()).unwrap()
    };
    let own = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-1a.pem";
    assert_eq!(key_url("SigningCertURL", own).as_deref(), Ok(own));
    for (right, wrong) in [
        ("https", "http"),
        ("eu-west-1", "s3-eu-west-1"),
        ("eu-west-1", "us-east-1"),
        (".com/", ".com.example/"),
        (".com/", ".com@h.example/"),
        (".com/", ".com:444/"),
    ] {
        for field in ["SigningCertURL", "SubscribeURL"] {
            assert_eq!(key_url(field, &own.replace(right, wrong)), Err(UntrustedUrl), "{wrong}");
        }
    }
    assert_eq!(key_url("SigningCertURL", &own.replace("1a", "?Action=Publish&a=")), Err(UntrustedUrl));

    let is_topic = |place| find("sns").unwrap().options([("topic", &*format!("arn:{place}:123456789012:t"))]).is_ok();
    assert_eq!(["aws:sns:us-east-1", "aws-us-gov:sns:us-gov-west-1", "aws-cn:sns:cn-north-1"].map(is_topic), [true; 3]);
    assert_eq!(
        ["aws:sns:s3-us-west-2", "aws:sns:s3", "aws:sns:h.example/a-1", "aws:sqs:us-east-1"].map(is_topic),
        [false; 4]
    );
}

fn adyen_with(body: &Value) -> Case {
    Case::new("adyen", body.to_string()).secret(&hex::encode(SECRET))
}

fn signed_adyen_item(item: Value) -> Value {
    let body = adyen_with(&json!({"notificationItems": [{"NotificationRequestItem": item}]})).signed().body;
    serde_json::from_slice::<Value>(&body).unwrap()["notificationItems"][0].take()
}

#[test]
fn adyen_items_are_counted_before_they_are_parsed() {
    let item = signed_adyen_item(json!({"pspReference": "a"}));
    let refusal = |item: &Value, count| adyen_with(&json!({"notificationItems": vec![item; count]})).refusal();
    assert_eq!(refusal(&item, MAX_ADYEN_ITEMS), None);
    assert_eq!(refusal(&item, MAX_ADYEN_ITEMS + 1), Some(TooManyItems));
    assert_eq!(refusal(&json!([{}]), MAX_ADYEN_ITEMS + 1), Some(TooManyItems));
}

#[test]
fn an_adyen_item_cannot_be_given_another_shape_type_or_fingerprint() {
    let typed = signed_adyen_item(json!({"pspReference": "a", "eventCode": "CAPTURE", "amount": {"value": 5}}));
    let untyped = signed_adyen_item(json!({"pspReference": "b"}));
    let holding = |items: Value| adyen_with(&json!({"type": "REFUND", "notificationItems": items}));
    let (inner, mut flat_amount) = (&typed["NotificationRequestItem"], typed.clone());
    flat_amount["NotificationRequestItem"]["amount"] = json!([5, null]);
    let flat_item = json!(["a", null, null, null, {"value": 5}, "CAPTURE", null, inner["additionalData"]]);
    for reshaped in [
        holding(json!([[inner], [inner]])),
        holding(json!([flat_amount])),
        holding(json!([{"NotificationRequestItem": flat_item}])),
        adyen_with(&json!([[typed]])),
        holding(json!([typed])).header("content-encoding", "deflate"),
    ] {
        assert!(reshaped.verify().is_err(), "{}", String::from_utf8_lossy(&reshaped.body));
    }

    let event_type = |case: Case| case.delivery().event_type;
    assert_eq!(event_type(holding(json!([typed]))).as_deref(), Some("CAPTURE"));
    assert_eq!(event_type(holding(json!([untyped]))), None);
    assert_eq!(event_type(adyen_with(&json!({"type": "report.made"})).signed()).as_deref(), Some("report.made"));

    let fingerprint = |items: Value| holding(items).delivery().fingerprint;
    assert_eq!(fingerprint(json!([typed, typed])), fingerprint(json!([typed])));
    assert_eq!(fingerprint(json!([typed, untyped])), fingerprint(json!([untyped, typed, untyped])));
    assert_ne!(fingerprint(json!([typed, untyped])), fingerprint(json!([typed])));
}
