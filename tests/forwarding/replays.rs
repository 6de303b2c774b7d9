//! Sending a delivery again: by a duplicate, by its id, or by a filter.

use serde_json::json;

use super::setup::{Dial, NO_BODY, aimed_at, assert_has, ids};
use crate::support::{Gateway, Handler, SECRET, wait_for_some};

/// Past its restart budget the replay actor stays away, which leaves replays under way.
fn halt_replays(gateway: &Gateway) {
    wait_for_some("the replay actor to be down", || {
        gateway.api("POST", "/v1/actors/replay/restart", NO_BODY).expect(202);
        gateway.items("/v1/actors").into_iter().find(|actor| actor["name"] == "replay" && actor["state"] == "down")
    });
}

#[test]
fn a_failed_delivery_goes_to_those_that_missed_it_and_a_processed_one_to_all() {
    let (steady, added, (flaky, dial)) = (Handler::accepting(), Handler::accepting(), Dial::handler(400));
    let gateway = Gateway::sending_to(aimed_at(&steady, json!({})));
    gateway.connect("default", "flaky", aimed_at(&flaky, json!({})));
    let post = || gateway.post_signed("github", SECRET, Some("guid"), "{}");
    let id = post().expect(202).id();
    let expect = |status, attempts| assert_has(&gateway.settled(&id), json!({"status": status, "attempts": attempts}));
    expect("failed", 1);
    gateway.replay(&id, NO_BODY).expect(202);
    expect("failed", 2);
    dial.set(200);
    post().expect(200);
    expect("processed", 3);
    post().expect(200);
    expect("processed", 3);

    gateway.connect("default", "added", aimed_at(&added, json!({})));
    gateway.replay(&id, NO_BODY).expect(202);
    expect("processed", 4);
    let again = format!("{id}_4");
    assert_eq!(ids(&steady.seen()), [&*id, &again]);
    assert_eq!(ids(&flaky.seen()), [&*id, &id, &id, &again]);
    assert_eq!(ids(&added.seen()), [id]);
}

#[test]
fn a_replay_elsewhere_does_not_hide_that_a_target_still_lacks_the_delivery() {
    let ((refusing, _), other) = (Dial::handler(400), Handler::accepting());
    let gateway = Gateway::sending_to(aimed_at(&refusing, json!({})));
    gateway.put("/v1/tenants/default/targets/other", aimed_at(&other, json!({})));
    let id = gateway.push();
    let replayed = |body| {
        gateway.settled(&id);
        gateway.replay(&id, body).expect(202);
        gateway.settled(&id)
    };
    assert_has(&replayed(json!({"targets": "other"})), json!({"status": "failed", "failure": "client_error"}));
    gateway.api("DELETE", "/v1/tenants/default/routes/app", NO_BODY).expect(204);
    assert_eq!(replayed(json!({"all_targets": true}))["status"], "failed");
    gateway.api("DELETE", "/v1/tenants/default/targets/app", NO_BODY).expect(204);
    assert_eq!(replayed(json!({"targets": "other"}))["status"], "processed");
    assert_eq!((refusing.seen().len(), other.seen().len()), (1, 2));
}

#[test]
fn a_filter_is_counted_and_then_replayed() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    let wanted = [gateway.push(), gateway.push()];
    gateway.deliver("github", "star", "{}");
    gateway.settle();
    gateway.connect("default", "app", aimed_at(&handler, json!({"concurrency": 1})));
    gateway.connect_by("default", "inbox", json!({"kind": "pull"}), json!({"match": {"keyword": "held"}}));
    let pending = gateway.deliver("github", "push", r#""held""#);
    gateway.replay(&pending, NO_BODY).expect(409);
    let start = |dry_run| gateway.act("/v1", "replays", json!({"filter": {"event_type": "push"}, "dry_run": dry_run}));
    assert_eq!((start(true)["total"].as_u64(), gateway.items("/v1/replays").len()), (Some(3), 0));
    let path = format!("/v1/replays/{}", start(false)["id"].as_str().unwrap());
    assert_has(&gateway.once(&path, "/state", "finished"), json!({"total": 3, "replayed": 2, "skipped": 1}));
    assert_eq!(ids(&handler.wait_for(3))[1..], wanted);
}

#[test]
fn a_replay_under_way_can_be_cancelled_and_outlasts_a_crash() {
    let mut gateway = Gateway::running("");
    gateway.push_many(3);
    gateway.settle();
    halt_replays(&gateway);
    let [cancelled, kept] = [(); 2].map(|()| {
        let started = gateway.act("/v1", "replays", json!({"filter": {}}));
        assert_has(&started, json!({"state": "running", "total": 3, "replayed": 0}));
        format!("/v1/replays/{}", started["id"].as_str().unwrap())
    });
    gateway.api("DELETE", &cancelled, NO_BODY).expect(200);
    gateway.start();
    assert_eq!(gateway.once(&kept, "/state", "finished")["replayed"], 3);
    assert_has(&gateway.get(&cancelled), json!({"state": "cancelled", "replayed": 0}));
    assert_eq!(gateway.events("DeliveryReplayed").len(), 3);
}

#[test]
fn a_tenant_has_a_hundred_replays_at_most_and_ended_ones_make_room() {
    let gateway = Gateway::running("");
    gateway.add_tenant("acme", json!({}));
    halt_replays(&gateway);
    let start = |tenant: &str| gateway.api("POST", "/v1/replays", json!({"filter": {"tenant": tenant}}));
    let started = Vec::from_iter((0..100).map(|_| start("acme").expect(202).json()));
    assert_eq!(start("acme").expect(409).json()["code"], "too_many_replays");
    start("default").expect(202);
    let path = format!("/v1/replays/{}", started[7]["id"].as_str().unwrap());
    gateway.api("DELETE", &path, NO_BODY).expect(200);
    start("acme").expect(202);
    gateway.api("GET", &path, NO_BODY).expect(404);
    assert_eq!(gateway.items("/v1/replays").len(), 101);
}
