//! The ways in which an App gets here.

use super::*;

fn declared(name: &str, made: &Value) -> String {
    let app = format!("app = {{ id = {}, private_key.file = 'app.pem' }}", made["id"]);
    format!("sources.{name} = {{ provider = 'github', shared = true, secret.env = 'APP_SECRET', {app} }}")
}

#[test]
#[ignore = "needs Node"]
fn apps_from_the_file_the_variables_the_api_and_a_manifest_share_one_path() {
    let mut world = World::around(Gateway::new(""), "");
    let [in_file, in_variables] = [(); 2].map(|()| world.make_app());
    let text = |made: &Value, name: &str| made[name].as_str().unwrap().to_owned();
    std::fs::write(world.gateway.path("app.pem"), format!("\u{feff}{}", text(&in_file, "pem").replace('\n', "\r\n")))
        .unwrap();
    let variables = [
        ("APP_SECRET", text(&in_file, "webhook_secret")),
        ("GITHUB_APP_ID", in_variables["id"].to_string()),
        ("GITHUB_PRIVATE_KEY", text(&in_variables, "pem").replace('\n', "\\n")),
        ("GITHUB_WEBHOOK_SECRET", text(&in_variables, "webhook_secret")),
        ("GITHUB_CLIENT_ID", text(&in_variables, "client_id")),
        ("GITHUB_CLIENT_SECRET", text(&in_variables, "client_secret")),
    ];
    world.gateway.env.extend(variables.map(|(name, value)| (name.into(), value)));
    world.gateway.write_config(&world.config(&declared("ci", &in_file)));
    world.gateway.start();
    world.add_app("deploy", json!({}));
    // GitHub may give no secret, and then gets one of ours.
    world.github.ask("set", json!({"webhookSecret": false}));
    let mut operator = Browser::with_token(&world.gateway, ADMIN_TOKEN);
    let callback = world.manifest_callback(&mut operator);
    operator.open(&callback).says(200, "9004");

    world.gateway.start();
    let gateway = &world.gateway;
    for (app, source, tenant) in [
        (9001, "ci", "inst-5001"),
        (9002, "github", "default"),
        (9003, "deploy", "inst-5003"),
        (9004, "app-9004", "chosen"),
    ] {
        // Only GitHub's answer to the App's own token can bind this one.
        let id = world.install(app, "acme");
        world.announce(id, "unsuspend");
        gateway.wait_for_checks();
        assert_has(
            &gateway.delivery(world.push(app, id)["id"].as_str().unwrap()),
            json!({"source": source, "tenant": tenant}),
        );
    }
    world.sign_in("github", "alice");
    let mut headers = github_headers(&text(&in_file, "webhook_secret"), "push", &fresh_id(), b"{}");
    headers.push(("X-GitHub-Hook-Installation-Target-Type", "integration".into()));
    let sent_as = |id: &str| {
        gateway.post(
            "/webhook",
            &[&headers[..], &[("X-GitHub-Hook-Installation-Target-ID", id.into())]].concat(),
            b"{}",
        )
    };
    assert_eq!(["9003", "1", "9001"].map(|id| sent_as(id).status), [401, 401, 202]);

    assert!(gateway.reload(&world.config(&declared("renamed", &in_file))));
    assert_has(
        &gateway.delivery(world.push(9001, 5001)["id"].as_str().unwrap()),
        json!({"source": "renamed", "tenant": "inst-5001"}),
    );
    std::fs::remove_file(gateway.path("app.pem")).unwrap();
    world.assert_private(&[]);
}

#[test]
#[ignore = "needs Node"]
fn an_app_is_the_deployments_alone_and_its_secrets_stay_in() {
    let world = World::running("tenants.acme = {}");
    let (gateway, made) = (&world.gateway, world.make_app());
    let (source, owner) = (World::source_of(&made), gateway.token_for("acme", "owner"));
    let private = merged(source.clone(), json!({"shared": false}));
    gateway.api_as(&owner, "PUT", "/v1/sources/acme.app", source.clone()).expect(403);
    gateway.api_as(&owner, "PUT", "/v1/sources/acme.app", private).expect(422);
    let keyless = merged(source.clone(), json!({"app": {"id": 1, "private_key": "not a key"}}));
    assert!(gateway.api("PUT", "/v1/sources/ci", keyless).expect(422).text().contains("RSA"));

    let shown = gateway.put("/v1/sources/ci", merged(source.clone(), json!({"tenant": "acme"})));
    assert_eq!(shown["app"], json!({"id": made["id"], "client_id": made["client_id"]}));
    gateway.api_as(&owner, "GET", "/v1/sources/ci", NO_BODY).expect(404);
    gateway.api("PUT", "/v1/sources/twin", source).expect(409);
    gateway.put("/v1/sources/ci", shown);
    world.sign_in("github", "alice");

    let wrong = merged(made, json!({"client_secret": "wrong", "pem": world.make_app()["pem"]}));
    gateway.put("/v1/sources/ci", World::source_of(&wrong));
    Browser::of("alice").open(&gateway.url("/auth/github/sign-in")).says(400, "incorrect_client_credentials");
    wait_for("the key to be refused", || {
        gateway.api("POST", "/v1/apps/9001/recovery", NO_BODY).expect(202);
        gateway.get("/v1/apps/9001/recovery")["round"]["error"] == "the provider answered 401"
    });
}
