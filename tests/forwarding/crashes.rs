//! Sending through the death of the process, or of a tenant's actor.

use std::collections::BTreeSet;

use serde_json::json;

use super::setup::{Dial, Gate, NO_BODY, aimed_at, assert_has, column, ids};
use crate::support::{Gateway, Handler, Reaction};

#[test]
fn retries_go_on_where_they_were_under_the_same_id() {
    let gate = Gate::default();
    let own_gate = gate.clone();
    let handler = Handler::start(move |seen| match seen.header("hookledger-attempt") {
        Some("1" | "2") => Reaction::Status(503),
        _ => own_gate.pass(),
    });
    let mut gateway = Gateway::sending_to(aimed_at(&handler, json!({"retry": ["20ms", "20ms"]})));
    let id = gateway.push();
    handler.wait_for(3);
    gateway.start();
    gate.open();
    assert_has(&gateway.settled(&id), json!({"status": "processed", "attempts": 1}));
    assert_eq!(column(&gateway.tries(&id), "/status"), json!([503, 503, 200]));
    assert_eq!(ids(&handler.seen()), [&*id; 4]);
}

#[test]
fn a_try_cut_short_is_not_repeated_at_a_target_that_is_not_idempotent() {
    let (handler, gate) = Gate::handler();
    let mut gateway = Gateway::sending_to(aimed_at(&handler, json!({"idempotent": false})));
    for (count, kills_the_process) in [(1, true), (2, false)] {
        let id = gateway.push();
        handler.wait_for(count);
        if kills_the_process {
            gateway.start();
        } else {
            gateway.api("POST", "/v1/actors/tenant.default/restart", NO_BODY).expect(202);
        }
        assert_has(&gateway.settled(&id), json!({"status": "failed", "failure": "outcome_unknown"}));
        assert_eq!(handler.seen().len(), count);
    }
    gate.open();
}

#[test]
fn a_tenant_actor_killed_under_load_loses_nothing_and_settles_nothing_twice() {
    let handler = Handler::accepting();
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({})));
    let mut sent = BTreeSet::new();
    for _ in 0..6 {
        sent.extend(gateway.push_many(25));
        gateway.api("POST", "/v1/actors/tenant.default/restart", NO_BODY).expect(202);
    }
    assert_eq!(gateway.settle()["deliveries"]["processed"], 150);
    assert_eq!(BTreeSet::from_iter(ids(&handler.seen())), sent);
    assert_eq!(gateway.events("DeliveryProcessed").len(), 150);
    assert_eq!(gateway.first_event("ActorRestarted")["data"]["actor"], "tenant.default");
}

#[test]
fn nothing_is_contacted_because_the_server_started() {
    let (handler, dial) = Dial::handler(503);
    let mut gateway = Gateway::sending_to(aimed_at(&handler, json!({"probe": "/health", "retry": ["1h"]})));
    let waiting = gateway.push();
    gateway.first_event("SendTried");
    dial.set(200);
    gateway.start();
    let later = gateway.push();
    gateway.settled(&later);
    gateway.stop();
    assert_eq!(ids(&handler.seen()), [waiting, later]);
}

#[test]
fn a_stuck_key_holds_up_only_itself_and_keeps_its_order_across_a_crash() {
    let gate = Gate::default();
    let own_gate = gate.clone();
    let handler = Handler::start(move |seen| match (&seen.body[..], seen.header("hookledger-attempt")) {
        (br#"{"key":"stuck","n":0}"#, Some("1")) => Reaction::Status(503),
        (br#"{"key":"stuck","n":0}"#, _) => own_gate.pass(),
        _ => Reaction::Status(200),
    });
    let settings = json!({"order_by": "body.key", "retry": ["20ms"], "timeout": "5m"});
    let mut gateway = Gateway::sending_to(aimed_at(&handler, settings));
    let (mut stuck, mut free) = (Vec::new(), Vec::new());
    for n in 0..8 {
        stuck.push(gateway.deliver("github", "push", &format!(r#"{{"key":"stuck","n":{n}}}"#)));
        free.push(gateway.deliver("github", "push", &format!(r#"{{"key":"free","n":{n}}}"#)));
        if n == 3 {
            gateway.settled(&free[n]);
            gateway.start();
        }
    }
    let order_of = |key: &[String]| {
        let mut seen = Vec::from_iter(ids(&handler.seen()).into_iter().filter(|id| key.contains(id)));
        seen.dedup();
        seen
    };
    gateway.settled(&free[7]);
    assert_eq!((order_of(&free), order_of(&stuck)), (free.clone(), stuck[..1].to_vec()));
    gate.open();
    assert_eq!(gateway.settle()["deliveries"]["processed"], 16);
    assert_eq!(order_of(&stuck), stuck);
}

#[test]
fn erasing_the_first_of_an_ordering_key_lets_the_next_one_go() {
    let handler = Handler::start(|seen| Reaction::Status(if seen.body.ends_with(b"0}") { 503 } else { 200 }));
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"order_by": "body.key", "retry": ["1h"]})));
    let deliver = |key: &str, n: u8| gateway.deliver("github", "push", &format!(r#"{{"key":"{key}","n":{n}}}"#));
    let (first, next) = (deliver("one", 0), deliver("one", 1));
    gateway.first_event("SendTried");
    // Once a later one has gone, the lane has passed `next` over.
    gateway.settled(&deliver("other", 2));
    gateway.api("DELETE", &format!("/v1/deliveries/{first}/payload"), json!({})).expect(204);
    assert_eq!(gateway.settled(&next)["status"], "processed");
}
