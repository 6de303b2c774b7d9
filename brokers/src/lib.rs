//! Readers of Redis, NATS, AMQP and SQS behind one port: read some messages, hold them, settle the oldest.
//!
//! A reader never reconnects. After a [`Failure`] it is dropped, and the broker gives what it held to the next one.

mod access;
#[cfg(feature = "amqp")]
mod amqp;
mod batching;
mod message;
#[cfg(feature = "nats")]
mod nats;
mod redis;
#[cfg(feature = "sqs")]
mod sqs;

use std::fmt;
use std::time::Duration;

pub use access::{Access, check_built_in};
use async_trait::async_trait;
use hookledger_schemas::settings::Feed;
pub use message::{Id, Item, Message};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// Longer than any poll, so that only a broker that has gone silent reaches it.
const ANSWER_TIME: Duration = Duration::from_secs(45);
/// How long a read waits for a message before it checks on the broker.
const POLL_TIME: Duration = Duration::from_secs(2);

const KEPT: &str = "the original is kept of whatever may be rejected";

/// The log targets of the client libraries, which print addresses, credentials and payloads.
pub const LIBRARY_LOG_TARGETS: [&str; 8] =
    ["async_nats", "lapin", "amq_protocol", "tcp_stream", "redis", "reqsign", "hyper_util", "rustls"];

/// Why a broker cannot be read. Once it has left this crate it holds no part of the URL.
#[derive(Debug)]
pub struct Failure(String);

impl Failure {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_body: usize,
    /// How long a message stays with a reader that shows no sign of life.
    pub redeliver_after: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Only what is there now.
    None,
    /// Wait a while for a message. Only for a reader that holds none.
    Poll,
}

/// What each broker implements. [`Reader`] describes the methods.
#[async_trait]
trait Port: Send {
    fn identity(&self) -> String;
    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>>;
    async fn hold(&mut self) -> Result<()> {
        Ok(())
    }
    async fn settle(&mut self, count: usize) -> Result<()>;
    async fn reject(&mut self) -> Result<()>;
}

/// One connection to a broker.
pub struct Reader {
    port: Box<dyn Port>,
    access: Access,
}

impl Reader {
    pub async fn connect(feed: &Feed, access: &Access, limits: Limits) -> Result<Self> {
        // The client libraries take the process's default, and there is none while two providers are compiled in.
        drop(cryptography().install_default());
        let port = guarded(access, CONNECT_TIME, open(feed, access, limits)).await?;
        Ok(Self { port, access: access.clone() })
    }

    /// The broker, and who it takes the reader for.
    pub fn identity(&self) -> String {
        self.port.identity()
    }

    /// The next messages, in the broker's order. Each is held until it is settled.
    pub async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        guarded(&self.access, ANSWER_TIME, self.port.read(patience)).await
    }

    /// Keeps the broker from giving out again what is held. Call it several times a second while messages wait.
    pub async fn hold(&mut self) -> Result<()> {
        guarded(&self.access, ANSWER_TIME, self.port.hold()).await
    }

    /// Acknowledges the oldest `count` held items.
    pub async fn settle(&mut self, count: usize) -> Result<()> {
        if count == 0 { Ok(()) } else { guarded(&self.access, ANSWER_TIME, self.port.settle(count)).await }
    }

    /// Copies the oldest held item to the dead letters, and only then gives it up. It must be too large or compressed.
    pub async fn reject(&mut self) -> Result<()> {
        guarded(&self.access, ANSWER_TIME, self.port.reject()).await
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what the rest of the program uses")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

async fn open(feed: &Feed, access: &Access, limits: Limits) -> Result<Box<dyn Port>> {
    Ok(match feed {
        Feed::RedisStream { stream, group, body_field } => {
            Box::new(redis::Stream::open(access, stream, group, body_field.clone(), limits).await?)
        }
        Feed::RedisList { list, group, pop } => Box::new(redis::List::open(access, list, group, *pop, limits).await?),
        Feed::RedisChannel { channel } => Box::new(redis::Channel::open(access, channel, limits).await?),
        #[cfg(feature = "nats")]
        Feed::JetStream { stream, consumer, subject } => {
            Box::new(nats::JetStream::open(access, stream, consumer, subject.as_deref(), limits).await?)
        }
        #[cfg(feature = "amqp")]
        Feed::Amqp { queue } => Box::new(amqp::Queue::open(access, queue, limits).await?),
        #[cfg(feature = "sqs")]
        Feed::Sqs { region } => Box::new(sqs::Queue::open(access, region.as_deref(), limits).await?),
        #[cfg(not(all(feature = "nats", feature = "amqp", feature = "sqs")))]
        other => return Err(access::left_out(other.broker()).into()),
    })
}

async fn guarded<T>(access: &Access, time: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(time, work).await;
    let outcome = outcome.unwrap_or_else(|_| Err(Failure::new("the broker did not answer in time")));
    outcome.map_err(|failure| Failure(access.scrubbed(&failure.0)))
}
