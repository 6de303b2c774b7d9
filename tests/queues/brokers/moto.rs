//! `moto_server`, which stands in for SQS. It is slow to start, so most tests share one.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::*;
use crate::support::{Connection, Reply, fresh_id};

static SHARED: LazyLock<Arc<(Server, u16)>> = LazyLock::new(|| launch(free_port()));

fn launch(port: u16) -> Arc<(Server, u16)> {
    let command = ["moto_server", "--host", "127.0.0.1", "--port", &port.to_string()];
    let env = [
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "AKIAEXAMPLE"),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD),
    ];
    let env = env.map(|(name, value)| (name, value.to_owned()));
    Arc::new((Server::start(&TempDir::new().unwrap().keep(), port, &command, &env), port))
}

pub struct Moto {
    server: Option<Arc<(Server, u16)>>,
    port: u16,
    pub queue: String,
}

impl Moto {
    fn on(server: Arc<(Server, u16)>, queue: String, attributes: Value) -> Self {
        let moto = Self { port: server.1, server: Some(server), queue };
        moto.call("CreateQueue", json!({ "QueueName": moto.queue, "Attributes": attributes }));
        moto
    }

    pub fn with(queue: String, attributes: Value) -> Self {
        Self::on(SHARED.clone(), queue, attributes)
    }

    /// moto reads the service from the signature's scope, and checks no more unless it is told to.
    #[track_caller]
    pub fn post(&self, service: &str, path: &str, headers: &[(&str, String)], body: &str) -> Reply {
        let scope = format!("AKIAEXAMPLE/20270101/eu-west-1/{service}/aws4_request");
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        let headers = [headers, &[("Authorization", signature)]].concat();
        let mut connection = Connection::open(([127, 0, 0, 1], self.port).into()).unwrap();
        connection.request("POST", path, &headers, body.as_bytes()).unwrap().expect(200)
    }

    #[track_caller]
    pub fn call(&self, action: &str, input: Value) -> Value {
        let headers =
            [("Content-Type", "application/x-amz-json-1.0".into()), ("X-Amz-Target", format!("AmazonSQS.{action}"))];
        self.post("sqs", "/", &headers, &input.to_string()).json()
    }

    pub fn receive(&self, url: &str) -> Vec<Vec<u8>> {
        let answer = self.call("ReceiveMessage", json!({ "QueueUrl": url, "MaxNumberOfMessages": 10 }));
        answer["Messages"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|message| message["Body"].as_str().unwrap().into())
            .collect()
    }
}

impl Broker for Moto {
    const IDENTITY: &str = "sqs key: AKIAEXAMPLE";
    const KEEPS_ORDER: bool = false;
    const TAKES_BYTES: bool = false;
    const BURST: usize = 40;

    fn start() -> Self {
        Self::with(fresh_id(), json!({}))
    }

    fn alone() -> Self {
        Self::on(launch(free_port()), fresh_id(), json!({}))
    }

    fn stop(&mut self) {
        self.server = None;
    }

    /// moto keeps nothing, so the queue is made again.
    fn resume(&mut self) {
        *self = Self::on(launch(self.port), self.queue.clone(), json!({}));
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/123456789012/{}", self.port, self.queue)
    }

    fn settings(&self) -> String {
        "provider = 'sqs'\nregion = 'eu-west-1'".into()
    }

    fn tls(&self) -> String {
        String::new()
    }

    fn publish(&self, bodies: &[Vec<u8>]) {
        for bodies in bodies.chunks(10) {
            let entries = bodies.iter().map(|body| {
                let mut entry = json!({ "Id": fresh_id(), "MessageBody": str::from_utf8(body).unwrap() });
                if self.queue.ends_with(".fifo") {
                    (entry["MessageGroupId"], entry["MessageDeduplicationId"]) = (json!("all"), json!(fresh_id()));
                }
                entry
            });
            self.call("SendMessageBatch", json!({ "QueueUrl": self.url(), "Entries": entries.collect::<Value>() }));
        }
    }

    fn unacknowledged(&self) -> usize {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let answer = self.call("GetQueueAttributes", json!({ "QueueUrl": self.url(), "AttributeNames": names }));
        names.iter().map(|name| answer["Attributes"][name].as_str().unwrap().parse::<usize>().unwrap()).sum()
    }

    fn offers_a_message(&self) -> bool {
        !self.receive(&self.url()).is_empty()
    }

    fn dead_letters(&self) -> Vec<Vec<u8>> {
        self.receive(&format!("{}-dead", self.url()))
    }
}
