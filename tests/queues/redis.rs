//! What is particular to Redis.

use ::redis::cmd;
use serde_json::json;

use super::brokers::redis::{CHANNEL, LIST, Redis, STREAM};
use super::*;
use crate::receiving::senders::gzip;

mod stream {
    use super::*;
    suite::suite!(Redis<STREAM>, "needs redis-server", the_server_the_password_and_the_certificate_are_checked);
}

mod list {
    use super::*;
    suite::suite!(Redis<LIST>, "needs redis-server");
}

#[test]
#[ignore = "needs redis-server"]
fn fields_are_an_object_or_a_body_with_headers() {
    let redis = Redis::<STREAM>::start();
    let fields: [&[u8]; 8] = [b"type", b"job.done", b"raw", b"\xff\0", b"api_token", b"hunter2", b"body", b"text"];
    cmd("XADD").arg("jobs").arg("4915112345678-1").arg(&fields).exec(&mut redis.connection()).unwrap();
    redis.run("XADD jobs * type ann@example.com other 1");
    let gateway = reading(&redis, "event_header = 'type'\nevent_pointer = '/type'");

    assert_eq!(gateway.job_bodies(2), [&b"text"[..], br#"{"type":"ann@example.com","other":"1"}"#]);
    let first = gateway.job_in_full(0);
    assert_eq!(first["headers"], json!({ "type": "job.done", "raw": ":/wA=:", "api_token": "«redacted»" }));
    assert_eq!(json!([first["event_type"], first["external_id"]]), json!(["job.done", "4915112345678-1"]));
    assert_eq!(gateway.items("/v1/deliveries?external_id=4915112345678-1").len(), 1);
    assert_eq!(gateway.job_in_full(1)["event_type"], Value::Null);
    let clear = gateway.in_clear();
    assert!(!clear.contains("ann@") && !clear.contains("4915112345678"), "{clear}");
}

#[test]
#[ignore = "needs redis-server"]
fn a_ledger_of_another_environment_takes_no_entries_from_production() {
    let redis = Redis::<STREAM>::start();
    redis.publish(&numbered(0..3));
    let mut staging = gateway_for(&redis, "");
    staging.write_config(&format!("environment = 'staging'\n{}", config(&redis, "")));
    staging.start();
    assert_eq!(staging.job_bodies(3), numbered(0..3));
    staging.stop();
    assert_eq!(reading(&redis, "").job_bodies(3), numbered(0..3));
}

#[test]
#[ignore = "needs redis-server"]
fn a_stream_made_again_is_new_and_a_lost_group_is_not() {
    let redis = Redis::<STREAM>::start();
    redis.run("XADD jobs 1-1 body same");
    let mut gateway = reading(&redis, "");
    gateway.jobs(1);
    redis.run("XGROUP DESTROY jobs hookledger-jobs");
    wait_for("the duplicate", || gateway.get("/v1/stats")["duplicates"] == 1);
    assert_eq!(gateway.total(), 1);

    // With its group too, all at once, so that no error tells the reader.
    let mut again = ::redis::pipe();
    again.atomic().del("jobs").cmd("XADD").arg(&["jobs", "1-1", "body", "same"]);
    again.cmd("XGROUP").arg(&["CREATE", "jobs", "hookledger-jobs", "0"]).exec(&mut redis.connection()).unwrap();
    gateway.jobs(2);
    gateway.stop();
    again.exec(&mut redis.connection()).unwrap();
    gateway.start();
    assert_eq!(gateway.job_bodies(3), [b"same"; 3]);
}

#[test]
#[ignore = "needs redis-server"]
fn its_own_entries_are_taken_up_at_once_and_a_dead_consumers_after_a_time() {
    let redis = Redis::<STREAM>::start();
    redis.run("XGROUP CREATE jobs workers 0 MKSTREAM");
    for (id, consumer) in [(1, "dead"), (2, "hookledger"), (3, "hookledger")] {
        redis.run(&format!("XADD jobs {id} body {id}"));
        redis.run(&format!("XREADGROUP GROUP workers {consumer} STREAMS jobs >"));
    }
    redis.run("XDEL jobs 2");
    redis.run("XADD jobs 4 body 4");
    let gateway = reading(&redis, "group = 'workers'\nredeliver_after = '1h'");
    assert_eq!(gateway.job_bodies(2), [b"3", b"4"]);
    redis.run("XCLAIM jobs workers dead 0 1 IDLE 3600000");
    assert_eq!(gateway.job_bodies(3), [b"3", b"4", b"1"]);
    wait_for("the acknowledgements", || redis.ask::<Vec<::redis::Value>>("XPENDING jobs workers - + 9").is_empty());
}

#[test]
#[ignore = "needs redis-server"]
fn a_list_can_be_taken_from_the_left_and_what_was_in_process_comes_first() {
    let redis = Redis::<LIST>::start();
    redis.run("RPUSH jobs:processing:hookledger-jobs 1 2");
    redis.run("RPUSH jobs 3 3 4");
    assert_eq!(reading(&redis, "pop = 'left'").job_bodies(5), [b"1", b"2", b"3", b"3", b"4"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_channel_is_heard_while_the_gateway_listens() {
    let mut redis = Redis::<CHANNEL>::start();
    redis.publish(&numbered(0..1));
    let gateway = reading(&redis, "max_body = 300");
    let sent = [numbered(1..50), vec![(0..=255).collect()]].concat();
    redis.publish(&[vec![0; 301]]);
    redis.publish(&sent);
    assert_eq!(gateway.job_bodies(sent.len()), sent);
    wait_for("the dead letter", || redis.dead_letters() == [vec![0; 301]]);

    redis.stop();
    gateway.health_becomes("unreachable");
    redis.resume();
    gateway.health_becomes("reading");
    redis.publish(&numbered(0..1));
    gateway.jobs(sent.len() + 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_channel_that_outruns_the_log_is_left_and_what_was_heard_is_stored() {
    let redis = Redis::<CHANNEL>::start();
    let gateway = suite::gated(&redis);
    gateway.hold_the_sync_of(|| redis.publish(&numbered(1..2)));
    let mut sent = 2;
    cmd("CONFIG").arg(&["SET", "client-output-buffer-limit", "pubsub 0 0 0"]).exec(&mut redis.connection()).unwrap();
    wait_for("the subscription to end", || {
        redis.publish(&[vec![0; 1 << 20]]);
        sent += 1;
        redis.ask::<(String, usize)>("PUBSUB NUMSUB jobs").1 == 0
    });
    gateway.open_the_gate();
    wait_for("the loss to be told", || gateway.log().contains("messages were lost"));
    assert!((65..sent).contains(&gateway.total()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_dead_letter_that_is_refused_repeats_nothing() {
    let (redis, large) = (Redis::<LIST>::start(), vec![b'b'; 11]);
    redis.run("SET jobs:dead occupied");
    // The first is read alone.
    redis.publish(&[vec![b'a'], vec![b'a'], large.clone(), vec![b'c']]);
    let gateway = gateway_for(&redis, "max_body = 10").started();
    wait_for("several connections", || gateway.log().contains(r#""failures":4"#));
    assert_eq!(gateway.total(), 2);
    redis.run("DEL jobs:dead");
    assert_eq!(gateway.job_bodies(3), [b"a", b"a", b"c"]);
    assert_eq!((gateway.items("/v1/rejections").len(), redis.dead_letters()), (1, vec![large]));
}

#[test]
#[ignore = "needs redis-server"]
fn a_compressed_message_is_read_and_limited_as_it_inflates() {
    let redis = Redis::<STREAM>::start();
    let sent = [1001, 1000].map(|size| gzip(format!("{:size$}", r#"{"type":"job.done"}"#).as_bytes()));
    for body in &sent {
        let fields: [&[u8]; 4] = [b"content-encoding", b"gzip", b"body", body];
        cmd("XADD").arg("jobs").arg("*").arg(&fields).exec(&mut redis.connection()).unwrap();
    }
    let gateway = reading(&redis, "max_body = 1000\nevent_pointer = '/type'");
    let job = gateway.job_in_full(0);
    assert_eq!([&job["event_type"], &job["content_type"]], ["job.done", "application/json"]);
    assert_eq!([redis.dead_letters(), gateway.job_bodies(1)], sent.map(|body| vec![body]));
    assert_eq!(gateway.items("/v1/rejections")[0]["reason"], "too_large");
}

#[test]
#[ignore = "needs redis-server"]
fn a_stream_that_passes_to_another_tenant_shares_no_ids_with_the_first() {
    let redis = Redis::<STREAM>::start();
    let owned_by = |tenant| format!("tenant = '{tenant}'\n[tenants.acme]\n[tenants.rival]");
    redis.publish(&numbered(0..1));
    let mut gateway = reading(&redis, &owned_by("acme"));
    gateway.jobs(1);
    gateway.stop();
    redis.run("XGROUP SETID jobs hookledger-jobs 0");
    gateway.write_config(&config(&redis, &owned_by("rival")));
    gateway.start();
    assert_eq!(gateway.jobs(2)[1]["tenant"], "rival");
}
