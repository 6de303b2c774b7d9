//! The API's limits: the last value that is taken, and the first that is not.

use std::io::ErrorKind;

use serde_json::{Value, json};

use super::senders::*;
use crate::forwarding::setup::{APP, SIGNING_SECRET, column};
use crate::support::*;

const MIB: usize = 1 << 20;

pub fn as_operator() -> Headers {
    vec![("Authorization", format!("Bearer {ADMIN_TOKEN}"))]
}

/// Declares the pull targets, and gives their names.
pub fn many_targets(count: usize) -> (String, Vec<String>) {
    let names: Vec<_> = (0..count).map(|number| format!("t{number}")).collect();
    (names.iter().map(|name| format!("[targets.{name}]\nkind = 'pull'\n")).collect(), names)
}

/// Where it goes, its limit, and a body for a number.
type Case<'a> = (&'a str, usize, &'a (dyn Fn(usize) -> Value + Sync));

#[test]
fn a_requests_body_may_have_1_mib() {
    let gateway = Gateway::running("");
    for (size, status) in [(MIB + 1, 413), (MIB, 201)] {
        let mut connection = Connection::open(gateway.admin).unwrap();
        connection.request("PUT", "/v1/tenants/acme", &as_operator(), &b" ".repeat(size)).unwrap().expect(status);
    }
}

#[test]
fn lists_and_numbers_in_settings_end_where_the_manual_says() {
    let (targets, names) = many_targets(65);
    let gateway = Gateway::running(&targets);
    let secrets = |count: usize| Vec::from_iter((0..count).map(|number| format!("{SECRET}{number}")));
    let cases: [Case; 5] = [
        ("/v1/sources/own", 8, &|count| json!({"provider": "github", "secret": secrets(count)})),
        (APP, 8, &|count| json!({"kind": "pull", "secret": vec![SIGNING_SECRET; count]})),
        (APP, 100, &|count| json!({"kind": "pull", "retry": vec!["1s"; count]})),
        (APP, 256, &|count| json!({"kind": "pull", "concurrency": count})),
        ("/v1/tenants/default/routes/all", 64, &|count| json!({"targets": names[..count]})),
    ];
    for (path, most, settings) in cases {
        let refusal = gateway.api("PUT", path, settings(most + 1)).expect(422).text();
        assert!(refusal.contains(&most.to_string()), "{refusal}");
        gateway.put(path, settings(most));
    }
}

/// Sixteen at a time, so that they share their syncs.
pub fn count_statuses(count: usize, request: impl Fn(usize) -> u16 + Sync, status: u16) -> usize {
    let share = |first: usize| (first..count).step_by(16).filter(|number| request(*number) == status).count();
    std::thread::scope(|scope| {
        let shares: Vec<_> = (0..16).map(|first| scope.spawn(move || share(first))).collect();
        shares.into_iter().map(|share| share.join().unwrap()).sum()
    })
}

#[test]
fn members_invitations_and_holds_end_at_their_counts() {
    let issuer = Handler::start(|_| Reaction::Status(404));
    let gateway = Gateway::running(&format!(
        "[oidc.staff]\nissuer = 'http://{}'\nclient_id = 'ledger'\nclient_secret = {{ env = 'SECRET' }}",
        issuer.address
    ));
    let cases: [Case; 3] = [
        ("invitations", 100, &|_| json!({"role": "viewer", "tenant": "default"})),
        ("members", 1000, &|number| json!({"provider": "staff", "subject": number.to_string(), "role": "auditor"})),
        ("holds", 1000, &|_| json!({"filter": {}, "reason": "r".repeat(1024)})),
    ];
    for (list, most, item) in cases {
        let add = |number| gateway.api("POST", &format!("/v1/{list}"), item(number));
        assert_eq!(count_statuses(most, |number| add(number).status, 201), most, "{list}");
        assert_eq!(add(most).expect(409).json()["code"], format!("too_many_{list}"));
    }
}

#[track_caller]
fn pull(gateway: &Gateway) -> usize {
    gateway.act(APP, "pull", json!({"limit": 1000, "lease": "1h"}))["items"].as_array().unwrap().len()
}

#[test]
fn a_pull_target_has_a_thousand_leases_out_at_most() {
    let gateway = Gateway::sending_to(json!({"kind": "pull"}));
    assert_eq!(count_statuses(1001, |_| send(&gateway, "github", &fresh_id(), b"{}").status, 202), 1001);
    gateway.once(APP, "/health/pending", 1001);
    assert_eq!([pull(&gateway), pull(&gateway)], [1000, 0]);
}

#[test]
fn a_pulls_answer_stops_growing_at_4_mib() {
    let gateway = Gateway::sending_to(json!({"kind": "pull"}));
    for size in [4 * MIB - 1, 1, 1] {
        send(&gateway, "github", &fresh_id(), &b"a".repeat(size)).expect(202);
    }
    gateway.once(APP, "/health/pending", 3);
    assert_eq!([pull(&gateway), pull(&gateway)], [2, 1]);
}

#[test]
#[ignore = "needs ten seconds of a core"]
fn large_pulls_that_are_not_read_make_the_fifth_wait() {
    let gateway = Gateway::sending_to(json!({"kind": "pull", "timeout": "5m"}));
    // More than a socket's buffers take.
    (0..5).for_each(|_| drop(send(&gateway, "github", &fresh_id(), &b"a".repeat(8 * MIB)).expect(202)));
    gateway.once(APP, "/health/pending", 5);
    let ask = || {
        let mut connection = Connection::open(gateway.admin).unwrap();
        connection.write_head("POST", &format!("{APP}/pull"), &as_operator(), 0).unwrap();
        connection
    };
    let mut unread = Vec::from([(); 4].map(|()| ask()));
    unread.iter().for_each(|connection| assert_eq!(connection.0.get_ref().peek(&mut [0]).unwrap(), 1));
    let mut fifth = ask();
    // An answer that did not wait would have this long to come. One that waits passes however slow the machine is.
    fifth.0.get_ref().set_read_timeout(Some(std::time::Duration::from_secs(4))).unwrap();
    assert_eq!(fifth.0.get_ref().peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    fifth.0.get_ref().set_read_timeout(None).unwrap();
    unread.pop();
    fifth.read_reply().unwrap().expect(200);
}

#[test]
fn a_route_test_shows_64_kib_of_a_body_and_its_page_ends_at_4_mib() {
    let (targets, names) = many_targets(32);
    let gateway = Gateway::running(&targets);
    let sent = [(); 3].map(|()| send(&gateway, "github", &fresh_id(), &b"a".repeat((64 << 10) + 1)).expect(202).id());
    let page = |cursor: &str| {
        gateway.act("/v1/tenants/default/routes/new", &format!("test?cursor={cursor}"), json!({"targets": names}))
    };
    let first = page("");
    assert_eq!(first["items"][0]["sends"][0]["body"].as_str().unwrap().len(), 64 << 10);
    let second = page(first["next_cursor"].as_str().unwrap());
    let shown = [&first, &second].map(|page| column(page["items"].as_array().unwrap(), "/delivery"));
    assert_eq!(shown, [json!([sent[2], sent[1]]), json!([sent[0]])]);
    assert!(second["next_cursor"].is_null());
}
