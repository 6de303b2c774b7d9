use hookledger_chat::{Form, Message, Platform, Run};
use hookledger_schemas::event::TrustMode;
use serde_json::{Value, json};

use crate::support::*;

fn in_repository(mut body: Value) -> Value {
    body["repository"] = json!({"id": 1, "full_name": "acme/site", "html_url": "https://git.test/acme/site"});
    body
}

fn title(provider: &str, event: &str, body: Value) -> String {
    shown(Platform::Telegram, &message(provider, event, &in_repository(body))).lines().next().unwrap().to_owned()
}

#[test]
fn a_title_names_the_repository_the_number_and_the_subject() {
    let pull = json!({"number": 7, "title": "Fix it", "merged": true});
    let run = json!({"name": "CI", "run_number": 3, "status": "completed", "conclusion": "failure"});
    for (event, body, expected) in [
        ("pull_request", json!({"action": "closed", "pull_request": pull}), "Pull request #7 merged: Fix it"),
        (
            "pull_request_review",
            json!({"action": "submitted", "review": {"state": "APPROVED"}, "pull_request": pull}),
            "Review of pull request #7 approved: Fix it",
        ),
        ("issue_comment", json!({"action": "created", "issue": pull}), "Comment on #7 created: Fix it"),
        ("workflow_run", json!({"action": "completed", "workflow_run": run}), "Workflow run #3 failed: CI"),
        ("push", json!({"ref": "refs/heads/main"}), "Push: main"),
        ("push", json!({"ref": "refs/heads/main", "forced": true}), "Branch force-pushed: main"),
        ("push", json!({"ref": "refs/tags/v1", "after": "0".repeat(40)}), "Tag deleted: v1"),
        ("create", json!({"ref": "v1", "ref_type": "tag"}), "Tag created: v1"),
        ("star", json!({"action": "deleted"}), "Star removed"),
        ("wiki", json!({"action": "edited"}), "wiki edited"),
    ] {
        for provider in ["github", "gitea"] {
            assert_eq!(title(provider, event, body.clone()), format!("acme/site: {expected}"));
        }
    }
}

#[test]
fn every_forge_event_has_its_own_message_even_from_a_bare_payload() {
    assert_eq!(FORGE_EVENTS.split_whitespace().count(), 28);
    for event in FORGE_EVENTS.split_whitespace() {
        for (provider, form) in [("github", Form::Forge), ("gitea", Form::Forge), ("token", Form::Generic)] {
            for body in [json!({}), json!("text"), json!([1]), json!({"repository": 5, "commits": {"a": 1}})] {
                let message = message(provider, event, &body);
                assert_eq!(message.form, form, "{provider} {event}");
                PLATFORMS.iter().for_each(|platform| drop(shown(*platform, &message)));
            }
        }
    }
}

#[test]
fn giteas_own_shapes_are_read_and_its_links_kept() {
    let comment = json!({"action": "created", "issue": {"number": 2, "title": "Docs"}, "comment": {"body": "Nice"}});
    let expected = "acme/site: Review comment on pull request #2 created: Docs";
    assert_eq!(title("gitea", "pull_request_comment", comment), expected);

    let commit = json!({"id": "ab".repeat(20), "message": "First\n\nMore", "url": "https://git.test/c", "author": {"name": "Ann"}});
    let push = json!({"compare_url": "https://git.test/d", "pusher": {"login": "ann"}, "commits": [commit], "total_commits": 9});
    let embed = embed(&message("gitea", "push", &in_repository(push)));
    assert_eq!((&embed["url"], &embed["author"]["name"]), (&json!("https://git.test/d"), &json!("ann")));
    assert_eq!(embed["description"], "[abababa](https://git.test/c) First – Ann\n… and 8 more");
}

#[test]
fn a_deleted_comment_is_not_repeated() {
    for (action, expected) in [("created", json!("Oops")), ("deleted", Value::Null)] {
        let body = json!({"action": action, "comment": {"body": "Oops"}});
        assert_eq!(embed(&message("github", "issue_comment", &body))["description"], expected);
    }
}

#[test]
fn a_custom_message_is_laid_out_as_its_sender_asks() {
    let body = json!({
        "title": "Deployed", "description": "All\r\nwell", "url": "https://ci.test/1", "color": "#00FF7f", "repo": "acme/site",
        "author": {"name": "Ann", "url": "https://ci.test/ann", "iconUrl": "https://ci.test/ann.png"},
        "fields": [{"name": "Took", "value": 12, "inline": true}, {"name": "Empty"}, 5],
    });
    let expected = json!({
        "title": "acme/site: Deployed", "description": "All\nwell", "url": "https://ci.test/1", "color": 0x00_ff_7f,
        "author": {"name": "Ann", "url": "https://ci.test/ann", "icon_url": "https://ci.test/ann.png"},
        "fields": [{"name": "Took", "value": "12", "inline": true}, {"name": "Empty", "value": "–", "inline": false}],
        "footer": {"text": "acme/site"},
    });
    assert_eq!(embed(&message("custom", "custom", &body)), expected);
    for other in [json!([]), json!(null), json!({"title": " \u{7}", "fields": "x", "color": "#1"})] {
        assert_eq!(
            embed(&message("custom", "custom", &other)),
            json!({"title": "Custom message", "color": 0x8b_94_9e})
        );
    }
}

#[test]
fn only_a_signed_delivery_goes_without_a_warning_however_long_it_is() {
    let body = json!({"title": "t".repeat(999), "description": "d".repeat(9999), "footer": "f".repeat(9999)});
    for trust in TrustMode::ALL {
        let message = read("custom", "custom", &body, |facts, content| Message::of(facts, content, *trust));
        for platform in PLATFORMS {
            let is_warned = shown(platform, &message).starts_with(&format!("⚠ Not signed ({trust})"));
            assert_eq!(is_warned, *trust != TrustMode::Signed, "{platform:?}");
        }
    }
}

#[test]
fn the_events_of_one_attempt_are_one_run() {
    let run = |action: &str, id: u32, attempt: u32| {
        let body = json!({"action": action, "workflow_run": {"id": id, "run_attempt": attempt, "status": action}});
        read("github", "workflow_run", &in_repository(body), Run::of)
    };
    let runs = ["requested", "in_progress", "completed"].map(|action| run(action, 1, 1).unwrap());
    assert_eq!(runs.each_ref().map(|run| (run.stage, run.name == runs[0].name)), [(0, true), (1, true), (2, true)]);
    assert_ne!(run("requested", 2, 1).unwrap().name, runs[0].name);
    assert_ne!(run("requested", 1, 2).unwrap().name, runs[0].name);
    assert_eq!(run("rerequested", 1, 1), None);
}
