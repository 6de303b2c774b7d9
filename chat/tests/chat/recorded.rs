//! Real payloads that are kept outside the repository.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;

use hookledger_chat::Form;
use serde_json::Value;

use crate::support::*;

/// Each with its provider and its event.
fn payloads() -> Vec<(String, String, Value)> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let packed = flate2::read::GzDecoder::new(fs::File::open(data.join("github-payloads.jsonl.gz")).unwrap());
    let mut payloads = Vec::new();
    for line in BufReader::new(packed).lines() {
        let mut line: Value = serde_json::from_str(&line.unwrap()).unwrap();
        payloads.push(("github".into(), line["event"].as_str().unwrap().into(), line["body"].take()));
    }
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().replace('-', "_");
    for folder in entries(&data.join("payloads")) {
        for file in entries(&folder).filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
            payloads.push((stem(&folder), stem(&file), serde_json::from_slice(&fs::read(&file).unwrap()).unwrap()));
        }
    }
    payloads
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_payload_fits_every_platform_and_no_forge_event_falls_back() {
    let (payloads, mut kinds) = (payloads(), BTreeSet::new());
    assert!(payloads.len() > 340);
    for (provider, event, body) in &payloads {
        let is_known = provider.starts_with("git") && FORGE_EVENTS.split_whitespace().any(|known| known == event);
        let message = message(provider, event, body);
        assert_eq!(message.form, if is_known { Form::Forge } else { Form::Generic }, "{provider} {event}");
        kinds.extend(is_known.then_some(event));
        for text in PLATFORMS.map(|platform| shown(platform, &message)) {
            let named = [&body["repository"]["full_name"], &body["sender"]["login"]];
            assert!(named.into_iter().filter_map(Value::as_str).all(|name| text.contains(name)), "{event}: {text}");
        }
        if let Some(link) = embed(&message)["url"].as_str() {
            assert!(body.to_string().contains(&link.replace("%5E", "^")), "{link}");
        }
    }
    assert_eq!(kinds.len(), 28);
}
