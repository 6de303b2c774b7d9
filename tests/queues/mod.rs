//! Queue sources, against real brokers and, for SQS, against moto.

#[cfg(feature = "amqp")]
mod amqp;
mod brokers;
#[cfg(feature = "nats")]
mod nats;
mod redis;
mod running;
mod settings;
#[cfg(feature = "sqs")]
mod sqs;
mod suite;

use std::ops::Range;

use brokers::Broker;
use serde_json::Value;

use crate::support::*;

/// The source `jobs`, to which `more` adds settings or further tables.
fn config(broker: &impl Broker, more: &str) -> String {
    format!("[sources.jobs]\nurl = {{ env = 'BROKER_URL' }}\n{}\n{}\n{more}\n", broker.settings(), broker.tls())
}

/// Not started. Whatever the test does, the AWS credential chain never asks an instance metadata address.
fn gateway_for(broker: &impl Broker, more: &str) -> Gateway {
    Gateway::embedded(&config(broker, more))
        .with_env("BROKER_URL", &broker.url())
        .with_env("AWS_EC2_METADATA_DISABLED", "true")
        .with_env("AWS_ACCESS_KEY_ID", "AKIAEXAMPLE")
        .with_env("AWS_SECRET_ACCESS_KEY", brokers::PASSWORD)
}

#[track_caller]
fn reading(broker: &impl Broker, more: &str) -> Gateway {
    let mut gateway = gateway_for(broker, more);
    gateway.start();
    gateway.health_becomes("reading");
    gateway
}

fn numbered(numbers: Range<usize>) -> Vec<Vec<u8>> {
    numbers.map(|number| format!(r#"{{"number":{number}}}"#).into_bytes()).collect()
}

impl Gateway {
    #[track_caller]
    fn health_becomes(&self, status: &str) -> Value {
        let health = || self.get("/v1/sources/jobs")["health"].take();
        wait_for_some(status, || Some(health()).filter(|health| health["status"] == status))
    }

    fn total(&self) -> usize {
        self.get("/v1/stats")["deliveries"]["total"].as_u64().unwrap() as usize
    }

    /// The deliveries of `jobs`, oldest first, once there are at least `count`.
    #[track_caller]
    fn jobs(&self, count: usize) -> Vec<Value> {
        wait_for("the messages to be stored", || self.total() >= count);
        let enough = || Some(self.items("/v1/deliveries?source=jobs")).filter(|jobs| jobs.len() >= count);
        wait_for_some("the messages to be stored", enough).into_iter().rev().collect()
    }

    #[track_caller]
    fn job_bodies(&self, count: usize) -> Vec<Vec<u8>> {
        self.jobs(count).iter().map(|job| self.payload(job["id"].as_str().unwrap())).collect()
    }

    #[track_caller]
    fn job_in_full(&self, index: usize) -> Value {
        self.get(&format!("/v1/deliveries/{}", self.jobs(index + 1)[index]["id"].as_str().unwrap()))
    }

    /// What is permanent or printed: the log's events, the server's output and the source as the API shows it.
    fn in_clear(&self) -> String {
        format!("{}{}{}", Value::from(self.items("/v1/events")), self.log(), self.get("/v1/sources"))
    }
}
