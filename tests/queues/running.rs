//! A reader among the other actors. Redis stands for every broker.

use serde_json::json;

use super::brokers::redis::{Redis, STREAM};
use super::*;

impl Gateway {
    fn reader_actor(&self) -> Option<Value> {
        self.items("/v1/actors").into_iter().find(|actor| actor["name"] == "queue.jobs")
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_reader_is_supervised_shown_and_follows_its_source() {
    let (redis, gateway) = (Redis::<STREAM>::start(), Gateway::running(""));
    let mut source = json!({ "provider": "redis", "url": redis.plain_url(), "stream": "jobs", "body_field": "body" });
    gateway.put("/v1/sources/jobs", source.clone());
    redis.publish(&numbered(0..3));
    gateway.jobs(3);
    let metrics = gateway.api("GET", "/metrics", Value::Null).text();
    assert!(metrics.contains("hookledger_queue_sources{status=\"reading\"} 1"), "{metrics}");
    let status: Value =
        serde_json::from_slice(&gateway.command(&["status", "--json"]).output().unwrap().stdout).unwrap();
    assert_eq!(json!([status["queues"][0]["source"], status["queues"][0]["health"]]), json!(["jobs", "reading"]));

    assert!(gateway.api("POST", "/v1/actors/queue.jobs/restart", Value::Null).status < 300);
    wait_for("the restart", || gateway.reader_actor().unwrap()["restarts"] == 1);
    redis.publish(&numbered(3..6));
    assert_eq!(gateway.job_bodies(6), numbered(0..6));

    source["enabled"] = json!(false);
    gateway.put("/v1/sources/jobs", source.clone());
    gateway.health_becomes("disabled");
    redis.publish(&numbered(6..9));
    redis.run("XADD jobs2 * body other");
    (source["enabled"], source["stream"]) = (json!(true), json!("jobs2"));
    gateway.put("/v1/sources/jobs", source.clone());
    assert_eq!(gateway.job_bodies(7)[6..], [b"other"]);

    gateway.api("DELETE", "/v1/sources/jobs", Value::Null).expect(204);
    wait_for("the actor to go", || gateway.reader_actor().is_none());
    source["stream"] = json!("jobs");
    gateway.put("/v1/sources/jobs", source);
    assert_eq!(gateway.job_bodies(10)[7..], numbered(6..9));
}

#[test]
#[ignore = "needs redis-server"]
fn a_tenant_over_its_pending_bytes_pauses_and_a_small_message_does_not_overtake() {
    let redis = Redis::<STREAM>::start();
    let sent = [vec![b'a'; 600], vec![b'b'; 1], vec![b'c'; 600], vec![b'd'; 1], vec![b'e'; 1], vec![b'f'; 1]];
    redis.publish(&sent);
    let tenant = |bytes| {
        format!(
            "tenant = 'acme'\n[tenants.acme]\nquotas = {{ pending_bytes = {bytes} }}\n\
             [targets.app]\ntenant = 'acme'\nkind = 'pull'\n[routes.all]\ntenant = 'acme'\ntargets = ['app']"
        )
    };
    let mut gateway = gateway_for(&redis, &tenant(1000));
    gateway.start();
    assert!(gateway.health_becomes("paused")["cause"].as_str().unwrap().contains("pending_bytes"));
    assert_eq!(gateway.job_bodies(2), sent[..2]);
    assert_eq!(redis.unacknowledged(), 4);
    assert!(gateway.reload(&config(&redis, &tenant(2000))));
    assert_eq!(gateway.job_bodies(6), sent);
    gateway.health_becomes("reading");
}

#[test]
#[ignore = "needs redis-server"]
fn a_backlog_keeps_to_the_tenants_rate_and_leaves_room_for_its_webhooks() {
    let redis = Redis::<STREAM>::start();
    redis.publish(&numbered(0..30));
    let tenant = |rate| {
        format!(
            "tenant = 'acme'\n[tenants.acme]\nquotas = {{ rate = '{rate}' }}\n\
             [sources.hooks]\nprovider = 'github'\ntenant = 'acme'\nsecret = {{ env = 'SECRET' }}"
        )
    };
    let mut gateway = gateway_for(&redis, &tenant("1/s"));
    gateway.start();
    assert!(gateway.health_becomes("paused")["cause"].as_str().unwrap().contains("rate"));
    (0..4).for_each(|_| drop(gateway.deliver("hooks", "push", "{}")));
    assert!(gateway.reload(&config(&redis, &tenant("1000/s"))));
    assert_eq!(gateway.job_bodies(30), numbered(0..30));
}

#[test]
#[ignore = "needs redis-server, and the right to mount a tmpfs"]
fn a_full_disk_pauses_reading() {
    let (redis, disk) = (Redis::<STREAM>::start(), crate::receiving::full_disk::SmallDisk::mount());
    let mut gateway = gateway_for(&redis, "").with_env("HOOKLEDGER_DATA", disk.0.path().join("data").to_str().unwrap());
    gateway.start();
    disk.fill();
    let mut sent = Vec::new();
    wait_for("a pause", || {
        sent.push((0..2000).flat_map(|_| uuid::Uuid::new_v4().into_bytes()).collect());
        redis.publish(&sent[sent.len() - 1..]);
        gateway.get("/v1/sources/jobs")["health"]["status"] == "paused"
    });
    assert!(redis.unacknowledged() > 0);
    std::fs::remove_file(disk.0.path().join("ballast")).unwrap();
    assert!(gateway.job_bodies(sent.len()) == sent);
}

#[test]
#[ignore = "needs redis-server and PostgreSQL"]
fn the_reader_moves_to_a_survivor() {
    let (redis, log) = (Redis::<STREAM>::start(), SHARED_DATABASE.new_log());
    let [first, second] = [(); 2].map(|()| Gateway::on(&log, &config(&redis, "")).with_env("BROKER_URL", &redis.url()));
    let keys = first.path("hookledger-keys");
    let [mut first, second] =
        [first, second].map(|node| node.with_env("HOOKLEDGER_KEYS", keys.to_str().unwrap()).started());
    let standing_by = "hookledger_queue_sources{status=\"standby\"} 1";
    wait_for("a standby", || second.api("GET", "/metrics", Value::Null).text().contains(standing_by));
    second.health_becomes("reading");
    std::thread::scope(|scope| {
        scope.spawn(|| redis.publish(&numbered(0..300)));
        wait_for("a part of them", || first.total() > 50);
        first.kill();
    });
    redis.publish(&numbered(300..310));
    assert_eq!(second.job_bodies(310), numbered(0..310));
}
