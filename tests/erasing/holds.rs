use serde_json::{Value, json};

use super::TENANTS;
use crate::support::{Gateway, wait_for};

#[test]
fn a_hold_stops_erasure_on_request_until_it_is_released() {
    let mut gateway = Gateway::running(TENANTS);
    let earlier = gateway.deliver("acme", "push", r#"{"case":"Kestrel"}"#);
    let hold = gateway.hold(json!({"tenant": "acme", "contains": "kestrel"}));
    let [later, free] = [r#"{"case":"kestrel"}"#, "{}"].map(|body| gateway.deliver("acme", "push", body));
    gateway.start();

    assert_eq!(gateway.get(&hold)["reason"], "a case");
    assert_eq!(gateway.erase(&earlier).expect(409).json()["code"], "legal_hold");
    let id = gateway.erase_all(json!({"tenant": "acme"})).json()["id"].as_str().unwrap().to_owned();
    let erasure = gateway.once(&format!("/v1/erasures/{id}"), "/state", "finished");
    assert_eq!([&erasure["total"], &erasure["erased"], &erasure["held"]], [3, 1, 2]);
    assert_eq!([&earlier, &later, &free].map(|id| gateway.is_erased(id)), [false, false, true]);
    gateway.erase_all(json!({"tenant": "acme"})).expect(409);

    gateway.api("DELETE", &hold, Value::Null).expect(204);
    gateway.erase(&earlier).expect(204);
    assert!(gateway.items("/v1/holds").is_empty());
}

#[test]
fn a_hold_stops_retention_until_it_is_released() {
    let gateway = Gateway::running(&format!("[retention]\npayloads = \"100ms\"\n{TENANTS}"));
    let hold = gateway.hold(json!({"tenant": "acme"}));
    let id = gateway.deliver("acme", "push", "{}");
    gateway.settled(&id);
    gateway.outlive("rival");
    assert!(!gateway.is_erased(&id));
    gateway.api("DELETE", &hold, Value::Null).expect(204);
    wait_for("it to expire", || gateway.is_erased(&id));
}

#[test]
fn one_delivery_can_be_held_and_a_hold_on_nothing_is_refused() {
    let gateway = Gateway::running(TENANTS);
    let [held, free] = [(); 2].map(|()| gateway.deliver("acme", "push", "{}"));
    gateway.api("POST", "/v1/holds", json!({"delivery": held, "reason": "a case"})).expect(201);
    gateway.erase(&held).expect(409);
    gateway.erase(&free).expect(204);
    for filter in [json!({"tenant": "acne"}), json!({"status": "failed"}), Value::Null] {
        gateway.api("POST", "/v1/holds", json!({"filter": filter, "reason": "a case"})).expect(422);
    }
}
