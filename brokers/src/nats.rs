//! A NATS JetStream stream, read through a durable pull consumer.

use std::collections::VecDeque;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, AckKind, Context, stream};
use async_nats::{ConnectOptions, HeaderMap, StatusCode};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use hookledger_schemas::Text;
use hookledger_schemas::command::Sameness;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::Instant;

use crate::access::identity;
use crate::batching::{Appetite, Renewal};
use crate::{Access, CONNECT_TIME, Failure, Id, Item, Limits, Message, POLL_TIME, Patience, Port, Result};

/// Room for the batch that is being stored and the one read ahead, and for as many that a dead reader left.
const UNACKNOWLEDGED: i64 = 4096;
/// Stands for no wait at all: a pull that never expires hangs while the consumer has too much unacknowledged.
const GLANCE: Duration = Duration::from_millis(2);
/// Not every pull is answered: NATS 2.9 can drop one that expires under load, and a restart or a deletion forgets it.
const SILENCE: Duration = Duration::from_millis(50);
/// The server looks for expired messages on a timer.
const EXPIRY_SLACK: Duration = Duration::from_millis(500);

pub(crate) struct JetStream {
    context: Context,
    consumer: PullConsumer,
    identity: String,
    limits: Limits,
    appetite: Appetite,
    renewal: Renewal,
    /// Until then an earlier reader's messages are not given out again, and new ones would overtake them.
    in_order_from: Instant,
    held: VecDeque<jetstream::Message>,
}

fn tls(access: &Access) -> Result<ClientConfig> {
    let roots = access.private_roots()?.unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    });
    let builder = ClientConfig::builder_with_provider(crate::cryptography().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(match access.client_identity()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    })
}

fn log_in(access: &Access) -> Result<(ConnectOptions, String)> {
    let options = ConnectOptions::new();
    Ok(match (access.secret.as_deref().map(str::trim), access.login()) {
        (Some(file), _) if file.contains("-----") => (options.credentials(&format!("{file}\n"))?, "nats jwt".into()),
        (Some(seed), _) => (options.nkey(seed.into()), "nats nkey".into()),
        (None, (Some(user), password)) => {
            let identity = identity("nats user", &user);
            (options.user_and_password(user, password.unwrap_or_default()), identity)
        }
        (None, (None, Some(token))) => (options.token(token), "nats token".into()),
        (None, (None, None)) if access.client_cert.is_some() => (options, "nats client certificate".into()),
        (None, (None, None)) => (options, "nats anonymous".into()),
    })
}

impl JetStream {
    pub async fn open(
        access: &Access,
        stream: &str,
        name: &str,
        subject: Option<&str>,
        limits: Limits,
    ) -> Result<Self> {
        let (mut options, identity) = log_in(access)?;
        if access.url.scheme() == "tls" {
            options = options.tls_client_config(tls(access)?);
        }
        let options = options.name("hookledger").connection_timeout(CONNECT_TIME).max_reconnects(1);
        let context = jetstream::new(options.connect(access.url.as_str()).await?);
        let wanted = pull::Config {
            durable_name: Some(name.into()),
            filter_subject: subject.unwrap_or_default().into(),
            ack_wait: limits.redeliver_after,
            max_ack_pending: UNACKNOWLEDGED,
            ..pull::Config::default()
        };
        let consumer = context.get_stream_no_info(stream).await?.get_or_create_consumer(name, wanted).await?;
        let (info, config) = (consumer.cached_info(), &consumer.cached_info().config);
        if config.ack_policy == AckPolicy::None || config.headers_only {
            return Err(Failure::new(format_args!("the consumer {name} must take acknowledgements and give bodies")));
        }
        if subject.is_some_and(|subject| subject != config.filter_subject) {
            return Err(Failure::new(format_args!("the consumer {name} has another subject; name a new `group`")));
        }
        let wait = if info.num_ack_pending > 0 { config.ack_wait + EXPIRY_SLACK } else { Duration::ZERO };
        let (renewal, in_order_from) = (Renewal::within(config.ack_wait), Instant::now() + wait);
        let (appetite, held) = (Appetite::new(), VecDeque::new());
        Ok(Self { context, consumer, identity, limits, appetite, renewal, in_order_from, held })
    }

    async fn pull(&mut self, wait: Duration) -> Result<Vec<async_nats::Message>> {
        let (client, batch) = (self.context.client(), self.appetite.count());
        let inbox = client.new_inbox();
        let mut answers = client.subscribe(inbox.clone()).await?;
        // With `no_wait` the pull ends as soon as it has had anything and the stream has no more.
        let request = pull::BatchConfig { batch, no_wait: true, expires: Some(wait), ..Default::default() };
        self.consumer.request_batch(request, inbox.into()).await?;
        let mut messages = Vec::new();
        while messages.len() < batch {
            let answer = match tokio::time::timeout(wait + SILENCE, answers.next()).await {
                Ok(answer) => answer,
                Err(_) => {
                    // This fails if the consumer is gone, and its answer arrives behind any message still on its way.
                    self.consumer.get_info().await?;
                    let Some(late) = answers.next().now_or_never() else { break };
                    late
                }
            };
            let answer = answer.ok_or(Failure::new("the connection is closed"))?;
            match answer.status {
                None => messages.push(answer),
                Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT) => break,
                Some(StatusCode::NO_RESPONDERS) => return Err(Failure::new("the consumer is gone")),
                Some(status) => return Err(Failure::new(answer.description.unwrap_or(status.to_string()))),
            }
        }
        Ok(messages)
    }

    /// JetStream has no dead letters of its own, and a work queue forgets a message that is terminated.
    async fn bury(&self, message: &jetstream::Message) -> Result<()> {
        let origin = &self.consumer.cached_info().stream_name;
        let (name, prefix) = (format!("{origin}_dead"), format!("hookledger.dead.{origin}"));
        let config = stream::Config { name, subjects: vec![format!("{prefix}.>")], ..Default::default() };
        self.context.get_or_create_stream(config).await?;
        let mut headers = HeaderMap::new();
        // Those that start with `Nats-` are conditions on the first stream.
        for (name, value) in headers_of(message).filter(|(name, _)| !name.starts_with("Nats-")) {
            headers.append(name.parse::<async_nats::HeaderName>()?, value);
        }
        let subject = format!("{prefix}.{}", message.subject);
        self.context.publish_with_headers(subject, headers, message.payload.clone()).await?.await?;
        Ok(())
    }
}

fn headers_of(message: &async_nats::Message) -> impl Iterator<Item = (&str, &str)> {
    let lists = message.headers.iter().flat_map(HeaderMap::iter);
    lists.flat_map(|(name, values)| values.iter().map(move |value| (name.as_ref(), value.as_str())))
}

fn convert(received: &jetstream::Message) -> Result<Message> {
    let info = received.info().map_err(Failure::new)?;
    let mut message = Message::of(received.payload.clone());
    let mut headers: Vec<_> = headers_of(received).collect();
    // The library keeps them in a hash map.
    headers.sort_by_key(|(name, _)| *name);
    message.add_header("nats-subject", received.subject.as_str());
    headers.into_iter().for_each(|(name, value)| message.add_header(name, value));
    // A stream that is made again counts from 1 again, but the time at which it stored the message differs.
    let (text, scope) = (Text::of(info.stream_sequence), Text::of(info.published.unix_timestamp_nanos()));
    message.id = Some(Id { text, scope, is_private: false, sameness: Sameness::Certain });
    Ok(message)
}

#[async_trait]
impl Port for JetStream {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        let wait = if patience == Patience::Poll { POLL_TIME } else { GLANCE };
        if Instant::now() < self.in_order_from {
            tokio::time::sleep_until(self.in_order_from.min(Instant::now() + wait)).await;
            return Ok(Vec::new());
        }
        let received = self.pull(wait).await?;
        self.appetite.fed(received.iter().map(|message| message.length));
        if self.held.is_empty() {
            self.renewal.restart();
        }
        let item = |message| {
            let received = jetstream::Message { message, context: self.context.clone() };
            let item = convert(&received)?.within(self.limits);
            self.held.push_back(received);
            Ok(item)
        };
        received.into_iter().map(item).collect()
    }

    async fn hold(&mut self) -> Result<()> {
        if self.renewal.is_due() {
            self.renewal.restart();
            for message in &self.held {
                message.ack_with(AckKind::Progress).await.map_err(Failure::new)?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        for left in (0..count).rev() {
            let Some(message) = self.held.pop_front() else { break };
            // The server takes them in order, so its answer to the last covers all.
            if left == 0 { message.double_ack().await } else { message.ack().await }.map_err(Failure::new)?;
        }
        Ok(())
    }

    async fn reject(&mut self) -> Result<()> {
        self.bury(&self.held[0]).await?;
        self.settle(1).await
    }
}
