use serde_json::json;

use super::stand_in::*;
use crate::forwarding::setup::{APP, column};
use crate::support::{Gateway, Reaction};

fn report(gateway: &Gateway, run: u32, status: &str) -> String {
    let body = json!({"action": status, "workflow_run": {"id": run, "run_number": run, "status": status}});
    gateway.deliver("github", "workflow_run", &body.to_string())
}

#[test]
fn a_run_keeps_one_message_through_a_crash_and_never_goes_back() {
    for way in [Way::DiscordWebhook, Way::DiscordBot, Way::Telegram] {
        let chat = StandIn::start(way);
        let mut gateway = Gateway::sending_to(chat.target(json!({"concurrency": 8})));
        for (run, status) in [(1, "requested"), (1, "in_progress"), (1, "in_progress"), (2, "requested")] {
            report(&gateway, run, status);
        }
        gateway.settle();
        gateway.kill();
        std::fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
        gateway.start();
        let last = ["completed", "in_progress"].map(|status| report(&gateway, 1, status));
        assert_eq!(gateway.settle()["deliveries"]["processed"], 6);
        assert_eq!((chat.messages().len(), chat.count("#1 in progress")), (2, 0), "{way:?}");
        assert!(chat.count("#1 completed") == 1 && chat.count("#2 requested") == 1);
        let tries = last.map(|id| gateway.tries(&id).remove(0));
        assert_eq!(column(&tries, "/message/effect"), json!(["edited", "superseded"]));
    }
}

#[test]
fn a_deleted_message_is_posted_anew_and_edited_from_then_on() {
    for way in [Way::DiscordWebhook, Way::Telegram] {
        let chat = StandIn::start(way);
        let gateway = Gateway::sending_to(chat.target(json!({"retry": []})));
        gateway.settled(&report(&gateway, 1, "requested"));
        chat.delete(1);
        for status in ["in_progress", "completed"] {
            report(&gateway, 1, status);
        }
        assert_eq!(gateway.settle()["deliveries"]["processed"], 3);
        assert_eq!((chat.messages().len(), chat.count("#1 completed")), (1, 1));
    }
}

#[test]
fn another_chat_does_not_inherit_a_messages_id() {
    let chat = StandIn::start(Way::Telegram);
    let gateway = Gateway::sending_to(chat.target(json!({})));
    gateway.settled(&report(&gateway, 1, "requested"));
    gateway.put(APP, chat.target(json!({"chat": "@another"})));
    gateway.settled(&report(&gateway, 1, "completed"));
    assert_eq!(chat.messages().len(), 2);
}

#[test]
fn slack_gets_a_runs_events_in_order_even_when_one_is_retried() {
    let chat = StandIn::start(Way::Slack);
    chat.script(Reaction::Status(503));
    let gateway = Gateway::sending_to(chat.target(json!({"retry": ["500ms"], "concurrency": 8})));
    for status in ["requested", "completed"] {
        report(&gateway, 1, status);
    }
    gateway.settle();
    let [first, second] = chat.messages().try_into().unwrap();
    assert!(first.contains("#1 requested") && second.contains("#1 completed"));
}
