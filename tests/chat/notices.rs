use serde_json::json;

use super::stand_in::*;
use crate::forwarding::setup::{Dial, aimed_at};
use crate::support::{Gateway, Reaction, SECRET, wait_for};

const FEED: &str = "/v1/tenants/default/targets/feed";

fn told(gateway: &Gateway) -> u64 {
    gateway.events("NoticeSent").iter().map(|event| event["data"]["count"].as_u64().unwrap()).sum()
}

#[test]
fn each_delivery_of_the_tenant_gets_one_line_across_a_restart() {
    let (chat, mut gateway) = (StandIn::start(Way::Slack), Gateway::running(""));
    let before = gateway.push();
    gateway.add_tenant("acme", json!({}));
    gateway.put(FEED, chat.target(json!({"notices": "summary"})));
    let (anothers, mut ids) = (gateway.deliver("acme", "push", "{}"), gateway.push_many(12));
    chat.wait_for(&ids[0]);
    gateway.stop();
    gateway.start();
    ids.push(gateway.push());
    wait_for("every line to be on record", || told(&gateway) == 13);
    assert!(ids.iter().all(|id| chat.count(&format!("signed · github push · {id}")) == 1), "{:?}", chat.messages());
    assert_eq!((chat.count(&before), chat.count(&anothers)), (0, 0));
}

#[test]
fn a_backlog_that_no_chat_could_keep_up_with_is_counted() {
    for (waiting, first_count) in [(600, 10), (601, 601)] {
        let (chat, gateway) = (StandIn::start(Way::Telegram), Gateway::running(""));
        gateway.put(FEED, chat.target(json!({"notices": "summary"})));
        gateway.act(FEED, "pause", json!({}));
        std::thread::scope(|scope| {
            (0..20).for_each(|_| drop(scope.spawn(|| gateway.push_many(30))));
        });
        gateway.push_many(waiting - 600);
        gateway.act(FEED, "resume", json!({}));
        assert_eq!(gateway.first_event("NoticeSent")["data"]["count"], first_count);
        assert_eq!(chat.count("and 591 more"), waiting - 600);
    }
}

#[test]
fn failures_circuits_overdue_work_quiet_sources_and_quotas_are_alerted() {
    let (chat, (app, _), gateway) = (StandIn::start(Way::Telegram), Dial::handler(500), Gateway::running(""));
    gateway.put(FEED, chat.target(json!({"notices": ["alerts"]})));
    gateway.connect("default", "app", aimed_at(&app, json!({"retry": [], "overdue_after": "1s"})));
    let ids = gateway.push_many(5);
    chat.wait_for(&format!("{} failed: server_error", ids[4]));
    chat.wait_for("The write circuit of the target app opened: server_error");
    gateway.act("/v1/tenants/default/targets/app", "pause", json!({}));
    gateway.push();
    gateway.put("/v1/sources/nas", json!({"provider": "token", "secret": SECRET, "expect_every": "1s"}));
    gateway.put("/v1/tenants/default", json!({"quotas": {"objects": 1}}));
    assert!(gateway.api("PUT", "/v1/tenants/default/targets/more", json!({"kind": "pull"})).status >= 400);
    for alert in
        ["Work for the target app is overdue", "The source nas has been quiet", "The quota objects was exceeded"]
    {
        chat.wait_for(alert);
    }
    assert_eq!(chat.count("Received"), 0);
}

#[test]
fn a_failing_target_is_told_of_its_own_failure_once_and_the_log_comes_to_rest() {
    let chat = StandIn::start(Way::DiscordWebhook);
    (0..3).for_each(|_| chat.script(Reaction::Status(500)));
    let gateway = Gateway::sending_to(chat.target(json!({"retry": [], "notices": "alerts"})));
    let id = gateway.push();
    let sent = gateway.first_event("NoticeSent");
    assert_eq!((chat.count(&id), chat.handler.seen().len()), (1, 4));
    let failed = gateway.first_event("DeliveryFailed")["position"].as_u64().unwrap();
    assert_eq!(sent["position"], failed + 1, "the failed notices left no event");

    // Had the notice caused another, that would come before this one's.
    chat.script(Reaction::Status(500));
    let next = gateway.push();
    wait_for("the second alert", || told(&gateway) >= 2);
    assert_eq!((chat.count(&next), chat.messages().len(), told(&gateway)), (1, 2, 2));
}

#[test]
fn a_notice_that_the_platform_finds_fault_with_holds_up_no_other() {
    let (chat, gateway) = (StandIn::start(Way::Slack), Gateway::running(""));
    chat.script(Reaction::Status(400));
    gateway.put(FEED, chat.target(json!({"notices": "summary"})));
    gateway.push();
    assert_eq!(gateway.first_event("NoticeSent")["data"]["status"], 400);
    chat.wait_for(&gateway.push());
}
