//! Real payloads that are kept outside the repository.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name)
}

#[test]
#[ignore = "needs ../shared/data"]
fn github_payloads_read_as_a_parser_reads_them() {
    let file = flate2::read::GzDecoder::new(fs::File::open(data("github-payloads.jsonl.gz")).unwrap());
    let lines: Vec<_> = BufReader::new(file).lines().map(Result::unwrap).collect();
    assert_eq!(lines.len(), 329);
    for line in lines {
        let line: Value = serde_json::from_str(&line).unwrap();
        let (event, body) = (line["event"].as_str().unwrap(), &line["body"]);
        let delivery = Delivery::new("github", event, body.to_string());
        assert_eq!(delivery.key("repo").as_deref(), body["repository"]["full_name"].as_str());
        assert_eq!(delivery.key("actor").as_deref(), body["sender"]["login"].as_str());
        if ["push", "create", "delete", "pull_request", "deployment", "code_scanning_alert"].contains(&event) {
            assert!(delivery.key("branch").is_some_and(|branch| !branch.starts_with("refs/heads/")), "{event}");
        }
        assert_eq!(delivery.when(&format!("size(body) == {}", body.as_object().unwrap().len())), Ok(true));
        let output = delivery.render(r#"[{{ body }}, {{ dict(body) }}, "{{ body }}"]"#).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), json!([body, body, body.to_string()]));
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn a_github_route_serves_gitea_payloads() {
    let read = |event, file| Delivery::new("gitea", event, fs::read(data("payloads/gitea").join(file)).unwrap());
    let route = json!({"match": {"repo": ["example/*"], "actor": ["example*"], "branch": ["master"]}});
    for (event, file) in [("push", "push.json"), ("create", "create.json"), ("pull_request", "pull-request.json")] {
        assert_eq!(read(event, file).verdict(route.clone()), Ok(true), "{event}");
    }
    assert_eq!(read("push", "push.json").when("body.compare == body.compare_url"), Ok(true));
}
