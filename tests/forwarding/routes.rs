//! Which targets a delivery goes to, and in what shape.

use serde_json::{Value, json};

use super::setup::{aimed_at, assert_has, column, merged};
use crate::support::{Gateway, Handler, SECRET, fresh_id, hmac_hex};

const ROUTES: &str = "/v1/tenants/default/routes";
const BODY: &str = r#"{"action":"opened","number":7,"repository":{"full_name":"Acme/Site"},"sender":{"login":"octo"},
    "pull_request":{"title":"Say \"hi\", urgently","head":{"ref":"fix/login"}}}"#;

#[track_caller]
fn targets_of(gateway: &Gateway, id: &str) -> Value {
    let delivery = gateway.settled(id);
    assert_eq!(delivery["status"], "processed");
    column(delivery["targets"].as_array().unwrap(), "/target")
}

#[test]
fn keys_are_anded_lists_are_ored_and_case_is_ignored() {
    let handler = Handler::accepting();
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({})));
    for (rule, matches) in [
        (json!({}), true),
        (json!({"match": {"source": "github", "event": ["push", "PULL_*"], "action": "opened"}}), true),
        (json!({"match": {"event": "pull_request", "action": "closed"}}), false),
        (json!({"match": {"repo": "acme/site", "actor": "/^oc.o$/", "branch": "fix*", "keyword": "URGENT"}}), true),
        (json!({"match": {"repo": "acme"}}), false),
        (json!({"exclude": {"actor": "octo"}}), false),
        (json!({"exclude": {"actor": "octo", "branch": "main"}}), true),
        (json!({"when": "body.number == 7 && headers['x-github-event'] == 'pull_request'"}), true),
        (json!({"when": "body.number > 7"}), false),
        (json!({"enabled": false}), false),
    ] {
        gateway.put(&format!("{ROUTES}/app"), merged(json!({"targets": "app"}), rule.clone()));
        let reached = targets_of(&gateway, &gateway.deliver("github", "pull_request", BODY));
        assert_eq!(reached, if matches { json!(["app"]) } else { json!([]) }, "{rule}");
    }
}

#[test]
fn routes_have_an_order_and_stop_fall_back_and_fan_out() {
    let handler = Handler::accepting();
    let target = |name| format!("targets.{name} = {{ url = '{}/{name}', allow_private = true }}\n", handler.url());
    let routes = r#"routes.rest = { fallback = true, targets = "c" }
        routes.second = { match.event = ["push", "star", "fork"], targets = ["a", "b"] }
        routes.third = { match.event = "fork", targets = "a", stop = true }
        routes.fourth = { match.event = ["push", "fork"], targets = ["b", "c"] }
        routes.first = { match.event = "star", targets = [], stop = true, order = -1 }"#;
    let gateway = Gateway::running(&(["a", "b", "c"].map(target).concat() + routes));
    for (event, expected) in
        [("push", json!(["a", "b", "c"])), ("fork", json!(["a", "b"])), ("star", json!([])), ("ping", json!(["c"]))]
    {
        assert_eq!(targets_of(&gateway, &gateway.deliver("github", event, "{}")), expected, "{event}");
    }
    assert_eq!(handler.seen().len(), 6);
}

#[test]
fn open_deliveries_go_only_to_routes_that_name_their_source() {
    let (gateway, handler) = (Gateway::running("sources.door.provider = 'open'"), Handler::accepting());
    for (name, route) in [
        ("all", json!({})),
        ("glob", json!({"match": {"source": "*"}})),
        ("named", json!({"match": {"source": "door"}})),
    ] {
        gateway.connect_by("default", name, aimed_at(&handler, json!({})), route);
    }
    assert_eq!(targets_of(&gateway, &gateway.post("/webhook/door", &[], b"{}").id()), json!(["named"]));
    assert_eq!(handler.seen()[0].header("hookledger-trust"), Some("open"));
}

#[test]
fn gitea_is_read_in_githubs_shape_and_sent_in_its_own() {
    let handler = Handler::accepting();
    let gateway = Gateway::running("sources.gitea = { provider = 'gitea', secret.env = 'SECRET' }");
    let route = json!({"match": {"event": ["push", "pull_request_review_comment"], "actor": "octo"}});
    gateway.connect_by("default", "app", aimed_at(&handler, json!({})), route);
    for (event, body) in [("push", r#"{"pusher": {"login": "octo"}}"#), ("pull_request_comment", BODY)] {
        let signature = hmac_hex(SECRET, &[body.as_bytes()]);
        let headers =
            [("X-Gitea-Event", event.into()), ("X-Gitea-Delivery", fresh_id()), ("X-Gitea-Signature", signature)];
        assert_eq!(targets_of(&gateway, &gateway.post("/webhook", &headers, body.as_bytes()).id()), json!(["app"]));
        let seen = handler.seen().pop().unwrap();
        assert_eq!((seen.header("x-gitea-event"), &seen.body[..]), (Some(event), body.as_bytes()));
    }
}

#[test]
fn a_routes_template_comes_before_the_targets_and_values_stay_values() {
    let handler = Handler::accepting();
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({"template": r#"{"n": {{ body.number }}}"#})));
    let sent = || {
        let id = gateway.deliver("github", "pull_request", BODY);
        assert_eq!((targets_of(&gateway, &id), gateway.payload(&id)), (json!(["app"]), BODY.into()));
        serde_json::from_slice::<Value>(&handler.seen().pop().unwrap().body).unwrap()
    };
    assert_eq!(sent(), json!({"n": 7}));
    let template = r#"{"text": "PR: {{ body.pull_request.title }}"}"#;
    gateway.put(&format!("{ROUTES}/app"), json!({"targets": "app", "template": template}));
    assert_eq!(sent(), json!({"text": "PR: Say \"hi\", urgently"}));
}

#[test]
fn a_bad_rule_is_refused_when_it_is_saved() {
    let gateway = Gateway::running("");
    for (field, value) in [
        ("match", json!({"event": "/(/"})),
        ("exclude", json!({"colour": "red"})),
        ("when", json!("body.a ==")),
        ("template", json!("{{ body")),
        ("targets", json!(["absent"])),
    ] {
        let reply = gateway.api("PUT", &format!("{ROUTES}/bad"), merged(json!({"targets": []}), json!({field: value})));
        assert!(reply.expect(422).json()["detail"].as_str().unwrap().starts_with(field), "{field}");
    }
    assert_eq!(gateway.items(ROUTES).len(), 0);
}

#[test]
fn a_rule_or_template_that_fails_fails_that_delivery_alone() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    let route = json!({"when": "body.size > 1", "template": "{{ body.cost + 1 }}"});
    gateway.connect_by("default", "app", aimed_at(&handler, json!({})), route);
    let bodies = ["{}", r#"{"size":2,"cost":"free"}"#, r#"{"size":2,"cost":3}"#];
    let ends = bodies.map(|body| gateway.deliver("github", "push", body)).map(|id| gateway.settled(&id));
    assert_eq!(column(&ends, "/status"), json!(["failed", "failed", "processed"]));
    assert_eq!(column(&ends, "/failure"), json!(["condition_missing_field", "template_failed", null]));
    assert_eq!(gateway.first_event("DeliveryFailed")["data"]["route"], "app");
    assert_eq!(Vec::from_iter(handler.seen().into_iter().map(|seen| seen.body)), [b"4"]);
}

#[test]
fn a_route_is_tried_against_its_own_tenants_history_without_being_saved() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    gateway.put("/v1/tenants/default/targets/app", aimed_at(&handler, json!({})));
    gateway.add_tenant("rival", json!({}));
    gateway.deliver("rival", "pull_request", BODY);
    let (matching, other) = (gateway.deliver("github", "pull_request", BODY), gateway.push());
    let route = json!({"match": {"actor": "octo"}, "targets": "app", "template": "[{{ body.number }}]"});
    let items = gateway.act(ROUTES, "new/test", route)["items"].clone();
    assert_eq!(column(items.as_array().unwrap(), "/delivery"), json!([other, matching]));
    assert_has(&items[0], json!({"matched": false, "sends": []}));
    assert_has(&items[1]["sends"][0], json!({"target": "app", "body": "[7]"}));
    assert_eq!((gateway.items(ROUTES).len(), handler.seen().len(), gateway.events("PayloadRead").len()), (0, 0, 1));
}
