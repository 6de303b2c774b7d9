//! Signed requests and real payloads that are kept outside the repository.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use base64::prelude::*;
use hookledger_providers::*;
use serde_json::Value;

use crate::support::*;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name)
}

fn vectors(file: &str) -> Vec<Value> {
    serde_json::from_slice(&fs::read(data(file)).unwrap()).unwrap()
}

fn case(vector: &Value) -> Case {
    let text = |key: &str| vector[key].as_str().unwrap();
    let case = Case {
        secrets: vec![Secret::new(text("secret"))],
        now: vector["now"].as_i64().unwrap(),
        ..Case::new(text("provider"), BASE64_STANDARD.decode(text("body_base64")).unwrap())
    };
    let headers = vector["headers"].as_object().unwrap();
    headers.iter().fold(case, |case, (name, value)| case.header(name, value.as_str().unwrap()))
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_standard_webhooks_reference_signature_is_reproduced() {
    let vector = vectors("vectors.json").into_iter().find(|vector| vector["name"] == "standard-webhooks/reference");
    let case = case(&vector.unwrap());
    let header = |name: &str| case.headers[name].to_str().unwrap();
    let timestamp = header("webhook-timestamp").parse().unwrap();
    let signature = standard_webhooks_signature(&case.secrets, header("webhook-id"), timestamp, &case.body);
    assert_eq!(signature, header("webhook-signature"));
}

#[test]
#[ignore = "needs ../shared/data"]
fn github_payloads_read_as_a_parser_reads_them() {
    let file = flate2::read::GzDecoder::new(fs::File::open(data("github-payloads.jsonl.gz")).unwrap());
    let lines: Vec<_> = BufReader::new(file).lines().map(Result::unwrap).collect();
    assert_eq!(lines.len(), 329);
    for line in lines {
        let body = &serde_json::from_str::<Value>(&line).unwrap()["body"];
        let verified = Case::new("github", body.to_string()).signed().delivery();
        let owners = ["/repository/owner/login", "/organization/login", "/installation/account/login"];
        let owner = owners.iter().find_map(|pointer| body.pointer(pointer)?.as_str());
        assert_eq!(verified.action.as_deref(), body["action"].as_str());
        assert_eq!(verified.installation, body["installation"]["id"].as_u64());
        assert_eq!(verified.owner, owner.map(str::to_lowercase));
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn other_payloads_read_as_a_parser_reads_them() {
    for folder in ["gitea", "stripe", "slack", "dockerhub"] {
        let paths = fs::read_dir(data("payloads").join(folder)).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some()) {
            let bytes = fs::read(&path).unwrap();
            let body: Value = serde_json::from_slice(&bytes).unwrap();
            let mut case = Case::new(if folder == "dockerhub" { "token" } else { folder }, bytes).signed();
            case.options.extend((folder == "dockerhub").then_some(("id_pointer", "/push_data/tag")));
            let verified = case.delivery();
            let (found, pointers) = match folder {
                "gitea" => (vec![verified.owner, verified.action], vec!["/repository/owner/login", "/action"]),
                "stripe" => (vec![verified.external_id, verified.event_type], vec!["/id", "/type"]),
                "dockerhub" => (vec![verified.external_id], vec!["/push_data/tag"]),
                _ if body["event"].is_null() => {
                    (vec![verified.external_id, verified.event_type], vec!["/trigger_id", "/type"])
                }
                _ => (vec![verified.external_id, verified.event_type], vec!["/event_id", "/event/type"]),
            };
            let expected = pointers.iter().map(|pointer| Some(body.pointer(pointer)?.as_str()?.to_owned()));
            assert_eq!(found, expected.collect::<Vec<_>>(), "{path:?}");
            assert!(found[0].is_some(), "{path:?}");
        }
    }
}
