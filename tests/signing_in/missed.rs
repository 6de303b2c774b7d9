//! Recovering the webhooks that GitHub could not deliver.

use super::*;

const RECOVERY: &str = "/v1/apps/9001/recovery";

fn sorted(list: Value) -> Vec<String> {
    let mut texts: Vec<String> = serde_json::from_value(list).unwrap();
    texts.sort();
    texts
}

#[test]
#[ignore = "needs Node"]
fn a_hundred_missed_while_down_are_recovered_once_each_within_the_rate_limit() {
    let (mut world, handler) = (World::running(""), Handler::accepting());
    let app = world.add_app("ci", json!({"tenant": "default"}));
    world.gateway.connect("default", "app", aimed_at(&handler, json!({})));
    let mut all: Vec<_> = (0..20).map(|_| world.push(app, 1)).collect();
    world.gateway.settle();
    world.gateway.stop();
    let miss = |_| {
        // Between them are those that another gateway took, which make several pages.
        (0..2).for_each(|_| drop(world.github.ask("push", json!({"app": app, "status": 200}))));
        world.push(app, 1)
    };
    let missed: Vec<_> = (0..100).map(miss).collect();
    assert!(missed.iter().all(|sent| sent["status"] == 0));
    world.github.ask("set", json!({"limit": 40, "slowDownAt": 2}));

    world.gateway.start();
    assert_has(&world.gateway.once(RECOVERY, "/recovered", 100), json!({"requested": 0, "lost": 0}));
    world.gateway.settle();
    world.gateway.stop();
    world.gateway.start();
    let round = wait_for_some("another whole round", || {
        Some(world.gateway.get(RECOVERY))
            .filter(|own| own["round"]["ended_at"].is_string() && own["round"]["error"].is_null())
    });
    assert!(round["items"][0]["github_id"].as_str().unwrap().parse::<u64>().unwrap() > 1 << 53);
    assert_eq!(world.github.report("redelivered"), column(&missed, "/guid"), "once each, and oldest first");
    assert!(world.github.report("pages").as_u64() >= Some(3) && world.github.report("limited") == 1);
    all.extend(missed);
    let forwarded = handler.seen().iter().map(|seen| seen.header("x-github-delivery")).collect();
    assert_eq!(sorted(forwarded), sorted(column(&all, "/guid")));
    assert_eq!(world.gateway.get("/v1/stats")["duplicates"], 0);
}

#[test]
#[ignore = "needs Node"]
fn what_github_will_not_send_is_asked_for_five_times_and_shown_as_lost() {
    let world = World::running("github.recover_every = '20ms'");
    let app = world.add_app("ci", json!({}));
    world.github.ask("set", json!({"isDown": true}));
    let failed = |age: u64| {
        world.github.ask("push", json!({"app": app, "status": 502, "age": age}))["guid"].as_str().unwrap().to_owned()
    };
    let [too_old, refused, breaking, good] = [3 * 86_400 + 60, 2, 1, 0].map(failed);
    world.gateway.once(RECOVERY, "/round/error", "the provider answered 500");
    world.github.ask("set", json!({"isDown": false, "refusals": {&refused: 422, &breaking: 500}}));

    world.gateway.once(RECOVERY, "/lost", 2);
    world.gateway.once(RECOVERY, "/recovered", 1);
    let (shown, asked) = (world.gateway.items(RECOVERY), sorted(world.github.report("redelivered")));
    let of = |guid: &str| shown.iter().find(|own| own["external_id"] == guid).unwrap();
    assert_has(of(&refused), json!({"state": "lost", "attempts": 5, "refused": 422}));
    assert_eq!(world.gateway.delivery(of(&good)["delivery"].as_str().unwrap())["external_id"], *good);
    assert_eq!([too_old, refused, breaking].map(|guid| asked.iter().filter(|own| **own == guid).count()), [0, 5, 5]);
    assert_eq!(world.gateway.items(&format!("{RECOVERY}?state=lost")).len(), 2);
}

#[test]
#[ignore = "needs Node"]
fn a_round_that_is_asked_for_during_another_is_not_forgotten() {
    let world = World::running("");
    let config = std::fs::read_to_string(world.gateway.path("hookledger.toml")).unwrap();
    assert!(world.gateway.reload(&config.replace("'1ms'", "'1s'")));
    let app = world.add_app("ci", json!({}));
    for recovered in 1..=3 {
        // The round that recovered the last one is still in its pause.
        world.github.ask("push", json!({"app": app, "status": 502}));
        world.gateway.api("POST", RECOVERY, NO_BODY).expect(202);
        world.gateway.once(RECOVERY, "/recovered", recovered);
    }
}
