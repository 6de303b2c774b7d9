//! An Amazon SQS queue, read by long polling.

mod client;

use std::collections::{BTreeMap, VecDeque};

use async_trait::async_trait;
use client::Client;
use futures_util::future::try_join_all;
use hookledger_schemas::Text;
use hookledger_schemas::command::Sameness;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::identity;
use crate::batching::{Appetite, Renewal};
use crate::{Access, Failure, Id, Item, KEPT, Limits, Message, Patience, Port, Result};

/// The most that SQS takes or gives in one call.
const PER_CALL: usize = 10;
const CALLS_AT_ONCE: usize = 8;
/// The longest that SQS allows. It charges by the call.
const LONG_POLL_SECONDS: u64 = 20;
/// Fourteen days, the longest that SQS keeps anything.
const DEAD_LETTER_SECONDS: &str = "1209600";

pub(crate) struct Queue {
    client: Client,
    url: String,
    access_key_id: String,
    limits: Limits,
    appetite: Appetite,
    renewal: Renewal,
    /// Each one's receipt, with the message if it may be rejected.
    held: VecDeque<(String, Option<Box<Received>>)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch {
    #[serde(default)]
    messages: Vec<Received>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    message_id: Text,
    receipt_handle: String,
    body: String,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    #[serde(default)]
    message_attributes: BTreeMap<String, Attribute>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Attribute {
    data_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<String>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<String>,
}

/// SQS's own attributes that stay the same from one receipt to the next, and the headers that they become.
const SYSTEM_ATTRIBUTES: [(&str, &str); 3] = [
    ("SentTimestamp", "sqs-sent-timestamp"),
    ("SenderId", "sqs-sender-id"),
    ("MessageGroupId", "sqs-message-group-id"),
];

impl Received {
    fn message(&self) -> Message {
        let mut message = Message::of(self.body.clone());
        for (attribute, header) in SYSTEM_ATTRIBUTES {
            self.attributes.get(attribute).into_iter().for_each(|value| message.add_header(header, value));
        }
        for (name, attribute) in &self.message_attributes {
            let binary = || format!(":{}:", attribute.binary_value.as_deref().unwrap_or_default());
            message.add_header(name, attribute.string_value.clone().unwrap_or_else(binary));
        }
        let (text, scope) = (self.message_id.clone(), Text::default());
        message.id = Some(Id { text, scope, is_private: false, sameness: Sameness::Certain });
        message
    }
}

impl Queue {
    pub async fn open(access: &Access, region: Option<&str>, limits: Limits) -> Result<Self> {
        let client = Client::new(access, region).await?;
        Ok(Self {
            access_key_id: client.access_key_id().await?,
            client,
            url: access.url.as_str().trim_end_matches('/').into(),
            limits,
            appetite: Appetite::new(),
            renewal: Renewal::within(limits.redeliver_after),
            held: VecDeque::new(),
        })
    }

    /// Does one action to each receipt, and returns the entries that SQS says have failed.
    async fn for_each(&self, action: &str, receipts: Vec<&String>, entry: Value) -> Result<Vec<Value>> {
        let call = |receipts: &[&String]| {
            let entries = receipts.iter().enumerate().map(|(index, receipt)| {
                let mut entry = entry.clone();
                (entry["Id"], entry["ReceiptHandle"]) = (json!(index.to_string()), json!(receipt));
                entry
            });
            self.client.call::<Value>(action, json!({ "QueueUrl": self.url, "Entries": entries.collect::<Vec<_>>() }))
        };
        let calls: Vec<_> = receipts.chunks(PER_CALL).map(call).collect();
        let answers = try_join_all(calls).await?;
        Ok(answers.iter().filter_map(|answer| answer["Failed"].as_array()).flatten().cloned().collect())
    }

    /// The queue that the redrive policy names, or else one made for the purpose.
    async fn dead_letter_queue(&self) -> Result<String> {
        let (account, name) = self.url.rsplit_once('/').unwrap_or_default();
        let asked = json!({ "QueueUrl": self.url, "AttributeNames": ["RedrivePolicy"] });
        let answer: Value = self.client.call("GetQueueAttributes", asked).await?;
        let policy = answer["Attributes"]["RedrivePolicy"].as_str().unwrap_or_default();
        let policy: Value = serde_json::from_str(policy).unwrap_or_default();
        if let Some(name) = policy["deadLetterTargetArn"].as_str().and_then(|arn| arn.rsplit(':').next()) {
            return Ok(format!("{account}/{name}"));
        }
        let mut attributes = json!({ "MessageRetentionPeriod": DEAD_LETTER_SECONDS });
        let name = match name.strip_suffix(".fifo") {
            Some(stem) => {
                attributes["FifoQueue"] = json!("true");
                format!("{stem}-dead.fifo")
            }
            None => format!("{name}-dead"),
        };
        self.client.call::<Value>("CreateQueue", json!({ "QueueName": name, "Attributes": attributes })).await?;
        Ok(format!("{account}/{name}"))
    }

    async fn bury(&self, message: &Received) -> Result<()> {
        let url = self.dead_letter_queue().await?;
        let mut copy = json!({ "QueueUrl": url, "MessageBody": message.body });
        if !message.message_attributes.is_empty() {
            copy["MessageAttributes"] = json!(message.message_attributes);
        }
        if url.ends_with(".fifo") {
            copy["MessageGroupId"] = json!(message.attributes.get("MessageGroupId"));
            copy["MessageDeduplicationId"] = json!(message.message_id);
        }
        self.client.call::<Value>("SendMessage", copy).await.map(drop)
    }
}

#[async_trait]
impl Port for Queue {
    fn identity(&self) -> String {
        identity("sqs key", &self.access_key_id)
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        self.access_key_id = self.client.access_key_id().await?;
        let (wait, calls) = match patience {
            Patience::Poll => (LONG_POLL_SECONDS, 1),
            Patience::None => (0, self.appetite.count().div_ceil(PER_CALL).min(CALLS_AT_ONCE)),
        };
        let asked = json!({
            "QueueUrl": self.url,
            "MaxNumberOfMessages": PER_CALL,
            "WaitTimeSeconds": wait,
            "VisibilityTimeout": self.limits.redeliver_after.as_secs(),
            "MessageAttributeNames": ["All"],
            "MessageSystemAttributeNames": SYSTEM_ATTRIBUTES.map(|(name, _)| name),
        });
        // A FIFO queue gives a group to one call at a time, so calls made together keep each group's order.
        let calls: Vec<_> = (0..calls).map(|_| self.client.call::<Batch>("ReceiveMessage", asked.clone())).collect();
        let received: Vec<_> = try_join_all(calls).await?.into_iter().flat_map(|batch| batch.messages).collect();
        self.appetite.fed(received.iter().map(|message| message.body.len()));
        if self.held.is_empty() {
            self.renewal.restart();
        }
        let item = |received: Received| {
            let item = received.message().within(self.limits);
            self.held.push_back((received.receipt_handle.clone(), item.may_be_rejected().then(|| Box::new(received))));
            item
        };
        Ok(received.into_iter().map(item).collect())
    }

    async fn hold(&mut self) -> Result<()> {
        if self.renewal.is_due() {
            self.renewal.restart();
            let receipts = self.held.iter().map(|(receipt, _)| receipt).collect();
            let entry = json!({ "VisibilityTimeout": self.limits.redeliver_after.as_secs() });
            // One that cannot be held any longer comes again under the same id, as a duplicate.
            self.for_each("ChangeMessageVisibilityBatch", receipts, entry).await?;
        }
        Ok(())
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        let settled: Vec<_> = self.held.drain(..count).collect();
        let receipts = settled.iter().map(|(receipt, _)| receipt).collect();
        match self.for_each("DeleteMessageBatch", receipts, json!({})).await?.first() {
            Some(failed) => Err(Failure::new(format_args!("SQS did not delete a message: {}", failed["Code"]))),
            None => Ok(()),
        }
    }

    async fn reject(&mut self) -> Result<()> {
        let original = self.held[0].1.take().expect(KEPT);
        self.bury(&original).await?;
        self.settle(1).await
    }
}
