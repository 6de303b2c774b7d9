//! A restore with a later export brings back no access that had ended.

use super::*;
use crate::cli::process::run;

#[test]
#[ignore = "needs Node"]
fn members_installations_and_connections_stay_as_they_were_left() {
    let (mut world, handler) = (World::around(Gateway::embedded(""), ""), Handler::accepting());
    world.gateway.start();
    let (gateway, app) = (&world.gateway, world.add_app("ci", json!({"tenant": "default"})));
    let [removed, demoted] =
        [("102", "owner"), ("103", "admin")].map(|(id, role)| gateway.admit("github", id, role, Some("default")));
    let [moved, unbound, kept, later] = [(); 4].map(|()| world.install(app, "acme"));
    [moved, unbound, kept].into_iter().for_each(|id| drop(world.announce(id, "created")));
    gateway.put(APP, world.oauth_target(&handler, true));
    world.connect_account("alice").says(200, "Account connected");
    let path = |target: &str| CONNECTION.replace("/app/", &format!("/{target}/"));
    let clients = ["revoked", "disconnected", "active"];
    for target in clients {
        gateway.put(&APP.replace("app", target), world.oauth_target(&handler, false));
    }
    ["revoked", "active"].into_iter().for_each(|target| drop(gateway.act(&path(target), "refresh", NO_BODY)));
    gateway.wait_for_checks();
    run(gateway, &["backup", "copy"], 0);

    gateway.admit("github", "104", "owner", Some("default"));
    gateway.api("DELETE", &removed, NO_BODY).expect(204);
    gateway.api("PUT", &demoted, json!({"role": "viewer"})).expect(200);
    let mut alice = Browser::of("alice");
    [moved, later].into_iter().for_each(|id| drop(world.claim(&mut alice, id, "").says(200, "connected")));
    gateway.api("DELETE", &format!("/v1/installations/{unbound}"), NO_BODY).expect(204);
    gateway.act(&path("revoked"), "revoke", NO_BODY);
    for target in ["app", "disconnected", "active"] {
        gateway.api("DELETE", &path(target), NO_BODY).expect(200);
    }
    gateway.act(&path("active"), "refresh", NO_BODY);
    world.connect_account("carol").says(200, "Account connected");
    let bindings = gateway.bindings();

    world.gateway.stop();
    let export = run(&world.gateway, &["export", "--data", "hookledger-data", "--checkpoint", "signed"], 0).out();
    std::fs::write(world.gateway.path("later.jsonl"), export).unwrap();
    std::fs::remove_dir_all(world.gateway.path("hookledger-data")).unwrap();
    run(&world.gateway, &["restore", "copy", "--export", "later.jsonl", "--checkpoint", "signed"], 0);
    world.gateway.start();

    let gateway = &world.gateway;
    world.sign_in("github", "bob").session(gateway).expect(403);
    assert_eq!(world.sign_in("github", "carol").session(gateway).json()["role"], "viewer");
    alice.session(gateway).expect(401);
    assert_eq!(gateway.bindings(), bindings);
    assert_eq!(gateway.tenant_of(&world.push(app, moved)), "inst-5001");
    assert_eq!(gateway.get(CONNECTION)["state"], "reauthorization_required");
    assert_eq!(clients.map(|target| gateway.get(&path(target))["state"].take()), clients);
}

#[test]
fn a_rotation_ends_the_key_that_sessions_were_made_with() {
    let mut gateway = Gateway::running(&without_github(""));
    for _ in 0..2 {
        let mut browser = Browser::with_token(&gateway, ADMIN_TOKEN);
        gateway.start();
        browser.session(&gateway).expect(200);
        run(&gateway, &["keys", "rotate"], 0);
        browser.session(&gateway).expect(401);
    }
}
