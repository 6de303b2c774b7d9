use serde_json::{Value, json};

use super::TENANTS;
use crate::support::{Gateway, SECRET, fresh_id, github_headers, wait_for};

#[test]
fn an_erased_delivery_keeps_its_history_and_its_id_and_nothing_else() {
    let mut gateway = Gateway::running(TENANTS);
    let external = fresh_id();
    let post = |gateway: &Gateway, body: &[u8]| {
        gateway.post("/webhook/acme?team=red", &github_headers(SECRET, "push", &external, body), body)
    };
    let id = post(&gateway, b"{}").expect(202).id();
    post(&gateway, br#"{"again":1}"#).expect(200);
    let (path, other) = (format!("/v1/deliveries/{id}"), gateway.deliver("acme", "push", "{}"));
    let before = gateway.settle()["head"].clone();

    gateway.erase(&id).expect(204);
    gateway.erase(&id).expect(204);
    gateway.kill();
    std::fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
    gateway.start();

    let detail = gateway.get(&path);
    assert_eq!((&detail["payload_state"], &detail["status"]), (&json!("erased"), &json!("processed")));
    assert_eq!(
        [&detail["headers"], &detail["query"], &detail["source_ip"], &detail["payload_sha256"]],
        [&Value::Null; 4]
    );
    let erasure = &detail["erasure"];
    assert_eq!([&erasure["reason"], &erasure["by"], &erasure["cause"]], ["asked for", "token:admin", "request"]);
    for gone in ["/payload", "/payload?variant=1"] {
        assert_eq!(gateway.api("GET", &format!("{path}{gone}"), Value::Null).expect(410).json()["code"], "erased");
    }
    gateway.api("POST", &format!("{path}/replay"), Value::Null).expect(410);
    assert_eq!(gateway.events("PayloadErased").len(), 1);
    assert_eq!(gateway.items(&format!("/v1/deliveries?as_of={before}"))[1]["payload_state"], "stored");
    assert_eq!(gateway.payload(&other), b"{}");

    assert_eq!(post(&gateway, br#"{"third":1}"#).expect(200).id(), id);
    assert_eq!(gateway.get(&path)["variants"].as_array().unwrap().len(), 1, "no variant is kept after an erasure");
}

#[test]
fn a_pending_delivery_is_settled_first_and_never_sent() {
    let gateway = Gateway::running(TENANTS);
    let (external, body) = (fresh_id(), b"{}");
    let post = || gateway.post("/webhook/acme", &github_headers(SECRET, "wait", &external, body), body);
    let id = post().expect(202).id();
    wait_for("it to be routed", || !gateway.events("DeliveryRouted").is_empty());
    gateway.erase(&id).expect(204);

    let history = gateway.items(&format!("/v1/deliveries/{id}/events"));
    let types: Vec<_> = history.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(types[2..], ["SendAbandoned", "DeliveryFailed", "PayloadErased"]);
    post().expect(200);
    let detail = gateway.get(&format!("/v1/deliveries/{id}"));
    assert_eq!([&detail["status"], &detail["failure"]], ["failed", "erased"], "a redelivery does not queue it again");
    let pulled = gateway.api("POST", "/v1/tenants/acme/targets/inbox/pull", Value::Null).expect(200).json();
    assert_eq!(pulled["items"], json!([]));
}

#[test]
fn a_filter_erases_what_its_dry_run_counted() {
    let gateway = Gateway::running(TENANTS);
    let hers = r#"{"email":"Ann\u0040example.com"}"#;
    let [first, waiting, not_hers, foreign] =
        [("acme", "push", hers), ("acme", "wait", hers), ("acme", "push", "{}"), ("rival", "push", hers)]
            .map(|(source, event, body)| gateway.deliver(source, event, body));
    gateway.settled(&first);
    let filter = json!({"tenant": "ACME", "contains": "ann@example.com"});
    let counted = gateway.api("POST", "/v1/erasures", json!({"filter": filter, "dry_run": true})).expect(200).json();
    assert_eq!([&counted["total"], &counted["held"], &counted["pending"]], [2, 0, 1]);
    assert!(gateway.events("PayloadErased").is_empty());

    let id = gateway.erase_all(filter).json()["id"].as_str().unwrap().to_owned();
    let erasure = gateway.once(&format!("/v1/erasures/{id}"), "/state", "finished");
    assert_eq!((&erasure["erased"], &erasure["reason"]), (&json!(2), &json!("asked for")));
    assert_eq!([&first, &waiting, &not_hers, &foreign].map(|id| gateway.is_erased(id)), [true, true, false, false]);
    assert_eq!(gateway.get(&format!("/v1/deliveries/{first}"))["erasure"]["reason"], "asked for");
    let started = &gateway.events("ErasureStarted")[0]["position"];
    let is_filter_erased = |event: &Value| event["data"]["positions"].as_array().unwrap().contains(started);
    wait_for("the search term to be erased too", || gateway.events("NotesErased").iter().any(is_filter_erased));
}

#[test]
fn a_deleted_tenant_can_be_erased_from_the_command_line() {
    let gateway = Gateway::running("");
    gateway.add_tenant("gone", json!({}));
    let ids = [gateway.deliver("gone", "push", "{}"), gateway.deliver("github", "push", "{}")];
    gateway.settle();
    gateway.api("DELETE", "/v1/tenants/gone", Value::Null).expect(204);
    let run = |arguments: &[&str]| {
        let output = gateway.command(&[&["erase"], arguments].concat()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run(&["--reason", "all of it"]).0, 2);
    assert_eq!(run(&["--tenant", "gone"]).0, 2);
    assert!(run(&["--tenant", "gone", "--dry-run"]).1.contains("matches 1 payload:"));
    assert_eq!(run(&["--tenant", "gone", "--reason", "contract ended"]), (0, "Erased 1 payload.\n".into()));
    assert_eq!(ids.each_ref().map(|id| gateway.is_erased(id)), [true, false]);
    assert_eq!(run(&[&ids[1], "--reason", "asked for"]).0, 0);
    assert!(gateway.is_erased(&ids[1]));
}

#[test]
fn orders_that_are_unclear_are_refused() {
    let gateway = Gateway::running(TENANTS);
    let id = gateway.deliver("acme", "push", "{}");
    for (order, field) in [
        (json!({"filter": {}, "reason": "all"}), "filter"),
        (json!({"filter": {"tenant": null}, "reason": "all"}), "filter"),
        (json!({"filter": {"tennant": "acme"}, "reason": "all"}), "tennant"),
        (json!({"filter": {"tenant": "ann@example.com"}, "reason": "all"}), "no tenant"),
        (json!({"filter": {"tenant": "acme"}, "reason": " "}), "reason"),
        (json!({"filter": {"tenant": "acme"}, "reason": "r".repeat(1025)}), "reason"),
    ] {
        assert!(gateway.api("POST", "/v1/erasures", order).expect(422).text().contains(field));
    }
    assert!(!gateway.is_erased(&id));
    gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload?reason={}", "r".repeat(1024)), Value::Null).expect(204);
}
