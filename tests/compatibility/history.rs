//! A short life in which a gateway writes every type of event.

use std::io::Write;

use serde_json::json;

use super::*;
use crate::forwarding::setup::{Dial, NO_BODY, aimed_at};
use crate::signing_in::history::sign_in_and_connect;
use crate::support::{SECRET, wait_for};

pub const CONFIG: &str =
    "public_url = 'https://hooks.example.com'\nretention = { payloads = 'forever', unresolved = 'forever' }\n";
const FIRST_CONFIG: &str = "retention = '30d'\ntargets.withdrawn.kind = 'pull'\n";
const ACME: &str = "/v1/tenants/acme";
const HANDLER: &str = "/v1/tenants/acme/targets/handler";
const SEGMENT: &str = "hookledger-data/log/00000000000000000001.segment";

/// The stopped gateway, and a token of the tenant `acme`. It ends in the pause after a repair, so wherever and
/// whenever it is started again, it sends nothing and nothing expires.
pub fn live() -> (Gateway, String) {
    let mut gateway = outlive_a_payload();
    let token = configure(&gateway);
    receive(&gateway);
    send(&gateway);
    raise_alarms(&gateway);
    replay_and_erase(&mut gateway);
    run(&gateway, &["keys", "rotate"], 0);
    gateway.stop();
    let mut gateway = sign_in_and_connect(gateway, CONFIG);
    move_and_restore(&mut gateway);
    damage_and_repair(&mut gateway);

    // The repair has closed a segment. These are in the open one, where an erasure overwrites.
    gateway.start();
    gateway.deliver("acme", "waiting", r#"{"after":"the repair"}"#);
    erase(&gateway, &gateway.deliver("acme", "sample", r#"{"erased":"in place"}"#));
    gateway.stop();
    (gateway, token)
}

fn delete(gateway: &Gateway, path: &str) {
    let reply = gateway.api("DELETE", path, NO_BODY);
    assert!(matches!(reply.status, 200 | 204), "{path}: {}", reply.text());
}

fn erase(gateway: &Gateway, id: &str) {
    delete(gateway, &format!("/v1/deliveries/{id}/payload?reason=asked+for"));
}

/// The path of what a POST to `/v1/{list}` has made.
fn create(gateway: &Gateway, list: &str, body: Value) -> String {
    let reply = gateway.api("POST", &format!("/v1/{list}"), body);
    format!("/v1/{list}/{}", reply.json()["id"].as_str().unwrap_or_else(|| panic!("{}", reply.text())))
}

fn outlive_a_payload() -> Gateway {
    let mut gateway = Gateway::embedded(FIRST_CONFIG);
    let env = gateway.env.clone();
    gateway.set_clock("-400d");
    gateway.start();
    gateway.settled(&gateway.deliver("github", "push", r#"{"expired":true}"#));
    gateway.stop();
    gateway.env = env;
    gateway.start();
    gateway.first_event("ClockJumped");
    gateway.act("/v1/retention", "confirm-clock", NO_BODY);
    gateway.start();
    gateway.first_event("PayloadsDestroyed");
    assert!(gateway.reload(CONFIG));
    gateway
}

fn configure(gateway: &Gateway) -> String {
    gateway.add_tenant("acme", json!({"owners": ["github:acme"], "quotas": {"rate": "500/s"}}));
    gateway.put("/v1/sources/acme.nas", json!({"provider": "token", "secret": SECRET, "known_events": []}));
    gateway.connect_by("acme", "inbox", json!({"kind": "pull"}), json!({"match": {"event": "wait*"}}));
    gateway.add_tenant("gone", json!({}));
    gateway.connect("gone", "spare", json!({"kind": "pull"}));
    let revoked = format!("tokens/{}", gateway.issue(json!({"role": "auditor", "expires": "90d"})).0);
    for path in ["tenants/gone/routes/spare", "tenants/gone/targets/spare", "sources/gone", "tenants/gone", &revoked] {
        delete(gateway, &format!("/v1/{path}"));
    }
    gateway.token_for("acme", "owner")
}

fn receive(gateway: &Gateway) {
    // Long enough to be compressed.
    let body = json!({"action": "made", "text": "café ".repeat(40)}).to_string();
    gateway.payload(&gateway.deliver("acme", "sample", &body));
    for (body, status) in [(r#"{"try":1}"#, 202), (r#"{"try":2}"#, 200)] {
        gateway.post_signed("acme", SECRET, Some("twice"), body).expect(status);
    }
    let headers = [("Idempotency-Key", "chosen-by-the-sender".into())];
    gateway.post(&format!("/webhook/acme.nas?disk=1&token={SECRET}"), &headers, b"not JSON").expect(202);
    gateway.post_signed("acme", "not the secret", None, "{}").expect(401);
    gateway.settle();
}

fn send(gateway: &Gateway) {
    let (handler, dial) = Dial::handler(503);
    let settings = json!({"secret": SECRET, "auth": {"bearer": SECRET}, "retry": [], "idempotent": false});
    let route = json!({"match": {"event": "send"}, "when": "has(body.n)", "template": "{{ body.n }}"});
    gateway.connect_by("acme", "handler", aimed_at(&handler, settings), route);
    let failed = gateway.deliver("acme", "send", r#"{"n":1}"#);
    while gateway.events("CircuitOpened").is_empty() {
        wait_for("the try to fail, or the circuit to open", || {
            gateway.delivery(&failed)["status"] == "failed" || !gateway.events("CircuitOpened").is_empty()
        });
        gateway.replay(&failed, NO_BODY);
    }
    dial.set(200);
    gateway.deliver("acme", "send", r#"{"n":2}"#);
    gateway.first_event("CircuitClosed");
    gateway.settle();
    for verb in ["reset", "pause", "resume", "pause"] {
        gateway.act(HANDLER, verb, json!({"reason": format!("to {verb} it")}));
    }
}

fn raise_alarms(gateway: &Gateway) {
    let (chat, feed) = (Handler::accepting(), format!("{ACME}/targets/feed"));
    gateway.put(&feed, aimed_at(&chat, json!({"kind": "slack", "notices": "alerts"})));
    gateway.put("/v1/sources/acme.quiet", json!({"provider": "github", "secret": SECRET, "expect_every": "100ms"}));
    gateway.first_event("NoticeSent");
    gateway.act(&feed, "pause", NO_BODY);
    delete(gateway, "/v1/sources/acme.quiet");

    let inbox = format!("{ACME}/targets/inbox");
    gateway.put(&inbox, json!({"kind": "pull", "overdue_after": "10ms"}));
    let abandoned = gateway.deliver("acme", "waiting", "{}");
    gateway.first_event("WorkFellOverdue");
    erase(gateway, &abandoned);
    gateway.put(&inbox, json!({"kind": "pull"}));

    gateway.add_tenant("limited", json!({"quotas": {"rate": "1/h"}}));
    wait_for("the quota to be spent", || gateway.post_signed("limited", SECRET, None, "{}").status == 503);
    gateway.first_event("QuotaExceeded");
}

fn replay_and_erase(gateway: &mut Gateway) {
    let of = |tenant: &str| json!({"tenant": tenant});
    create(gateway, "holds", json!({"filter": {"source": "acme.nas"}, "reason": "a dispute"}));
    delete(gateway, &create(gateway, "holds", json!({"filter": of("limited"), "reason": "a mistake"})));
    let jobs = [
        ("replays", json!({"filter": of("limited")})),
        ("erasures", json!({"filter": of("limited"), "reason": "gone"})),
    ];

    // A job can be cancelled only while it runs, and with its actor down it goes on running.
    for ((list, job), actor) in jobs.iter().zip(["replay", "retention"]) {
        wait_for("the actor to be down", || {
            let state = gateway.items("/v1/actors").iter().find(|own| own["name"] == actor).unwrap()["state"].clone();
            if state == "running" {
                gateway.api("POST", &format!("/v1/actors/{actor}/restart"), NO_BODY);
            }
            state == "down"
        });
        delete(gateway, &create(gateway, list, job.clone()));
    }
    gateway.stop();
    gateway.start();
    for (list, job) in jobs {
        gateway.once(&create(gateway, list, job), "/state", "finished");
        gateway.settle();
    }
}

/// Only a shared store has a lease.
fn move_and_restore(gateway: &mut Gateway) {
    let url = postgres::SHARED.url(&postgres::SHARED.new_database());
    run(gateway, &["migrate", "--to", &url], 0);
    fs::remove_dir_all(gateway.path(DATA)).unwrap();
    gateway.env.insert("HOOKLEDGER_STORE".into(), url);
    gateway.start();
    gateway.first_event("LeaseTaken");
    gateway.stop();
    run(gateway, &["backup", "moved"], 0);
    gateway.env.remove("HOOKLEDGER_STORE");
    fs::remove_dir_all(gateway.path(DATA)).unwrap();
    run(gateway, &["restore", "moved"], 0);
    gateway.start();
    gateway.act("/v1", "resume", NO_BODY);
    gateway.stop();
}

fn damage_and_repair(gateway: &mut Gateway) {
    let (log, segment) = (gateway.path("hookledger-data/log"), gateway.path(SEGMENT));
    let add_events = |gateway: &mut Gateway| {
        gateway.start();
        gateway.put("/v1/tenants/lost", json!({}));
        gateway.stop();
    };
    copy(&log, &gateway.path("shorter"));
    add_events(gateway);
    copy(&gateway.path("shorter"), &log);
    fs::File::options().append(true).open(&segment).unwrap().write_all(b"half a batch").unwrap();
    gateway.start();
    gateway.stop();

    // The next batch starts where the stopped segment ends, and a byte a little way in is in its block.
    let start = segment.metadata().unwrap().len() as usize;
    add_events(gateway);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[start + 40] ^= 1;
    fs::write(&segment, bytes).unwrap();
    run(gateway, &["repair"], 0);
}
