//! Pull targets.

use serde_json::{Value, json};

use super::setup::{APP, NO_BODY, assert_has, column};
use crate::support::{ADMIN_TOKEN, Connection, Gateway, wait_for};

#[track_caller]
fn pull(gateway: &Gateway, wait: &str, lease: &str) -> Vec<Value> {
    gateway.act(APP, "pull", json!({"wait": wait, "lease": lease}))["items"].as_array().unwrap().clone()
}

#[track_caller]
fn settle(gateway: &Gateway, verb: &str, leased: &[Value]) -> Value {
    gateway.act(APP, verb, json!({"receipts": column(leased, "/receipt")}))["settled"].clone()
}

#[test]
fn a_long_poll_gets_what_arrives_meanwhile_and_an_ack_counts_once() {
    let gateway = Gateway::sending_to(json!({"kind": "pull"}));
    gateway.put("/v1/tenants/default", json!({"quotas": {"streams": 1}}));
    let consumer = gateway.token_for("default", "consumer");
    let poll = |wait| gateway.api_as(&consumer, "POST", &format!("{APP}/pull"), json!({"wait": wait}));
    let (id, reply) = std::thread::scope(|scope| {
        let polling = scope.spawn(|| std::iter::repeat_with(|| poll("60s")).find(|reply| reply.status != 503).unwrap());
        wait_for("the poll to take the one stream", || poll("0s").status == 503);
        (gateway.push(), polling.join().unwrap())
    });
    let leased = reply.expect(200).json()["items"].as_array().unwrap().clone();
    assert_has(&leased[0], json!({"id": id, "attempt": 1, "body_base64": "e30="}));
    assert_has(
        &leased[0]["headers"],
        json!({"webhook-id": id, "x-github-event": "push", "hookledger-trust": "signed"}),
    );
    assert_eq!(pull(&gateway, "0s", "1h").len(), 0);
    assert_eq!([(); 2].map(|()| settle(&gateway, "ack", &leased)), [1, 0]);
    assert_eq!(gateway.delivery(&id)["status"], "processed");
}

#[test]
fn a_lost_lease_uses_no_try_and_a_nack_uses_one() {
    let mut gateway = Gateway::sending_to(json!({"kind": "pull", "retry": ["20ms"]}));
    let id = gateway.push();
    let expired = pull(&gateway, "60s", "20ms");
    assert_eq!(pull(&gateway, "60s", "1h")[0]["id"], id);
    assert_eq!(settle(&gateway, "nack", &expired), 0);
    gateway.start();
    for _ in 0..2 {
        assert_eq!(settle(&gateway, "nack", &pull(&gateway, "60s", "1h")), 1);
    }
    assert_eq!(gateway.delivery(&id)["status"], "failed");
    assert_eq!(column(&gateway.tries(&id), "/category"), json!(["lease_expired", "nacked", "nacked"]));
}

#[test]
fn a_key_is_leased_one_at_a_time_and_a_receipt_outlasts_a_crash() {
    let mut gateway = Gateway::sending_to(json!({"kind": "pull", "order_by": "event"}));
    let sent = ["push", "push", "star"].map(|event| gateway.deliver("github", event, "{}"));
    gateway.once(APP, "/health/pending", 3);
    let leased = pull(&gateway, "60s", "1h");
    assert_eq!(column(&leased, "/id"), json!([sent[0], sent[2]]));
    gateway.start();
    assert_eq!(settle(&gateway, "ack", &leased), 2);
    gateway.act(APP, "pause", NO_BODY);
    assert_eq!(pull(&gateway, "0s", "1h").len(), 0);
    gateway.act(APP, "resume", NO_BODY);
    assert_eq!(column(&pull(&gateway, "60s", "1h"), "/id"), json!([sent[1]]));
}

#[test]
fn a_lost_lease_of_a_consumer_that_is_not_idempotent_is_an_unknown_outcome() {
    let mut gateway = Gateway::sending_to(json!({"kind": "pull", "idempotent": false}));
    let id = gateway.push();
    assert_eq!(pull(&gateway, "60s", "1h").len(), 1);
    gateway.start();
    assert_eq!(pull(&gateway, "0s", "1h").len(), 0);
    assert_eq!(gateway.settled(&id)["failure"], "outcome_unknown");
}

#[test]
fn a_consumer_that_hangs_up_on_its_ack_does_not_stall_the_key() {
    let gateway = Gateway::sending_to(json!({"kind": "pull", "order_by": "event"}));
    for id in gateway.push_many(20) {
        let leased = pull(&gateway, "60s", "1h");
        assert_eq!(column(&leased, "/id"), json!([id]));
        let ack = json!({"receipts": leased[0]["receipt"]}).to_string();
        let head = format!("POST {APP}/ack HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {ADMIN_TOKEN}");
        let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{ack}", ack.len());
        Connection::open(gateway.admin).unwrap().write(request.as_bytes()).unwrap();
        gateway.delivery(&id);
        settle(&gateway, "ack", &leased);
    }
    assert_eq!(gateway.settle()["deliveries"]["processed"], 20);
}

#[test]
#[ignore = "needs libfaketime"]
fn nothing_waits_for_a_time_that_a_clock_gave_while_it_was_ahead() {
    let mut gateway = Gateway::new("").with_clock("+400d").started();
    gateway.connect("default", "app", json!({"kind": "pull", "retry": ["2h"]}));
    let returned = gateway.push();
    assert_eq!(settle(&gateway, "nack", &pull(&gateway, "60s", "1h")), 1);
    let kept = gateway.push();
    assert_eq!(pull(&gateway, "60s", "5s").len(), 1);
    let untried = gateway.push();
    gateway.once(APP, "/health/pending", 3);

    gateway.set_clock("+0d");
    gateway.first_event("ClockJumped");
    let mut waiting = vec![returned, kept, untried];
    wait_for("all to be offered", || {
        let leased = pull(&gateway, "1s", "1h");
        settle(&gateway, "nack", &leased);
        waiting.retain(|id| leased.iter().all(|offered| offered["id"] != **id));
        waiting.is_empty()
    });
    // Those that are left now wait by the right clock.
    gateway.start();
    assert_eq!((pull(&gateway, "0s", "1h").len(), &gateway.get(APP)["health"]["pending"]), (0, &json!(2)));
}
