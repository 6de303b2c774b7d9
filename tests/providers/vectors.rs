//! Requests that the providers' own libraries signed or checked, which are kept outside the repository.

use std::fs;
use std::path::Path;

use base64::prelude::*;
use serde_json::{Value, json};

use super::signing::ask;
use crate::cli::process::run;
use crate::support::*;

fn vectors() -> Vec<Value> {
    let read = |file| fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(file)).unwrap();
    let both =
        ["vectors.json", "vectors-derived.json"].map(|file| serde_json::from_slice::<Vec<_>>(&read(file)).unwrap());
    assert!(both.iter().all(|vectors| !vectors.is_empty()));
    both.concat()
}

#[test]
#[ignore = "needs ../shared/data"]
fn diagnose_gives_every_verdict() {
    let gateway = Gateway::embedded("");
    for vector in vectors() {
        fs::write(gateway.path("request.json"), vector.to_string()).unwrap();
        let (name, is_valid) = (&vector["name"], vector["valid"] == true);
        let said = run(&gateway, &["diagnose", "request.json", "--json"], i32::from(!is_valid)).json();
        let expected = [&vector["valid"], &vector["delivery_id"], &vector["event_type"]];
        assert_eq!([&said["valid"], &said["external_id"], &said["event_type"]], expected, "{name}");
        assert_eq!([said["reason"].is_null(), said["hint"].is_null()], [is_valid; 2], "{name}");
        for field in ["status", "content_type", "body"] {
            assert_eq!(said["reply"][field], vector["reply"][field], "{name}");
        }
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_gateway_takes_every_valid_one() {
    let gateway = Gateway::running("");
    for (index, vector) in vectors().iter().enumerate().filter(|(_, vector)| vector["valid"] == true) {
        let (name, text) = (&vector["name"], |key: &str| vector[key].as_str().unwrap());
        let (url, query) = text("url").split_at(text("url").find('?').unwrap_or(text("url").len()));
        let mut source = json!({"public_url": url, "tolerance": "36500d"});
        for key in ["provider", "secret", "endpoint_id", "verify_token", "timestamp_header"] {
            source[key] = vector[key].clone();
        }
        gateway.put(&format!("/v1/sources/v{index}"), source);

        let headers = vector["headers"].as_object().unwrap().iter();
        let headers: Vec<_> = headers.map(|(name, value)| (&**name, value.as_str().unwrap().to_owned())).collect();
        let body = BASE64_STANDARD.decode(text("body_base64")).unwrap();
        let reply = ask(&gateway, text("method"), &format!("/webhook/v{index}{query}"), &headers, &body);
        if vector["reply"].is_null() {
            let delivery = gateway.settled(&reply.id());
            let expected = [&vector["delivery_id"], &vector["event_type"]];
            assert_eq!([&delivery["external_id"], &delivery["event_type"]], expected, "{name}");
            assert_eq!(gateway.payload(&reply.id()), body, "{name}");
        } else {
            let given =
                json!({"status": reply.status, "content_type": reply.header("content-type"), "body": reply.text()});
            assert_eq!((&given, reply.header("hookledger-id")), (&vector["reply"], None), "{name}");
        }
    }
}
