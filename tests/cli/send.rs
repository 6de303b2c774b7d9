use std::fs::{self, File};

use serde_json::Value;

use super::process::{Process, run};
use crate::support::{Gateway, Handler, Reaction, SECRET, hmac_hex};

fn running(config: &str) -> Gateway {
    let gateway = Gateway::running(config);
    let everywhere = format!("0.0.0.0:{}", gateway.ingress.port());
    gateway.with_env("HOOKLEDGER_INGRESS", &everywhere)
}

#[track_caller]
fn sent(gateway: &Gateway, arguments: &[&str]) -> Value {
    let answer = run(gateway, &[&["send", "--json"], arguments].concat(), 0).json();
    gateway.settled(answer["id"].as_str().unwrap())
}

#[test]
fn with_no_options_it_sends_a_github_sample() {
    let gateway = running("");
    fs::remove_file(gateway.path("hookledger.toml")).unwrap();
    let delivery = sent(&gateway, &[]);
    assert_eq!([&delivery["source"], &delivery["event_type"], &delivery["trust_mode"]], ["github", "push", "signed"]);
    run(&gateway, &["send", "--id", "one"], 0).prints("202 Accepted  delivery ");
    run(&gateway, &["send", "--id", "one"], 0).prints("200 OK  a duplicate of ");
}

#[test]
fn it_finds_the_provider_and_secret_of_every_declared_source() {
    let declare = |name: &str| {
        let secret = if name == "open" { "" } else { "secret = { file = \"secret.txt\" }" };
        format!("[sources.my-{name}]\nprovider = \"{name}\"\n{secret}\n")
    };
    let names = || ["github", "gitea", "stripe", "slack", "custom", "token", "open"].into_iter();
    let other = "[sources.other]\nprovider = \"token\"\nsecret = { env = \"SECRET\" }\nid_header = \"X-Id\"\n";
    let mut gateway = Gateway::new(&(names().map(declare).collect::<String>() + other));
    fs::write(gateway.path("secret.txt"), "\u{feff}from a file\r\n").unwrap();
    gateway.start();
    gateway.env.insert("HOOKLEDGER_INGRESS".into(), gateway.ingress.to_string());
    assert_eq!(sent(&gateway, &["other", "--id", "7"])["external_id"], "7");

    gateway.env.retain(|name, _| name.starts_with("HOOKLEDGER_"));
    for name in names() {
        let delivery = sent(&gateway, &[&format!("my-{name}"), "--id", "evt_1"]);
        assert_eq!([&delivery["provider"], &delivery["external_id"]], [name, "evt_1"]);
    }
    assert_eq!(sent(&gateway, &[&format!("http://{}/webhook/my-gitea/", gateway.ingress)])["provider"], "gitea");
    assert_eq!(sent(&gateway, &["--provider", "Stripe", "--event", "a.b"])["event_type"], "a.b");
    run(&gateway, &["send"], 2).says("name a source: my-custom");
    run(&gateway, &["send", "other"], 1).says("SECRET is not set");
    run(&gateway, &["send", "nowhere"], 1).says("give --provider");
}

#[test]
fn a_file_or_standard_input_goes_byte_for_byte() {
    let (gateway, body) = (running(""), b"\xef\xbb\xbf{\"n\": 12345678901234567890123}\r\n\xff");
    fs::write(gateway.path("body"), body).unwrap();
    assert_eq!(gateway.payload(sent(&gateway, &["--file", "body"])["id"].as_str().unwrap()), body);

    let handler = Handler::accepting();
    let mut command = gateway.command(&["send", &handler.url(), "--file", "-", "--event", "ping"]);
    Process::start(command.stdin(File::open(gateway.path("body")).unwrap())).ends_with(0);
    let seen = &handler.seen()[0];
    assert_eq!((&seen.body[..], seen.header("x-github-event")), (&body[..], Some("ping")));
    assert_eq!(seen.header("x-hub-signature-256").unwrap(), format!("sha256={}", hmac_hex(SECRET, &[body])));
}

#[test]
fn a_refusal_is_printed_and_exits_with_1() {
    let mut gateway = running("");
    Process::start(gateway.command(&["send"]).env("HOOKLEDGER_SECRET", "other")).ends_with(1).prints("wrong_signature");
    let cut_short = Handler::start(|_| Reaction::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc".into()));
    run(&gateway, &["send", &cut_short.url()], 1).says("broke off");
    gateway.kill();
    run(&gateway, &["send"], 1).says("Is `hookledger serve` running");
}
