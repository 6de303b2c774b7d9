//! The configuration that every run has.

use hookledger_actors::configuration::{Prepared, Resolver};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const ENVIRONMENT: &str = "simulation";
/// In every body, header, secret, URL, reason and id that must stay out of the log.
pub const PRIVATE: &str = "confided";
pub const ADDRESS: [u8; 4] = [203, 0, 113, 77];
pub const TENANTS: [&str; 2] = ["acme", "beta"];
pub const TOKEN: &str = "confided-token-of-the-nas";
/// The target that must not get one try twice.
pub const NOT_IDEMPOTENT: &str = "till";

/// Signed, shared by the tenants, and saved through the API.
pub const FORGE: &str = "forge";
/// Acme's, with a token. Its payloads expire within a run, and no others do.
pub const NAS: &str = "nas";
/// Beta's, and open.
pub const SENSOR: &str = "sensor";

fn settings<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("known settings")
}

fn source(id: &str, value: Value) -> Prepared {
    Prepared::source(id, settings(value), &Resolver::NONE, None).expect("a sound source")
}

fn target(tenant: &str, id: &str) -> Prepared {
    let value = json!({
        "tenant": tenant,
        "url": format!("https://{id}.{tenant}.invalid/{PRIVATE}"),
        "allow_private": true,
        "retry": ["200ms", "1s"],
        "idempotent": id != NOT_IDEMPOTENT,
        "order_by": (tenant == "beta").then_some("source"),
    });
    Prepared::target(id, settings(value), &Resolver::NONE, None).expect("a sound target")
}

/// What each node's file declares.
pub fn file() -> Vec<Prepared> {
    let tenant = |id| Prepared::tenant(id, settings(json!({"owners": [format!("{FORGE}:{id}")], "retention": "1d"})));
    let route = |value| Prepared::route("all", settings(value)).expect("a sound route");
    let briefly = json!({"payloads": "3s", "unresolved": "3s"});
    let mut declared = Vec::from(TENANTS.map(|id| tenant(id).expect("a sound tenant")));
    declared.extend([
        source(NAS, json!({"provider": "token", "tenant": "acme", "secret": TOKEN, "retention": briefly})),
        source(SENSOR, json!({"provider": "open", "tenant": "beta"})),
        target("acme", "app"),
        target("acme", NOT_IDEMPOTENT),
        target("beta", "app"),
        route(json!({"tenant": "acme", "targets": ["app", NOT_IDEMPOTENT]})),
        route(json!({"tenant": "beta", "match": {"source": [FORGE, SENSOR]}, "targets": ["app"]})),
    ]);
    declared
}

pub fn forge_secret(version: u64) -> String {
    format!("{PRIVATE}-secret-{version}")
}

pub fn forge(secret_version: u64) -> Prepared {
    let secret = forge_secret(secret_version);
    source(FORGE, json!({"provider": "github", "shared": true, "secret": secret, "known_events": ["push"]}))
}
