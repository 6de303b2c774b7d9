//! Several nodes on one database: PostgreSQL, unless `HOOKLEDGER_TEST_STORE` names another.

mod agreement;
mod chaos;
mod duty;
mod joining;
mod outages;
mod postgres;

use hookledger_contract::proxy::Proxy;
use serde_json::Value;

use crate::support::{Database, Gateway, Log, SHARED_DATABASE, wait_for, wait_for_some};

/// Not started. They read one keys folder, which is the first's.
fn nodes_on<const COUNT: usize>(log: &Log, config: &str) -> [Gateway; COUNT] {
    let nodes = [(); COUNT].map(|()| Gateway::on(log, config));
    let keys = nodes[0].path("hookledger-keys");
    nodes.map(|node| node.with_env("HOOKLEDGER_KEYS", keys.to_str().unwrap()))
}

/// Starts them in turn, which leaves the first on duty.
fn started<const COUNT: usize>(nodes: [Gateway; COUNT]) -> [Gateway; COUNT] {
    let nodes = nodes.map(Gateway::started);
    wait_for("the nodes to meet", || nodes.iter().all(|node| node.items("/v1/nodes").len() == COUNT));
    nodes
}

fn cluster<const COUNT: usize>(config: &str) -> [Gateway; COUNT] {
    started(nodes_on(&SHARED_DATABASE.new_log(), config))
}

/// A new log, which is reached through the proxy.
fn proxied_log(database: &dyn Database) -> (Proxy, Log) {
    let (proxy, mut log) = (Proxy::to(database.address()), database.new_log());
    let url = log.get_mut("HOOKLEDGER_STORE").unwrap();
    *url = url.replace(&database.address().to_string(), &proxy.address.to_string());
    (proxy, log)
}

/// Waits until one of these nodes is on duty, and returns its index.
#[track_caller]
fn holder<'a>(nodes: impl IntoIterator<Item = &'a Gateway> + Clone) -> usize {
    wait_for_some("a node to be on duty", || nodes.clone().into_iter().position(Gateway::is_on_duty))
}

impl Gateway {
    fn is_on_duty(&self) -> bool {
        self.items("/v1/nodes").iter().any(|node| node["is_this"] == true && node["on_duty"] == true)
    }

    #[track_caller]
    fn assert_verifies(&self) {
        let output = self.command(&["verify", "--json"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["valid"], true);
    }
}
