//! What one node has answered holds on all of them at once.

use std::collections::BTreeSet;

use hookledger_contract::samples::race;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::cluster;
use crate::receiving::senders::{SOURCES, body_with_id, keyed, nonce_headers};
use crate::support::*;

fn sorted_statuses(replies: &[Reply]) -> Vec<u16> {
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    statuses
}

#[test]
#[ignore = "needs a database"]
fn an_id_sent_to_all_nodes_at_once_is_one_delivery() {
    let nodes = cluster::<3>(SOURCES);
    for _ in 0..20 {
        let id = fresh_id();
        let replies = race(&nodes, |_, node| node.post_signed("github", SECRET, Some(&id), "{}"));
        assert_eq!(sorted_statuses(&replies), [200, 200, 202]);
        assert_eq!(replies.iter().map(Reply::id).collect::<BTreeSet<_>>().len(), 1);

        let rivals = race(&nodes, |index, node| node.post("/webhook/open", &keyed(&id), &[index as u8]));
        assert_eq!(sorted_statuses(&rivals), [202, 409, 409]);
    }
    nodes.iter().for_each(|node| assert_eq!(node.settle()["deliveries"]["processed"], 40));
}

#[test]
#[ignore = "needs a database"]
fn a_nonce_is_good_on_one_node_only() {
    let nodes = cluster::<3>(SOURCES);
    for _ in 0..10 {
        let nonce = fresh_id();
        let replies = race(&nodes, |_, node| {
            let body = body_with_id(&fresh_id());
            node.post("/webhook/custom", &nonce_headers(SECRET, now_seconds(), &nonce, &body), &body)
        });
        assert_eq!(sorted_statuses(&replies), [202, 401, 401]);
    }
}

#[test]
#[ignore = "needs a database"]
fn a_regenerated_secret_is_dead_on_every_node_when_the_call_returns() {
    let nodes = cluster::<3>("");
    nodes[0].add_tenant("acme", json!({}));
    let mut old = SECRET.to_owned();
    for round in 0..12 {
        let new =
            nodes[round % 3].act("/v1/tenants/acme", "secret", Value::Null)["secret"].as_str().unwrap().to_owned();
        // Whichever comes first finds the other nodes behind.
        let mut tries = [(&old, 401), (&new, 202)];
        tries.rotate_left(round % 2);
        for (secret, status) in tries {
            race(&nodes, |_, node| node.post_signed("acme", secret, None, "{}").expect(status));
        }
        old = new;
    }
}

#[test]
#[ignore = "needs a database"]
fn a_node_that_has_not_heard_of_a_new_secret_takes_it_though_the_old_one_is_erased() {
    let [one, behind] = cluster("");
    for round in 0..8 {
        let tenant = format!("tenant{round}");
        one.add_tenant(&tenant, json!({}));
        behind.get("/v1/stats");
        behind.signal(Signal::STOP);
        let new = one.act(&format!("/v1/tenants/{tenant}"), "secret", Value::Null);
        // The request is waiting when the node wakes, and so comes before the news.
        let headers = github_headers(new["secret"].as_str().unwrap(), "push", &fresh_id(), b"{}");
        let mut connection = Connection::open(behind.ingress).unwrap();
        connection.write_head("POST", &format!("/webhook/{tenant}"), &headers, 2).unwrap();
        connection.write(b"{}").unwrap();
        behind.signal(Signal::CONT);
        connection.read_reply().unwrap().expect(202);
    }
}

#[test]
#[ignore = "needs a database"]
fn tokens_sources_and_erasures_change_on_every_node_when_the_call_returns() {
    let [one, other] = cluster("");
    for round in 0..5 {
        let (id, token) = one.issue(json!({"role": "auditor"}));
        other.api_as(&token, "GET", "/v1/stats", Value::Null).expect(200);
        one.api("DELETE", &format!("/v1/tokens/{id}"), Value::Null).expect(204);
        other.api_as(&token, "GET", "/v1/stats", Value::Null).expect(401);

        let source = format!("forge{round}");
        one.put(&format!("/v1/sources/{source}"), json!({"provider": "github", "secret": SECRET}));
        let delivery = other.deliver(&source, "push", "{}");
        assert_eq!(one.payload(&delivery), b"{}");
        one.api("DELETE", &format!("/v1/sources/{source}"), Value::Null).expect(204);
        other.post_signed(&source, SECRET, None, "{}").expect(404);

        let payload = format!("/v1/deliveries/{delivery}/payload");
        assert!(other.api("DELETE", &payload, json!({"reason": "asked for"})).status < 300);
        one.api("GET", &payload, Value::Null).expect(410);
    }
}

#[test]
#[ignore = "needs a database"]
fn nodes_that_contend_refuse_nothing() {
    let nodes = cluster::<3>("");
    race(&[(); 12], |sender, ()| nodes[sender % 3].push_many(40));
    assert_eq!(nodes[1].settle()["deliveries"]["processed"], 480);
}
