//! The console in Chromium. Run `npm install` in this folder first.

use std::process::Command;

use crate::forwarding::setup::answer;
use crate::support::{ADMIN_TOKEN, Gateway, Handler, Reaction, SECRET, Seen};

fn run(script: &str, gateway: &Gateway) {
    let mut node = Command::new("node");
    node.arg(script).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console"));
    node.env("ADMIN", format!("http://{}", gateway.admin)).env("INGRESS", format!("http://{}", gateway.ingress));
    let output = node.env("TOKEN", ADMIN_TOKEN).env("SECRET", SECRET).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
#[ignore = "needs Node and Chromium"]
fn an_operator_goes_from_an_empty_ledger_to_a_replay() {
    run("operator.js", &Gateway::running(""));
}

#[test]
#[ignore = "needs Node and Chromium"]
fn each_role_sees_its_pages_with_a_senders_markup_as_text() {
    run("roles.js", &Gateway::running(""));
}

#[test]
#[ignore = "needs Node, Chromium and curl"]
fn payloads_are_shown_and_copied_exactly() {
    run("payloads.js", &Gateway::running(""));
}

/// Stands in for GitHub: it signs everyone in as one user, and fails an App's requests.
fn github(request: &Seen) -> Reaction {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let given = |wanted| form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted).unwrap().1;
    let json = |body| answer(200, "Content-Type: application/json\r\n", body);
    match path {
        "/login/oauth/authorize" => {
            answer(302, &format!("Location: {}?code=c&state={}\r\n", given("redirect_uri"), given("state")), "")
        }
        "/login/oauth/access_token" => json(r#"{"access_token":"t","token_type":"bearer"}"#),
        "/api/v3/user" => json(r#"{"id":7,"login":"<b id=planted>"}"#),
        _ => Reaction::Status(500),
    }
}

#[test]
#[ignore = "needs Node and Chromium"]
fn a_person_acts_in_the_role_of_the_tenant_that_they_pick() {
    let github = Handler::start(github);
    let config =
        format!("github = {{ url = 'http://{}', client_id = 'id', client_secret.env = 'SECRET' }}", github.address);
    run("people.js", &Gateway::running(&config));
}
