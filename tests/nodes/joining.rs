//! What a node brings when it starts: keys, a file, and no projections.

use serde_json::{Value, json};

use super::{cluster, holder, nodes_on, started};
use crate::forwarding::setup::column;
use crate::receiving::senders::metrics;
use crate::support::*;

#[test]
#[ignore = "needs a database"]
fn nodes_that_start_at_once_on_nothing_make_one_ledger_and_one_keyring() {
    for _ in 0..3 {
        let mut nodes = nodes_on::<3>(&SHARED_DATABASE.new_log(), "");
        nodes.iter_mut().for_each(Gateway::launch);
        nodes.iter_mut().for_each(|node| node.until_ready().unwrap());
        let ids = nodes.each_ref().map(Gateway::push);
        holder(&nodes);
        nodes[0].start();
        assert_eq!(nodes[0].events("LedgerCreated").len(), 1);
        ids.iter().for_each(|id| assert_eq!(nodes[0].payload(id), b"{}"));
    }
}

#[test]
#[ignore = "needs a database"]
fn a_new_node_has_folded_the_whole_log_when_it_is_ready() {
    let [mut first, mut second] = nodes_on(&SHARED_DATABASE.new_log(), "");
    first.start();
    let original = first.post_signed("github", SECRET, Some("early"), "{}").expect(202).id();
    first.push_many(100);
    let stats = first.settle();
    second.start();
    let is_ready = |entry: &Value| entry["message"] == "ready";
    let ready = second.log().lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_ready).unwrap();
    assert_eq!(ready["head"], stats["head"]);
    assert_eq!(second.get("/v1/stats"), stats);
    assert_eq!(second.items("/v1/deliveries"), first.items("/v1/deliveries"));
    assert_eq!(second.post_signed("github", SECRET, Some("early"), "{}").expect(200).id(), original);
}

#[test]
#[ignore = "needs a database"]
fn idle_nodes_add_no_events() {
    let [first, second] = cluster("");
    let head = first.get("/v1/stats")["head"].clone();
    for _ in 0..3 {
        let clock =
            || second.items("/v1/nodes").into_iter().find(|node| node["on_duty"] == true).unwrap()["clock"].clone();
        let before = clock();
        wait_for("a beat", || clock() != before);
    }
    assert_eq!(second.get("/v1/stats")["head"], head);
}

#[test]
#[ignore = "needs a database"]
fn a_node_without_the_right_keys_refuses_to_start() {
    let log = SHARED_DATABASE.new_log();
    let (first, stranger) = (Gateway::on(&log, "").started(), Gateway::embedded("").started());
    let head = first.get("/v1/stats")["head"].clone();

    let mut keyless = Gateway::on(&log, "");
    assert!(keyless.try_start().unwrap_err().contains("keyring is not in"));
    assert!(!keyless.path("hookledger-keys").exists());
    let mut mistaken = keyless.with_env("HOOKLEDGER_KEYS", stranger.path("hookledger-keys").to_str().unwrap());
    assert!(mistaken.try_start().unwrap_err().contains("wrong keys"));
    assert_eq!(first.get("/v1/stats")["head"], head);

    let keys = first.path("hookledger-keys");
    let mut astray = Gateway::on(&SHARED_DATABASE.new_log(), "").with_env("HOOKLEDGER_KEYS", keys.to_str().unwrap());
    assert!(astray.try_start().unwrap_err().contains("has no log"));
}

#[test]
#[ignore = "needs a database"]
fn differing_files_are_reported_and_withdraw_nothing_until_they_agree() {
    let nodes = nodes_on::<2>(&SHARED_DATABASE.new_log(), "[sources.nas]\nprovider = \"open\"");
    nodes[1].write_config("");
    let nodes = started(nodes);
    let differing = |node: &Gateway| column(&node.items("/v1/nodes"), "/file_differs");
    for (node, expected) in nodes.iter().zip([json!([false, true]), json!([true, false])]) {
        wait_for("the report", || differing(node) == expected && node.log().contains("configuration files differ"));
        assert!(metrics(node).contains("hookledger_files_differ 1"));
        node.post("/webhook/nas", &[], b"kept").expect(202);
    }

    assert!(nodes[0].reload(""));
    for node in &nodes {
        wait_for("them to agree", || metrics(node).contains("hookledger_files_differ 0"));
        wait_for("the source to be withdrawn", || node.post("/webhook/nas", &[], b"late").status == 404);
    }
}

#[test]
#[ignore = "needs a database"]
fn notices_take_up_a_new_url_that_another_node_declared_first() {
    let chat = Handler::accepting();
    let file = |token: &str| {
        let url = format!("http://{}/{token}", chat.address);
        format!("[targets.feed]\nkind = 'slack'\nurl = '{url}'\nallow_private = true\nnotices = 'summary'")
    };
    let [on_duty, other] = cluster(&file("old"));
    let path_of_a_notice = || {
        let id = on_duty.deliver("github", "push", "{}");
        let tells_of_it = |seen: &Seen| String::from_utf8_lossy(&seen.body).contains(&id);
        wait_for_some("the notice", || chat.seen().into_iter().find(tells_of_it)).path
    };
    assert!(other.reload(&file("new")));
    assert_eq!(path_of_a_notice(), "/old");
    assert!(on_duty.reload(&file("new")));
    // The first may have been begun before the reload.
    path_of_a_notice();
    assert_eq!(path_of_a_notice(), "/new");
}
