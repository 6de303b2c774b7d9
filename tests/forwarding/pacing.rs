//! Circuits, pauses, health, and how targets share the gateway.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::setup::{APP, Dial, Gate, NO_BODY, aimed_at, assert_has, column, ids};
use crate::support::{Gateway, Handler, Reaction, wait_for};

/// A gateway whose target has just been resumed with `count` deliveries waiting.
fn with_backlog(target: Value, count: usize) -> (Gateway, Vec<String>) {
    let gateway = Gateway::sending_to(target);
    gateway.act(APP, "pause", NO_BODY);
    let backlog = gateway.push_many(count);
    gateway.once(APP, "/health/pending", count);
    gateway.act(APP, "resume", NO_BODY);
    (gateway, backlog)
}

/// Returns once a delivery has been through the gateway, and so once what could be sent at once has had its chance.
fn let_work_pass(gateway: &Gateway) {
    let handler = Handler::accepting();
    gateway.add_tenant("bystander", json!({}));
    gateway.connect("bystander", "app", aimed_at(&handler, json!({})));
    assert_eq!(gateway.settled(&gateway.deliver("bystander", "push", "{}"))["status"], "processed");
}

#[test]
fn an_open_circuit_sends_one_probe_and_waiting_uses_no_tries() {
    let (gate, count) = (Gate::default(), AtomicUsize::new(0));
    let own_gate = gate.clone();
    let handler =
        Handler::start(
            move |_| if count.fetch_add(1, Ordering::SeqCst) < 5 { Reaction::Status(503) } else { own_gate.pass() },
        );
    let (gateway, _) = with_backlog(aimed_at(&handler, json!({"retry": []})), 5);
    gateway.settle();
    assert_has(&gateway.first_event("CircuitOpened")["data"], json!({"target": "app", "circuit": "write"}));
    let waiting = gateway.push_many(10);
    handler.wait_for(6);
    let_work_pass(&gateway);
    let health =
        json!({"status": "unavailable", "code": "server_error", "circuits": {"read": "closed", "write": "half_open"}});
    assert_has(&gateway.get(APP)["health"], health);
    assert_eq!(handler.seen().len(), 6);

    gate.open();
    for id in waiting {
        assert_eq!((gateway.settled(&id)["status"].as_str(), gateway.tries(&id).len()), (Some("processed"), 1));
    }
    gateway.first_event("CircuitClosed");
    assert_eq!(gateway.get(APP)["health"]["status"], "available");
}

#[test]
fn a_bad_deploy_does_not_fail_the_backlog() {
    let (handler, dial) = Dial::handler(404);
    let (gateway, _) = with_backlog(aimed_at(&handler, json!({"retry": []})), 40);
    gateway.once(APP, "/health/status", "misconfigured");
    dial.set(200);
    gateway.act(APP, "reset", json!({"reason": "rolled back"}));
    // The four before the run was long enough to tell.
    assert_has(&gateway.settle()["deliveries"], json!({"failed": 4, "processed": 36}));
}

#[test]
fn a_refusal_that_was_under_way_during_a_reset_fails_nothing() {
    let (gate, count) = (Gate::default(), AtomicUsize::new(0));
    let own_gate = gate.clone();
    let handler = Handler::start(move |_| {
        let number = count.fetch_add(1, Ordering::SeqCst);
        if number == 0 {
            own_gate.pass();
        }
        Reaction::Status(if number < 6 { 404 } else { 200 })
    });
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"retry": []})));
    let slow = gateway.push();
    handler.wait_for(1);
    gateway.push_many(5);
    gateway.first_event("CircuitOpened");
    gateway.act(APP, "reset", json!({"reason": "rolled back"}));
    gate.open();
    assert_eq!(gateway.settled(&slow)["status"], "processed");
    assert_eq!(column(&gateway.tries(&slow), "/status"), json!([404, 200]));
}

#[test]
fn pauses_and_resets_last_and_are_on_record_with_sealed_reasons() {
    let handler = Handler::accepting();
    let mut gateway = Gateway::sending_to(aimed_at(&handler, json!({})));
    let paused = gateway.act(APP, "pause", json!({"reason": "private-reason 1"}));
    assert_has(&paused["health"], json!({"status": "disabled", "code": "paused"}));
    let id = gateway.push();
    gateway.start();
    gateway.api("POST", &format!("{APP}/reset"), NO_BODY).expect(422);
    gateway.act(APP, "reset", json!({"reason": "private-reason 2"}));
    let_work_pass(&gateway);
    assert_eq!(handler.seen().len(), 0);
    gateway.act(APP, "resume", NO_BODY);
    assert_eq!(gateway.settled(&id)["status"], "processed");
    let record = gateway.items(&format!("{APP}/interventions"));
    assert_eq!(column(&record, "/type"), json!(["TargetResumed", "CircuitReset", "TargetPaused"]));
    assert_eq!(column(&record, "/reason"), json!([null, "private-reason 2", "private-reason 1"]));
    assert_eq!(record[0]["by"], "token:admin");
    gateway.assert_nowhere("private-reason");
}

#[test]
fn what_exceeds_concurrency_or_rate_waits() {
    for (limit, at_once) in [(json!({"concurrency": 3}), 3), (json!({"rate": "1/h"}), 1)] {
        let (handler, gate) = Gate::handler();
        let (gateway, backlog) = with_backlog(aimed_at(&handler, limit), 8);
        handler.wait_for(at_once);
        let_work_pass(&gateway);
        let mut begun = ids(&handler.seen());
        begun.sort();
        assert_eq!(begun, backlog[..at_once]);
        gate.open();
        gateway.put(APP, aimed_at(&handler, json!({})));
        assert_eq!((gateway.settle()["deliveries"]["failed"].as_u64(), handler.seen().len()), (Some(0), 8));
    }
}

#[test]
fn a_probe_is_a_get_with_a_circuit_of_its_own() {
    let handler = Handler::start(|seen| Reaction::Status(if seen.method == "GET" { 500 } else { 200 }));
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"probe": "/health"})));
    assert_has(&gateway.act(APP, "probe", NO_BODY)["health"], json!({"status": "degraded", "code": "server_error"}));
    wait_for("the read circuit to open", || gateway.act(APP, "probe", NO_BODY)["health"]["circuits"]["read"] == "open");
    assert!(handler.seen().iter().all(|seen| (&*seen.method, &*seen.path) == ("GET", "/health")));
    assert_eq!(gateway.get(APP)["health"]["circuits"]["write"], "closed");
    assert_eq!(gateway.settled(&gateway.push())["status"], "processed");
}

#[test]
fn a_changed_target_is_not_blamed_for_its_past() {
    let ((broken, _), working) = (Dial::handler(500), Handler::accepting());
    let gateway = Gateway::sending_to(aimed_at(&broken, json!({"probe": "/health"})));
    assert_eq!(gateway.act(APP, "probe", NO_BODY)["health"]["status"], "degraded");
    let health = &gateway.put(APP, aimed_at(&working, json!({})))["health"];
    assert_has(health, json!({"status": "available", "code": null, "latency_ms": null}));
}

#[test]
fn hanging_targets_that_use_up_a_tenants_share_hold_up_no_other_target() {
    let ((hanging, gate), healthy) = (Gate::handler(), Handler::accepting());
    let gateway = Gateway::sending_to(aimed_at(&healthy, json!({})));
    gateway.act(APP, "pause", NO_BODY);
    for name in ["one", "two", "three"] {
        gateway.connect("default", name, aimed_at(&hanging, json!({"concurrency": 256, "timeout": "5m"})));
    }
    gateway.push_many(90);
    // The tenant's share, and each target's first.
    hanging.wait_for(256 + 3);
    let_work_pass(&gateway);
    gateway.act(APP, "resume", NO_BODY);
    healthy.wait_for(90);

    // Tries that were only waiting for a turn heed a pause.
    _ = ["one", "two", "three"]
        .map(|name| gateway.act("/v1/tenants/default/targets", &format!("{name}/pause"), NO_BODY));
    gate.open();
    wait_for("the tries to end", || gateway.events("SendTried").len() > 259 + 90);
    assert_eq!(hanging.seen().len(), 259);
}

#[test]
fn overdue_work_raises_an_event_and_a_metric() {
    let gateway = Gateway::sending_to(json!({"kind": "pull", "overdue_after": "10ms"}));
    let metric = |value: u8| {
        let line = format!("\nhookledger_overdue_queues {value}\n");
        wait_for(&line, || gateway.api("GET", "/metrics", NO_BODY).text().contains(&line));
    };
    gateway.push();
    metric(1);
    assert_has(&gateway.first_event("WorkFellOverdue")["data"], json!({"target": "app", "waiting": 1}));
    gateway.api("DELETE", APP, NO_BODY).expect(204);
    metric(0);
    assert_eq!(gateway.events("WorkFellOverdue").len(), 1);
}
