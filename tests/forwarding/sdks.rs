//! Handlers written with the official SDKs. Run `npm install` in `sdk/` first.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::setup::{SIGNING_SECRET, column, reserved_port};
use crate::support::{Gateway, SECRET, now_seconds, stripe_headers, wait_for};

const SOURCES: &str = "sources.stripe = { provider = 'stripe', secret.env = 'SECRET' }";
/// Each SDK, the source that feeds it, and how its target signs.
const SDKS: [(&str, &str, &str); 3] =
    [("standard", "github", "standard"), ("github", "github", "provider"), ("stripe", "stripe", "provider")];

struct Node(Child);

impl Node {
    fn start(gateway: &Gateway, port: u16, secret: &str) -> Self {
        let starts = || printed(gateway).iter().filter(|line| *line == "ready").count();
        let earlier = starts();
        let output = File::options().append(true).create(true).open(gateway.path("handler.log")).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/forwarding/sdk/handler.js");
        let mut command = Command::new("node");
        let mut node =
            Self(command.arg(script).arg(port.to_string()).env("SECRET", secret).stdout(output).spawn().unwrap());
        wait_for("the handler to listen", || {
            assert_eq!(node.0.try_wait().unwrap(), None, "the handler ended");
            starts() > earlier
        });
        node
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

fn printed(gateway: &Gateway) -> Vec<Value> {
    let text = std::fs::read_to_string(gateway.path("handler.log")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn gateway_sending_to(port: u16) -> Gateway {
    let gateway = Gateway::running(SOURCES);
    for (sdk, source, sign_as) in SDKS {
        let (url, retry) = (format!("http://127.0.0.1:{port}/{sdk}"), vec!["100ms"; 100]);
        let target =
            json!({"url": url, "allow_private": true, "secret": SIGNING_SECRET, "sign_as": sign_as, "retry": retry});
        gateway.connect_by("default", sdk, target, json!({"match": {"source": source}}));
    }
    gateway
}

/// Sends one delivery on each source, and gives the line that each SDK's handler should print for it.
fn send(gateway: &Gateway, number: usize) -> [String; 3] {
    let body = format!(
        "{{\n  \"id\": \"evt_{number}\", \"object\": \"event\",\n  \"type\": \"invoice.paid\", \"note\": \"é ☃\"\n}}"
    );
    gateway.deliver("github", "push", &body);
    gateway
        .post("/webhook/stripe", &stripe_headers(SECRET, now_seconds(), body.as_bytes()), body.as_bytes())
        .expect(202);
    SDKS.map(|(sdk, ..)| json!([sdk, body]).to_string())
}

#[test]
#[ignore = "needs Node"]
fn the_sdks_accept_everything_unchanged_through_an_outage_and_a_crash() {
    let (_held, port) = reserved_port();
    let mut gateway = gateway_sending_to(port);
    let node = Node::start(&gateway, port, SIGNING_SECRET);
    let mut expected = BTreeSet::from_iter((0..10).flat_map(|number| send(&gateway, number)));
    wait_for("the handler to take some", || printed(&gateway).len() > 3);
    drop(node);
    expected.extend((10..20).flat_map(|number| send(&gateway, number)));
    gateway.first_event("CircuitOpened");
    gateway.start();
    expected.extend((20..30).flat_map(|number| send(&gateway, number)));
    let _node = Node::start(&gateway, port, SIGNING_SECRET);
    assert_eq!(gateway.settle()["deliveries"]["processed"], 60);
    let accepted = printed(&gateway).into_iter().filter(Value::is_array).map(|line| line.to_string());
    assert_eq!(BTreeSet::from_iter(accepted), expected);
}

#[test]
#[ignore = "needs Node"]
fn the_sdks_refuse_what_another_secret_signed() {
    let (_held, port) = reserved_port();
    let gateway = gateway_sending_to(port);
    let _node = Node::start(&gateway, port, &SIGNING_SECRET.replace("YSBr", "YiBr"));
    send(&gateway, 0);
    assert_eq!(gateway.settle()["deliveries"]["failed"], 2);
    assert_eq!(column(&gateway.events("SendTried"), "/data/status"), json!([400, 400, 400]));
    assert_eq!(printed(&gateway), ["ready"]);
}
