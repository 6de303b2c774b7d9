use std::process::Command;

use serde_json::Value;

use super::{project_file, project_text};
use crate::support::{Gateway, SECRET, fresh_id, github_headers, wait_for};

/// Each metric in the rules, with the one label that it is selected by, if any.
fn selectors(rules: &str) -> Vec<(&str, &str)> {
    let is_in_name = |character: char| character.is_ascii_lowercase() || character == '_';
    let selector = |(at, _)| {
        let text = &rules[at..];
        let (name, rest) = text.split_at(text.find(|character| !is_in_name(character)).unwrap());
        (name, rest.strip_prefix('{').map_or("", |labels| labels.split_once('}').unwrap().0))
    };
    rules.match_indices("hookledger_").map(selector).collect()
}

#[test]
fn every_metric_and_label_in_the_rules_is_exported() {
    // A labelled counter is not shown until it has counted something.
    let gateway = Gateway::running("[tenants.default]\nquotas = { rate = \"1/s\" }");
    wait_for("a refusal", || {
        gateway.post("/webhook/github", &github_headers(SECRET, "push", &fresh_id(), b"{}"), b"{}").status == 503
    });
    gateway.api("POST", "/v1/actors/watchdog/restart", Value::Null).expect(202);
    let metrics = || gateway.api("GET", "/metrics", Value::Null).expect(200).text();
    wait_for("the restart", || metrics().contains("actor=\"watchdog\""));

    let (rules, metrics) = (project_text("deploy/alerts.yml"), metrics());
    let selectors = selectors(&rules);
    assert!(selectors.contains(&("hookledger_requests_total", "outcome=\"unavailable\"")));
    for (name, label) in selectors {
        let is_series = |line: &str| line.split(['{', ' ']).next() == Some(name) && line.contains(label);
        assert!(metrics.lines().any(is_series), "{name} {label} is not in\n{metrics}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_rules_and_each_fires_in_its_tests() {
    for (verb, file) in [("check", "deploy/alerts.yml"), ("test", "deploy/alerts.test.yml")] {
        let output = Command::new("promtool").args([verb, "rules"]).arg(project_file(file)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let (rules, tests) = (project_text("deploy/alerts.yml"), project_text("deploy/alerts.test.yml"));
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "no test sees {alert} fire");
    }
}
