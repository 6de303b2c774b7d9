//! Targets that take OAuth tokens, from a real provider.

use super::*;
use crate::forwarding::setup::Dial;

fn token(seen: &Seen) -> Value {
    seen.header("authorization").unwrap().strip_prefix("Bearer ").unwrap().into()
}

/// A delivery that is held, untried, for this reason.
#[track_caller]
fn held(gateway: &Gateway, reason: &str) -> String {
    let id = gateway.push();
    gateway.once(APP, "/health/code", reason);
    assert!(gateway.delivery(&id)["status"] == "pending" && gateway.tries(&id).is_empty());
    id
}

/// The token with which it was delivered.
#[track_caller]
fn delivered(gateway: &Gateway, handler: &Handler, id: &str) -> Value {
    assert_eq!(gateway.settled(id)["status"], "processed");
    token(handler.seen().iter().rfind(|seen| seen.header("webhook-id") == Some(id)).unwrap())
}

/// Leaves the target with an account whose access token has run out.
fn connect_briefly(world: &World) {
    world.openid.ask("set", json!({"lifetime": 1}));
    world.connect_account("alice").says(200, "Account connected");
    let expiry = now_seconds() + 2;
    world.openid.ask("set", json!({"lifetime": 3600}));
    wait_for("the token to expire", || now_seconds() >= expiry);
}

#[test]
#[ignore = "needs Node"]
fn only_an_active_connection_releases_a_token_and_deliveries_wait_meanwhile() {
    let (mut world, handler) =
        (World::around(Gateway::new("").with_env("HOOKLEDGER_LOG", "trace"), ""), Handler::accepting());
    world.gateway.start();
    let (gateway, inspect) = (&world.gateway, |token: &Value| world.openid.ask("inspect", token.clone()));
    gateway.connect("default", "app", world.oauth_target(&handler, true));
    let connect_for = |state: &str, user: &str| {
        let waiting = held(gateway, state);
        assert_eq!(gateway.get(CONNECTION)["state"], state);
        world.connect_account(user).says(200, "Account connected");
        let token = delivered(gateway, &handler, &waiting);
        assert_has(&inspect(&token), json!({"account": user, "scope": "openid offline_access hooks:write"}));
        token
    };
    world.openid.ask("set", json!({"withheld": ["hooks:write"]}));
    world.connect_account("alice").says(409, "scopes_lacking");
    world.openid.ask("set", json!({"withheld": []}));
    let first = connect_for("disconnected", "alice");

    gateway.act(CONNECTION, "revoke", NO_BODY);
    assert_eq!(inspect(&first), Value::Null);
    connect_for("revoked", "carol");
    gateway.api("DELETE", CONNECTION, NO_BODY).expect(200);
    connect_for("disconnected", "alice");

    connect_briefly(&world);
    world.openid.ask("withdraw", NO_BODY);
    connect_for("reauthorization_required", "carol");
    assert_eq!(handler.seen().len(), 4);
    world.assert_private(&["alice", "carol"]);
}

#[test]
#[ignore = "needs Node"]
fn an_account_is_refreshed_across_restarts_and_after_a_401() {
    let (mut world, (handler, dial)) = (World::running(""), Dial::handler(200));
    world.gateway.connect("default", "app", world.oauth_target(&handler, true));
    connect_briefly(&world);
    world.gateway.start();
    let refreshed = delivered(&world.gateway, &handler, &world.gateway.push());
    world.gateway.start();
    assert_eq!(delivered(&world.gateway, &handler, &world.gateway.push()), refreshed);

    dial.set(401);
    let refused = world.gateway.push();
    assert_eq!(world.gateway.settled(&refused)["status"], "failed");
    assert_eq!(column(&world.gateway.tries(&refused), "/status"), json!([401, 401]));
    let renewed = token(handler.seen().last().unwrap());
    assert!(renewed != refreshed && world.openid.ask("inspect", renewed)["account"] == "alice");
    assert_eq!(world.openid.report("requests"), json!(["authorization_code", "refresh_token", "refresh_token"]));
}

#[test]
#[ignore = "needs Node"]
fn client_credentials_get_one_token_for_many_deliveries_and_wait_out_a_refusal() {
    let (world, handler) = (World::running(""), Handler::accepting());
    let (gateway, target) = (&world.gateway, world.oauth_target(&handler, false));
    let mut wrong = target.clone();
    wrong["auth"]["oauth"]["client_secret"] = "wrong".into();
    gateway.connect("default", "app", wrong);
    let waiting = held(gateway, "token_unavailable");
    wait_for("the cause to be shown", || gateway.get(CONNECTION)["error"].to_string().contains("invalid_client"));

    gateway.put(APP, target);
    let first = delivered(gateway, &handler, &waiting);
    assert_eq!(world.openid.ask("inspect", first.clone()), json!({"account": null, "scope": "hooks:write"}));
    let asked = world.openid.report("requests");
    assert!(gateway.push_many(20).iter().all(|id| delivered(gateway, &handler, id) == first));
    assert_eq!(world.openid.report("requests"), asked);

    gateway.api("DELETE", CONNECTION, NO_BODY).expect(200);
    let waiting = held(gateway, "disconnected");
    assert_eq!(gateway.act(CONNECTION, "refresh", NO_BODY)["state"], "active");
    assert_ne!(delivered(gateway, &handler, &waiting), first);
}

#[test]
#[ignore = "needs Node"]
fn an_accounts_tokens_follow_no_change_of_host() {
    let (world, handler, elsewhere) =
        (World::running("tenants.other = {}"), Handler::accepting(), Handler::accepting());
    let (gateway, target) = (&world.gateway, world.oauth_target(&handler, true));
    gateway.connect("default", "app", target.clone());
    for (tenant, role, status) in [("default", "viewer", 403), ("other", "owner", 404)] {
        let mut browser = Browser::with_token(gateway, &gateway.token_for(tenant, role));
        browser.get(&gateway.url("/auth/connect/default/app")).says(status, "");
    }
    for pointer in ["/url", "/auth/oauth/token_url", "/auth/oauth/revoke_url"] {
        gateway.put(APP, target.clone());
        world.connect_account("alice").says(200, "Account connected");
        gateway.settle();
        let mut changed = target.clone();
        *changed.pointer_mut(pointer).unwrap() = elsewhere.url().into();
        gateway.put(APP, changed);
        assert_eq!(gateway.act(CONNECTION, "refresh", NO_BODY)["state"], "disconnected", "{pointer}");
        held(gateway, "disconnected");
        gateway.act(CONNECTION, "revoke", NO_BODY);
    }
    assert!(elsewhere.seen().is_empty());
}

#[test]
#[ignore = "needs Node and a database"]
fn fifty_refreshes_at_once_over_two_nodes_make_one_token_request() {
    let (mut world, handler) = (World::around(Gateway::on(&SHARED_DATABASE.new_log(), ""), ""), Handler::accepting());
    world.gateway.start();
    let nodes = [&world.gateway, &second_node(&world.gateway)];
    nodes[1].connect("default", "app", world.oauth_target(&handler, true));
    connect_briefly(&world);
    let mut sent = at_once(50, |index| {
        assert_eq!(nodes[index % 2].act(CONNECTION, "refresh", NO_BODY)["state"], "active");
        nodes[index % 2].push()
    });
    nodes[0].settle();
    assert_eq!(world.openid.report("requests"), json!(["authorization_code", "refresh_token"]));
    let (seen, mut received) = (handler.seen(), ids(&handler.seen()));
    [&mut sent, &mut received].into_iter().for_each(|list| list.sort());
    assert_eq!(received, sent);
    assert!(seen.iter().all(|own| token(own) == token(&seen[0])));
    assert_eq!(world.openid.ask("inspect", token(&seen[0]))["account"], "alice");
}
