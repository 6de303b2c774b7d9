//! The settings of a source that reads a broker.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Text, words};

words! {
    pub enum Broker {
        Redis = "redis",
        Nats = "nats",
        Amqp = "amqp",
        Sqs = "sqs",
    }
}

words! {
    /// An end of a Redis list.
    pub enum End {
        Left = "left",
        Right = "right",
    }
}

/// Where a message's event type is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventFrom {
    /// A field of a stream's entry, a member of a JSON body, or a JSON pointer into it.
    Field(Text),
    Header(Text),
    /// The NATS subject or the AMQP routing key.
    Subject,
}

/// What is read, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    RedisStream { stream: Text, group: Text, body_field: Option<Text> },
    RedisList { list: Text, group: Text, pop: End },
    RedisChannel { channel: Text },
    JetStream { stream: Text, consumer: Text, subject: Option<Text> },
    Amqp { queue: Text },
    Sqs { region: Option<Text> },
}

impl Feed {
    pub fn broker(&self) -> Broker {
        match self {
            Self::RedisStream { .. } | Self::RedisList { .. } | Self::RedisChannel { .. } => Broker::Redis,
            Self::JetStream { .. } => Broker::Nats,
            Self::Amqp { .. } => Broker::Amqp,
            Self::Sqs { .. } => Broker::Sqs,
        }
    }
}

/// Whether an earlier delivery with the same dedup key is this very message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sameness {
    #[default]
    Certain,
    /// Unless different messages have had the key before.
    Likely,
    /// The broker has never given this one out. Its key is kept for when it comes again.
    Never,
}
