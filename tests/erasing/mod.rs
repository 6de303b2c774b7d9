//! Erasure, holds and retention.

mod holds;
mod leftovers;
mod requests;
mod retention;

use serde_json::{Value, json};

use crate::support::{Gateway, Reply, wait_for};

/// `acme` has a source and a pull target that nobody pulls from, which only `wait` events are routed to.
const TENANTS: &str = r#"
    [tenants.acme]
    [tenants.rival]
    [sources.acme]
    provider = "auto"
    secret = { env = "SECRET" }
    [sources.rival]
    provider = "auto"
    secret = { env = "SECRET" }
    [targets.inbox]
    tenant = "acme"
    kind = "pull"
    [routes.waiting]
    tenant = "acme"
    match = { event = "wait" }
    targets = ["inbox"]
"#;

impl Gateway {
    fn erase(&self, id: &str) -> Reply {
        self.api("DELETE", &format!("/v1/deliveries/{id}/payload"), json!({"reason": "asked for"}))
    }

    fn erase_all(&self, filter: Value) -> Reply {
        self.api("POST", "/v1/erasures", json!({"filter": filter, "reason": "asked for"}))
    }

    fn hold(&self, filter: Value) -> String {
        let hold = self.api("POST", "/v1/holds", json!({"filter": filter, "reason": "a case"})).expect(201).json();
        format!("/v1/holds/{}", hold["id"].as_str().unwrap())
    }

    fn is_erased(&self, id: &str) -> bool {
        self.get(&format!("/v1/deliveries/{id}"))["payload_state"] == "erased"
    }

    /// Returns once retention has been over everything that came before the call.
    fn outlive(&self, source: &str) {
        for _ in 0..2 {
            let canary = self.deliver(source, "canary", "{}");
            wait_for("a later payload to expire", || self.is_erased(&canary));
        }
    }
}
