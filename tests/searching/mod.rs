//! `contains`, `as_of` and CSV.

mod contains;
mod past;
mod reads;
mod spreadsheet;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::Gateway;

const OPEN: &str = "[sources.open]\nprovider = 'open'\n[sources.ids]\nprovider = 'open'\nid_pointer = '/id'\n";

fn post(gateway: &Gateway, headers: &[(&'static str, &str)], body: &[u8]) -> String {
    let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
    gateway.post("/webhook/open", &headers, body).expect(202).id()
}

/// A delivery that says it is compressed in a way that the gateway does not know.
fn post_unsearchable(gateway: &Gateway) -> String {
    post(gateway, &[("Content-Encoding", "br")], b"\x8b\x03\x80\xff")
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// Oldest first.
fn found(gateway: &Gateway, query: &str) -> Vec<String> {
    let items = gateway.items(&format!("/v1/deliveries?{query}"));
    items.iter().rev().map(|item| item["id"].as_str().unwrap().into()).collect()
}

fn reads(gateway: &Gateway) -> Vec<Value> {
    gateway
        .events("PayloadRead")
        .iter()
        .map(|event| json!([event["data"]["purpose"], event["data"]["count"]]))
        .collect()
}
