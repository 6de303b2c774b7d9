//! The official Python client, which also checks each result against the tool's output schema.

use std::process::Command;

use serde_json::json;

use crate::forwarding::setup::aimed_at;
use crate::support::{ADMIN_TOKEN, Gateway, Handler};

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_client_calls_every_tool_over_both_transports() {
    let handler = Handler::accepting();
    let gateway = Gateway::sending_to(aimed_at(&handler, json!({})));
    let id = gateway.deliver("github", "push", r#"{"greeting":"Grüße"}"#);
    gateway.post_signed("github", "wrong", None, "{}").expect(401);
    gateway.first_event("DeliveryRejected");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/official_client.py");
    for transport in ["stdio", "http"] {
        // The first is the protocol without a handshake.
        for (mode, version) in [("auto", "2026-07-28"), ("legacy", super::VERSION)] {
            gateway.settled(&id);
            let mut python = Command::new("python3");
            python.args([script, env!("CARGO_BIN_EXE_hookledger"), transport, mode, &id]);
            python.env("HOOKLEDGER_URL", format!("http://{}", gateway.admin));
            let output = python.env("HOOKLEDGER_ADMIN_TOKEN", ADMIN_TOKEN).output().unwrap();
            assert!(output.status.success(), "{transport}, {mode}: {}", String::from_utf8_lossy(&output.stderr));
            assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), version);
        }
    }
    gateway.settled(&id);
    assert_eq!(handler.seen().len(), 5);
}
