//! Several nodes, each with its own copy of the keyring.

use rustix::process::Signal;

use super::*;
use crate::support::{SHARED_DATABASE, wait_for};

fn give_keyring(from: &Gateway, to: &Gateway) {
    fs::create_dir_all(to.path("hookledger-keys")).unwrap();
    fs::copy(from.path(KEYRING), to.path("copied")).unwrap();
    fs::rename(to.path("copied"), to.path(KEYRING)).unwrap();
}

fn two_nodes() -> [Gateway; 2] {
    let log = SHARED_DATABASE.new_log();
    let (first, second) = (Gateway::on(&log, "").started(), Gateway::on(&log, ""));
    give_keyring(&first, &second);
    let nodes = [first, second.started()];
    wait_for("the nodes to meet", || nodes.iter().all(|node| node.items("/v1/nodes").len() == 2));
    nodes
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rotation_names_a_node_that_lacks_the_version_and_goes_ahead_once_it_has_it() {
    let [mut first, mut second] = two_nodes();
    let id = fill(&second);
    let behind = second.items("/v1/nodes").into_iter().find(|node| node["is_this"] == true).unwrap();
    run(&first, &["keys", "rotate"], 1).says(behind["id"].as_str().unwrap()).says("lacks version 2");
    run(&second, &["keys", "rotate"], 1).says("has another key as version 2");
    assert_eq!(rotations(&first), json!([]));
    fill(&first);
    assert_opens(&second, &id);

    give_keyring(&first, &second);
    run(&first, &["keys", "rotate"], 0);
    assert_eq!(rotations(&second), one_rotation());
    second.put("/v1/sources/later", json!({"provider": "github", "secret": SECRET}));
    run(&first, &["keys", "destroy", "1"], 0);
    first.stop();
    first.start();
    first.deliver("later", "push", "{}");
    assert_opens(&first, &id);

    [&mut first, &mut second].into_iter().for_each(Gateway::stop);
    run(&first, &["keys", "rotate"], 0).prints("Version 3");
    assert!(second.try_start().unwrap_err().contains("lacks version 3"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_was_paused_through_a_rotation_exits_rather_than_use_the_old_version() {
    let [first, mut second] = two_nodes();
    second.signal(Signal::STOP);
    wait_for("it to count as gone", || first.items("/v1/nodes").len() == 1);
    run(&first, &["keys", "rotate"], 0);
    second.signal(Signal::CONT);
    assert!(!second.wait_for_exit().success() && second.log().contains("lacks version 2"));
    assert_eq!(states(&first), json!([[1, "retired"], [2, "wrapping"]]));
}
