//! Tenants: their endpoints, names, quotas and bindings, and their going away.

use serde_json::{Value, json};

use super::access::open_stream;
use super::setup::{APP, NO_BODY, aimed_at, assert_has, column, ids};
use crate::support::{Gateway, Handler, SECRET, wait_for};

#[test]
fn an_own_endpoint_works_with_the_current_secret_and_deduplicates_apart() {
    let gateway = Gateway::running("");
    gateway.put("/v1/tenants/acme", json!({}));
    gateway.add_tenant("rival", json!({}));
    let status = |secret: &str| gateway.post_signed("acme", secret, None, "{}").status;
    let regenerate = |body| gateway.act("/v1/tenants/acme", "secret", body)["secret"].as_str().unwrap().to_owned();
    assert_eq!(status(SECRET), 404);

    let first = regenerate(NO_BODY);
    assert_eq!(hex::decode(&first).unwrap().len(), 32);
    let own = gateway.post_signed("acme", &first, Some("same"), "{}").expect(202).id();
    gateway.post_signed("rival", SECRET, Some("same"), "{}").expect(202);
    assert_eq!(gateway.post_signed("acme", &first, Some("same"), "{}").expect(200).id(), own);
    assert_eq!(gateway.delivery(&own)["tenant"], "acme");

    let second = regenerate(NO_BODY);
    assert_eq!([status(&first), status(&second)], [401, 202]);
    let third = regenerate(json!({"grace": "1h"}));
    assert_eq!([status(&second), status(&third)], [202, 202]);
    let fourth = regenerate(json!({"grace": "50ms"}));
    wait_for("the grace to end", || status(&third) == 401);
    assert_eq!([status(&second), status(&fourth)], [401, 202]);
    gateway.assert_nowhere(&fourth);
}

#[test]
fn names_and_bindings_belong_to_one_and_a_deleted_id_is_never_used_again() {
    let gateway = Gateway::running("");
    gateway.put("/v1/sources/billing", json!({"provider": "stripe"}));
    gateway.add_tenant("acme", json!({"installations": [7], "owners": ["github:acme"]}));
    gateway.add_tenant("gone", json!({}));
    gateway.api("DELETE", "/v1/tenants/gone", NO_BODY).expect(204);
    for (path, body, status) in [
        ("tenants/gone", json!({}), 409),
        ("tenants/billing", json!({}), 409),
        ("tenants/gitea", json!({}), 409),
        ("tenants/Not.Plain", json!({}), 422),
        ("tenants/new", json!({"installations": [7]}), 409),
        ("tenants/new", json!({"owners": ["github:ACME"]}), 409),
        ("sources/acme", json!({"provider": "auto", "tenant": "default"}), 409),
        ("sources/acme.x", json!({"provider": "github", "tenant": "default"}), 422),
    ] {
        assert_eq!(gateway.api("PUT", &format!("/v1/{path}"), body.clone()).status, status, "{path} {body}");
    }
    gateway.api("DELETE", "/v1/tenants/default", NO_BODY).expect(409);
}

#[test]
fn deleting_a_target_or_a_tenant_settles_what_was_pending() {
    let gateway = Gateway::sending_to(json!({"kind": "pull"}));
    gateway.add_tenant("acme", json!({}));
    gateway.connect("acme", "app", json!({"kind": "pull"}));
    for (tenant, source, doomed, failure) in
        [("default", "github", APP, "target_deleted"), ("acme", "acme", "/v1/tenants/acme", "tenant_deleted")]
    {
        let (target, consumer) = (format!("/v1/tenants/{tenant}/targets/app"), gateway.token_for(tenant, "consumer"));
        let pending = [(); 3].map(|()| gateway.deliver(source, "push", "{}"));
        gateway.once(&target, "/health/pending", 3);
        gateway.act(&target, "pull", json!({"limit": 1, "lease": "1h"}));
        gateway.api("DELETE", doomed, NO_BODY).expect(204);
        for id in pending {
            assert_has(&gateway.settled(&id), json!({"status": "failed", "failure": failure}));
        }
        gateway.api_as(&consumer, "POST", &format!("{target}/pull"), NO_BODY).expect(401);
    }
    gateway.post_signed("acme", SECRET, None, "{}").expect(404);
    assert_eq!(gateway.settled(&gateway.push())["failure"], "target_deleted");
}

#[test]
fn past_a_quota_that_tenant_alone_is_refused_and_an_event_says_why() {
    let gateway = Gateway::running("");
    gateway.add_tenant("roomy", json!({}));
    let defaults = gateway.get("/v1/tenants/roomy")["quotas_in_force"].clone();
    let mut streams = Vec::new();
    for (quota, limit) in
        [("rate", json!("1/h")), ("pending_bytes", json!("3B")), ("objects", json!(5)), ("streams", json!(1))]
    {
        assert!(!defaults[quota].is_null());
        gateway.add_tenant(quota, json!({"quotas": {quota: limit}}));
        gateway.connect(quota, "inbox", json!({"kind": "pull"}));
        let mut use_twice = |tenant: &str| {
            let token = gateway.token_for(tenant, "viewer");
            ["one", "two"].map(|name| match quota {
                "objects" => {
                    gateway.api("PUT", &format!("/v1/sources/{tenant}.{name}"), json!({"provider": "token"})).status
                }
                "streams" => {
                    streams.push(open_stream(&gateway, &token));
                    streams.last().unwrap().1
                }
                _ => gateway.post_signed(tenant, SECRET, None, "{}").status,
            })
        };
        assert!(matches!(use_twice(quota), [200..=202, 503]), "{quota}");
        assert!(matches!(use_twice("roomy"), [200..=202, 200..=202]), "{quota}");
        gateway.once(&format!("/v1/events?type=QuotaExceeded&tenant={quota}"), "/items/0/data/quota", quota);
    }
    assert!(gateway.post_signed("rate", SECRET, None, "{}").expect(503).header("retry-after").is_some());
    gateway.put("/v1/tenants/pending_bytes", json!({"quotas": {"pending_bytes": "4B"}}));
    gateway.deliver("pending_bytes", "push", "{}");
}

fn about(installation: Option<u64>, owner: &str) -> String {
    let repository = json!({"full_name": format!("{owner}/site"), "owner": {"login": owner}});
    json!({"installation": installation.map(|id| json!({"id": id})), "repository": repository}).to_string()
}

#[test]
fn a_shared_source_finds_the_tenant_by_installation_then_owner_then_its_own() {
    let gateway = Gateway::running(
        r#"sources.strict = { provider = "github", shared = true, secret = { env = "SECRET" } }
        tenants.installed = { installations = [7], owners = ["github:installed"] }
        tenants.named = { owners = ["github:Octo"] }"#,
    );
    for (source, installation, owner, tenant) in [
        ("github", Some(7), "octo", Some("installed")),
        ("github", Some(8), "OCTO", Some("named")),
        ("github", None, "octo", Some("named")),
        ("github", Some(8), "installed", Some("default")),
        ("github", None, "stranger", Some("default")),
        ("strict", Some(7), "stranger", Some("installed")),
        ("strict", None, "octo", None),
    ] {
        let delivery = gateway.settled(&gateway.deliver(source, "push", &about(installation, owner)));
        assert_has(&delivery, json!({"tenant": tenant, "status": tenant.map_or("ignored", |_| "processed")}));
    }
}

#[test]
fn ignored_and_unknown_deliveries_are_replayed_once_they_have_a_place() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    let source = |known: Value| json!({"provider": "github", "shared": true, "secret": SECRET, "known_events": known});
    gateway.put("/v1/sources/app", source(json!(["push"])));
    gateway.put("/v1/tenants/acme", json!({"installations": [7]}));
    gateway.connect("acme", "app", aimed_at(&handler, json!({})));
    let kept = [("push", 8), ("star", 7)].map(|(event, id)| gateway.deliver("app", event, &about(Some(id), "x")));
    let counts = |query: &str| gateway.get(&format!("/v1/stats{query}"))["deliveries"].clone();
    assert_has(&counts(""), json!({"total": 2, "ignored": 1, "unknown": 1}));
    assert_has(&counts("?tenant=acme"), json!({"total": 1, "ignored": 0, "unknown": 1}));
    let owner = gateway.token_for("acme", "owner");
    gateway.api_as(&owner, "GET", &format!("/v1/deliveries/{}", kept[0]), NO_BODY).expect(404);
    kept.iter().for_each(|id| drop(gateway.replay(id, NO_BODY).expect(409)));

    gateway.put("/v1/tenants/acme", json!({"installations": [7, 8]}));
    gateway.put("/v1/sources/app", source(json!(["push", "star"])));
    for id in &kept {
        gateway.replay(id, NO_BODY).expect(202);
        assert_has(&gateway.settled(id), json!({"status": "processed", "tenant": "acme", "attempts": 2}));
    }
    assert_eq!(ids(&handler.seen()), kept);
    for query in ["", "?tenant=acme"] {
        assert_has(&counts(query), json!({"total": 2, "processed": 2, "ignored": 0, "unknown": 0}));
    }
}

#[test]
fn what_leaves_the_file_is_held_and_resumes_when_it_comes_back() {
    let handler = Handler::accepting();
    let file = format!(
        r#"tenants.acme = {{}}
        sources.acme = {{ provider = "auto", secret = {{ env = "SECRET" }} }}
        targets.app = {{ tenant = "acme", url = "{}", allow_private = true }}
        routes.all = {{ tenant = "acme", targets = "app" }}"#,
        handler.url()
    );
    let (mut gateway, target) = (Gateway::running(&file), "/v1/tenants/acme/targets/app");
    gateway.act(target, "pause", NO_BODY);
    let id = gateway.deliver("acme", "push", "{}");
    gateway.write_config("");
    gateway.start();
    assert_has(
        &gateway.act(target, "resume", NO_BODY)["health"],
        json!({"status": "disabled", "code": "left_the_file"}),
    );
    assert_eq!(column(&gateway.events("DeclarationWithdrawn"), "/tenant"), json!(["acme", "acme", "acme", "acme"]));
    gateway.post_signed("acme", SECRET, None, "{}").expect(404);
    gateway.settled(&gateway.push());
    assert_eq!((gateway.delivery(&id)["status"].as_str(), handler.seen().len()), (Some("pending"), 0));

    assert!(gateway.reload(&file));
    assert_eq!(gateway.settled(&id)["status"], "processed");
    assert_eq!(ids(&handler.seen()), [id]);
}

#[test]
fn credentials_are_erased_once_replaced_or_deleted() {
    let gateway = Gateway::running("");
    gateway.put("/v1/tenants/acme", json!({}));
    let source = |secret| gateway.put("/v1/sources/acme.forge", json!({"provider": "github", "secret": secret}));
    let (first, unchanged, second) = (source("one"), source("one"), source("two"));
    assert_eq!(first["version"], unchanged["version"]);
    let target = gateway.put("/v1/tenants/acme/targets/app", json!({"kind": "pull", "secret": "whsec_c2VjcmV0"}));
    gateway.api("DELETE", "/v1/tenants/acme", json!(null)).expect(204);

    let erased: Vec<_> = gateway.events("NotesErased").iter().map(|event| event["data"]["positions"].clone()).collect();
    assert_eq!(erased, [json!([first["version"]]), json!([second["version"], target["version"]])]);
}

#[test]
fn a_tenants_actor_stops_when_idle_however_busy_the_others_are() {
    let (gateway, handler) = (Gateway::running(""), Handler::accepting());
    gateway.put("/v1/tenants/acme", json!({}));
    gateway.put("/v1/sources/acme.forge", json!({"provider": "github", "secret": SECRET}));
    gateway.connect("acme", "app", aimed_at(&handler, json!({})));
    assert_eq!(gateway.settled(&gateway.deliver("acme.forge", "push", "{}"))["targets"][0]["status"], "delivered");

    let mut orders = 0..;
    wait_for("the actor to stop", || {
        gateway.put("/v1/tenants/default/routes/changing", json!({"targets": [], "order": orders.next()}));
        gateway.items("/v1/actors").iter().all(|actor| actor["name"] != "tenant.acme")
    });
    gateway.deliver("acme.forge", "push", "{}");
    assert_eq!(handler.wait_for(2).len(), 2);
}

#[test]
fn after_a_binding_has_moved_a_repeat_is_a_duplicate_and_leaves_its_body_with_nobody() {
    let gateway = Gateway::running("");
    let bind_to = |tenant: &str, other: &str| {
        gateway.put(&format!("/v1/tenants/{other}"), json!({}));
        gateway.put(&format!("/v1/tenants/{tenant}"), json!({"installations": [7]}));
    };
    let body = |text: &str| json!({"installation": {"id": 7}, "text": text}).to_string();
    let send = |text: &str| gateway.post_signed("github", SECRET, Some("same"), &body(text));
    bind_to("acme", "rival");
    let first = send("for acme").expect(202).id();
    bind_to("rival", "acme");
    for text in ["for acme", "for rival"] {
        assert_eq!(send(text).expect(200).id(), first);
    }
    assert!(gateway.items("/v1/deliveries?tenant=rival").is_empty());
    let variant = format!("/v1/deliveries/{first}/payload?variant=1");
    gateway.api("GET", &variant, NO_BODY).expect(404);
    bind_to("acme", "rival");
    send("for acme again").expect(200);
    assert_eq!(gateway.api("GET", &variant, NO_BODY).expect(200).text(), body("for acme again"));
}
