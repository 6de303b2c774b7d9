//! The queries that the console's pages rest on.

use serde_json::{Value, json};

use crate::forwarding::setup::{NO_BODY, aimed_at, column};
use crate::support::{Gateway, Handler, Reaction, wait_for};

/// Each route's name, verdict and cause.
fn verdicts(explained: &Value) -> Value {
    let brief = |own: &Value| json!([own["route"], own["verdict"], own["cause"]]);
    explained["routes"].as_array().unwrap().iter().map(brief).collect()
}

fn with_routes(routes: Value) -> Gateway {
    let gateway = Gateway::running("sources.door = { provider = 'open', tenant = 'acme' }\n[tenants.acme]");
    gateway.put("/v1/sources/acme", json!({"provider": "auto", "secret": crate::support::SECRET}));
    for (name, route) in routes.as_object().unwrap() {
        gateway.connect_by("acme", name, json!({"kind": "pull"}), route.clone());
    }
    gateway
}

#[test]
fn a_series_counts_each_event_in_its_own_step_and_tenant() {
    let handler = Handler::start(|_| Reaction::Status(400));
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"retry": []})));
    gateway.add_tenant("acme", json!({}));
    gateway.connect("acme", "inbox", json!({"kind": "pull"}));
    let failed = gateway.push_many(2);
    gateway.deliver("acme", "push", "{}");
    gateway.post_signed("acme", "another secret", None, "{}").expect(401);
    gateway.first_event("DeliveryRejected");
    let ends: Vec<_> = failed.iter().map(|id| gateway.settled(id)["status"].clone()).collect();
    assert_eq!(ends, ["failed", "failed"]);

    let measures = ["received", "rejected", "failed", "pending"];
    let steps = |query: &str| gateway.get(&format!("/v1/stats/series?{query}"))["steps"].as_array().unwrap().clone();
    let century = |tenant| measures.map(|name| steps(&format!("step=36500d&steps=1&tenant={tenant}"))[0][name].clone());
    assert_eq!([century(""), century("default"), century("acme")], [[3, 1, 2, 1], [2, 0, 2, 0], [1, 1, 0, 1]]);

    let received = gateway.events("DeliveryReceived");
    for step in steps(&format!("step=1ms&steps=100&as_of={}", received[2]["at"].as_str().unwrap())) {
        assert_eq!(step["received"], received.iter().filter(|event| event["at"] == step["since"]).count(), "{step}");
    }
    let early = steps(&format!("step=36500d&steps=1&as_of={}", received[0]["position"]));
    assert_eq!(measures.map(|name| early[0][name].clone()), [1, 0, 0, 1]);
    for refused in ["steps=101", "steps=0", "step=0s"] {
        gateway.api("GET", &format!("/v1/stats/series?{refused}"), NO_BODY).expect(422);
    }
}

#[test]
fn the_overview_puts_a_backlog_and_a_quiet_source_first() {
    let gateway = Gateway::running("sources.silent = { provider = 'open', expect_every = '1ms' }");
    for number in 0..13 {
        gateway.put(&format!("/v1/tenants/default/targets/idle{number}"), json!({"kind": "pull"}));
    }
    gateway.add_tenant("acme", json!({}));
    gateway.connect("default", "waiting", json!({"kind": "pull"}));
    let first = gateway.delivery(&gateway.push_many(2)[0]);
    let overview = gateway.once("/v1/overview", "/targets/0/health/pending", 2);
    assert_eq!(overview["pending_since"], first["received_at"]);
    assert_eq!((&overview["targets"][0]["id"], overview["targets"].as_array().unwrap().len()), (&json!("waiting"), 12));
    assert_eq!(column(overview["sources"].as_array().unwrap(), "/id"), json!(["silent", "acme", "github"]));
    assert_eq!(column(overview["sources"].as_array().unwrap(), "/quiet"), json!([true, false, false]));

    let own = gateway.api_as(&gateway.token_for("acme", "viewer"), "GET", "/v1/overview", NO_BODY).json();
    let source = json!({"id": "acme", "provider": "auto", "last_received_at": null, "quiet": false});
    assert_eq!(own, json!({"pending_since": null, "targets": [], "sources": [source]}));
}

#[test]
fn explanations_agree_with_what_the_router_did() {
    let gateway = with_routes(json!({
        "a": {"match": {"event": "issues"}},
        "b": {"match": {"event": "push", "repo": "other/*"}},
        "c": {"exclude": {"actor": "bot"}},
        "d": {"when": "body.size > 5"},
        "e": {"enabled": false},
        "f": {"when": "body.size == 5", "stop": true},
        "g": {},
    }));
    let id = gateway.deliver("acme", "push", r#"{"size":5,"sender":{"login":"bot"},"repository":{"full_name":"a/b"}}"#);
    let routed = gateway.first_event("DeliveryRouted");
    assert_eq!(column(routed["data"]["targets"].as_array().unwrap(), "/route"), json!(["f"]));
    let path = format!("/v1/deliveries/{id}/routes");

    let viewed = gateway.api_as(&gateway.token_for("acme", "viewer"), "GET", &path, NO_BODY).json();
    let open = "undecided";
    let expected = json!(["not_matched", open, open, open, "not_tried", open, open]);
    assert_eq!(column(viewed["routes"].as_array().unwrap(), "/verdict"), expected);
    assert!(gateway.events("PayloadRead").is_empty());

    let then = json!([
        ["a", "not_matched", "event"],
        ["b", "not_matched", "repo"],
        ["c", "not_matched", "exclude"],
        ["d", "not_matched", "when"],
        ["e", "not_tried", "disabled"],
        ["f", "matched", null],
        ["g", "not_tried", "stop"],
    ]);
    assert_eq!(verdicts(&gateway.get(&path)), then);
    assert_eq!(column(&gateway.events("PayloadRead"), "/data/delivery"), json!([id]));

    gateway.put("/v1/tenants/acme/routes/a", json!({"targets": [], "when": "body.absent"}));
    let now = verdicts(&gateway.get(&path));
    assert_eq!([&now[0][1], &now[1][2]], ["failed", "failure"]);
    assert_eq!(verdicts(&gateway.get(&format!("{path}?as_of={}", routed["position"]))), then);
}

#[test]
fn fallbacks_and_open_sources_are_explained_without_a_read() {
    let gateway = with_routes(json!({"last": {"fallback": true}, "pushes": {"match": {"event": "push"}}}));
    let explained = |id: String| verdicts(&gateway.get(&format!("/v1/deliveries/{id}/routes")));
    let signed = explained(gateway.deliver("acme", "push", "{}"));
    assert_eq!(signed, json!([["pushes", "matched", null], ["last", "not_tried", "fallback"]]));
    let open = explained(gateway.post("/webhook/door", &[], b"{}").expect(202).id());
    assert_eq!(open, json!([["pushes", "not_matched", "open"], ["last", "not_matched", "open"]]));
    assert!(gateway.events("PayloadRead").is_empty());
}

#[test]
fn recent_events_are_the_log_backwards() {
    let gateway = Gateway::running("");
    gateway.push_many(3);
    wait_for("them to be processed", || gateway.events("DeliveryProcessed").len() == 3);
    let head = gateway.get("/v1/stats")["head"].as_u64().unwrap() as usize;
    for filter in ["", "type=DeliveryReceived", "tenant=default"] {
        let mut expected = gateway.items(&format!("/v1/events?{filter}"));
        expected.retain(|event| event["position"].as_u64().unwrap() < head as u64);
        expected.reverse();
        let path = format!("/v1/events/recent?{filter}&as_of={}", head - 1);
        let first = gateway.get(&format!("{path}&limit=1"));
        let rest = gateway.get(&format!("{path}&cursor={}", first["next_cursor"].as_str().unwrap()));
        assert_eq!([&first["items"].as_array().unwrap()[..], rest["items"].as_array().unwrap()].concat(), expected);
    }
}
