//! Limits at their edges, floods, and clients that are slow or hang up.

use std::net::Shutdown;

use serde_json::Value;

use super::senders::*;
use crate::support::*;

const BODY_LIMIT: usize = 32 << 20;

fn push_of(size: usize) -> Vec<u8> {
    let (start, end) = (br#"{"action":"large","pad":""#, br#""}"#);
    [start, &*b"a".repeat(size - start.len() - end.len()), end].concat()
}

#[test]
fn a_body_may_have_32_mib() {
    let gateway = Gateway::running("");
    for body in [6_000_000, 25_000_000, BODY_LIMIT].map(push_of) {
        assert!(gateway.payload(&send(&gateway, "github", &fresh_id(), &body).expect(202).id()) == body);
    }
    // The answer comes before the body, and still reaches a client that only reads after sending.
    let mut connection = Connection::open(gateway.ingress).unwrap();
    connection.write_head("POST", "/webhook/github", &[], BODY_LIMIT + 1).unwrap();
    connection.read_reply().unwrap().expect(413);
    send(&gateway, "github", "over", &push_of(BODY_LIMIT + 1)).expect(413);
    assert_eq!(gateway.get("/v1/stats")["deliveries"]["total"], 3);
}

#[test]
fn the_limit_holds_for_the_inflated_body_too() {
    let gateway = Gateway::running("");
    // A gzip file may have many members, which spares compressing all of it.
    let full = gzip(&[b' '; 1 << 20]).repeat(32);
    for (body, status) in [([&full[..], &gzip(b" ")].concat(), 413), (full, 202)] {
        let headers = with(github_headers(SECRET, "push", "one", &body), "Content-Encoding", "gzip");
        gateway.post("/webhook", &headers, &body).expect(status);
    }
}

#[test]
fn a_sources_own_limit_holds_however_the_body_comes() {
    let gateway = Gateway::running("[sources.open]\nprovider = 'open'\nmax_body = '1KiB'");
    for (size, status) in [(1024, 202), (1025, 413)] {
        let body = "a".repeat(size);
        gateway.post("/webhook/open", &[], body.as_bytes()).expect(status);
        gateway.post("/webhook/open", &[("Content-Encoding", "gzip".into())], &gzip(body.as_bytes())).expect(status);
        let mut connection = Connection::open(gateway.ingress).unwrap();
        let head = "POST /webhook/open HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked";
        connection.write(format!("{head}\r\n\r\n{size:x}\r\n{body}\r\n0\r\n\r\n").as_bytes()).unwrap();
        connection.read_reply().unwrap().expect(status);
    }
}

#[test]
fn a_head_may_have_64_kib() {
    let gateway = Gateway::running(SOURCES);
    let start = "POST /webhook/open HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\nX-Pad: ";
    for (size, status) in [(64 << 10, 202), ((64 << 10) + 1, 431)] {
        let mut connection = Connection::open(gateway.ingress).unwrap();
        connection.write(format!("{start}{}\r\n\r\n", "a".repeat(size - start.len() - 4)).as_bytes()).unwrap();
        connection.read_reply().unwrap().expect(status);
    }
}

fn stalled_upload(gateway: &Gateway, length: usize) -> Connection {
    let mut connection = Connection::open(gateway.ingress).unwrap();
    connection.write_head("POST", "/webhook/open", &[], length).unwrap();
    connection.write(b"only the start").unwrap();
    connection
}

#[test]
fn slow_clients_and_those_that_hang_up_harm_nobody() {
    let gateway = Gateway::running(SOURCES);
    let mut slow_head = Connection::open(gateway.ingress).unwrap();
    slow_head.write(b"POST /webhook/open HTTP/1.1\r\nHo").unwrap();
    let stalled: Vec<_> = [100, BODY_LIMIT].repeat(20).into_iter().map(|size| stalled_upload(&gateway, size)).collect();
    send(&gateway, "github", "small", b"{}").expect(202);
    send(&gateway, "github", "large", &push_of(6_000_000)).expect(202);
    drop(stalled);
    assert_eq!(gateway.settle()["deliveries"]["total"], 2);

    let mut half_closed = Connection::open(gateway.ingress).unwrap();
    half_closed.write_head("POST", "/webhook/open", &keyed("whole"), 2).unwrap();
    half_closed.write(b"{}").unwrap();
    half_closed.0.get_ref().shutdown(Shutdown::Write).unwrap();
    wait_for("the whole request to be stored", || gateway.items("/v1/deliveries?external_id=whole").len() == 1);
    slow_head.read_reply().unwrap().expect(408);
    assert_eq!(gateway.settle()["deliveries"]["total"], 3);
}

#[test]
#[ignore = "needs a minute"]
fn a_body_that_does_not_come_is_a_408() {
    let gateway = Gateway::running(SOURCES);
    stalled_upload(&gateway, 100).read_reply().unwrap().expect(408);
    assert_eq!(gateway.items("/v1/rejections?reason=too_slow").len(), 1);
}

/// Makes 50 requests on each of 40 connections.
fn flood(gateway: &Gateway, request: impl Fn(&mut Connection) + Sync) {
    let client = || {
        let mut connection = Connection::open(gateway.ingress).unwrap();
        (0..50).for_each(|_| request(&mut connection));
    };
    std::thread::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(client))));
}

#[test]
fn a_flood_of_forgeries_costs_little_and_is_counted_exactly() {
    let mut gateway = Gateway::running("");
    let series = |gateway: &Gateway| metrics(gateway).lines().count();
    let series_before = series(&gateway);
    flood(&gateway, |connection| {
        let forged = github_headers("a guess", &fresh_id(), &fresh_id(), b"{}");
        connection.request("POST", "/webhook/github", &forged, b"{}").unwrap().expect(401);
        connection.request("POST", &format!("/webhook/{}", fresh_id()), &[], b"").unwrap().expect(404);
    });
    gateway.deliver("github", "push", "{}");
    assert!(series(&gateway) < series_before + 15);
    assert!(metrics(&gateway).contains("hookledger_rejections_total{reason=\"wrong_signature\"} 2000\n"));
    gateway.stop();
    assert!(gateway.log().lines().count() < 150);
    gateway.start();
    let stats = gateway.get("/v1/stats");
    assert_eq!(stats["rejections"], 4000);
    assert!(stats["head"].as_u64().unwrap() < 150, "{stats}");
    let count = |rejection: &Value| rejection["count"].as_u64().unwrap();
    assert_eq!(gateway.items("/v1/rejections?source=github").iter().map(count).sum::<u64>(), 2000);
}

#[test]
fn a_flood_of_duplicates_costs_little_and_is_counted_exactly() {
    let gateway = Gateway::running(SOURCES);
    let id = send(&gateway, "open", "one", b"{}").expect(202).id();
    flood(&gateway, |connection| {
        assert_eq!(connection.request("POST", "/webhook/open", &keyed("one"), b"{}").unwrap().expect(200).id(), id);
    });
    wait_for("the last window to close", || gateway.get("/v1/stats")["duplicates"] == 2000);
    assert_eq!(shown(&gateway, &id)["duplicates"], 2000);
    assert!(gateway.events("DeliveryDuplicated").len() < 200);
}
