//! `deliveries`, `show`, `tail` and `status`, and what every client command shares.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::process::{Process, issue_token, pin_admin_address, run};
use crate::support::{Connection, Gateway, Handler, Reaction, SECRET, github_headers, wait_for};

#[track_caller]
fn listed(gateway: &Gateway, filters: &[&str]) -> Vec<String> {
    let items = run(gateway, &[&["deliveries", "--json"], filters].concat(), 0).json();
    items.as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn commands_work_in_the_gateways_folder_with_no_settings() {
    let mut gateway = Gateway::new("");
    gateway.env.remove("HOOKLEDGER_ADMIN_TOKEN");
    gateway.start();
    run(&gateway, &["status", "--keys", "elsewhere"], 1).says("there is no admin token");
    pin_admin_address(&mut gateway);
    Process::start(gateway.command(&["status"]).env_remove("HOOKLEDGER_URL")).ends_with(0).prints("is ready");
}

#[test]
fn errors_name_the_cause_and_the_fix() {
    let mut gateway = Gateway::running("");
    let mut wrong_token = gateway.command(&["deliveries"]);
    Process::start(wrong_token.env("HOOKLEDGER_ADMIN_TOKEN", "x")).ends_with(1).says("token in HOOKLEDGER_ADMIN_TOKEN");
    run(&gateway, &["status", "--url", &gateway.ingress.to_string()], 1).says("is the address for webhooks");
    run(&gateway, &["tail", "--type", "Nothing"], 1).says("no event is called Nothing");
    let cut_short = Handler::start(|_| Reaction::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc".into()));
    let id = gateway.deliver("github", "push", "{}");
    assert_eq!(run(&gateway, &["show", &id, "--payload", "--url", &cut_short.url()], 1).says("cut off").out(), "");
    gateway.kill();
    for arguments in [&["deliveries"][..], &["status"], &["tail"], &["show", &id], &["listen", "localhost:1"]] {
        run(&gateway, arguments, 1).says("Is `hookledger serve` running");
    }
}

#[test]
fn each_filter_narrows_the_list() {
    let gateway = Gateway::running("");
    let first = gateway.deliver("github", "push", r#"{"note":"a&b=c #1+é"}"#);
    let position = gateway.settled(&first)["position"].to_string();
    let second = gateway.deliver("github", "issues", r#"{"note":"a"}"#);
    let external_id = gateway.settled(&second)["external_id"].as_str().unwrap().to_owned();
    let (first, second) = (first.as_str(), second.as_str());
    let cases: [(&str, &str, &[&str]); 15] = [
        ("--contains", "a&b=c #1+é", &[first]),
        ("--event", "issues", &[second]),
        ("--external-id", &external_id, &[second]),
        ("--as-of", &position, &[first]),
        ("--limit", "1", &[second]),
        ("--since", "1h", &[second, first]),
        ("--until", "1h", &[]),
        ("--since", "2999-01-01T00:00:00+02:00", &[]),
        ("--status", "Processed", &[second, first]),
        ("--status", "failed", &[]),
        ("--trust-mode", "open", &[]),
        ("--provider", "stripe", &[]),
        ("--source", "gitea", &[]),
        ("--tenant", "other", &[]),
        ("--tenant", "default", &[second, first]),
    ];
    for (option, value, expected) in cases {
        assert_eq!(listed(&gateway, &[option, value]), expected, "{option} {value}");
    }
}

#[test]
fn pages_are_followed() {
    let gateway = Gateway::running("");
    std::thread::scope(|scope| {
        for sender in 0..17 {
            let mut connection = Connection::open(gateway.ingress).unwrap();
            scope.spawn(move || {
                for number in 0..59 {
                    let headers = github_headers(SECRET, "push", &format!("{sender}-{number}"), b"{}");
                    connection.request("POST", "/webhook/github", &headers, b"{}").unwrap().expect(202);
                }
            });
        }
    });
    let all = listed(&gateway, &["--all"]);
    assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), 1003);
    assert_eq!(listed(&gateway, &["--limit", "1001"]), all[..1001]);
    assert_eq!(run(&gateway, &["deliveries"], 0).says("the newest 50").out().lines().count(), 51);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let gateway = Gateway::running("");
    let id = gateway.deliver("github", "push", "{}");
    for arguments in
        [&["deliveries"][..], &["show", &id], &["status"], &["providers"], &["check"], &["tail", "--after=0"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = gateway.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(ended.status.success() && !String::from_utf8_lossy(&ended.stderr).contains("hookledger:"), "{ended:?}");
    }
}

#[test]
fn a_senders_text_cannot_steer_the_terminal() {
    let gateway = Gateway::running("[sources.open]\nprovider = 'open'\nid_pointer = '/id'");
    let id =
        gateway.post("/webhook/open", &[], json!({"id": "a\u{1b}[2J\u{9b}\u{202e}\r\nz"}).to_string().as_bytes()).id();
    let printed = run(&gateway, &["show", &id], 0).prints(r"a\u{1b}[2J\u{9b}\u{202e}\r\nz").out();
    assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']));
}

#[test]
fn show_gives_the_detail_the_targets_the_history_and_the_exact_bytes() {
    let handler = Handler::start(|_| Reaction::Status(400));
    let target = format!("[targets.app]\nurl = \"{}\"\nallow_private = true\n", handler.url());
    let gateway = Gateway::running(&(target + "[routes.all]\ntargets = \"app\""));
    let body = b"{\"id\": 12345678901234567890123}\r\n\xff\x1b";
    let id = gateway.post("/webhook/github", &github_headers(SECRET, "push", "one", body), body).id();
    let detail = gateway.settled(&id);

    let mut shown = run(&gateway, &["show", &id, "--json"], 0).json();
    let history = shown.as_object_mut().unwrap().remove("history").unwrap();
    assert_eq!((shown, history), (detail, gateway.items(&format!("/v1/deliveries/{id}/events")).into()));
    run(&gateway, &["show", &id], 0).prints("app     all    failed").prints("status=400").prints("«redacted»");
    assert_eq!(run(&gateway, &["show", &id, "--payload"], 0).bytes(), body);
    run(&gateway, &["show", &id, "--payload", "--variant", "1"], 1).says("variant");
}

#[test]
fn big_integers_keep_their_digits() {
    let gateway = Gateway::running("[tenants.acme]\ninstallations = [9007199254740993]");
    for format in [&[][..], &["--json"]] {
        let arguments = [&["tail", "--after", "0", "--type", "TenantSaved"], format].concat();
        Process::start(&mut gateway.command(&arguments)).prints("[9007199254740993]");
    }
}

#[test]
fn tail_begins_now_and_misses_nothing_across_a_crash() {
    let mut gateway = Gateway::running("");
    pin_admin_address(&mut gateway);
    gateway.deliver("github", "push", "{}");
    let tail = Process::start(&mut gateway.command(&["tail", "--json", "--type", "DeliveryReceived"]));
    tail.says("Following the log");
    tail.prints(&gateway.deliver("github", "push", "{}"));
    gateway.kill();
    tail.says("Cut off");
    gateway.start();
    tail.prints(&gateway.deliver("github", "push", "{}")).says("is back");
    let events: Vec<Value> = tail.out().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events, gateway.events("DeliveryReceived")[1..]);
}

#[test]
fn status_shows_each_role_what_it_may_see() {
    let gateway = Gateway::running("[tenants.acme]\n[targets.held]\nkind = \"pull\"\nenabled = false");
    gateway.settled(&gateway.deliver("github", "push", "{}"));
    let report = run(&gateway, &["status", "--json"], 0).json();
    assert_eq!(report["stats"]["deliveries"]["processed"], 1);
    assert_eq!(report["unhealthy_targets"][0]["target"], "held");
    run(&gateway, &["status"], 0).prints("journal").prints("default  held    disabled");

    let [_, token] = issue_token(&gateway, "viewer", "acme");
    let gateway = gateway.with_env("HOOKLEDGER_ADMIN_TOKEN", &token);
    let report = run(&gateway, &["status", "--json"], 0).json();
    let seen = json!([report["stats"]["deliveries"]["total"], report["actors"], report["unhealthy_targets"]]);
    assert_eq!(seen, json!([0, null, []]));
}

#[test]
fn targets_are_looked_at_for_up_to_100_tenants() {
    let gateway = Gateway::running(&(1..100).map(|number| format!("[tenants.t{number}]\n")).collect::<String>());
    run(&gateway, &["status"], 0).prints("No target is unhealthy");
    gateway.put("/v1/tenants/t100", json!({}));
    run(&gateway, &["status"], 0).prints("give --tenant");
    run(&gateway, &["status", "--tenant", "t100"], 0).prints("No target is unhealthy");
}

#[test]
fn status_fails_while_the_gateway_is_stopping() {
    let mut gateway = Gateway::new("").with_env("HOOKLEDGER_DRAIN_DELAY", "1h");
    gateway.start();
    gateway.signal(Signal::TERM);
    wait_for("/readyz to fail", || gateway.api("GET", "/readyz", Value::Null).status == 503);
    assert_eq!(run(&gateway, &["status", "--json"], 1).says("is not ready").json()["ready"], false);
}

#[test]
fn status_fails_when_an_actor_is_down() {
    let gateway = Gateway::running("[targets.laptop]\nkind = \"pull\"\n[routes.all]\ntargets = \"laptop\"");
    wait_for("the actor to be past its budget", || {
        gateway.deliver("github", "push", "{}");
        gateway.api("POST", "/v1/actors/tenant.default/restart", Value::Null);
        gateway.items("/v1/actors").iter().any(|actor| actor["state"] == "down")
    });
    run(&gateway, &["status"], 1).says("tenant.default").prints("down");
}
