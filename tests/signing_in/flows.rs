//! The state of a round trip to a provider, in each of the flows.

use super::*;

const FLOW: &str = "hookledger_flow";
const SESSION: &str = "hookledger_session";
const FLOWS: [&str; 4] = ["github", "oidc/staff", "connection", "manifest"];

fn with_every_flow(gateway: Gateway) -> World {
    let mut world = World::around(gateway, "");
    world.gateway.start();
    world.add_app("ci", json!({}));
    world.gateway.put(APP, world.oauth_target(&Handler::accepting(), true));
    world
}

/// An operator's browser that is on its way back from the provider, and where to.
#[track_caller]
fn begin(world: &World, flow: &str, user: &str) -> (Browser, String) {
    let mut browser = Browser::with_token(&world.gateway, ADMIN_TOKEN);
    browser.cookies.extend(Browser::of(user).cookies);
    let callback = match flow {
        "manifest" => world.manifest_callback(&mut browser),
        "connection" => {
            let page = browser.get(&world.gateway.url("/auth/connect/default/app"));
            let begun = browser.submit(&page, "", &[]);
            browser.callback(begun)
        }
        provider => {
            let begun = browser.get(&world.gateway.url(&format!("/auth/{provider}/sign-in")));
            browser.callback(begun)
        }
    };
    (browser, callback)
}

fn with_parameter(url: &str, name: &str, value: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    let others: Vec<_> = url.query_pairs().into_owned().filter(|(own, _)| own != name).collect();
    url.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
    url.into()
}

fn parameter(url: &str, name: &str) -> String {
    url::Url::parse(url).unwrap().query_pairs().find(|(own, _)| own == name).unwrap().1.into()
}

#[test]
#[ignore = "needs Node"]
fn a_state_that_is_tampered_with_reused_or_another_sessions_is_refused() {
    let mut world = with_every_flow(Gateway::new(""));
    let mut spent = Vec::new();
    for flow in FLOWS {
        let ((browser, callback), (other, others)) = (begin(&world, flow, "alice"), begin(&world, flow, "bob"));
        let state = parameter(&callback, "state");
        assert_eq!(state.len(), 43, "256 bits");
        for wrong in ["", &state[1..], &state.to_lowercase(), &parameter(&others, "state")] {
            browser.clone().get(&with_parameter(&callback, "state", wrong)).says(400, "bad_state");
        }
        other.clone().get(&callback).says(400, "did not begin");
        let mut thief = other.clone();
        thief.cookies.insert(FLOW.into(), browser.cookies[FLOW].clone());
        thief.get(&callback).says(400, "another session");
        thief.cookies.insert(SESSION.into(), browser.cookies[SESSION].clone());
        thief.cookies.get_mut(FLOW).unwrap().insert_str(0, "AAAA");
        thief.get(&callback).says(400, "bad_state");
        assert_eq!(world.gateway.events("StateUsed").len(), spent.len());

        assert!(browser.clone().get(&callback).reply.status < 400, "{flow}");
        browser.clone().get(&callback).says(400, "bad_state");
        spent.push((browser, callback));
    }
    world.gateway.start();
    for (mut browser, callback) in spent {
        browser.get(&callback).says(400, "bad_state");
    }
    assert_eq!(world.gateway.events("StateUsed").len(), FLOWS.len());
}

#[test]
#[ignore = "needs Node and a database"]
fn a_state_is_good_once_over_two_nodes_even_with_a_fresh_code() {
    let world = with_every_flow(Gateway::on(&SHARED_DATABASE.new_log(), ""));
    let (nodes, mut browser) = ([&world.gateway, &second_node(&world.gateway)], Browser::of("alice"));
    let authorize = browser.get(&nodes[0].url("/auth/github/sign-in")).reply.header("location").unwrap().to_owned();
    let callbacks = [(); 6].map(|()| browser.get(&authorize).reply.header("location").unwrap().to_owned());
    let host = nodes[0].admin.to_string();
    let come_back = |index: usize| {
        // As behind a load balancer, the second node is asked for the first one's host.
        let (mut connection, path) =
            (Connection::open(nodes[index % 2].admin).unwrap(), callbacks[index].split_once(&host).unwrap().1);
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nCookie: {FLOW}={}\r\n\r\n", browser.cookies[FLOW]);
        connection.write(request.as_bytes()).unwrap();
        connection.read_reply().unwrap()
    };
    let (good, refused): (Vec<_>, Vec<_>) = at_once(6, come_back).into_iter().partition(|reply| reply.status == 303);
    assert_eq!(good.len(), 1);
    assert!(refused.iter().all(|reply| reply.text().contains("bad_state")));
}

#[test]
#[ignore = "needs Node"]
fn a_providers_error_another_providers_answer_and_a_stolen_code_fail_closed() {
    let world = with_every_flow(Gateway::new(""));
    for flow in &FLOWS[..3] {
        let (mut browser, callback) = begin(&world, flow, "nobody");
        browser.get(&callback).says(400, "access_denied");
        browser.get(&callback).says(400, "used already");
        // PKCE is what stops this one.
        let ((mut browser, callback), (_, victims)) = (begin(&world, flow, "bob"), begin(&world, flow, "alice"));
        browser.get(&with_parameter(&callback, "code", &parameter(&victims, "code"))).says(400, "provider_failed");
    }
    let (mut browser, callback) = begin(&world, "oidc/staff", "alice");
    browser.get(&callback.replace("/oidc/staff/", "/oidc/other/")).says(400, "another provider");
    browser.get(&callback.replace("/oidc/staff/", "/github/")).says(400, "bad_state");
    browser.get(&with_parameter(&callback, "iss", &world.github.url)).says(502, "another issuer");
    assert_eq!(browser.session(&world.gateway).json()["by"], "token:admin");

    let (mut browser, callback) = begin(&world, "connection", "alice");
    world.gateway.put(APP, world.oauth_target(&Handler::accepting(), true));
    browser.get(&callback).says(400, "another provider");
    assert!(world.gateway.events("StateUsed").is_empty());
}

#[test]
#[ignore = "needs Node and libfaketime"]
fn states_links_and_sessions_expire() {
    let mut world = with_every_flow(Gateway::new(""));
    let (link, mut session) = (world.gateway.setup_link(), Browser::with_token(&world.gateway, ADMIN_TOKEN));
    let [short @ .., manifest] = FLOWS.map(|flow| begin(&world, flow, "alice"));
    let [timely, late] = [begin(&world, "github", "alice"), begin(&world, "manifest", "alice")];
    let mut go_forward = |minutes: u32| {
        world.gateway.set_clock(&format!("+{minutes}m"));
        world.gateway.start();
    };
    let come_back = |(mut browser, callback): (Browser, String)| browser.get(&callback);

    go_forward(7);
    come_back(timely).says(303, "");
    go_forward(10);
    short.into_iter().for_each(|flow| drop(come_back(flow).says(400, "took too long")));
    go_forward(55);
    come_back(manifest).says(303, "");
    Browser::default().get(&link).says(200, "Begin setup");
    go_forward(60);
    come_back(late).says(400, "took too long");
    Browser::default().get(&link).says(410, "link_used");
    go_forward(12 * 60);
    session.session(&world.gateway).expect(401);
}
