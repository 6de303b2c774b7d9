//! Three nodes under load while everything that can go wrong does.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use hookledger_contract::proxy::{Cut, Proxy};
use rustix::process::Signal;
use serde_json::json;

use super::{holder, nodes_on, proxied_log, started};
use crate::forwarding::setup::aimed_at;
use crate::support::*;

const NODES: usize = 3;
const SENDERS_PER_NODE: usize = 3;
/// Keeps the amount to check in bounds on a fast machine.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Load {
    /// None while the node is down, when its port may become another's.
    ingresses: [RwLock<Option<SocketAddr>>; NODES],
    tickets: AtomicUsize,
    acknowledged: [AtomicUsize; NODES],
    refused: AtomicUsize,
    /// For each body, which nodes acknowledged it and as which delivery.
    answers: Mutex<BTreeMap<String, Vec<(usize, String)>>>,
    is_over: AtomicBool,
}

impl Load {
    /// Each id goes out three times, from whichever senders come next. A body without an id goes out once.
    fn send_to(&self, node: usize) {
        while !self.is_over.load(SeqCst) {
            let ticket = self.tickets.fetch_add(1, SeqCst);
            let id = format!("id-{}", ticket / NODES);
            let body = json!({"id": id}).to_string();
            self.post(node, "/webhook/github", &github_headers(SECRET, "push", &id, body.as_bytes()), body);
            self.post(node, "/webhook/plain", &Vec::new(), json!({"ticket": ticket}).to_string());
            std::thread::sleep(PAUSE);
        }
    }

    fn post(&self, node: usize, path: &str, headers: &Headers, body: String) {
        let Some(Ok(mut connection)) = self.ingresses[node].read().unwrap().map(Connection::open) else { return };
        let Ok(reply) = connection.request("POST", path, headers, body.as_bytes()) else { return };
        if reply.status == 503 {
            self.refused.fetch_add(1, SeqCst);
        } else {
            self.answers.lock().unwrap().entry(body).or_default().push((node, reply.id()));
            self.acknowledged[node].fetch_add(1, SeqCst);
        }
    }

    #[track_caller]
    fn wait_for_progress(&self, nodes: impl IntoIterator<Item = usize>) {
        for count in nodes.into_iter().map(|node| &self.acknowledged[node]) {
            let goal = count.load(SeqCst) + 20;
            wait_for("a node to acknowledge more", || count.load(SeqCst) >= goal);
        }
    }

    fn aim(&self, node: usize, ingress: Option<SocketAddr>) {
        *self.ingresses[node].write().unwrap() = ingress;
    }
}

/// Ends the load even if the test fails.
struct Running<'a>(&'a Load);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

fn others(node: usize) -> [usize; 2] {
    [1, 2].map(|step| (node + step) % NODES)
}

fn cut_appends(load: &Load, proxy: &Proxy) {
    for text in ["DeliveryReceived", "DeliveryProcessed"] {
        for cut in [Cut::BeforeReply, Cut::RequestComesLate, Cut::BeforeRequest] {
            let cuts = proxy.cuts();
            proxy.cut_at(text, cut);
            wait_for("the cut", || proxy.cuts() > cuts);
            load.wait_for_progress(0..NODES);
        }
    }
}

fn disturb(load: &Load, nodes: &mut [Gateway; NODES], database: &dyn Database, proxy: &Proxy) {
    cut_appends(load, proxy);

    let killed = holder(&*nodes);
    load.aim(killed, None);
    nodes[killed].kill();
    let paused = others(killed)[holder(others(killed).map(|node| &nodes[node]))];
    std::fs::remove_dir_all(nodes[killed].path("hookledger-data")).unwrap();
    nodes[killed].start();
    load.aim(killed, Some(nodes[killed].ingress));
    load.wait_for_progress(0..NODES);

    nodes[paused].signal(Signal::STOP);
    load.wait_for_progress(others(paused));
    holder(others(paused).map(|node| &nodes[node]));
    nodes[paused].signal(Signal::CONT);
    load.wait_for_progress(0..NODES);

    let refused = load.refused.load(SeqCst);
    database.crash();
    wait_for("refusals", || load.refused.load(SeqCst) > refused + 20);
    database.start_again();
    load.wait_for_progress(0..NODES);

    for (index, node) in nodes.iter_mut().enumerate() {
        node.signal(Signal::STOP);
        load.wait_for_progress(others(index));
        load.aim(index, None);
        node.start();
        load.aim(index, Some(node.ingress));
        load.wait_for_progress(0..NODES);
    }
}

#[test]
#[ignore = "needs a database"]
fn nothing_acknowledged_is_lost_and_nothing_is_doubled() {
    let (database, handler, load) = (start_database(), Handler::accepting(), Load::default());
    let (proxy, log) = proxied_log(&*database);
    let mut nodes = started(nodes_on::<NODES>(&log, "[sources.plain]\nprovider = \"open\""));
    let route = json!({"match": {"source": ["github", "plain"]}});
    nodes[0].connect_by("default", "app", aimed_at(&handler, json!({})), route);
    std::thread::scope(|scope| {
        let running = Running(&load);
        for (index, node) in nodes.iter().enumerate() {
            load.aim(index, Some(node.ingress));
            (0..SENDERS_PER_NODE).for_each(|_| drop(scope.spawn(move || running.0.send_to(index))));
        }
        disturb(&load, &mut nodes, &*database, &proxy);
    });

    let counts = nodes[0].settle()["deliveries"].clone();
    let stored: BTreeSet<_> =
        nodes[1].items("/v1/deliveries").iter().map(|own| own["id"].as_str().unwrap().to_owned()).collect();
    assert_eq!((&counts["total"], &counts["processed"]), (&json!(stored.len()), &json!(stored.len())));
    assert_eq!(nodes[2].events("DeliveryProcessed").len(), stored.len());

    let mut received = BTreeMap::<String, String>::new();
    for seen in handler.seen() {
        let (body, id) = (String::from_utf8(seen.body.clone()).unwrap(), seen.header("hookledger-id").unwrap());
        assert_eq!(received.entry(body.clone()).or_insert_with(|| id.into()), id, "{body} is two deliveries");
    }
    assert_eq!(received.values().cloned().collect::<BTreeSet<_>>(), stored);
    let answers = load.answers.into_inner().unwrap();
    for (body, acknowledgements) in &answers {
        acknowledgements.iter().for_each(|(_, id)| assert_eq!(received.get(body), Some(id), "{body}"));
    }
    let by_all = |by: &Vec<(usize, String)>| by.iter().map(|(node, _)| node).collect::<BTreeSet<_>>().len() == NODES;
    assert!(answers.values().any(by_all), "no id went to all nodes");

    nodes.iter().for_each(|node| assert_eq!(node.items("/v1/deliveries"), nodes[0].items("/v1/deliveries")));
    assert!(nodes[0].events("ActorRestarted").is_empty());
    nodes.iter_mut().for_each(Gateway::stop);
    nodes[0].assert_verifies();
}
