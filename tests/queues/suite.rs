//! What must hold for every broker.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::brokers::PASSWORD;
use super::*;
use crate::receiving::senders::files_under;

const IMPATIENT: &str = "redeliver_after = '3s'";
/// Long enough for that to run out, and for an acknowledgement that is wrongly on its way to arrive.
const PAST_THE_TIMEOUT: Duration = Duration::from_secs(4);

macro_rules! suite {
    ($broker:ty, $needs:literal $(, $more:ident)*) => {
        crate::queues::suite::suite!(
            @each $broker, $needs, messages_become_deliveries_in_order, nothing_is_acknowledged_before_the_sync,
            kills_lose_nothing, a_broker_that_is_away_is_waited_for, a_message_that_is_too_large_is_a_dead_letter
            $(, $more)*
        );
    };
    (@each $broker:ty, $needs:literal, $($name:ident),+) => {
        $(
            #[test]
            #[ignore = $needs]
            fn $name() {
                crate::queues::suite::$name::<$broker>();
            }
        )+
    };
}
pub(super) use suite;

fn impatient<B: Broker>() -> &'static str {
    if B::HAS_TIMEOUT { IMPATIENT } else { "" }
}

/// Sorted, where the broker promises no order.
fn as_ordered<B: Broker>(mut bodies: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    if !B::KEEPS_ORDER {
        bodies.sort();
    }
    bodies
}

/// A gateway whose syncs can be held up.
#[track_caller]
pub fn gated<B: Broker>(broker: &B) -> Gateway {
    let gateway = gateway_for(broker, impatient::<B>());
    let (source, library) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/queues/gate.c"), gateway.path("gate.so"));
    assert!(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success());
    let mut gateway = gateway.with_env("LD_PRELOAD", library.to_str().unwrap());
    gateway.start();
    gateway.health_becomes("reading");
    // The first message makes a data key, which has a sync of its own.
    broker.publish(&numbered(0..1));
    gateway.jobs(1);
    gateway.settle();
    gateway
}

impl Gateway {
    /// Returns once what `publish` sent has been written and waits for its sync.
    #[track_caller]
    pub(super) fn hold_the_sync_of(&self, publish: impl FnOnce()) {
        // An idle log ends in a frame of 32 bytes, whose sync is not the one to hold. `docs/storage.md` has the layout.
        wait_for("the log to mark its end", || {
            let mut files = files_under(&self.path("hookledger-data/log")).into_iter();
            let segment =
                fs::read(files.find(|file| file.extension().is_some_and(|end| end == "segment")).unwrap()).unwrap();
            let last_frame = segment.windows(4).rposition(|magic| magic == b"\xf7HLF").unwrap();
            segment.iter().skip(last_frame + 32).all(|byte| *byte == 0)
        });
        fs::write(self.path("gate"), "").unwrap();
        publish();
        wait_for("a sync", || self.path("waiting").exists());
    }

    pub(super) fn open_the_gate(&self) {
        fs::remove_file(self.path("gate")).unwrap();
    }
}

/// Stops the gateway, and checks that the broker has been told of everything.
#[track_caller]
fn assert_drained(gateway: &mut Gateway, broker: &impl Broker) {
    gateway.stop();
    assert_eq!(broker.unacknowledged(), 0);
}

/// Sorted, and without repeats if the broker gives no ids.
#[track_caller]
fn assert_each_once<B: Broker>(gateway: &Gateway, mut sent: Vec<Vec<u8>>) {
    sent.sort();
    let mut stored = wait_for_some("every message", || {
        let mut stored = gateway.job_bodies(sent.len());
        stored.sort();
        sent.iter().all(|body| stored.binary_search(body).is_ok()).then_some(stored)
    });
    if !B::HAS_IDS {
        stored.dedup();
    }
    assert_eq!(stored.len(), sent.len());
}

pub fn messages_become_deliveries_in_order<B: Broker>() {
    let (broker, handler) = (B::start(), Handler::accepting());
    let odd = if B::TAKES_BYTES { [(0..=255).collect(), Vec::new()] } else { ["é\t\"<&\r\n💥".into(), " ".into()] };
    let sent = [numbered(0..40), numbered(0..1), odd.into()].concat();
    broker.publish(&sent[..30]);
    let route = format!(
        "[targets.app]\nurl = '{}'\nallow_private = true\n[routes.all]\ntargets = ['app']\nmatch = {{ source = 'jobs' }}",
        handler.url()
    );
    let mut gateway = gateway_for(&broker, &route).with_env("HOOKLEDGER_LOG", "debug");
    gateway.start();
    gateway.jobs(30);
    broker.publish(&sent[30..]);
    assert_eq!(as_ordered::<B>(gateway.job_bodies(sent.len())), as_ordered::<B>(sent.clone()));

    let first = gateway.job_in_full(0);
    let trust = ["family", "trust_mode", "verified", "verify_detail", "source_ip"].map(|field| &first[field]);
    assert_eq!(json!(trust), json!(["queue", "queue", false, B::IDENTITY, null]));
    assert_eq!(first["external_id"].is_string(), B::HAS_IDS);
    let forwarded = handler.wait_for(sent.len()).into_iter().find(|seen| seen.body == sent[1]).unwrap();
    assert_eq!(forwarded.header("hookledger-trust"), Some("queue"));
    assert_eq!(forwarded.header("content-type"), Some("application/json"));
    let clear = gateway.in_clear();
    assert!(!clear.contains(PASSWORD) && !clear.contains(broker.url().rsplit("127.0.0.1").next().unwrap()), "{clear}");
    assert_drained(&mut gateway, &broker);
}

pub fn nothing_is_acknowledged_before_the_sync<B: Broker>() {
    let broker = B::start();
    let mut gateway = gated(&broker);
    gateway.hold_the_sync_of(|| broker.publish(&numbered(1..6)));
    std::thread::sleep(PAST_THE_TIMEOUT);
    gateway.kill();
    assert_eq!(broker.unacknowledged(), 5);

    // What was written is found at the start, so the broker now gives again what the log already has.
    gateway.open_the_gate();
    gateway.start();
    assert_each_once::<B>(&gateway, numbered(0..6));
    if B::HAS_IDS {
        wait_for("the duplicate", || gateway.get("/v1/stats")["duplicates"] != 0);
        assert_eq!(gateway.total(), 6);
    }
}

/// For brokers that take a message back after a time.
#[cfg(any(feature = "nats", feature = "sqs"))]
pub fn a_long_wait_does_not_give_the_message_to_another<B: Broker>() {
    let broker = B::start();
    let mut gateway = gated(&broker);
    gateway.hold_the_sync_of(|| broker.publish(&numbered(1..2)));
    std::thread::sleep(PAST_THE_TIMEOUT);
    assert!(!broker.offers_a_message());
    gateway.open_the_gate();
    assert_eq!(gateway.job_bodies(2), numbered(0..2));
    assert_drained(&mut gateway, &broker);
}

pub fn kills_lose_nothing<B: Broker>() {
    let (broker, each) = (B::start(), B::BURST);
    let mut gateway = reading(&broker, impatient::<B>());
    for round in 0..3 {
        std::thread::scope(|scope| {
            scope.spawn(|| broker.publish(&numbered(round * each..(round + 1) * each)));
            wait_for("a part of them", || gateway.total() > round * each + each / 4);
            gateway.kill();
        });
        gateway.start();
    }
    assert_each_once::<B>(&gateway, numbered(0..3 * each));
}

pub fn a_broker_that_is_away_is_waited_for<B: Broker>() {
    let mut broker = B::alone();
    let mut gateway = reading(&broker, impatient::<B>());
    broker.publish(&numbered(0..5));
    gateway.jobs(5);
    broker.stop();
    assert!(gateway.health_becomes("unreachable")["cause"].is_string());
    broker.resume();
    broker.publish(&numbered(5..10));
    gateway.jobs(10);

    broker.stop();
    gateway.start();
    gateway.health_becomes("unreachable");
    gateway.deliver("github", "push", "{}");
    broker.resume();
    broker.publish(&numbered(10..15));
    assert_each_once::<B>(&gateway, numbered(0..15));
    gateway.health_becomes("reading");
    let log = gateway.log();
    let lines = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR")).count();
    assert!((2..20).contains(&lines) && !log.contains(PASSWORD), "{log}");
}

pub fn a_message_that_is_too_large_is_a_dead_letter<B: Broker>() {
    let broker = B::start();
    let sent = [vec![b'a'; 1000], vec![b'b'; 1001], vec![b'c'; 1], vec![b'd'; 2000], vec![b'e'; 1]];
    broker.publish(&sent);
    let mut gateway = reading(&broker, "max_body = 1000");
    assert_eq!(as_ordered::<B>(gateway.job_bodies(3)), [0, 2, 4].map(|index| sent[index].clone()));
    let rejections = gateway.items("/v1/rejections");
    assert!(rejections.iter().all(|entry| entry["source"] == "jobs" && entry["reason"] == "too_large"));
    assert_eq!(rejections.len(), 2);
    assert_drained(&mut gateway, &broker);
    assert_eq!(as_ordered::<B>(broker.dead_letters()), [1, 3].map(|index| sent[index].clone()));
}

/// For brokers that the tests reach over TLS, with a password and a client certificate.
pub fn the_server_the_password_and_the_certificate_are_checked<B: Broker>() {
    let broker = B::start();
    broker.publish(&numbered(0..1));
    let (right, url) = (config(&broker, ""), broker.url());
    let without = |setting| right.lines().filter(|line| !line.starts_with(setting)).collect::<Vec<_>>().join("\n");
    for (config, url, said) in [
        (without("ca "), url.clone(), "certificate"),
        (right.clone(), url.replace("127.0.0.1", "localhost"), "certificate"),
        (without("client_cert "), url.clone(), ""),
        (right.clone(), url.replace(PASSWORD, &format!("{PASSWORD}x")), ""),
    ] {
        let mut gateway = Gateway::new(&config).with_env("BROKER_URL", &url);
        gateway.start();
        let cause = gateway.health_becomes("unreachable")["cause"].to_string();
        assert!(cause.contains(said) && !cause.contains("localhost"), "{cause}");
        assert!(gateway.total() == 0 && !gateway.in_clear().contains(PASSWORD));
    }
    reading(&broker, "").jobs(1);
}
