//! Connections that break at the worst moment, and a database that is away.

use hookledger_contract::proxy::Cut;
use serde_json::{Value, json};

use super::{nodes_on, proxied_log, started};
use crate::forwarding::setup::aimed_at;
use crate::receiving::senders::SOURCES;
use crate::support::*;

#[test]
#[ignore = "needs a database"]
fn a_delivery_without_an_id_is_kept_once_wherever_its_append_is_cut() {
    let (proxy, log) = proxied_log(&**SHARED_DATABASE);
    let node = Gateway::on(&log, SOURCES).started();
    for (count, cut) in (1..).zip([Cut::BeforeRequest, Cut::BeforeReply, Cut::RequestComesLate]) {
        proxy.cut_at("DeliveryReceived", cut);
        let id = node.post("/webhook/open", &[], b"the same bytes").expect(202).id();
        wait_for("the cut to be over", || proxy.cuts() == count);
        assert_eq!(node.settle()["deliveries"]["total"], count);
        assert_eq!(node.payload(&id), b"the same bytes");
    }
}

#[test]
#[ignore = "needs a database"]
fn ingress_answers_503_while_the_database_is_away_and_recovers_by_itself() {
    let (database, handler) = (start_database(), Handler::accepting());
    let [first, second, mut late] = nodes_on(&database.new_log(), "");
    let nodes = started([first, second]);
    nodes[0].connect("default", "app", aimed_at(&handler, json!({})));
    let before = nodes[0].post_signed("github", SECRET, Some("before"), "{}").expect(202).id();
    nodes[0].settle();

    database.crash();
    for node in &nodes {
        // Not even a duplicate is acknowledged, nor a secret refused, on what may be old news.
        for (secret, id) in [(SECRET, "during"), (SECRET, "before"), ("perhaps a new one", "during")] {
            assert!(node.post_signed("github", secret, Some(id), "{}").expect(503).header("retry-after").is_some());
        }
        node.api("GET", "/v1/stats", Value::Null).expect(503);
        ["/healthz", "/metrics"].into_iter().for_each(|path| drop(node.api("GET", path, Value::Null).expect(200)));
    }
    late.launch();
    wait_for("a start to wait", || late.log().contains("waiting for the store"));

    database.start_again();
    late.until_ready().unwrap();
    for node in nodes.iter().chain([&late]) {
        wait_for("it to recover", || node.post_signed("github", SECRET, Some("during"), "{}").status < 300);
        assert_eq!(node.post_signed("github", SECRET, Some("before"), "{}").expect(200).id(), before);
    }
    assert_eq!(late.settle()["deliveries"]["processed"], 2);
    assert_eq!(handler.seen().len(), 2);
    assert!(late.events("ActorRestarted").is_empty());
}

#[test]
#[ignore = "needs a database"]
fn a_holder_that_is_cut_off_refuses_loses_the_lease_and_comes_back() {
    let (proxy, log) = proxied_log(&**SHARED_DATABASE);
    let [cut_off, other] = nodes_on(&log, SOURCES);
    let direct = log["HOOKLEDGER_STORE"].replace(&proxy.address.to_string(), &SHARED_DATABASE.address().to_string());
    let [cut_off, other] = started([cut_off, other.with_env("HOOKLEDGER_STORE", &direct)]);
    cut_off.push();

    proxy.set_silent(true);
    std::thread::scope(|scope| {
        scope.spawn(|| cut_off.post_signed("github", SECRET, Some("unheard"), "{}").expect(503));
        assert_eq!(other.settled(&other.push())["status"], "processed");
        cut_off.api("GET", "/healthz", Value::Null).expect(200);
    });
    proxy.set_silent(false);
    wait_for("it to recover", || cut_off.post_signed("github", SECRET, Some("unheard"), "{}").status < 300);
    assert_eq!(cut_off.settle()["deliveries"]["processed"], 3);
    assert!(other.is_on_duty() && !cut_off.is_on_duty());
}
