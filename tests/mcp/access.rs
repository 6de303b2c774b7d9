//! Roles, tenants, and who may reach `/mcp` at all.

use serde_json::json;

use super::{agents, operator, post, request};
use crate::forwarding::setup::{NO_BODY, column};
use crate::support::{ADMIN_TOKEN, Connection, Gateway};

const READERS: &str = "operator auditor owner admin viewer";

#[test]
fn each_tool_admits_the_roles_that_the_api_does() {
    let gateway = Gateway::running("");
    gateway.add_tenant("acme", json!({}));
    let id = gateway.deliver("acme", "push", "{}");
    let table = [
        ("list_webhook_events", json!({}), READERS),
        ("get_webhook_event", json!({"id": id}), READERS),
        ("list_providers", json!({}), READERS),
        ("get_stats", json!({}), READERS),
        ("list_rejections", json!({}), READERS),
        ("list_actors", json!({}), "operator auditor"),
        ("replay_webhook_event", json!({"id": id}), "operator owner admin"),
    ];
    for role in ["operator", "auditor", "metrics", "owner", "admin", "viewer", "consumer"] {
        let token = match role {
            "operator" | "auditor" | "metrics" => gateway.issue(json!({"role": role})).1,
            "consumer" => {
                gateway.put("/v1/tenants/acme/targets/inbox", json!({"kind": "pull"}));
                gateway.token_for("acme", role)
            }
            _ => gateway.token_for("acme", role),
        };
        gateway.settled(&id);
        let [agent, _] = agents(&gateway, &token);
        for (tool, arguments, allowed) in table.clone() {
            match allowed.split(' ').any(|name| name == role) {
                true => drop(agent.call(tool, arguments)),
                false => agent.assert_refused(tool, arguments, &format!("the role {role} may not")),
            }
        }
    }
}

#[test]
fn a_viewer_gets_all_but_the_request_and_each_read_is_on_record() {
    let gateway = Gateway::running("");
    gateway.add_tenant("acme", json!({}));
    let id = gateway.deliver("acme", "push", r#"{"name":"confidential"}"#);
    for viewer in agents(&gateway, &gateway.token_for("acme", "viewer")) {
        let event = viewer.event(&id);
        assert_eq!((&event["verified"], &event["untrusted"]), (&json!(true), &NO_BODY));
        assert_eq!(event["withheld"], "this token's role may not read payloads or headers");
        assert!(!event.to_string().contains("confidential"));
    }
    assert!(gateway.events("PayloadRead").is_empty());

    let (name, token) = gateway.issue(json!({"tenant": "acme", "role": "admin"}));
    for admin in agents(&gateway, &token) {
        assert_eq!(admin.event(&id)["untrusted"]["payload"], r#"{"name":"confidential"}"#);
    }
    let by = format!("token:{name}");
    assert_eq!(column(&gateway.events("PayloadRead"), "/by"), json!([by, by]));
}

#[test]
fn another_tenants_event_does_not_exist() {
    let gateway = Gateway::running("");
    let [own, other] = ["acme", "rival"].map(|name| {
        gateway.add_tenant(name, json!({}));
        gateway.deliver(name, "push", "{}")
    });
    gateway.post_signed("rival", "wrong", None, "{}").expect(401);
    gateway.first_event("DeliveryRejected");
    gateway.put("/v1/tenants/rival/targets/theirs", json!({"kind": "pull"}));
    gateway.settle();
    for owner in agents(&gateway, &gateway.token_for("acme", "owner")) {
        for tool in ["get_webhook_event", "replay_webhook_event"] {
            owner.assert_refused(tool, json!({"id": other}), "no such delivery");
        }
        owner.assert_refused("replay_webhook_event", json!({"id": own, "target": "theirs"}), "target");
        for page in [owner.call("list_webhook_events", json!({})), owner.recent()] {
            assert_eq!(column(page["events"].as_array().unwrap(), "/id"), json!([own]));
        }
        let sources = owner.call("list_providers", json!({}));
        assert_eq!(column(sources["providers"].as_array().unwrap(), "/source"), json!(["acme"]));
        assert_eq!(owner.call("get_stats", json!({}))["deliveries"]["total"], 1);
        assert_eq!(owner.call("list_rejections", json!({}))["rejections"], json!([]));
    }
    assert!(gateway.events("DeliveryReplayed").is_empty());
}

#[test]
fn only_a_good_bearer_token_gets_in() {
    let gateway = Gateway::running("");
    let form = [("Content-Type", "application/x-www-form-urlencoded".to_owned())];
    let mut browser = Connection::open(gateway.admin).unwrap();
    let signed_in = browser.request("POST", "/auth/sign-in", &form, format!("token={ADMIN_TOKEN}").as_bytes()).unwrap();
    let cookie = signed_in.header("set-cookie").unwrap().split(';').next().unwrap();
    let session = browser.request("GET", "/v1/session", &[("Cookie", cookie.into())], b"").unwrap().expect(200).json();
    let session = format!("Cookie: {cookie}\r\nHookledger-Csrf: {}", session["csrf"].as_str().unwrap());
    let (id, revoked) = gateway.issue(json!({"role": "auditor"}));
    gateway.api("DELETE", &format!("/v1/tokens/{id}"), NO_BODY).expect(204);

    let list = request("tools/list", json!({})).to_string();
    let with_basic = format!("{session}\r\nAuthorization: Basic YTpi");
    for credential in ["User-Agent: test", &session, &with_basic, &format!("Authorization: Bearer {revoked}")] {
        let reply = post(&gateway, &format!("Host: localhost\r\n{credential}"), &list).expect(401);
        assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
    }
    agents(&gateway, &revoked)[1].assert_refused("get_stats", json!({}), "refused the token in HOOKLEDGER_ADMIN_TOKEN");
    gateway.post("/mcp", &[("Authorization", format!("Bearer {ADMIN_TOKEN}"))], list.as_bytes()).expect(404);
}

#[test]
fn the_host_and_the_origin_must_be_the_gateways_own() {
    let gateway = Gateway::running("");
    let status = |headers: &str| {
        let headers = format!("{headers}\r\nAuthorization: Bearer {ADMIN_TOKEN}");
        let reply = post(&gateway, &headers, &request("tools/list", json!({})).to_string());
        assert_eq!(reply.status == 403, reply.text().contains("admin_url"));
        reply.status
    };
    assert_eq!(status("Host: ledger.example"), 403);
    assert_eq!(status(&format!("Host: localhost:9\r\nOrigin: http://{}", gateway.admin)), 200);
    assert!(gateway.reload("admin_url = 'https://ledger.example'"));
    for (headers, expected) in [
        ("Host: Ledger.example", 200),
        ("Host: [::1]:8081", 200),
        ("Host: ledger.example\r\nOrigin: https://ledger.example", 200),
        ("Host: other.example", 403),
        ("Host: ledger.example\r\nOrigin: https://other.example", 403),
        ("Host: ledger.example\r\nOrigin: https://ledger.example:8443", 403),
        ("Host: ledger.example\r\nOrigin: http://ledger.example", 403),
        ("Host: localhost\r\nOrigin: null", 403),
    ] {
        assert_eq!(status(headers), expected, "{headers}");
    }
}

#[test]
fn a_request_may_have_64_kib() {
    let gateway = Gateway::running("");
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}");
    let list = request("tools/list", json!({})).to_string();
    for (length, status) in [(65_536, 200), (65_537, 413)] {
        post(&gateway, &headers, &(" ".repeat(length - list.len()) + &list)).expect(status);
    }
}

#[test]
fn no_payload_or_token_is_logged_at_any_level() {
    let gateway = Gateway::new("").with_env("HOOKLEDGER_LOG", "trace").started();
    let id = gateway.deliver("github", "push", r#"{"name":"confidential"}"#);
    assert!(operator(&gateway).event(&id).to_string().contains("confidential"));
    assert!(!gateway.log().contains("confidential") && !gateway.log().contains(ADMIN_TOKEN));
}
