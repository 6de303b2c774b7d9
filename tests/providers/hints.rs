//! Why a request was refused: for the operator, and never for the sender.

use std::fs;

use serde_json::{Value, json};

use super::signing::*;
use crate::cli::process::run;
use crate::support::*;

/// The hint of the rejection that this reply was.
#[track_caller]
fn hint(gateway: &Gateway, reply: Reply) -> String {
    let newest = &gateway.get("/v1/rejections?limit=1")["items"][0];
    assert_eq!(reply.json()["code"], newest["reason"]);
    assert!(!reply.text().contains("secret") && !reply.text().contains("seconds"), "{}", reply.text());
    newest["hint"].as_str().unwrap().to_owned()
}

#[test]
fn a_rejection_says_what_is_wrong() {
    let gateway = gateway_for(&["stripe", "twilio"]);
    let late = gateway.post("/webhook/stripe", &stripe_headers(KEY, now_seconds() - 7200, b"{}"), b"{}");
    assert!(hint(&gateway, late).contains("seconds behind this clock"));
    let misdirected = post(&gateway, "github", &signed("stripe", KEY, "", None), &[]);
    assert!(hint(&gateway, misdirected).contains("another provider, `stripe`"));
    let proxied = post(&gateway, "twilio", &signed("twilio", KEY, "https://test/webhook/twilio", None), &[]);
    assert!(hint(&gateway, proxied).contains("with https, not http. Set `public_url`"));
}

#[test]
fn a_replaced_secret_is_recognised_and_lets_nothing_in() {
    let mut gateway = Gateway::running(&source("declared", "github", ""));
    gateway.put("/v1/sources/made", json!({"provider": "github", "secret": KEY}));
    gateway.put("/v1/sources/made", json!({"provider": "github", "secret": "the new one"}));
    assert!(gateway.reload(&source("declared", "github", "").replace(KEY, "the new one")));
    for is_remembered in [true, false] {
        for source in ["made", "declared"] {
            let reply = post(&gateway, source, &signed("github", KEY, "", None), &[]).expect(401);
            assert_eq!(hint(&gateway, reply).contains("previous secret"), is_remembered, "{source}");
        }
        gateway.start();
    }
}

#[test]
fn past_the_budget_no_hint_is_worked_out() {
    let mut gateway = gateway_for(&["stripe"]);
    let message = signed("stripe", &format!("{KEY}\n"), "", None);
    (0..130).for_each(|_| drop(post(&gateway, "stripe", &message, &[]).expect(401)));
    gateway.stop();
    gateway.start();
    let rejections = gateway.items("/v1/rejections");
    let is_explained = |rejection: &&Value| rejection["hint"].as_str().unwrap().contains("whitespace");
    assert!((100..110).contains(&rejections.iter().filter(is_explained).count()));
    assert_eq!(gateway.get("/v1/stats")["rejections"], 130);
}

#[test]
fn diagnose_checks_a_captured_request_offline() {
    let gateway = Gateway::embedded("");
    let diagnose = |change: Value, options: &[&str], status| {
        let headers = json!({"X-Proof": hmac_hex("key", &[b"{\"id\":7}"]), "X-Kind": "paid"});
        let mut capture =
            json!({"provider": "HMAC", "secret": "key\n", "headers": headers, "body": "{\"id\":7}", "note": 1});
        let settings = json!({"header": "x-proof", "id_pointer": "/id", "event_header": "x-kind"});
        [settings, change]
            .iter()
            .for_each(|more| capture.as_object_mut().unwrap().extend(more.as_object().unwrap().clone()));
        fs::write(gateway.path("capture.json"), format!("\u{feff}{capture}")).unwrap();
        run(&gateway, &[&["diagnose", "capture.json"], options].concat(), status)
    };
    let said = diagnose(json!({}), &["--json"], 0).json();
    let fields = ["valid", "reason", "hint", "external_id", "event_type"];
    assert_eq!(json!(fields.map(|field| &said[field])), json!([true, null, null, "7", "paid"]));
    diagnose(json!({"encoding": "base64"}), &[], 1).prints("malformed_signature").prints("in hex where base64");
    diagnose(json!({"secret": "new", "previous_secret": "key"}), &[], 1).prints("previous secret");
    diagnose(json!({"method": "get"}), &[], 1).prints("method_not_allowed");
    diagnose(json!({"provider": "nobody"}), &[], 2).says("there is no nobody");
    diagnose(json!({"secret": null}), &[], 2).says("give the source's secret");
    diagnose(json!({"algorithm": "md5"}), &[], 2).says("must be sha1, sha256 or sha512");
    run(&gateway, &["diagnose", "absent.json"], 2).says("cannot read");
}
