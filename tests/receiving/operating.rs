//! Actors, metrics and traces.

use serde_json::{Value, json};

use super::senders::*;
use crate::support::*;

fn actor(gateway: &Gateway, name: &str) -> Value {
    gateway.items("/v1/actors").into_iter().find(|actor| actor["name"] == name).unwrap_or_default()
}

#[test]
fn actors_killed_under_load_come_back_visibly_and_lose_nothing() {
    let gateway = Gateway::running("");
    let names = ["journal", "ingest", "verifier.github", "tenant.default"];
    let sent = under_load(gateway.ingress, |wait_for_more| {
        for (restarts, name) in (1..=3).flat_map(|restarts| names.map(|name| (restarts, name))) {
            wait_for_more(5);
            gateway.api("POST", &format!("/v1/actors/{name}/restart"), Value::Null).expect(202);
            wait_for("the restart", || actor(&gateway, name)["restarts"] == restarts);
        }
    });
    assert_each_is_kept_once(&gateway, &sent);
    let (events, metrics) = (gateway.events("ActorRestarted"), metrics(&gateway));
    for name in names {
        let report = actor(&gateway, name);
        assert!(report["last_failure"].is_object() && report["queued"].is_u64(), "{report}");
        assert_eq!(events.iter().filter(|event| event["data"]["actor"] == name).count(), 3, "{name}");
        let label = name.trim_end_matches(".default");
        assert!(metrics.contains(&format!("hookledger_actor_restarts_total{{actor=\"{label}\"}} 3\n")), "{metrics}");
        assert!(gateway.log().contains(&format!(r#""actor":"{name}""#)));
    }
}

#[test]
fn a_journal_past_its_budget_ends_the_process() {
    let mut gateway = Gateway::running("");
    let id = gateway.deliver("github", "push", "{}");
    for restarts in 1..=20 {
        gateway.api("POST", "/v1/actors/journal/restart", Value::Null).expect(202);
        wait_for("the restart", || actor(&gateway, "journal")["restarts"] == restarts);
    }
    let (mut last, token) = (Connection::open(gateway.admin).unwrap(), format!("Bearer {ADMIN_TOKEN}"));
    last.write_head("POST", "/v1/actors/journal/restart", &[("Authorization", token)], 0).unwrap();
    assert_eq!(gateway.wait_for_exit().code(), Some(1));
    assert!(gateway.log().contains("restart budget"));
    gateway.start();
    assert_eq!(gateway.payload(&id), b"{}");
}

#[test]
fn metrics_count_outcomes_under_labels_that_no_sender_chooses() {
    let gateway = Gateway::running("[sources.own-name]\nprovider = 'github'\nsecret = { env = 'SECRET' }");
    for (source, secret) in [("own-name", SECRET), ("own-name", SECRET), ("own-name", "wrong"), ("own-guess", SECRET)] {
        gateway.post(&format!("/webhook/{source}"), &github_headers(secret, "own-event", "own-id", b"{}"), b"{}");
    }
    let head = gateway.settle()["head"].take();
    let text = metrics(&gateway);
    for line in [
        r#"requests_total{provider="github",outcome="accepted"} 1"#,
        r#"requests_total{provider="github",outcome="duplicate"} 1"#,
        r#"requests_total{provider="github",outcome="rejected"} 1"#,
        r#"rejections_total{reason="unknown_source"} 1"#,
        r#"deliveries{status="processed"} 1"#,
        "request_duration_seconds_count 4",
        &format!("log_head {head}"),
    ] {
        assert!(text.contains(&format!("\nhookledger_{line}\n")), "{line} in {text}");
    }
    assert!(!text.contains("own-"));
}

#[test]
fn a_quiet_source_is_reported_once_for_each_silence() {
    let mut gateway = Gateway::running("[sources.open]\nprovider = 'open'\nexpect_every = '200ms'");
    let wait_until_quiet = |gateway: &Gateway, reports: usize| {
        wait_for("the gauge", || metrics(gateway).contains("hookledger_quiet_sources 1\n"));
        wait_for("the event", || gateway.events("SourceWentQuiet").len() >= reports);
    };
    wait_until_quiet(&gateway, 1);
    gateway.start();
    wait_until_quiet(&gateway, 1);
    let delivery = shown(&gateway, &send(&gateway, "open", "one", b"").id());
    wait_until_quiet(&gateway, 2);
    let reports = gateway.events("SourceWentQuiet");
    assert_eq!(reports.len(), 2);
    assert_eq!(reports[1]["data"], json!({"source": "open", "since": delivery["received_at"]}));
}

#[test]
fn one_trace_spans_request_append_and_processing() {
    let collector = Handler::accepting();
    let mut gateway = Gateway::new(SOURCES)
        .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", collector.address))
        .with_env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    gateway.start();
    let (trace, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let path = format!("/webhook/token?token={SECRET}");
    gateway.post(&path, &[("traceparent", format!("00-{trace}-{parent}-01"))], b"private words").expect(202);
    gateway.post(&path, &[("traceparent", "nonsense".into())], b"private words").expect(202);
    gateway.settle();
    let events = gateway.events("DeliveryReceived");
    gateway.stop();

    let mut spans = Vec::new();
    for export in collector.seen() {
        let text = String::from_utf8(export.body).unwrap();
        assert_eq!(export.path, "/v1/traces");
        assert!(!text.contains(SECRET) && !text.contains("private words"));
        let mut export: Value = serde_json::from_str(&text).unwrap();
        spans.append(export["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap());
    }
    for (event, sender) in events.iter().zip([Some((trace, parent)), None]) {
        let kept: Vec<_> = event["data"]["traceparent"].as_str().unwrap().split('-').collect();
        let named = |name: &str| spans.iter().find(|span| span["traceId"] == kept[1] && span["name"] == name).unwrap();
        let request = named("POST /webhook/{source}");
        assert_eq!(request["spanId"], kept[2]);
        assert!(sender.is_none_or(|(trace, parent)| kept[1] == trace && request["parentSpanId"] == parent));
        ["append", "process"].into_iter().for_each(|name| assert_eq!(named(name)["parentSpanId"], kept[2]));
    }
}

#[test]
fn a_failing_collector_costs_no_webhook() {
    let collector = Handler::start(|_| Reaction::Status(400));
    let mut gateway = Gateway::new("")
        .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", collector.address))
        .with_env("OTEL_BSP_SCHEDULE_DELAY", "10");
    gateway.start();
    gateway.deliver("github", "push", "{}");
    assert_eq!(collector.wait_for(1)[0].header("content-type"), Some("application/x-protobuf"));
    assert_eq!(gateway.settled(&gateway.deliver("github", "push", "{}"))["status"], "processed");
    gateway.stop();
}
