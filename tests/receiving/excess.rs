//! Far past the limits, with less memory than would hold what is sent. An allocation that fails ends the process.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::edges::{as_operator, many_targets};
use super::senders::*;
use crate::support::*;

/// It counts address space, so threads' stacks and what the allocator keeps at hand too.
const MEMORY_CAP: &str = "--data=671088640";
const MIB: usize = 1 << 20;

/// Does the harm, and then sees the same process take a webhook and answer a query.
fn survives<Held>(config: &str, harm: impl FnOnce(&Gateway) -> Held) {
    let mut gateway = Gateway::embedded(&format!("{SOURCES}{config}"));
    gateway.launch_under(&["prlimit", MEMORY_CAP], |_| {});
    gateway.until_ready().unwrap();
    let held = harm(&gateway);
    let id = send(&gateway, "open", "afterwards", b"{}").expect(202).id();
    assert_eq!(gateway.payload(&id), b"{}");
    drop(held);
    gateway.stop();
}

/// Connections that send as much of this as is taken, and then nothing.
fn stalled(address: SocketAddr, count: usize, start: &str) -> Vec<Connection> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let stall = |_| {
        let mut connection = Connection::open(address).unwrap();
        connection.0.get_ref().set_write_timeout(Some(Duration::from_millis(20))).unwrap();
        drop(connection.write(start.as_bytes()));
        connection
    };
    (0..count).map(stall).collect()
}

fn unfinished(request: &str, headers: &str, sent: usize) -> String {
    format!("{request} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{}", sent + 1, " ".repeat(sent))
}

#[test]
#[ignore = "needs prlimit"]
fn bodies_and_heads_of_any_size_are_refused() {
    survives("", |gateway| {
        let first_answer = |start: &str| {
            let mut connection = Connection::open(gateway.ingress).unwrap();
            connection.write(format!("POST /webhook/open HTTP/1.1\r\n{start}").as_bytes()).unwrap();
            connection.read_reply().unwrap()
        };
        first_answer("Content-Length: 1000000000000000\r\n\r\n").expect(413);
        first_answer(&format!("Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n{}", "a".repeat(40 * MIB))).expect(413);
        first_answer(&"a".repeat(16 * MIB)).expect(431);
        first_answer(&"a: b\r\n".repeat(MIB)).expect(431);
        let bomb = gzip(&b" ".repeat(MIB)).repeat(4096);
        gateway.post("/webhook/open", &[("Content-Encoding", "gzip".into())], &bomb).expect(413);
        send(gateway, "github", "deep", &b"[".repeat(8 * MIB)).expect(202);
        let mut connection = Connection::open(gateway.admin).unwrap();
        connection.request("PUT", "/v1/tenants/deep", &as_operator(), &b"[".repeat(MIB)).unwrap().expect(400);
    });
}

#[test]
#[ignore = "needs prlimit"]
fn stalled_uploads_of_a_gigabyte_are_outlasted() {
    survives("", |gateway| stalled(gateway.ingress, 40, &unfinished("POST /webhook/open", "", 25 * MIB)));
    let token = format!("Authorization: Bearer {ADMIN_TOKEN}\r\n");
    survives("", |gateway| stalled(gateway.admin, 1000, &unfinished("PUT /v1/tenants/acme", &token, MIB - 1)));
}

#[test]
#[ignore = "needs prlimit"]
fn thousands_of_connections_with_the_longest_heads_are_outlasted() {
    let headers: String = (0..490).map(|number| format!("a{number}: {}\r\n", "b".repeat(120))).collect();
    survives("", |gateway| stalled(gateway.ingress, 5000, &unfinished("POST /webhook/open", &headers, 0)));
}

#[test]
#[ignore = "needs prlimit"]
fn a_route_test_that_matches_a_gigabyte_is_paged() {
    let (targets, names) = many_targets(64);
    survives(&targets, |gateway| {
        (0..256).for_each(|_| drop(send(gateway, "github", &fresh_id(), &b"a".repeat(64 << 10)).expect(202)));
        let page = gateway.act("/v1/tenants/default/routes/new", "test?limit=1000", json!({"targets": names}));
        assert!(page["next_cursor"].is_string());
    });
}
