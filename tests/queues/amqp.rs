//! What is particular to AMQP.

use lapin::BasicProperties;
use lapin::types::AMQPValue;
use serde_json::json;

use super::brokers::rabbit::{Rabbit, table, with_id};
use super::*;

suite::suite!(Rabbit, "needs rabbitmq-server", the_server_the_password_and_the_certificate_are_checked);

#[test]
#[ignore = "needs rabbitmq-server"]
fn an_id_that_is_repeated_or_left_out_swallows_nothing() {
    let rabbit = Rabbit::start();
    let sent =
        [(with_id("ann"), "same"), (with_id("ann"), "same"), (with_id("ann"), "other"), (Default::default(), "same")];
    let send = || rabbit.send(sent.iter().map(|(properties, body)| (properties.clone(), body.as_bytes())));
    let mut gateway = suite::gated(&rabbit);
    send();
    assert_eq!(gateway.job_bodies(5)[1..], sent.each_ref().map(|(_, body)| body.as_bytes()));
    assert_eq!(gateway.job_in_full(1)["external_id"], "ann");
    assert!(!gateway.in_clear().contains("\"ann\""));
    gateway.settle();

    // These are given out and not stored, so they come back marked as redelivered, and like earlier ones.
    gateway.hold_the_sync_of(|| rabbit.publish(&numbered(1..2)));
    rabbit.send([(with_id("ann"), &b"same"[..]), (with_id("bob"), b"twice"), (with_id("bob"), b"twice")]);
    gateway.kill();
    gateway.open_the_gate();
    gateway.start();
    assert_eq!(gateway.job_bodies(9)[6..], ["same", "twice", "twice"].map(str::as_bytes));
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn a_quorum_queues_redelivery_is_a_duplicate() {
    let rabbit = Rabbit::with(&[("x-queue-type", "quorum")]);
    let mut gateway = suite::gated(&rabbit);
    gateway.hold_the_sync_of(|| rabbit.publish(&numbered(1..2)));
    gateway.kill();
    gateway.open_the_gate();
    gateway.start();
    wait_for("the duplicate", || gateway.get("/v1/stats")["duplicates"] != 0);
    assert_eq!(gateway.total(), 2);
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn properties_and_headers_are_kept() {
    let (rabbit, mut headers) = (Rabbit::start(), table(&[("X-Api-Key", "hunter2")]));
    headers.insert("tries".into(), AMQPValue::LongInt(3));
    headers.insert("nested".into(), AMQPValue::FieldTable(table(&[("a", "b"), ("password", "hunter2")])));
    let properties = BasicProperties::default().with_headers(headers).with_type("job.done".into());
    rabbit
        .send([(properties.with_content_type("text/plain".into()).with_content_encoding("utf-8".into()), &b"{}"[..])]);
    let job = reading(&rabbit, "event_header = 'AMQP-Type'").job_in_full(0);
    let expected = json!({
        "amqp-exchange": "", "amqp-route": rabbit.queue, "amqp-type": "job.done", "content-type": "text/plain",
        "amqp-content-encoding": "utf-8", "x-api-key": "«redacted»", "tries": "3", "nested.a": "b",
        "nested.password": "«redacted»",
    });
    assert_eq!(json!([job["headers"], job["event_type"]]), json!([expected, "job.done"]));
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn a_dead_letter_reaches_the_queues_own_exchange_too() {
    let graveyard = Rabbit::start();
    let rabbit = Rabbit::with(&[("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", &graveyard.queue)]);
    rabbit.publish(&[vec![1; 11]]);
    let _gateway = reading(&rabbit, "max_body = 10");
    wait_for("the dead letter", || graveyard.take_all(&graveyard.queue) == [[1; 11]]);
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn a_queue_that_is_deleted_is_waited_for() {
    let rabbit = Rabbit::start();
    let gateway = reading(&rabbit, "");
    rabbit.delete();
    gateway.health_becomes("unreachable");
    rabbit.declare(&rabbit.queue, &[]);
    rabbit.publish(&numbered(0..1));
    gateway.jobs(1);
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn a_dead_letter_that_is_refused_repeats_nothing() {
    let rabbit = Rabbit::start();
    rabbit.refuse_dead_letters();
    rabbit.send(["a", "b", "far too large", "c"].map(|body| (BasicProperties::default(), body.as_bytes())));
    let mut gateway = gateway_for(&rabbit, "max_body = 10").started();
    wait_for("several connections", || gateway.log().contains(r#""failures":4"#));
    assert_eq!((gateway.total(), gateway.items("/v1/rejections").len()), (2, 1));
    gateway.stop();
    assert_eq!(rabbit.unacknowledged(), 2);
}

#[test]
#[ignore = "needs rabbitmq-server"]
fn few_large_messages_are_taken_ahead_and_the_order_outlasts_each_change_of_prefetch() {
    for kind in ["classic", "quorum"] {
        let rabbit = Rabbit::with(&[("x-queue-type", kind)]);
        let gateway = suite::gated(&rabbit);
        let large = |count: u8| (0..count).map(|byte| vec![byte; 3 << 20]).collect::<Vec<_>>();
        gateway.hold_the_sync_of(|| rabbit.publish(&large(16)));
        wait_for("all but two to wait in the queue", || rabbit.ready() == 14);
        let rest = [numbered(1..400), large(6), numbered(400..600)].concat();
        let (backlog, live) = rest.split_at(450);
        rabbit.publish(backlog);
        gateway.open_the_gate();
        live.chunks(40).for_each(|burst| rabbit.publish(burst));
        assert!(gateway.job_bodies(17 + rest.len())[1..] == [large(16), rest].concat(), "{kind}");
        assert!(!gateway.log().contains("cannot be read"), "{}", gateway.log());
    }
}
