//! What each tool takes and gives.

use serde_json::{Value, json};

use super::{agents, operator};
use crate::forwarding::setup::{aimed_at, column, reserved_port};
use crate::support::{ADMIN_TOKEN, Gateway, Handler};

fn ids(page: &Value) -> Value {
    column(page["events"].as_array().unwrap(), "/id")
}

#[test]
fn tools_declare_their_arguments_and_only_replay_has_an_effect() {
    let gateway = Gateway::running("");
    let listed = operator(&gateway).ask("tools/list", json!({}));
    let describe = |tool: &Value| {
        assert_eq!(tool["outputSchema"]["type"], "object");
        let arguments = Vec::from_iter(tool["inputSchema"]["properties"].as_object().unwrap().keys());
        json!([tool["name"], arguments, tool["inputSchema"]["required"], tool["annotations"]["readOnlyHint"]])
    };
    let expected = json!([
        ["list_webhook_events", ["cursor", "event_type", "limit", "provider", "since"], null, true],
        ["get_webhook_event", ["id"], ["id"], true],
        ["list_providers", [], null, true],
        ["replay_webhook_event", ["id", "target"], ["id"], false],
        ["get_stats", [], null, true],
        ["list_rejections", ["cursor", "limit", "reason", "source"], null, true],
        ["list_actors", [], null, true],
    ]);
    assert_eq!(Value::from_iter(listed["result"]["tools"].as_array().unwrap().iter().map(describe)), expected);
}

#[test]
fn events_come_newest_first_in_pages_of_50_and_at_most_200() {
    let gateway = Gateway::running("");
    let (mut all, agent) = (gateway.push_many(201), operator(&gateway));
    all.reverse();
    assert_eq!(ids(&agent.call("list_webhook_events", json!({}))), json!(all[..50]));
    assert_eq!(ids(&agent.recent()), json!(all[..50]));
    let first = agent.call("list_webhook_events", json!({"limit": 200}));
    let last = agent.call("list_webhook_events", json!({"cursor": first["next_cursor"]}));
    assert_eq!((ids(&first), ids(&last), &last["next_cursor"]), (json!(all[..200]), json!(all[200..]), &Value::Null));
}

#[test]
fn filters_narrow_the_list_and_stay_text() {
    let gateway = Gateway::running("[sources.lobby]\nprovider = 'open'");
    let (push, issue) = (gateway.push(), gateway.deliver("github", "issues", "{}"));
    let open = gateway.post("/webhook/lobby", &[], b"{}").expect(202).id();
    for (filter, expected) in [
        (json!({"provider": "GitHub"}), json!([issue, push])),
        (json!({"provider": "github", "event_type": "push", "cursor": null}), json!([push])),
        (json!({"event_type": "push&provider=github"}), json!([])),
        (json!({"since": "1h"}), json!([open, issue, push])),
        (json!({"since": "2999-01-01T00:00:00+02:00"}), json!([])),
    ] {
        assert_eq!(ids(&operator(&gateway).call("list_webhook_events", filter.clone())), expected, "{filter}");
    }
}

#[test]
fn a_bad_call_names_its_cause() {
    let mut gateway = Gateway::running("");
    for (tool, arguments, cause) in [
        ("list_webhook_events", json!({"limit": 201}), "limit: must be from 1 to 200"),
        ("list_webhook_events", json!({"limit": 0}), "limit: must be from 1 to 200"),
        ("list_webhook_events", json!({"limit": "many"}), "limit: invalid type"),
        ("list_webhook_events", json!({"since": "lately"}), "since: "),
        ("list_webhook_events", json!({"cursor": "next"}), "cursor: "),
        ("list_webhook_events", json!({"providers": "github"}), "unknown field `providers`"),
        ("get_webhook_event", json!({}), "missing field `id`"),
        ("get_webhook_event", json!({"id": "../tokens"}), "id: it is not an event's"),
    ] {
        operator(&gateway).assert_refused(tool, arguments, cause);
    }
    let agent = operator(&gateway);
    assert_eq!(agent.ask("tools/call", json!({"name": "erase"}))["error"]["message"], "no tool is called erase");
    assert_eq!(agent.ask("resources/read", json!({"uri": "hookledger://other"}))["error"]["code"], -32002);

    let (_closed, port) = reserved_port();
    gateway.admin.set_port(port);
    agents(&gateway, ADMIN_TOKEN)[1].assert_refused("get_stats", json!({}), "cannot reach the gateway");
}

#[test]
fn a_replay_goes_only_to_a_configured_target() {
    let (routed, spare) = (Handler::accepting(), Handler::accepting());
    let gateway = Gateway::sending_to(aimed_at(&routed, json!({})));
    gateway.put("/v1/tenants/default/targets/spare", aimed_at(&spare, json!({})));
    let (id, agent) = (gateway.push(), operator(&gateway));
    gateway.settled(&id);
    for target in [spare.url().as_str(), "absent", ""] {
        agent.assert_refused("replay_webhook_event", json!({"id": id, "target": target}), "target");
    }
    for (arguments, attempts, seen) in
        [(json!({"id": id}), 2, (2, 0)), (json!({"id": id, "target": "spare"}), 3, (2, 1))]
    {
        assert_eq!(agent.call("replay_webhook_event", arguments)["attempts"], attempts);
        gateway.settled(&id);
        assert_eq!((routed.seen().len(), spare.seen().len()), seen);
    }
}

#[test]
fn each_source_shows_its_trust_and_whether_it_has_a_secret() {
    let (_closed, port) = reserved_port();
    let config = "sources.lobby.provider = 'open'\nsources.nas.provider = 'token'\n\
        sources.weak = { provider = 'hmac', secret = { env = 'SECRET' }, header = 'Proof', signed_text = '{/id}' }\n\
        sources.jobs = { provider = 'redis', url = { env = 'BROKER' }, stream = 'jobs' }";
    let gateway = Gateway::new(config).with_env("BROKER", &format!("redis://127.0.0.1:{port}")).started();
    gateway.add_tenant("acme", json!({}));
    let listed = operator(&gateway).call("list_providers", json!({}));
    let row = |source: &Value| {
        Value::from_iter(
            ["source", "family", "trust_mode", "enabled", "secret_status"].map(|name| source[name].clone()),
        )
    };
    let expected = json!([
        ["acme", "webhook", "signed", true, "configured"],
        ["github", "webhook", "signed", true, "configured"],
        ["jobs", "queue", "queue", true, "configured"],
        ["lobby", "webhook", "open", true, "not_needed"],
        ["nas", "webhook", "token", false, "missing"],
        ["weak", "webhook", "token", true, "configured"],
    ]);
    assert_eq!(Value::from_iter(listed["providers"].as_array().unwrap().iter().map(row)), expected);
}

#[test]
fn at_most_1000_sources_are_listed() {
    let config = |count| String::from_iter((0..count).map(|number| format!("sources.s{number}.provider = 'open'\n")));
    let gateway = Gateway::running(&config(999));
    for (count, is_cut) in [(999, false), (1000, true)] {
        assert!(gateway.reload(&config(count)));
        let listed = operator(&gateway).call("list_providers", json!({}));
        assert_eq!((listed["providers"].as_array().unwrap().len(), &listed["truncated"]), (1000, &json!(is_cut)));
    }
}
