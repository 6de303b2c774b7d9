//! The part of a fixture's history that needs GitHub and an OpenID provider.

use super::*;

/// Takes a stopped gateway, and gives it back stopped. What it leaves has no call to reach either provider again.
pub fn sign_in_and_connect(gateway: Gateway, config: &str) -> Gateway {
    let env = gateway.env.clone();
    let mut world = World::around(gateway, config);
    world.gateway.start();
    let gateway = &world.gateway;

    gateway.admit("github", "1001", "owner", Some("acme"));
    gateway.api("DELETE", &gateway.admit("staff", "bob", "viewer", Some("acme")), NO_BODY).expect(204);
    let invite = || gateway.api("POST", "/v1/invitations", json!({"role": "auditor"})).expect(201).json();
    gateway.api("DELETE", &format!("/v1/invitations/{}", invite()["id"].as_str().unwrap()), NO_BODY).expect(204);
    let link = gateway.api("POST", "/v1/setup-links", NO_BODY).expect(201).json();
    let (mut browser, status) = sessions::open_setup(gateway, link["url"].as_str().unwrap());
    assert_eq!(status, 303);
    let page = browser.get(&gateway.url("/auth/setup"));
    browser.submit(&page, "/auth/sign-out", &[]).says(303, "");

    gateway.put(APP, world.oauth_target(&Handler::accepting(), true));
    world.connect_account("alice").says(200, "Account connected");

    let app = world.add_app("ci", json!({}));
    let [kept, removed] = ["acme", "globex"].map(|account| world.install(app, account));
    [kept, removed].into_iter().for_each(|id| drop(world.announce(id, "created")));
    world.github.ask("uninstall", removed.into());
    world.announce(removed, "deleted");
    gateway.first_event("InstallationUnbound");
    world.github.ask("push", json!({"app": app, "status": 502}));
    let recovery = format!("/v1/apps/{app}/recovery");
    gateway.api("POST", &recovery, NO_BODY).expect(202);
    gateway.once(&recovery, "/recovered", 1);
    gateway.wait_for_checks();
    gateway.put("/v1/sources/ci", merged(gateway.get("/v1/sources/ci"), json!({"enabled": false})));

    world.gateway.stop();
    world.gateway.env = env;
    world.gateway.write_config(&without_github(config));
    world.gateway
}
