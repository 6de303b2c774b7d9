//! The lease: one node sends and erases, and another takes over.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::json;

use super::{cluster, holder, nodes_on, started};
use crate::forwarding::setup::{APP, Dial, Gate, aimed_at, column, ids};
use crate::support::*;

const BRIEF: &str = "[sources.brief]\nprovider = \"github\"\nsecret = { env = \"SECRET\" }\nretention = \"100ms\"";

/// Every node's delivery is sent once, and expires.
fn assert_sends_and_erases(nodes: &[Gateway], handler: &Handler) {
    for node in nodes {
        let id = node.deliver("brief", "push", "{}");
        node.once(&format!("/v1/deliveries/{id}"), "/payload_state", "erased");
        assert_eq!(ids(&handler.seen()).iter().filter(|seen| **seen == id).count(), 1);
    }
}

#[test]
#[ignore = "needs a database"]
fn sending_circuits_and_retention_move_to_a_survivor() {
    let (mut nodes, (handler, dial)) = (cluster::<3>(BRIEF), Dial::handler(200));
    nodes[2].connect("default", "app", aimed_at(&handler, json!({"retry": vec!["200ms"; 20]})));
    assert_sends_and_erases(&nodes, &handler);

    assert_eq!(holder(&nodes), 0);
    nodes[0].kill();
    let survivors = &nodes[1..];
    let waiting = survivors[0].push();
    assert_eq!(survivors[1].settled(&waiting)["status"], "processed");
    assert_sends_and_erases(survivors, &handler);
    assert_eq!(survivors[0].events("LeaseTaken").len(), 2);

    dial.set(503);
    survivors[0].push_many(20);
    survivors.iter().for_each(|node| drop(node.once(APP, "/health/circuits/write", "open")));
}

#[test]
#[ignore = "needs a database"]
fn a_node_that_stops_in_good_order_leaves_the_board_and_the_lease() {
    let [mut first, second] = cluster("");
    first.stop();
    wait_for("it to be gone", || second.items("/v1/nodes").len() == 1);
    assert_eq!(second.settled(&second.push())["status"], "processed");
    first.start();
    assert_eq!(holder([&first, &second]), 1);
}

#[test]
#[ignore = "needs a database"]
fn a_node_that_is_killed_and_started_again_does_not_wait_for_its_former_self() {
    let [mut node] = cluster("");
    node.start();
    assert_eq!(column(&node.items("/v1/nodes"), "/on_duty"), json!([true]));
}

#[test]
#[ignore = "needs a database"]
fn a_holder_that_was_paused_records_nothing_under_its_old_lease() {
    let (gates, requests) = ([Gate::default(), Gate::default()], AtomicUsize::new(0));
    let own_gates = gates.clone();
    let handler = Handler::start(move |_| {
        let request = requests.fetch_add(1, Ordering::SeqCst).min(1);
        own_gates[request].pass();
        Reaction::Status([201, 202][request])
    });
    let [mut paused, survivor] = cluster("");
    paused.connect("default", "app", aimed_at(&handler, json!({"timeout": "5m"})));
    let id = survivor.push();
    handler.wait_for(1);
    paused.signal(Signal::STOP);
    gates[0].open();
    handler.wait_for(2);

    // It wakes to its target's answer, for a delivery that is still pending.
    paused.signal(Signal::CONT);
    assert_eq!(paused.delivery(&id)["status"], "pending");
    assert!(!paused.is_on_duty());
    paused.stop();
    assert!(survivor.tries(&id).is_empty());

    gates[1].open();
    assert_eq!(survivor.settled(&id)["status"], "processed");
    assert_eq!(column(&survivor.tries(&id), "/status"), json!([202]));
    assert_eq!(handler.seen().len(), 2);
}

#[test]
#[ignore = "needs a database"]
fn a_pull_target_is_served_through_any_node() {
    let [first, second, third] = cluster("");
    first.connect("default", "app", json!({"kind": "pull"}));
    let id = first.push();
    let pulled = wait_for_some("the delivery", || second.act(APP, "pull", json!({}))["items"].get(0).cloned());
    assert_eq!(third.act(APP, "pull", json!({}))["items"], json!([]));
    third.act(APP, "ack", json!({"receipts": [pulled["receipt"]]}));
    assert_eq!(first.settled(&id)["status"], "processed");
}

#[test]
#[ignore = "needs a database and libfaketime"]
fn clocks_may_differ_by_seconds() {
    let mut offsets = ["+20", "-20", "+0"].into_iter();
    let skewed = |node: Gateway| node.with_clock(offsets.next().unwrap());
    let (mut nodes, handler) =
        (started(nodes_on::<3>(&SHARED_DATABASE.new_log(), BRIEF).map(skewed)), Handler::accepting());
    let clocks = nodes[2].items("/v1/nodes").into_iter().map(|node| node["clock"].as_str().unwrap().parse().unwrap());
    let clocks: Vec<i64> = clocks.map(jiff::Timestamp::as_second).collect();
    assert!(clocks.iter().max().unwrap() - clocks.iter().min().unwrap() > 20, "the clocks do not differ");
    nodes[1].connect("default", "app", aimed_at(&handler, json!({})));

    for alive in [0, 1] {
        for node in &nodes[alive..] {
            let id = fresh_id();
            let first = node.post_signed("github", SECRET, Some(&id), "{}").expect(202).id();
            assert_eq!(nodes[2].post_signed("github", SECRET, Some(&id), "{}").expect(200).id(), first);
            assert_eq!(node.settled(&first)["status"], "processed");
        }
        assert_eq!(nodes[2].events("LeaseTaken").len(), 1 + alive);
        nodes[0].kill();
    }
    assert_sends_and_erases(&nodes[1..2], &handler);
    assert_eq!(handler.seen().len(), 6);
    assert!(nodes[2].events("ClockJumped").is_empty());
    nodes[2].assert_verifies();
}
