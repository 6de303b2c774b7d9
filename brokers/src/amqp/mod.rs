//! An AMQP 0-9-1 queue.

mod subscription;

use std::collections::{HashSet, VecDeque};
use std::hash::BuildHasher;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use hookledger_schemas::Text;
use hookledger_schemas::command::Sameness;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};

use self::subscription::Subscription;
use crate::access::identity;
use crate::batching::BATCH_BYTES;
use crate::message::as_text;
use crate::{Access, Failure, Id, Item, KEPT, Limits, Message, POLL_TIME, Patience, Port, Result};

/// Far more than a broker gives again after a reader's end.
const REMEMBERED_REDELIVERIES: usize = 65_536;
/// Quorum queues count tries in these, which would make a message differ from itself.
const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];
/// Many clients put a charset in `content_encoding`, for which an HTTP handler would refuse the body.
const HTTP_ENCODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];
/// Of a nested member's name, which would otherwise repeat a long path for each member. Its end is kept.
const NAME_BYTES: usize = 255;
const PERSISTENT: u8 = 2;

type DeadLetter = (Bytes, BasicProperties);

pub(crate) struct Queue {
    connection: Connection,
    channel: Channel,
    subscription: Subscription,
    identity: String,
    dead_letters: ShortString,
    limits: Limits,
    /// Hashes of what has been redelivered on this connection, where nothing is delivered twice.
    redelivered: HashSet<u64>,
    /// Each one's tag, with the message if it may be rejected.
    held: VecDeque<(u64, Option<Box<DeadLetter>>)>,
}

impl Queue {
    pub async fn open(access: &Access, queue: &str, limits: Limits) -> Result<Self> {
        let mut uri: AMQPUri = access.url.as_str().parse().map_err(Failure::new)?;
        if uri.vhost.is_empty() {
            // A final slash names the empty virtual host, which nobody means.
            uri.vhost = "/".into();
        }
        let identity = match (access.login(), &access.client_cert) {
            ((Some(user), _), _) => identity("amqp user", &user),
            ((None, Some(_)), _) => return Err(Failure::new("the URL needs both a user and a password")),
            (_, Some(_)) => "amqp client certificate".into(),
            _ => identity("amqp user", &uri.authority.userinfo.username),
        };
        let pem = access.client_cert.clone().map(String::into_bytes);
        let tls = OwnedTLSConfig {
            identity: pem.map(|pem| OwnedIdentity::PKCS8 { key: pem.clone(), pem }),
            cert_chain: access.ca.clone(),
        };
        let properties = ConnectionProperties::default().with_connection_name("hookledger".into());
        let connection =
            Connection::connect_uri_with_config(uri, properties, tls, lapin::runtime::default_runtime()?).await?;
        let channel = connection.create_channel().await?;
        let subscription = Subscription::open(channel.clone(), ShortString::try_new(queue)?).await?;
        let dead_letters = ShortString::try_new(format!("{queue}.dead"))?;
        let (redelivered, held) = Default::default();
        Ok(Self { connection, channel, subscription, identity, dead_letters, limits, redelivered, held })
    }

    /// A publisher may repeat an id, so only what the broker says it has given out before can be a duplicate.
    fn sameness(&mut self, id: &str, message: &Message, is_redelivered: bool) -> Sameness {
        if self.redelivered.len() >= REMEMBERED_REDELIVERIES {
            self.redelivered.clear();
        }
        let hash = |known: &HashSet<u64>| known.hasher().hash_one((id, &message.headers, &message.body));
        if is_redelivered && self.redelivered.insert(hash(&self.redelivered)) {
            Sameness::Likely
        } else {
            Sameness::Never
        }
    }

    fn take(&mut self, delivery: Delivery) -> Item {
        let Delivery { delivery_tag, exchange, routing_key, redelivered, properties, data, .. } = delivery;
        let mut message = Message::of(data);
        message.add_header("amqp-exchange", exchange.as_str());
        // A name that ends in `key` would be redacted.
        message.add_header("amqp-route", routing_key.as_str());
        add_properties(&mut message, &properties);
        if let Some(id) = properties.message_id().as_ref().filter(|id| !id.is_empty()) {
            let sameness = self.sameness(id.as_str(), &message, redelivered);
            message.id = Some(Id { text: id.as_str().into(), scope: Text::default(), is_private: true, sameness });
        }
        let body = message.body.clone();
        let item = message.within(self.limits);
        self.held.push_back((delivery_tag, item.may_be_rejected().then(|| Box::new((body, properties)))));
        item
    }

    /// A queue without a dead-letter exchange drops what is rejected, and AMQP cannot ask whether it has one.
    async fn bury(&self, body: &[u8], properties: &BasicProperties) -> Result<()> {
        let declare = async |passive| -> Result<Channel> {
            let channel = self.connection.create_channel().await?;
            let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
            channel.queue_declare(self.dead_letters.clone(), options, FieldTable::default()).await?;
            Ok(channel)
        };
        // One that exists may have arguments of its own, with which declaring it again would clash.
        let channel = match declare(true).await {
            Ok(channel) => channel,
            Err(_) => declare(false).await?,
        };
        channel.confirm_select(Default::default()).await?;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let publishing =
            channel.basic_publish("".into(), self.dead_letters.clone(), options, body, lasting(properties));
        match publishing.await?.await? {
            Confirmation::Ack(None) => Ok(()),
            _ => Err(Failure::new(format_args!("the queue {} did not take a dead letter", self.dead_letters))),
        }
    }
}

/// Without `expiration`, `user_id` and the `CC` header, which would expire the copy, have it refused, or spread it.
fn lasting(properties: &BasicProperties) -> BasicProperties {
    type Setter = fn(BasicProperties, ShortString) -> BasicProperties;
    let kept: [(_, Setter); 7] = [
        (properties.content_type(), BasicProperties::with_content_type),
        (properties.content_encoding(), BasicProperties::with_content_encoding),
        (properties.correlation_id(), BasicProperties::with_correlation_id),
        (properties.reply_to(), BasicProperties::with_reply_to),
        (properties.message_id(), BasicProperties::with_message_id),
        (properties.kind(), BasicProperties::with_type),
        (properties.app_id(), BasicProperties::with_app_id),
    ];
    let mut headers = properties.headers().clone().unwrap_or_default().inner().clone();
    headers.remove("CC");
    let copy = BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers.into());
    kept.into_iter().fold(copy, |copy, (value, set)| value.iter().cloned().fold(copy, set))
}

fn add_properties(message: &mut Message, properties: &BasicProperties) {
    let is_for_http = |encoding: &ShortString| HTTP_ENCODINGS.contains(&encoding.as_str());
    let is_compressed = properties.content_encoding().as_ref().is_some_and(is_for_http);
    let texts = [
        ("content-type", properties.content_type()),
        (if is_compressed { "content-encoding" } else { "amqp-content-encoding" }, properties.content_encoding()),
        ("amqp-correlation-id", properties.correlation_id()),
        ("amqp-reply-to", properties.reply_to()),
        ("amqp-type", properties.kind()),
        ("amqp-user-id", properties.user_id()),
        ("amqp-app-id", properties.app_id()),
    ];
    for (name, value) in texts {
        value.iter().for_each(|value| message.add_header(name, value.as_str()));
    }
    properties.timestamp().iter().for_each(|seconds| message.add_header("amqp-timestamp", seconds.to_string()));
    let headers = properties.headers().iter().flat_map(FieldTable::inner);
    for (name, value) in headers.filter(|(name, _)| !COUNTERS.contains(&name.as_str())) {
        add_value(message, name.as_str(), value);
    }
}

/// Each member of a table or an array is a header of its own, so that redaction sees its name.
fn add_value(message: &mut Message, name: &str, value: &AMQPValue) {
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(NAME_BYTES))..];
    let text = match value {
        AMQPValue::FieldTable(table) => {
            return table.inner().iter().for_each(|(key, value)| add_value(message, &format!("{name}.{key}"), value));
        }
        AMQPValue::FieldArray(items) => {
            return items
                .as_slice()
                .iter()
                .zip(0..)
                .for_each(|(value, at)| add_value(message, &format!("{name}.{at}"), value));
        }
        AMQPValue::LongString(text) => as_text(text.as_bytes()),
        AMQPValue::ByteArray(bytes) => as_text(bytes.as_slice()),
        AMQPValue::ShortString(text) => text.to_string(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Timestamp(number) => number.to_string(),
        AMQPValue::Float(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::DecimalValue(decimal) => format!("{}e-{}", decimal.value, decimal.scale),
        AMQPValue::Void => String::new(),
    };
    message.add_header(name, text);
}

#[async_trait]
impl Port for Queue {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        // Half, so that one batch arrives while the other is stored.
        let most = self.subscription.window / 2;
        let mut next = match patience {
            Patience::Poll => tokio::time::timeout(POLL_TIME, self.subscription.next()).await.ok(),
            Patience::None => self.subscription.next().now_or_never(),
        };
        let (mut items, mut bytes) = (Vec::new(), 0);
        while let Some(delivery) = next.take().transpose()? {
            bytes += delivery.data.len();
            items.push(self.take(delivery));
            if items.len() < most && bytes < BATCH_BYTES {
                next = self.subscription.next().now_or_never();
            }
        }
        self.hold().await.map(|()| items)
    }

    /// A hold cannot be renewed. Once the broker has taken its messages back, they must not be stored from here too.
    async fn hold(&mut self) -> Result<()> {
        if self.channel.status().connected() { Ok(()) } else { Err(Failure::new("the broker closed the channel")) }
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        let Some((last, _)) = self.held.drain(..count).next_back() else { return Ok(()) };
        self.subscription.make_room(count).await?;
        Ok(self.channel.basic_ack(last, BasicAckOptions { multiple: true }).await?)
    }

    async fn reject(&mut self) -> Result<()> {
        let (tag, original) = self.held.pop_front().expect(KEPT);
        let (body, properties) = *original.expect(KEPT);
        self.bury(&body, &properties).await?;
        self.subscription.make_room(1).await?;
        Ok(self.channel.basic_reject(tag, Default::default()).await?)
    }
}
