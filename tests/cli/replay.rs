use serde_json::{Value, json};

use super::process::{Process, run};
use crate::support::{Gateway, Handler, Reaction};

/// Every delivery goes to `good`; one of the type `issues` also goes to `bad`, and fails.
fn two_targets() -> (Gateway, Handler, Handler) {
    let (good, bad) = (Handler::accepting(), Handler::start(|_| Reaction::Status(400)));
    let gateway = Gateway::running(&format!(
        "targets.good = {{ url = \"{}\", allow_private = true }}\n\
         targets.bad = {{ url = \"{}\", allow_private = true }}\n\
         routes.all.targets = \"good\"\n\
         routes.some = {{ targets = \"bad\", match.event = \"issues\" }}",
        good.url(),
        bad.url()
    ));
    (gateway, good, bad)
}

#[test]
fn the_options_decide_what_goes_where() {
    let (gateway, good, bad) = two_targets();
    let (processed, failed) = (gateway.deliver("github", "push", "{}"), gateway.deliver("github", "issues", "{}"));
    let cases: [(&[&str], &str, [usize; 2]); 8] = [
        (&["--all", "--dry-run"], "matches 2 deliveries", [0, 0]),
        (&[&failed, "--dry-run"], "would be replayed", [0, 0]),
        (&[&failed, &failed], "replayed", [0, 1]),
        (&[&failed, "--all-targets"], "replayed", [1, 1]),
        (&["--status", "failed", "--since", "1h"], "finished: 1 of 1 delivery", [0, 1]),
        (&["--all"], "finished: 2 of 2", [1, 1]),
        (&["--event", "push", "--target", "nowhere"], "1 skipped", [0, 0]),
        (&[&processed, "--target", "bad"], "replayed", [0, 1]),
    ];
    let sent = || {
        gateway.settle();
        [good.seen().len(), bad.seen().len()]
    };
    for (arguments, printed, expected) in cases {
        let before = sent();
        run(&gateway, &[&["replay"], arguments].concat(), 0).prints(printed);
        assert_eq!(sent(), [before[0] + expected[0], before[1] + expected[1]], "{arguments:?}");
    }
}

#[test]
fn one_refused_id_does_not_stop_the_rest() {
    let (gateway, good, _bad) = two_targets();
    let id = gateway.deliver("github", "push", "{}");
    gateway.settle();
    let results = run(&gateway, &["replay", "--json", "01900000-0000-7000-8000-000000000000", &id], 1).json();
    assert_eq!([&results[0]["replayed"], &results[1]["replayed"]], [false, true]);
    good.wait_for(2);
}

/// A real replay ends too soon to be interrupted for certain, so a stand-in plays one that goes on.
#[test]
fn an_interrupted_replay_says_how_to_cancel_it() {
    const ID: &str = "01900000-0000-7000-8000-000000000000";
    let api = Handler::start(|seen| {
        let state = if seen.method == "DELETE" { "cancelled" } else { "running" };
        let body = json!({"id": ID, "state": state, "total": 9, "replayed": 4, "skipped": 0}).to_string();
        Reaction::Raw(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}"))
    });
    let gateway = Gateway::new("").with_env("HOOKLEDGER_URL", &api.address.to_string());
    let replay = Process::start(&mut gateway.command(&["replay", "--all"]));
    replay.says("has begun").interrupt();
    replay.ends_with(1).says(&format!("hookledger replay --cancel {ID}"));
    assert!(api.seen().iter().all(|seen| seen.method != "DELETE"));
    run(&gateway, &["replay", "--cancel", ID], 0).prints("cancelled: 4 of 9");
}

#[test]
fn a_finished_replay_cannot_be_cancelled() {
    let gateway = Gateway::running("");
    let finished: Value = run(&gateway, &["replay", "--all", "--json"], 0).json();
    run(&gateway, &["replay", "--cancel", finished["id"].as_str().unwrap()], 1).says("the replay is finished");
}
