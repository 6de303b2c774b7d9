//! What callers see and may set, and what becomes of the secrets that they give.

use std::io::BufRead;

use serde_json::{Value, json};

use super::setup::{APP, NO_BODY, SIGNING_SECRET, aimed_at, assert_has, column};
use crate::support::{Connection, Gateway, Handler, wait_for};

pub fn open_stream(gateway: &Gateway, token: &str) -> (Connection, u16) {
    let mut stream = Connection::open(gateway.admin).unwrap();
    let headers = [("Authorization", format!("Bearer {token}"))];
    let status = stream.request("GET", "/v1/events/stream", &headers, b"").unwrap().status;
    (stream, status)
}

#[test]
fn lists_and_streams_show_only_the_callers_own() {
    let gateway = Gateway::running("");
    let [_, (own, owner)] = ["rival", "acme"].map(|tenant| {
        gateway.add_tenant(tenant, json!({}));
        gateway.post_signed(tenant, "forged", None, "{}").expect(401);
        gateway.act("/v1", "replays", json!({"filter": {"tenant": tenant, "status": "failed"}}));
        let owner = gateway.token_for(tenant, "owner");
        (gateway.deliver(tenant, "push", "{}"), owner)
    });
    wait_for("both rejections", || gateway.items("/v1/rejections").len() == 2);
    for list in ["deliveries", "events", "rejections", "replays", "sources", "tenants", "tokens"] {
        let page = gateway.api_as(&owner, "GET", &format!("/v1/{list}"), NO_BODY).expect(200).json();
        let owners = column(page["items"].as_array().unwrap(), if list == "tenants" { "/id" } else { "/tenant" });
        let mut owners = owners.as_array().unwrap().clone();
        owners.dedup();
        assert_eq!(owners, ["acme"], "{list}");
    }
    let stats = gateway.api_as(&owner, "GET", "/v1/stats", NO_BODY).json();
    assert_eq!([&stats["deliveries"]["total"], &stats["rejections"]], [1, 1]);
    let counted = gateway.api_as(&owner, "POST", "/v1/replays", json!({"filter": {}, "dry_run": true}));
    assert_eq!(counted.json()["total"], 1);

    let lines = open_stream(&gateway, &owner).0.0.lines().map(Result::unwrap);
    let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let mut last = events.by_ref().inspect(|event| assert_eq!(event["tenant"], "acme"));
    assert!(last.any(|event| event["data"]["delivery"] == own));
}

#[test]
fn a_viewer_gets_nothing_of_the_request() {
    let gateway = Gateway::running("");
    let path = format!("/v1/deliveries/{}", gateway.push());
    let shown = gateway.api_as(&gateway.token_for("default", "viewer"), "GET", &path, NO_BODY).expect(200).json();
    for field in ["headers", "query", "source_ip", "payload_sha256"] {
        assert!(shown[field].is_null() && !gateway.get(&path)[field].is_null(), "{field}");
    }
    assert_has(&shown, json!({"trust_mode": "signed", "verified": true}));
}

#[test]
fn revoked_and_expired_tokens_stop_working() {
    let mut gateway = Gateway::running("");
    let [(id, revoked), (_, expiring), (_, lasting)] = [NO_BODY, json!("50ms"), json!("1h")]
        .map(|expires| gateway.issue(json!({"role": "auditor", "expires": expires})));
    let stream = open_stream(&gateway, &revoked).0;
    gateway.api("DELETE", &format!("/v1/tokens/{id}"), NO_BODY).expect(204);
    let mut to_its_end = stream.0.lines().map(Result::unwrap).take_while(|line| line != "0");
    assert!(!to_its_end.any(|line| line.contains("TokenRevoked")));
    wait_for("the token to expire", || gateway.api_as(&expiring, "GET", "/v1/stats", NO_BODY).status == 401);
    gateway.start();
    let statuses =
        [&revoked, &expiring, &lasting].map(|token| gateway.api_as(token, "GET", "/v1/stats", NO_BODY).status);
    assert_eq!(statuses, [401, 401, 200]);
    gateway.assert_nowhere(&lasting);
}

#[test]
fn an_owner_cannot_reach_beyond_its_tenant() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    gateway.add_tenant("acme", json!({}));
    let (owner, target) = (gateway.token_for("acme", "owner"), "/v1/tenants/acme/targets/app");
    let head = gateway.get("/v1/stats")["head"].clone();
    for (path, body, status) in [
        (target, aimed_at(&handler, json!({})), 403),
        (target, json!({"url": handler.url()}), 422),
        (target, json!({"url": format!("https://{}/", handler.address)}), 422),
        (target, json!({"kind": "pull", "tenant": "default"}), 422),
        ("/v1/tenants/acme/routes/all", json!({"targets": [], "tenant": "default"}), 422),
        ("/v1/sources/acme.all", json!({"provider": "github", "shared": true}), 403),
        ("/v1/sources/acme.all", json!({"provider": "Open"}), 403),
        ("/v1/sources/acme.all", json!({"provider": "github", "tenant": "default"}), 404),
        ("/v1/sources/github", json!({"provider": "github"}), 404),
        ("/v1/sources/gitea", json!({"provider": "gitea"}), 404),
        ("/v1/sources/default.all", json!({"provider": "github"}), 404),
        ("/v1/tenants/acme", json!({"installations": [1]}), 403),
        ("/v1/tenants/acme", json!({"owners": ["github:acme"]}), 403),
        ("/v1/tenants/acme", json!({"quotas": {"objects": 9999}}), 403),
    ] {
        assert_eq!(gateway.api_as(&owner, "PUT", path, body.clone()).status, status, "{path} {body}");
    }
    for role in ["operator", "auditor", "metrics"] {
        gateway.api_as(&owner, "POST", "/v1/tokens", json!({"name": "n", "role": role})).expect(403);
    }
    assert_eq!(gateway.get("/v1/stats")["head"], head);
}

#[test]
fn the_api_reads_no_variable_and_no_file() {
    let (gateway, handler) = (Gateway::running("# not empty"), Handler::accepting());
    for reference in [json!({"env": "SECRET"}), json!({"file": "hookledger.toml"})] {
        let mut cases = vec![
            ("/v1/sources/new", json!({"provider": "github", "secret": reference})),
            (APP, aimed_at(&handler, json!({"auth": {"bearer": reference}}))),
        ];
        cases
            .extend(["url", "secret", "ca", "probe"].map(|field| (APP, aimed_at(&handler, json!({field: reference})))));
        for (path, body) in cases {
            let refusal = gateway.api("PUT", path, body).expect(422).text();
            assert!(refusal.contains("only the file"), "{refusal}");
        }
    }
}

#[test]
fn secrets_are_never_shown_or_stored_in_clear_and_outlast_a_put_back_and_a_crash() {
    let (mut gateway, handler) = (Gateway::running(""), Handler::accepting());
    let url = format!("{}/path-token-91?key=query-token-92", handler.url());
    let target = json!({"url": url, "secret": SIGNING_SECRET, "auth": {"bearer": "bearer-token-93"}, "rate": "99/s"});
    gateway.connect("default", "app", aimed_at(&handler, target));
    gateway.put("/v1/sources/forge", json!({"provider": "github", "secret": "source-secret-94"}));
    let mut shown = String::new();
    for path in [APP, "/v1/sources/forge", "/v1/tenants/default", "/v1/tenants/default/routes/app"] {
        let before = gateway.get(path);
        assert_eq!(gateway.put(path, before.clone()), before);
        shown += &(before.to_string() + &gateway.get(path.rsplit_once('/').unwrap().0).to_string());
    }
    gateway.start();
    gateway.settled(&gateway.post_signed("forge", "source-secret-94", None, "{}").expect(202).id());
    let seen = &handler.wait_for(1)[0];
    assert_eq!(seen.path, "/hooks/path-token-91?key=query-token-92");
    assert_eq!(seen.header("authorization"), Some("Bearer bearer-token-93"));
    assert!(seen.header("webhook-signature").is_some());
    for secret in ["-token-9", "source-secret-94", &SIGNING_SECRET[6..]] {
        assert!(!shown.contains(secret), "{secret}");
        gateway.assert_nowhere(secret);
    }
}

#[test]
fn what_the_file_declares_is_read_only_and_each_change_says_who_made_it() {
    let gateway = Gateway::running(
        r#"tenants.acme = {}
        sources.acme = { provider = "auto", secret = { env = "SECRET" } }
        targets.inbox = { tenant = "acme", kind = "pull" }
        routes.all = { tenant = "acme", targets = "inbox" }"#,
    );
    let (id, operator) = gateway.issue(json!({"role": "operator"}));
    for (kind, declared, new, body) in [
        ("Tenant", "/v1/tenants/acme", "/v1/tenants/new", json!({})),
        ("Source", "/v1/sources/acme", "/v1/sources/acme.new", json!({"provider": "auto"})),
        ("Target", "/v1/tenants/acme/targets/inbox", "/v1/tenants/acme/targets/new", json!({"kind": "pull"})),
        ("Route", "/v1/tenants/acme/routes/all", "/v1/tenants/acme/routes/new", json!({"targets": []})),
    ] {
        assert_eq!(gateway.events(&format!("{kind}Saved"))[0]["by"], "file");
        for (method, body, status, event) in [("PUT", body, 201, "Saved"), ("DELETE", NO_BODY, 204, "Deleted")] {
            gateway.api(method, declared, body.clone()).expect(409);
            gateway.api_as(&operator, method, new, body).expect(status);
            assert_eq!(gateway.events(&format!("{kind}{event}")).pop().unwrap()["by"], format!("token:{id}"));
        }
    }
    gateway.api("POST", "/v1/tenants/acme/secret", NO_BODY).expect(409);
    assert_eq!(gateway.first_event("TokenIssued")["by"], "token:admin");
}
