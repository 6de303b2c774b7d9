//! Every API route, called with every role, with no token, and with another tenant's ids.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::setup::NO_BODY;
use crate::support::{Connection, Gateway, Handler};

const ROLES: [&str; 7] = ["operator", "auditor", "metrics", "owner", "admin", "viewer", "consumer"];
const READERS: &str = "operator auditor owner admin viewer";
const STEERERS: &str = "operator owner admin";
const PULLERS: &str = "operator owner admin consumer";
const OWNERS: &str = "operator owner";

/// The route as OpenAPI names it, with a query perhaps; its `{id}`; its body; who may call it; and what they get.
/// `$` stands for the tenant.
const TABLE: &[(&str, &str, &str, &str, u16)] = &[
    ("GET /v1/deliveries?tenant=$", "", "", READERS, 200),
    ("GET /v1/deliveries?tenant=$&contains=a", "", "", "operator auditor owner admin", 200),
    ("GET /v1/deliveries.csv?tenant=$", "", "", READERS, 200),
    ("GET /v1/deliveries.csv?tenant=$&contains=a", "", "", "operator auditor owner admin", 200),
    ("GET /v1/deliveries/{id}", "delivery", "", READERS, 200),
    ("GET /v1/deliveries/{id}/payload", "delivery", "", "operator auditor owner admin", 200),
    ("GET /v1/deliveries/{id}/events", "delivery", "", READERS, 200),
    ("POST /v1/deliveries/{id}/replay", "delivery", "", STEERERS, 202),
    ("GET /v1/events?tenant=$", "", "", READERS, 200),
    ("GET /v1/events/stream?tenant=$", "", "", READERS, 200),
    ("GET /v1/rejections?tenant=$", "", "", READERS, 200),
    ("GET /v1/stats?tenant=$", "", "", READERS, 200),
    ("GET /v1/stats/series?tenant=$", "", "", READERS, 200),
    ("GET /v1/overview?tenant=$", "", "", READERS, 200),
    ("GET /v1/events/recent?tenant=$", "", "", READERS, 200),
    ("GET /v1/deliveries/{id}/routes", "delivery", "", READERS, 200),
    ("GET /v1/providers", "", "", READERS, 200),
    ("GET /v1/replays", "", "", READERS, 200),
    ("POST /v1/replays", "", r#"{"filter":{"tenant":"$"},"dry_run":true}"#, STEERERS, 200),
    ("GET /v1/replays/{id}", "replay", "", READERS, 200),
    ("DELETE /v1/replays/{id}", "replay", "", STEERERS, 409),
    ("GET /v1/sources?tenant=$", "", "", READERS, 200),
    ("GET /v1/sources/{id}", "$.spare", "", READERS, 200),
    ("PUT /v1/sources/{id}", "$.spare", r#"{"provider":"github"}"#, OWNERS, 200),
    ("DELETE /v1/sources/{id}", "$.spare", "", OWNERS, 204),
    ("GET /v1/tenants", "", "", READERS, 200),
    ("GET /v1/tenants/{tenant}", "", "", READERS, 200),
    ("GET /v1/tenants/{tenant}?as_of=2999-01-01", "", "", READERS, 200),
    ("PUT /v1/tenants/{tenant}", "", "{}", "operator", 200),
    ("POST /v1/tenants/{tenant}/secret", "", "", OWNERS, 200),
    ("GET /v1/tenants/{tenant}/targets", "", "", READERS, 200),
    ("GET /v1/tenants/{tenant}/targets/{id}", "web", "", READERS, 200),
    ("PUT /v1/tenants/{tenant}/targets/{id}", "spare", r#"{"kind":"pull"}"#, STEERERS, 200),
    ("DELETE /v1/tenants/{tenant}/targets/{id}", "spare", "", STEERERS, 204),
    ("POST /v1/tenants/{tenant}/targets/{id}/pause", "web", "", STEERERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/resume", "web", "", STEERERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/reset", "web", r#"{"reason":"fixed"}"#, STEERERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/probe", "web", "", STEERERS, 200),
    ("GET /v1/tenants/{tenant}/targets/{id}/interventions", "web", "", READERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/pull", "inbox", "", PULLERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/pull", "spare", "", STEERERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/ack", "inbox", r#"{"receipts":[]}"#, PULLERS, 200),
    ("POST /v1/tenants/{tenant}/targets/{id}/nack", "inbox", r#"{"receipts":[]}"#, PULLERS, 200),
    ("GET /v1/tenants/{tenant}/routes", "", "", READERS, 200),
    ("GET /v1/tenants/{tenant}/routes/{id}", "spare", "", READERS, 200),
    ("PUT /v1/tenants/{tenant}/routes/{id}", "spare", r#"{"targets":[]}"#, STEERERS, 200),
    ("DELETE /v1/tenants/{tenant}/routes/{id}", "spare", "", STEERERS, 204),
    ("POST /v1/tenants/{tenant}/routes/{id}/test", "new", r#"{"targets":"inbox"}"#, STEERERS, 200),
    ("GET /v1/tokens?tenant=$", "", "", "operator auditor owner", 200),
    ("POST /v1/tokens", "", r#"{"name":"n","role":"viewer","tenant":"$"}"#, OWNERS, 201),
    ("GET /v1/tokens/{id}", "token", "", "operator auditor owner", 200),
    ("GET /v1/keys", "", "", "operator auditor", 200),
    ("POST /v1/keys/rotate", "", "", "operator", 200),
    ("DELETE /v1/tokens/{id}", "token", "", OWNERS, 204),
    ("GET /v1/erasures", "", "", READERS, 200),
    ("POST /v1/erasures", "", r#"{"filter":{"tenant":"$"},"dry_run":true}"#, OWNERS, 200),
    ("GET /v1/erasures/{id}", "erasure", "", READERS, 200),
    ("DELETE /v1/erasures/{id}", "erasure", "", OWNERS, 409),
    ("DELETE /v1/deliveries/{id}/payload", "erased", "", OWNERS, 204),
    ("GET /v1/retention", "", "", READERS, 200),
    ("POST /v1/retention/confirm-clock", "", "", "operator", 200),
    ("POST /v1/resume", "", "", "operator", 200),
    ("GET /v1/holds", "", "", "operator auditor", 200),
    ("POST /v1/holds", "", r#"{"filter":{"source":"none"},"reason":"a case"}"#, "operator", 201),
    ("GET /v1/holds/{id}", "hold", "", "operator auditor", 200),
    ("DELETE /v1/holds/{id}", "hold", "", "operator", 204),
    ("GET /v1/deliveries/{id}/proof", "delivery", "", READERS, 200),
    ("GET /v1/checkpoint", "", "", READERS, 200),
    ("GET /v1/checkpoint/key", "", "", READERS, 200),
    ("GET /v1/checkpoints", "", "", "operator auditor", 200),
    ("GET /v1/consistency?from=1", "", "", "operator auditor", 200),
    ("POST /v1/consistency", "", "no checkpoint", READERS, 422),
    ("GET /v1/export", "", "", "operator auditor", 200),
    ("GET /v1/bundle?tenant=$", "", "", READERS, 200),
    ("GET /v1/bundle?tenant=$&payloads=true", "", "", "operator auditor owner admin", 200),
    ("GET /v1/session", "", "", "operator auditor metrics owner admin viewer consumer", 200),
    ("GET /v1/members?tenant=$", "", "", "operator auditor owner", 200),
    ("POST /v1/members", "", r#"{"provider":"github","subject":1,"role":"viewer","tenant":"$"}"#, OWNERS, 201),
    ("PUT /v1/members/{id}", "member", r#"{"role":"admin"}"#, OWNERS, 200),
    ("DELETE /v1/members/{id}", "member", "", OWNERS, 204),
    ("GET /v1/invitations?tenant=$", "", "", "operator auditor owner", 200),
    ("POST /v1/invitations", "", r#"{"role":"viewer","tenant":"$"}"#, OWNERS, 201),
    ("DELETE /v1/invitations/{id}", "invitation", "", OWNERS, 204),
    ("POST /v1/setup-links", "", "", "operator", 201),
    ("GET /v1/apps", "", "", "operator auditor", 200),
    ("GET /v1/apps/{id}/recovery", "1", "", "operator auditor", 404),
    ("POST /v1/apps/{id}/recovery", "1", "", "operator", 404),
    ("GET /v1/installations?tenant=$", "", "", READERS, 200),
    ("DELETE /v1/installations/{id}", "1", "", "operator", 404),
    ("GET /v1/tenants/{tenant}/targets/{id}/connection", "web", "", READERS, 409),
    ("DELETE /v1/tenants/{tenant}/targets/{id}/connection", "web", "", STEERERS, 409),
    ("POST /v1/tenants/{tenant}/targets/{id}/connection/refresh", "web", "", STEERERS, 409),
    ("POST /v1/tenants/{tenant}/targets/{id}/connection/revoke", "web", "", STEERERS, 409),
    ("GET /v1/nodes", "", "", "operator auditor", 200),
    ("GET /v1/actors", "", "", "operator auditor", 200),
    ("POST /v1/actors/{name}/restart", "", "", "operator", 202),
    ("GET /metrics", "", "", "operator auditor metrics", 200),
    ("GET /openapi.json", "", "", "operator auditor metrics owner admin viewer consumer", 200),
    ("DELETE /v1/tenants/{tenant}", "", "", "operator", 204),
];

struct Tenant {
    name: &'static str,
    delivery: String,
    erased: String,
    replay: String,
}

impl Tenant {
    fn new(gateway: &Gateway, handler: &Handler, name: &'static str) -> Self {
        gateway.add_tenant(name, json!({}));
        gateway.put(&format!("/v1/tenants/{name}/targets/inbox"), json!({"kind": "pull"}));
        let web = json!({"url": handler.url(), "allow_private": true, "probe": "/health"});
        gateway.put(&format!("/v1/tenants/{name}/targets/web"), web);
        let replay = gateway.act("/v1", "replays", json!({"filter": {"tenant": name}}))["id"].as_str().unwrap().into();
        gateway.once(&format!("/v1/replays/{replay}"), "/state", "finished");
        let [delivery, erased] = [(); 2].map(|()| gateway.deliver(name, "push", "{}"));
        Self { name, replay, delivery, erased }
    }

    /// Makes sure that the object is there, whatever an earlier call did to it, and gives its id.
    fn object(&self, gateway: &Gateway, route: &str, id: &str) -> String {
        let (name, own) = (self.name, id.replace('$', self.name));
        match id {
            "delivery" => return gateway.settled(&self.delivery)["id"].as_str().unwrap().into(),
            "replay" => return self.replay.clone(),
            "erased" => return self.erased.clone(),
            "erasure" => {
                let order = json!({"filter": {"tenant": name, "event_type": "none"}, "reason": "a request"});
                return gateway.act("/v1", "erasures", order)["id"].as_str().unwrap().into();
            }
            "member" => {
                let member = json!({"provider": "github", "subject": 2, "role": "viewer", "tenant": name});
                return gateway.api("POST", "/v1/members", member).expect(201).json()["id"].as_str().unwrap().into();
            }
            "invitation" => {
                let invitation = json!({"role": "viewer", "tenant": name});
                return gateway.api("POST", "/v1/invitations", invitation).expect(201).json()["id"]
                    .as_str()
                    .unwrap()
                    .into();
            }
            "hold" => {
                let order = json!({"filter": {"source": "none"}, "reason": "a case"});
                return gateway.api("POST", "/v1/holds", order).expect(201).json()["id"].as_str().unwrap().into();
            }
            "token" => return gateway.issue(json!({"role": "viewer", "tenant": name})).0,
            "$.spare" => gateway.put(&format!("/v1/sources/{own}"), json!({"provider": "github"})),
            "spare" if route.contains("routes") => {
                gateway.put(&format!("/v1/tenants/{name}/routes/spare"), json!({"targets": []}))
            }
            "spare" => gateway.put(&format!("/v1/tenants/{name}/targets/spare"), json!({"kind": "pull"})),
            _ => NO_BODY,
        };
        own
    }

    fn call(&self, gateway: &Gateway, token: Option<&str>, route: &str, id: &str, body: &str) -> u16 {
        let route = route.replace("{id}", &self.object(gateway, route, id)).replace("{name}", "watchdog");
        let route = route.replace("{tenant}", "$").replace('$', self.name);
        let (method, path) = route.split_once(' ').unwrap();
        let headers = Vec::from_iter(token.map(|token| ("Authorization", format!("Bearer {token}"))));
        let body = body.replace('$', self.name);
        Connection::open(gateway.admin).unwrap().request(method, path, &headers, body.as_bytes()).unwrap().status
    }
}

#[test]
fn the_table_has_every_route() {
    let document = Gateway::running("").get("/openapi.json");
    let operations = |(path, item): (&String, &Value)| {
        item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())).collect::<Vec<_>>()
    };
    let served: BTreeSet<_> = document["paths"].as_object().unwrap().iter().flat_map(operations).collect();
    let listed: BTreeSet<_> = TABLE.iter().map(|row| row.0.split('?').next().unwrap().to_owned()).collect();
    assert_eq!(Vec::from_iter(served.symmetric_difference(&listed)), Vec::<&String>::new());
}

#[test]
fn each_route_admits_its_roles_and_hides_other_tenants() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    let [own, other] = ["acme", "rival"].map(|name| Tenant::new(&gateway, &handler, name));
    let tokens = ROLES.map(|role| match role {
        "operator" | "auditor" | "metrics" => gateway.issue(json!({"role": role})).1,
        _ => gateway.token_for(own.name, role),
    });
    for &(route, id, body, allowed, success) in TABLE {
        for token in [None, Some("hl_unknown")] {
            assert_eq!(own.call(&gateway, token, route, id, body), 401, "{route} with {token:?}");
        }
        let names_a_tenant =
            [route, body].concat().contains('$') || route.contains("{tenant}") || !matches!(id, "" | "hold" | "1");
        // The operator comes last, since it deletes the tenant in the end.
        for (index, (role, token)) in ROLES.iter().zip(&tokens).enumerate().rev() {
            let may = allowed.split(' ').any(|name| name == *role);
            if names_a_tenant && index >= 3 {
                // A tenant named in a body is read only once the role has been let in.
                let hidden = if !may && body.contains('$') { 403 } else { 404 };
                assert_eq!(other.call(&gateway, Some(token), route, id, body), hidden, "{route} by a foreign {role}");
            }
            let expected = if may { success } else { 403 };
            assert_eq!(own.call(&gateway, Some(token), route, id, body), expected, "{route} by {role}");
        }
    }
}
