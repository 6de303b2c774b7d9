//! Setup links, sessions, members and invitations.

use std::io::BufRead;

use super::*;
use crate::cli::process::run;

pub fn open_setup(node: &Gateway, link: &str) -> (Browser, u16) {
    let mut browser = Browser::default();
    let page = browser.post(&node.url("/auth/setup"), &[], &[("token", link.split_once("token=").unwrap().1)]);
    (browser, page.reply.status)
}

fn stream(browser: &mut Browser, gateway: &Gateway) -> Connection {
    let (page, connection) = browser.exchange("GET", &gateway.url("/v1/events/stream"), &[], "");
    page.says(200, "");
    connection
}

/// Reads on to the last chunk.
#[track_caller]
fn assert_ends(stream: Connection) {
    const LONGER_THAN_ANY: usize = 200;
    assert!(stream.0.lines().take(LONGER_THAN_ANY).any(|line| line.unwrap() == "0"));
}

#[test]
fn a_setup_link_opens_one_session_and_a_new_one_ends_the_last() {
    let mut gateway = Gateway::running(&without_github(""));
    let first = gateway.setup_link();
    for _ in 0..2 {
        Browser::default().get(&first).says(200, "Begin setup");
    }
    let second = run(&gateway, &["setup"], 0).out().trim().to_owned();
    assert_eq!(open_setup(&gateway, &first).1, 410);
    Browser::default().get(&second.replace("/setup", "/invitation")).says(410, "link_used");
    let (mut browser, status) = open_setup(&gateway, &second);
    assert_eq!([status, open_setup(&gateway, &second).1], [303, 410]);

    gateway.start();
    assert_eq!(browser.session(&gateway).json()["role"], "operator");
    assert_eq!(gateway.log().matches("/auth/setup?token=").count(), 1);
    gateway.assert_nowhere(second.split_once("token=").unwrap().1);

    let invitation = gateway.api("POST", "/v1/invitations", json!({"role": "viewer", "tenant": "default"})).json();
    assert_eq!(open_setup(&gateway, invitation["url"].as_str().unwrap()).1, 410);
}

#[test]
#[ignore = "needs a database"]
fn a_setup_token_works_once_over_two_nodes_and_its_session_on_both() {
    let first = Gateway::on(&SHARED_DATABASE.new_log(), &without_github("")).started();
    let (link, nodes) = (first.setup_link(), [&first, &second_node(&first)]);
    let mut opened = at_once(20, |index| open_setup(nodes[index % 2], &link));
    opened.retain(|(browser, _)| !browser.cookies.is_empty());
    let [(browser, 303)] = &mut opened[..] else { panic!("{} sessions were opened", opened.len()) };
    assert_eq!(first.events("InvitationUsed").len(), 1);
    assert_eq!(nodes.map(|node| browser.session(node).status), [200, 200]);

    let (mut copy, page) = (browser.clone(), browser.get(&first.url("/auth/setup")));
    browser.submit(&page, "/auth/sign-out", &[]).says(303, "");
    assert_eq!(nodes.map(|node| copy.session(node).status), [401, 401]);
}

#[test]
fn a_change_needs_the_sessions_own_token_and_a_form_our_own_origin() {
    let gateway = Gateway::running(&without_github(""));
    let [mut browser, mut other] = [(); 2].map(|()| Browser::with_token(&gateway, ADMIN_TOKEN));
    let (tenant, others) = (gateway.url("/v1/tenants/acme"), other.session(&gateway).json()["csrf"].take());
    let others = others.as_str().unwrap();
    for headers in [&[][..], &[("Hookledger-Csrf", "")], &[("Hookledger-Csrf", others)]] {
        browser.exchange("PUT", &tenant, headers, "{}").0.says(403, "csrf");
    }
    browser.api(&gateway, "PUT", "/v1/tenants/acme", json!({})).expect(201);
    for form in
        ["sign-out", "invitation", "setup/operator", "github/manifest", "github/install/bind", "connect/acme/app"]
    {
        browser.post(&gateway.url(&format!("/auth/{form}")), &[], &[("csrf", others)]).says(403, "csrf");
    }
    for origin in ["https://elsewhere.example", "null", "http://127.0.0.1:1"] {
        Browser::default()
            .post(&gateway.url("/auth/sign-in"), &[("Origin", origin)], &[("token", ADMIN_TOKEN)])
            .says(403, "csrf");
    }
}

#[test]
fn signing_in_sets_a_guarded_cookie_and_leads_only_to_our_own_pages() {
    let gateway = Gateway::running(&without_github("admin_url = 'https://ledger.example.com'"));
    let sign_in =
        |token, next| Browser::default().post(&gateway.url("/auth/sign-in"), &[], &[("token", token), ("next", next)]);
    assert_eq!(sign_in("wrong", "/").says(401, "not known").reply.header("set-cookie"), None);
    let reply = sign_in(ADMIN_TOKEN, "/auth/setup?a=1").reply;
    assert_eq!(reply.header("location"), Some("/auth/setup?a=1"));
    let cookie = reply.header("set-cookie").unwrap();
    assert!(["__Host-", "HttpOnly", "SameSite=Lax", "Secure"].iter().all(|part| cookie.contains(part)), "{cookie}");
    for next in ["https://elsewhere.example", "//elsewhere.example", "/\\elsewhere.example", "/\t/elsewhere.example"] {
        assert_eq!(sign_in(ADMIN_TOKEN, next).reply.header("location"), Some("/"));
    }
    let mut foreign = Browser::with_token(&gateway, ADMIN_TOKEN);
    foreign.session(&Gateway::running(&without_github("admin_url = 'https://ledger.example.com'"))).expect(401);
}

#[test]
fn a_revoked_token_ends_its_sessions_streams_and_invitations() {
    let gateway = Gateway::running(&without_github(""));
    let (id, token) = gateway.issue(json!({"role": "owner", "tenant": "default"}));
    let mut browser = Browser::with_token(&gateway, &token);
    browser.get(&gateway.url("/auth/setup")).says(403, "may not");
    browser.api(&gateway, "POST", "/v1/invitations", json!({"role": "operator"})).expect(403);
    let invitation = browser.api(&gateway, "POST", "/v1/invitations", json!({"role": "owner"})).expect(201).json();
    let open = stream(&mut browser, &gateway);

    gateway.api("DELETE", &format!("/v1/tokens/{id}"), NO_BODY).expect(204);
    assert_ends(open);
    browser.session(&gateway).expect(401);
    browser.get(invitation["url"].as_str().unwrap()).says(410, "link_used");
}

#[test]
fn a_tenant_keeps_its_last_owner_even_when_two_leave_at_once() {
    let gateway = Gateway::running(&without_github(""));
    let owners = ["101", "102"].map(|id| gateway.admit("github", id, "owner", Some("default")));
    let statuses = at_once(2, |index| gateway.api("DELETE", &owners[index], NO_BODY).status);
    assert!(statuses == [204, 409] || statuses == [409, 204], "{statuses:?}");
    let last = usize::from(statuses[1] == 409);
    assert_eq!(gateway.api("PUT", &owners[last], json!({"role": "admin"})).json()["code"], "last_owner");
    let again = json!({"provider": "github", "subject": 101 + last, "role": "viewer", "tenant": "default"});
    assert_eq!(gateway.api("POST", "/v1/members", again).json()["code"], "last_owner");
}

#[test]
#[ignore = "needs Node"]
fn signing_in_grants_nothing_and_a_lost_role_ends_sessions_and_streams() {
    let world = World::running("tenants.acme = {}\ntenants.other = {}");
    let gateway = &world.gateway;
    world.add_app("ci", json!({}));
    // The same id at another provider is another person.
    gateway.admit("github", "101", "operator", None);
    let mut browser = world.sign_in("oidc/staff", "101");
    assert_eq!(browser.session(gateway).expect(403).json()["code"], "no_role");
    assert_has(&world.sign_in("github", "alice").session(gateway).json(), json!({"name": "alice", "role": "operator"}));

    let member = gateway.admit("staff", "101", "admin", Some("acme"));
    gateway.admit("staff", "101", "viewer", Some("default"));
    assert_has(&browser.session(gateway).json(), json!({"name": "Name of 101", "role": "admin", "tenant": "acme"}));
    let pull = |browser: &mut Browser, tenant: &str| {
        browser.api(gateway, "PUT", &format!("/v1/tenants/{tenant}/targets/queue"), json!({"kind": "pull"})).status
    };
    assert_eq!(["acme", "default", "other"].map(|tenant| pull(&mut browser, tenant)), [201, 403, 404]);
    let as_admin = [("Hookledger-Tenant", "acme")];
    browser.exchange("GET", &gateway.url("/v1/tenants/default/targets"), &as_admin, "").0.says(404, "");

    for (method, body) in [("PUT", json!({"role": "viewer"})), ("DELETE", NO_BODY)] {
        let open = stream(&mut browser, gateway);
        assert!(gateway.api(method, &member, body).status < 300);
        assert_ends(open);
        browser.session(gateway).expect(401);
        browser = world.sign_in("oidc/staff", "101");
    }
    assert_eq!(pull(&mut browser, "acme"), 404);
    world.assert_private(&["alice", "Name of 101"]);
}

#[test]
#[ignore = "needs Node"]
fn an_invitation_makes_one_member_and_ends_with_its_makers_role() {
    let world = World::running("");
    let gateway = &world.gateway;
    let [maker, _] = ["alice", "bob"].map(|user| gateway.admit("staff", user, "owner", Some("default")));
    let mut alice = world.sign_in("oidc/staff", "alice");
    let mut invite =
        || alice.api(gateway, "POST", "/v1/invitations", json!({"role": "admin"})).expect(201).json()["url"].take();
    let [raced, orphaned] = [invite(), invite()].map(|url| url.as_str().unwrap().to_owned());

    let guests = ["carol", "dave", "erin"].map(|user| {
        let mut browser = world.sign_in("oidc/staff", user);
        (browser.get(&raced), browser)
    });
    let accept = |index: usize| {
        let (page, browser) = &guests[index];
        browser.clone().submit(page, "/auth/invitation", &[("token", &page.field("token"))]).reply.status
    };
    assert_eq!(at_once(3, accept).iter().filter(|status| **status == 303).count(), 1);
    assert_eq!(gateway.items("/v1/members").len(), 3);

    alice.get(&orphaned).says(200, "Accept as");
    gateway.api("DELETE", &format!("{maker}?erase=true"), NO_BODY).expect(204);
    alice.get(&orphaned).says(410, "link_used");
    assert!(!gateway.get("/v1/members").to_string().contains("alice"));
}
