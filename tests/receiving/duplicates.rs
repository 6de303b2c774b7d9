//! One delivery per id.

use std::sync::Barrier;

use serde_json::{Value, json};

use super::senders::*;
use crate::support::*;

#[test]
fn thirty_two_copies_at_once_give_one_delivery() {
    let mut gateway = Gateway::running(SOURCES);
    for provider in ["github", "stripe", "custom", "open"] {
        let (body, barrier) = (body_with_id("one"), Barrier::new(32));
        let copy = || {
            let (mut connection, path) = (Connection::open(gateway.ingress).unwrap(), format!("/webhook/{provider}"));
            connection.write_head("POST", &path, &headers_of(provider, SECRET, "one", &body), body.len()).unwrap();
            barrier.wait();
            connection.write(&body).unwrap();
            connection.read_reply().unwrap()
        };
        let mut replies =
            std::thread::scope(|scope| [(); 32].map(|()| scope.spawn(copy)).map(|own| own.join().unwrap()));
        replies.sort_by_key(|reply| reply.status);
        let id = replies[31].clone().expect(202).id();
        for reply in &replies[..31] {
            assert_eq!((reply.status, reply.json()), (200, json!({"id": id, "duplicate": true})));
        }
        gateway.start();
        assert_eq!(send(&gateway, provider, "one", &body).expect(200).id(), id);
        assert_eq!(shown(&gateway, &id)["duplicates"], 32);
    }
    assert_eq!(gateway.settle()["deliveries"]["total"], 4);
}

#[test]
fn other_bytes_under_a_providers_id_are_kept_as_a_few_variants() {
    let gateway = Gateway::running(SOURCES);
    let body = |pending: u32| format!(r#"{{"id":"evt_1","type":"invoice.paid","pending_webhooks":{pending}}}"#);
    let id = send(&gateway, "stripe", "", body(0).as_bytes()).expect(202).id();
    for pending in [1, 1, 0, 2, 3, 4, 5] {
        assert_eq!(send(&gateway, "stripe", "", body(pending).as_bytes()).expect(200).id(), id);
    }
    let delivery = gateway.settled(&id);
    assert_eq!((&delivery["duplicates"], &delivery["attempts"]), (&json!(7), &json!(1)));
    assert_eq!(delivery["variants"].as_array().unwrap().len(), 3);
    assert_eq!(gateway.payload(&id), body(0).as_bytes());
    let variant = |number| gateway.api("GET", &format!("/v1/deliveries/{id}/payload?variant={number}"), Value::Null);
    (1..=3).for_each(|number| assert_eq!(variant(number).expect(200).text(), body(number)));
    variant(4).expect(404);
}

#[test]
fn other_bytes_under_a_senders_id_are_a_conflict() {
    let gateway = Gateway::running(SOURCES);
    for provider in ["custom", "token", "open"] {
        let id = send(&gateway, provider, "one", &body_with_id("one")).expect(202).id();
        send(&gateway, provider, "one", br#"{"deliveryId":"one"}"#).expect(409);
        assert_eq!(shown(&gateway, &id)["variants"], json!([]));
        assert_eq!(gateway.payload(&id), body_with_id("one"));
    }
}

#[test]
fn a_source_may_name_another_place_for_the_id() {
    let gateway = Gateway::running(
        "[sources]\nheader = { provider = 'open', id_header = 'X-Run' }\npointer = { provider = 'open', id_pointer = '/run/id' }",
    );
    for source in ["/webhook/header", "/webhook/pointer"] {
        let post = || gateway.post(source, &with(keyed(&fresh_id()), "x-run", "17"), br#"{"run":{"id":17}}"#);
        assert_eq!(shown(&gateway, &post().expect(202).id())["external_id"], "17");
        post().expect(200);
    }
}

#[test]
fn without_an_id_only_the_same_signed_time_and_body_are_a_duplicate() {
    let (gateway, now) = (Gateway::running(SOURCES), now_seconds());
    for _ in 0..2 {
        gateway.post("/webhook/open", &[], b"{}").expect(202);
        send(&gateway, "custom", "", b"{}").expect(202);
    }
    for (at, status) in [(now, 202), (now, 200), (now + 1, 202)] {
        gateway.post("/webhook/stripe", &stripe_headers(SECRET, at, b"{}"), b"{}").expect(status);
    }
}

#[test]
fn an_id_is_kept_apart_by_source_and_by_installation() {
    let gateway = Gateway::running("[sources.second]\nprovider = 'github'\nsecret = { env = 'SECRET' }");
    for status in [202, 200] {
        for (source, installation) in [("github", 1), ("github", 2), ("second", 1)] {
            let body = json!({"installation": {"id": installation}}).to_string();
            let headers = github_headers(SECRET, "push", "one", body.as_bytes());
            gateway.post(&format!("/webhook/{source}"), &headers, body.as_bytes()).expect(status);
        }
    }
}

#[test]
fn an_id_is_forgotten_after_its_window() {
    let config = |window| format!("[sources.open]\nprovider = 'open'\ndedup_window = '{window}'");
    let gateway = Gateway::running(&config("1s"));
    let first = send(&gateway, "open", "one", b"old").expect(202).id();
    let second = wait_for_some("the window to pass", || {
        Some(send(&gateway, "open", "one", b"new")).filter(|reply| reply.status != 409)
    });
    let second = second.expect(202).id();
    assert!(gateway.reload(&config("90d")));
    assert_eq!(send(&gateway, "open", "one", b"new").expect(200).id(), second);
    let found = gateway.items("/v1/deliveries?external_id=one");
    assert_eq!(found.iter().map(|delivery| &delivery["id"]).collect::<Vec<_>>(), [&json!(second), &json!(first)]);
}

#[test]
fn a_duplicate_of_a_failed_delivery_makes_it_pending_again() {
    let handler = Handler::start(|_| Reaction::Status(400));
    let url = handler.url();
    let gateway = Gateway::running(&format!(
        "[targets.app]\nurl = '{url}'\nallow_private = true\n[routes.all]\ntargets = ['app']"
    ));
    let id = send(&gateway, "github", "one", b"{}").expect(202).id();
    assert_eq!(gateway.settled(&id)["status"], "failed");
    send(&gateway, "github", "one", b"{}").expect(200);
    assert_eq!(gateway.settled(&id)["attempts"], 2);
    assert_eq!(handler.seen().len(), 2);
}

#[test]
fn after_an_erasure_a_body_of_another_size_is_still_a_conflict() {
    let gateway = Gateway::running(SOURCES);
    for (provider, other_size) in [("token", 409), ("github", 200)] {
        let id = send(&gateway, provider, "one", b"first").expect(202).id();
        gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload?reason=asked"), Value::Null).expect(204);
        for (body, status) in [("first", 200), ("other", 200), ("longer", other_size)] {
            send(&gateway, provider, "one", body.as_bytes()).expect(status);
        }
        assert_eq!(shown(&gateway, &id)["variants"], json!([]));
    }
}

#[test]
fn a_source_that_passes_to_another_tenant_shares_no_ids_with_the_first() {
    let config = |tenant| {
        let source = format!("provider = 'stripe', secret = {{ env = 'SECRET' }}, tenant = '{tenant}'");
        format!("[tenants.acme]\n[tenants.rival]\n[sources]\nstripe = {{ {source} }}")
    };
    let (gateway, now) = (Gateway::running(&config("acme")), now_seconds());
    for tenant in ["acme", "rival"] {
        assert!(gateway.reload(&config(tenant)));
        for body in [json!({"id": "evt_1", "of": tenant}), json!({})].map(|body| body.to_string()) {
            let post =
                || gateway.post("/webhook/stripe", &stripe_headers(SECRET, now, body.as_bytes()), body.as_bytes());
            let id = post().expect(202).id();
            assert_eq!(shown(&gateway, &id)["tenant"], tenant);
            assert_eq!(post().expect(200).id(), id);
        }
    }
}

#[test]
fn two_bodies_under_one_signed_time_are_two_deliveries() {
    let gateway = Gateway::running(
        "[sources.timed]\nprovider = 'hmac'\nsecret = { env = 'SECRET' }\nheader = 'X-Signature'\n\
         timestamp_header = 'X-Time'\nsigned_text = '{timestamp}'",
    );
    let time = now_seconds().to_string();
    let headers = [("X-Signature", hmac_hex(SECRET, &[time.as_bytes()])), ("X-Time", time)];
    for (body, status) in [("one", 202), ("two", 202), ("one", 200)] {
        gateway.post("/webhook/timed", &headers, body.as_bytes()).expect(status);
    }
}
