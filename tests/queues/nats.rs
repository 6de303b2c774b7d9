//! What is particular to NATS.

use serde_json::json;

use super::brokers::nats::Nats;
use super::*;

suite::suite!(
    Nats,
    "needs nats-server",
    the_server_the_password_and_the_certificate_are_checked,
    a_long_wait_does_not_give_the_message_to_another
);

#[test]
#[ignore = "needs nats-server"]
fn the_subject_filters_and_names_the_event_and_headers_are_kept() {
    let nats = Nats::start();
    nats.send("jobs.other", &[], b"not for us");
    nats.send("jobs.mail.sent", &[("X-Region", "north"), ("Authorization", "Bearer hunter2")], b"1");
    nats.send("jobs.mail.ann@example.com", &[], b"2");
    let gateway = reading(&nats, "subject = 'jobs.mail.>'\nevent_header = 'nats-subject'");
    assert_eq!(gateway.job_bodies(2), [b"1", b"2"]);
    let (first, second) = (gateway.job_in_full(0), gateway.job_in_full(1));
    let headers = json!({ "nats-subject": "jobs.mail.sent", "x-region": "north", "authorization": "«redacted»" });
    assert_eq!(first["headers"], headers);
    assert_eq!(
        json!([first["external_id"], first["event_type"], second["event_type"]]),
        json!(["2", "jobs.mail.sent", null])
    );
    assert!(!gateway.in_clear().contains("ann@"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_consumer_or_a_stream_that_is_lost_is_found_again() {
    let nats = Nats::start();
    nats.publish(&numbered(0..1));
    let gateway = reading(&nats, "");
    gateway.jobs(1);
    nats.delete_stream();
    gateway.health_becomes("unreachable");
    nats.create_stream();
    nats.publish(&numbered(0..1));
    assert!(gateway.jobs(2).iter().all(|job| job["external_id"] == "1"));
    nats.delete_consumer();
    nats.publish(&numbered(1..2));
    assert_eq!(gateway.job_bodies(3)[2..], numbered(1..2));
}

#[test]
#[ignore = "needs nats-server"]
fn after_a_kill_new_messages_do_not_overtake_those_that_were_held() {
    let nats = Nats::start();
    let mut gateway = suite::gated(&nats);
    gateway.hold_the_sync_of(|| nats.publish(&numbered(1..30)));
    gateway.kill();
    gateway.open_the_gate();
    gateway.start();
    assert_eq!(gateway.job_bodies(30), numbered(0..30));
}

#[test]
#[ignore = "needs nats-server"]
fn a_backlog_is_drained_on_one_connection_though_pulls_expire_midway() {
    let nats = Nats::start();
    nats.publish(&vec![vec![b'x'; 8192]; 10_000]);
    let gateway = reading(&nats, "");
    wait_for("the backlog to be stored", || gateway.total() == 10_000);
    assert!(!gateway.log().contains("a broker cannot be read"));
}
