//! Providers' own example payloads, which are not part of this repository.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

use super::senders::*;
use crate::support::*;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name)
}

#[test]
#[ignore = "needs ../shared/data"]
fn githubs_examples_come_back_byte_for_byte_after_a_kill() {
    let (mut gateway, mut sent) = (Gateway::running(""), Vec::new());
    let lines = BufReader::new(flate2::read::GzDecoder::new(File::open(data("github-payloads.jsonl.gz")).unwrap()));
    for line in lines.lines() {
        let example: HashMap<String, Box<RawValue>> = serde_json::from_str(&line.unwrap()).unwrap();
        let (event, body) = (example["event"].get().trim_matches('"').to_owned(), example["body"].get().to_owned());
        sent.push((gateway.deliver("github", &event, &body), event, body));
    }
    gateway.kill();
    gateway.start();
    assert_eq!(gateway.settle()["deliveries"]["processed"], 329);
    for (id, event, body) in sent {
        assert_eq!(gateway.payload(&id), body.as_bytes());
        let delivery = shown(&gateway, &id);
        assert_eq!(delivery["event_type"], event);
        assert_eq!(delivery["action"], serde_json::from_str::<Value>(&body).unwrap()["action"]);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn other_providers_examples_come_back_byte_for_byte_after_a_kill() {
    let mut gateway = Gateway::running(SOURCES);
    let mut count = 0;
    for (folder, provider) in [("gitea", "gitea"), ("stripe", "stripe"), ("slack", "slack"), ("dockerhub", "token")] {
        for file in files_under(&data("payloads").join(folder)).into_iter().filter(|file| !file.ends_with("LICENSE")) {
            let body = fs::read(&file).unwrap();
            let id = send(&gateway, provider, &fresh_id(), &body).id();
            gateway.start();
            // Some examples share an id, and are then variants of one delivery.
            let delivery = shown(&gateway, &id);
            let path =
                format!("/v1/deliveries/{id}/payload?variant={}", delivery["variants"].as_array().unwrap().len());
            assert_eq!(gateway.api("GET", &path, Value::Null).body, body, "{}", file.display());
            assert_eq!(delivery["event_type"].is_string(), provider != "token", "{}", file.display());
            count += 1;
        }
    }
    assert_eq!(count, 17);
}
