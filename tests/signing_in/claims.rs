//! Claiming an installation at the App's setup URL.

use super::*;

const BIND: &str = "/auth/github/install/bind";

#[test]
#[ignore = "needs Node"]
fn only_the_account_or_an_owner_of_the_organization_can_claim() {
    let world = World::running("");
    let (app, other_app) = (world.add_app("ci", json!({})), world.add_app("deploy", json!({})));
    // Enough that Bob's own is on the second page.
    let of_acme = (0..100).map(|_| world.install(app, "acme")).max().unwrap();
    let [of_alice, of_bob, deleted] = ["alice", "bob", "bob"].map(|account| world.install(app, account));
    let of_other_app = world.install(other_app, "bob");
    world.github.ask("uninstall", deleted.into());
    world.gateway.admit("github", "101", "owner", Some("default"));
    world.gateway.admit("github", "102", "admin", Some("default"));

    let mut bob = Browser::of("bob");
    world.install_page(&mut bob, of_alice).says(403, "does not list");
    world.install_page(&mut bob, of_acme).says(403, "an owner of the organization");
    let own = world.install_page(&mut bob, of_bob).says(200, "Choose a tenant");
    for id in [of_alice, of_acme, deleted, of_other_app, 1] {
        bob.submit(&own, BIND, &[("installation_id", &id.to_string())]).says(403, "not_your_installation");
    }
    world.claim(&mut bob, of_bob, "default").says(404, "tenant that you own");

    let mut carol = world.sign_in("github", "carol");
    let page = carol.get(&world.gateway.url("/auth/sign-in"));
    carol.cookies.insert("hookledger_github".into(), bob.cookies["hookledger_github"].clone());
    carol.submit(&page, BIND, &[("installation_id", &of_bob.to_string())]).says(403, "");
    assert_eq!(world.gateway.bindings(), json!([]));

    world.claim(&mut bob, of_other_app, "").says(200, "connected");
    world.claim(&mut Browser::of("alice"), of_acme, "default").says(200, "connected");
    assert_eq!(column(&world.gateway.items("/v1/installations"), "/source"), json!(["ci", "deploy"]));
}

#[test]
#[ignore = "needs Node"]
fn a_claim_ends_the_same_whether_the_browser_or_the_webhook_is_first() {
    let world = World::running("tenants.named.owners = 'ci:ACME'");
    let (gateway, mut alice) = (&world.gateway, Browser::of("alice"));
    let sources =
        [("own", json!({})), ("placed", json!({"tenant": "default"})), ("waiting", json!({"auto_tenants": false}))];
    for (name, settings) in sources {
        let app = world.add_app(name, settings);
        for is_webhook_first in [true, false] {
            let id = world.install(app, "acme");
            let early = is_webhook_first.then(|| world.announce(id, "created"));
            world.claim(&mut alice, id, "").says(200, "connected");
            let created = early.unwrap_or_else(|| world.announce(id, "created"));
            gateway.wait_for_checks();
            let tenant = format!("inst-{id}");
            assert_eq!(gateway.tenant_of(&world.push(app, id)), *tenant, "{name}");
            let came_to = if is_webhook_first && name == "placed" { "default" } else { &tenant };
            assert_eq!(gateway.tenant_of(&created), came_to, "{name}");
            assert_eq!(
                alice.get(&gateway.url(&format!("/v1/session?tenant={tenant}"))).reply.json()["tenant"],
                *tenant
            );
        }
    }
    let app = world.add_app("ci", json!({}));
    let id = world.install(app, "acme");
    world.claim(&mut alice, id, "").says(409, "already_bound");
    world.announce(id, "created");
    world.claim(&mut alice, id, "").says(409, "already_bound");
    assert_eq!(gateway.tenant_of(&world.push(app, id)), "named");
}

#[test]
#[ignore = "needs Node"]
fn a_claim_takes_no_tenant_and_no_installation_that_somebody_chose() {
    let world = World::running("tenants.pinned.installations = 5001");
    let (gateway, app, mut alice) = (&world.gateway, world.add_app("ci", json!({})), Browser::of("alice"));
    let [pinned, with_target, with_binding, with_member, claimed] = [(); 5].map(|()| world.install(app, "acme"));
    [with_target, with_binding, with_member].into_iter().for_each(|id| drop(world.announce(id, "created")));
    gateway.put(&format!("/v1/tenants/inst-{with_target}/targets/queue"), json!({"kind": "pull"}));
    gateway.put(&format!("/v1/tenants/inst-{with_binding}"), json!({"installations": [77]}));
    gateway.admit("github", "103", "viewer", Some(&format!("inst-{with_member}")));
    // The same person at GitHub, but here a member of their own.
    let mut staff = world.sign_in("oidc/staff", "alice");
    for _ in 0..2 {
        world.claim(&mut staff, claimed, "").says(200, &format!("<strong>inst-{claimed}</strong>"));
    }
    assert_has(&staff.session(gateway).json(), json!({"name": "Name of alice", "role": "owner"}));
    for id in [pinned, with_target, with_binding, with_member, claimed] {
        world.claim(&mut alice, id, "").says(409, "already_bound");
    }
    alice.session(gateway).expect(403);

    gateway.wait_for_checks();
    gateway.api("DELETE", &format!("/v1/installations/{claimed}"), NO_BODY).expect(204);
    world.announce(claimed, "new_permissions_accepted");
    gateway.wait_for_checks();
    assert_eq!(gateway.tenant_of(&world.push(app, claimed)), Value::Null);
    world.claim(&mut alice, claimed, "").says(200, &format!("<strong>inst-{claimed}-"));
    alice.get(&gateway.url(&format!("/v1/tenants/inst-{claimed}"))).says(404, "");
}

#[test]
#[ignore = "needs Node"]
fn the_role_is_checked_again_at_the_bind() {
    let world = World::running("");
    let id = world.install(world.add_app("ci", json!({})), "alice");
    let [member, _] = ["101", "102"].map(|id| world.gateway.admit("github", id, "owner", Some("default")));
    let mut alice = Browser::of("alice");
    let page = world.install_page(&mut alice, id).says(200, "value=\"default\"");
    world.gateway.api("PUT", &member, json!({"role": "admin"})).expect(200);
    alice.submit(&page, BIND, &[("installation_id", &id.to_string()), ("tenant", "default")]).says(401, "");
    assert_eq!(world.gateway.bindings(), json!([]));
}
