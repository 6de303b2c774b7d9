//! The whole path, in a real browser.

use super::world::SCRIPTS;
use super::*;

#[test]
#[ignore = "needs Node and Chromium"]
fn a_new_install_gets_a_working_app_and_its_people_without_an_id_or_a_secret_being_copied() {
    let mut world = World::around(Gateway::new("").with_env("HOOKLEDGER_LOG", "trace"), "");
    world.gateway.write_config(&world.config(&format!("public_url = 'http://{}'", world.gateway.ingress)));
    world.gateway.start();
    let (gateway, handler) = (&world.gateway, Handler::accepting());
    gateway.connect("default", "app", world.oauth_target(&handler, true));
    let waiting = gateway.push();

    let mut journey = std::process::Command::new("node");
    let output =
        journey.arg(format!("{SCRIPTS}/journey.js")).args([&gateway.setup_link(), &world.github.url]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    gateway.wait_for_checks();
    assert_eq!(gateway.bindings(), json!([[5001, "inst-5001", "claim"], [5002, "inst-5001", "claim"]]));
    assert_eq!(column(&gateway.items("/v1/tenants"), "/id"), json!(["default", "inst-5001"]));
    assert_eq!(gateway.tenant_of(&world.push(9001, 5002)), "inst-5001");
    let delivered = gateway.items("/v1/deliveries?tenant=inst-5001");
    assert_eq!(column(&delivered, "/event_type"), json!(["push", "installation", "installation"]));
    assert_eq!(gateway.settled(&waiting)["status"], "processed");
    assert_eq!(gateway.items("/v1/members").len(), 4);

    world.gateway.stop();
    world.gateway.start();
    world.assert_private(&["alice", "carol"]);
}
