//! Making, showing and guarding queue sources. None of it needs a broker.

use std::net::TcpListener;

use serde_json::json;

use super::*;

const LOSS: &str = "pub/sub loses";

/// A port that takes connections and says nothing, and a URL for it.
fn silent_broker() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://bot:hunter2@{}", listener.local_addr().unwrap());
    (listener, url)
}

fn printed(gateway: &Gateway, arguments: &[&str]) -> String {
    let output = gateway.command(arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn pub_sub_says_that_it_loses_messages_wherever_it_is_shown() {
    let (_listener, url) = silent_broker();
    let source = |feed| format!("[sources.jobs]\nprovider = 'redis'\nurl = {{ env = 'URL' }}\n{feed} = 'jobs'");
    for (feed, loses) in [("channel", true), ("stream", false)] {
        let mut gateway = Gateway::new(&source(feed)).with_env("URL", &url);
        gateway.start();
        let start_line = gateway.log().lines().find(|line| line.starts_with("  queue")).unwrap().to_owned();
        let shown = [
            start_line,
            gateway.get("/v1/sources").to_string(),
            printed(&gateway, &["check"]),
            printed(&gateway, &["status"]),
        ];
        assert_eq!(shown.each_ref().map(|text| text.contains(LOSS)), [loses; 4], "{shown:?}");
        assert!(!shown.concat().contains("hunter2") && !gateway.log().contains("no secret"));
    }
}

#[test]
fn only_an_operator_makes_or_changes_one_and_it_takes_no_webhooks() {
    let (gateway, (_listener, url)) = (Gateway::running("[tenants.acme]"), silent_broker());
    let token = json!({ "name": "owner", "role": "owner", "tenant": "acme" });
    let owner = gateway.api("POST", "/v1/tokens", token).json()["token"].as_str().unwrap().to_owned();
    let (path, source) = ("/v1/sources/acme.jobs", json!({ "provider": "Redis", "url": url, "stream": "jobs" }));
    gateway.api_as(&owner, "PUT", path, source.clone()).expect(403);
    assert_eq!(gateway.put(path, source.clone())["webhook_url"], Value::Null);
    for (method, body) in
        [("PUT", source), ("PUT", json!({ "provider": "token", "secret": "a" })), ("DELETE", Value::Null)]
    {
        gateway.api_as(&owner, method, path, body).expect(403);
    }
    assert_eq!(gateway.api_as(&owner, "GET", path, Value::Null).expect(200).json()["stream"], "jobs");
    gateway.post("/webhook/acme.jobs", &[], b"{}").expect(404);
    assert_eq!(gateway.put(path, json!({ "provider": "redis", "list": "jobs" }))["enabled"], true);
    assert!(!gateway.in_clear().contains("hunter2"));
}

#[test]
fn a_bad_source_stops_the_start_with_its_line_and_without_its_url() {
    for (settings, said) in [
        ("stream = 'jobs'", "toml:1: sources.jobs.url: a queue source needs one"),
        (
            "url = 'amqp://a:hunter2@127.0.0.1'\nstream = 'jobs'",
            "toml:3: sources.jobs.url: must be one URL that starts redis://",
        ),
        (
            "url = 'redis://a:hunter2@127.0.0.1'\nstream = 'jobs'\nca = 'x'",
            "toml:5: sources.jobs.ca: needs a URL that starts rediss://",
        ),
        ("url = 'rediss://a:hunter2@127.0.0.1'\nstream = 'jobs'\nca = 'x'", "toml:5: sources.jobs.ca: expected PEM"),
        ("url = 'redis://a:hunter2@127.0.0.1'\nstream = 'jobs'\nlist = 'jobs'", "toml:5: sources.jobs.list:"),
    ] {
        let refusal = Gateway::new(&format!("[sources.jobs]\nprovider = 'redis'\n{settings}")).try_start().unwrap_err();
        assert!(refusal.contains(said) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
#[cfg(not(feature = "nats"))]
fn a_source_whose_feature_is_off_stops_the_start() {
    let config = "[sources.jobs]\nprovider = 'nats'\nurl = 'nats://127.0.0.1'\nstream = 'JOBS'";
    assert!(Gateway::new(config).try_start().unwrap_err().contains("without the Cargo feature `nats`"));
}
