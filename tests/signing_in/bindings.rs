//! Which tenant a webhook binds an installation to.

use super::*;

const TENANTS: &str = "tenants.fallback = {}\ntenants.named.owners = ['placed:Acme', 'own:acme', 'waiting:acme']\n";

fn sources() -> [(&'static str, Value); 3] {
    [("placed", json!({"tenant": "fallback"})), ("own", json!({})), ("waiting", json!({"auto_tenants": false}))]
}

/// For each of the sources and an account, the tenant and the cause.
fn expected(source: &str, account: &str, id: u64) -> Option<Value> {
    match (source, account) {
        (_, "acme") => Some(json!([id, "named", "owners"])),
        ("placed", _) => Some(json!([id, "fallback", "default"])),
        ("own", _) => Some(json!([id, format!("inst-{id}"), "new_tenant"])),
        _ => None,
    }
}

fn without_an_app() -> Gateway {
    let gateway = Gateway::running(&without_github("tenants.fallback = {}"));
    for (name, settings) in sources() {
        gateway.put(
            &format!("/v1/sources/{name}"),
            merged(json!({"provider": "github", "shared": true, "secret": SECRET}), settings),
        );
    }
    gateway.put("/v1/tenants/named", json!({"owners": ["placed:Acme", "own:acme", "waiting:acme"]}));
    gateway
}

impl Gateway {
    fn installation_event(&self, source: &str, action: &str, id: u64, account: &str) -> Value {
        let installation = json!({"id": id, "account": {"id": 1, "login": account, "type": "Organization"}});
        let body = json!({"action": action, "installation": installation}).to_string();
        self.delivery(&self.deliver(source, "installation", &body))["tenant"].take()
    }

    fn tenant_for(&self, source: &str, id: u64) -> Value {
        self.delivery(&self.deliver(source, "push", &json!({"installation": {"id": id}}).to_string()))["tenant"].take()
    }
}

#[test]
fn created_binds_by_owners_then_the_sources_tenant_then_a_new_one_and_nothing_moves_it() {
    let (gateway, mut bound) = (without_an_app(), Vec::new());
    let cases = ["placed", "own", "waiting"].into_iter().flat_map(|source| [(source, "acme"), (source, "globex")]);
    for (id, (source, account)) in (1..).zip(cases) {
        let binding = expected(source, account, id);
        let tenant = binding.as_ref().map_or(Value::Null, |binding| binding[1].clone());
        assert_eq!(gateway.installation_event(source, "created", id, account), tenant);
        assert_eq!(gateway.tenant_for(source, id), tenant);
        bound.extend(binding);
    }
    gateway.put("/v1/tenants/named", json!({"owners": ["placed:globex"]}));
    assert_eq!(gateway.installation_event("placed", "created", 2, "globex"), "fallback");
    assert!(gateway.reload(&without_github("tenants.fallback.installations = 4")));
    assert_eq!(gateway.bindings(), Value::from(bound));
    assert_eq!([gateway.tenant_for("own", 4), gateway.tenant_for("placed", 1)], ["fallback", "named"]);
}

#[test]
fn a_deleted_installation_is_unbound_in_either_order_and_early_deliveries_are_handed_over() {
    let gateway = without_an_app();
    for (id, actions) in [(1, &["created", "deleted", "created"][..]), (2, &["deleted", "created"]), (3, &["suspend"])]
    {
        actions.iter().for_each(|action| drop(gateway.installation_event("own", action, id, "globex")));
        assert_eq!(gateway.tenant_for("own", id), Value::Null);
    }
    gateway.wait_for_checks();
    assert_eq!(gateway.bindings(), json!([]));
    gateway.installation_event("own", "created", 3, "globex");
    gateway.wait_for_checks();
    assert_eq!(column(&gateway.items("/v1/deliveries?tenant=inst-3"), "/action"), json!(["created", null, "suspend"]));
    assert_eq!(gateway.items("/v1/deliveries?status=ignored").len(), 5);
}

#[test]
fn a_webhook_binds_and_unbinds_only_on_its_own_shared_source() {
    let gateway = without_an_app();
    assert_eq!(gateway.installation_event("placed", "created", 7, "acme"), "named");
    assert_eq!(gateway.tenant_for("own", 7), Value::Null);
    gateway.installation_event("waiting", "deleted", 7, "acme");
    assert_eq!(gateway.installation_event("own", "created", 7, "globex"), "inst-7");
    assert_eq!(gateway.tenant_for("placed", 7), "named");

    gateway.add_tenant("private", json!({}));
    assert_eq!(gateway.installation_event("private", "created", 8, "acme"), "private");
    gateway.installation_event("private", "deleted", 7, "acme");
    assert_eq!(gateway.bindings(), json!([[7, "inst-7", "new_tenant"], [7, "named", "owners"]]));
}

#[test]
#[ignore = "needs Node"]
fn with_an_apps_credentials_what_github_says_counts_and_not_the_order_of_events() {
    let world = World::running(TENANTS);
    let (gateway, mut bound) = (&world.gateway, Vec::new());
    let orders = [&["created"][..], &["unsuspend"], &["created", "deleted"], &["deleted", "created"]];
    for (source, settings) in sources() {
        let app = world.add_app(source, settings);
        for (account, is_deleted) in [("acme", false), ("globex", false), ("globex", true)] {
            for actions in orders {
                let id = world.install(app, account);
                match is_deleted {
                    true => drop(world.github.ask("uninstall", id.into())),
                    false => bound.extend(expected(source, account, id)),
                }
                actions.iter().for_each(|action| drop(world.announce(id, action)));
            }
        }
    }
    gateway.wait_for_checks();
    assert_eq!(gateway.bindings(), Value::from(bound));
}

#[test]
#[ignore = "needs Node"]
fn a_check_that_github_cannot_answer_changes_nothing_and_outlasts_a_restart() {
    let mut world = World::running("");
    let id = world.install(world.add_app("ci", json!({})), "acme");
    world.github.ask("set", json!({"isDown": true}));
    world.announce(id, "created");
    world.github.ask("uninstall", id.into());
    world.announce(id, "deleted");
    wait_for("the check to fail", || world.gateway.log().contains("cannot be checked yet"));
    assert_eq!(world.gateway.bindings(), json!([[id, "inst-5001", "new_tenant"]]));
    world.gateway.kill();
    world.github.ask("set", json!({"isDown": false}));
    world.gateway.start();
    world.gateway.wait_for_checks();
    assert_eq!(world.gateway.bindings(), json!([]));
}
