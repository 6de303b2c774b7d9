//! The settings of a source that reads a broker.

use std::ops::RangeInclusive;

use super::{Invalid, Source};
use crate::{Span, Text, words};

const REDELIVER_AFTER: Span = Span::seconds(15);
/// From what a reader can renew in time to the most that SQS takes.
const REDELIVERY: RangeInclusive<Span> = Span::seconds(2)..=Span::hours(12);
/// Leaves room within AMQP's and NATS's 255 for the name of the dead letters.
const BROKER_NAME_BYTES: usize = 240;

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

    /// What it is called, and the settings that it takes beside those of every queue source.
    fn describe(&self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::RedisStream { .. } => ("a Redis stream", &["stream", "group", "body_field", "redeliver_after"]),
            Self::RedisList { .. } => ("a Redis list", &["list", "group", "pop"]),
            Self::RedisChannel { .. } => ("a Redis channel", &["channel"]),
            Self::JetStream { .. } => ("a NATS stream", &["stream", "subject", "group", "redeliver_after"]),
            Self::Amqp { .. } => ("an AMQP queue", &["queue"]),
            Self::Sqs { .. } => ("an SQS queue", &["region", "redeliver_after"]),
        }
    }
}

impl Source {
    /// None for a source of webhooks.
    pub fn broker(&self) -> Option<Broker> {
        Broker::ALL.iter().copied().find(|broker| self.provider.eq_ignore_ascii_case(broker.word()))
    }

    /// To be shown wherever the source is.
    pub fn warning(&self) -> Option<&'static str> {
        self.channel.as_ref().map(|_| "pub/sub loses every message that is sent while the gateway is not listening")
    }

    pub fn redeliver_after(&self) -> Span {
        self.redeliver_after.unwrap_or(REDELIVER_AFTER)
    }

    pub fn feed(&self, id: &str) -> Result<Feed, Invalid> {
        let own = |value: &Option<Box<Text>>| value.as_deref().cloned();
        let needed = |field, value| {
            own(value).ok_or_else(|| Invalid::new(field, format_args!("a `{}` source needs one", self.provider)))
        };
        // NATS takes no dot in a consumer's name.
        let group = own(&self.group).unwrap_or_else(|| Text::of(format_args!("hookledger-{}", id.replace('.', "_"))));
        Ok(match (self.broker(), own(&self.stream), own(&self.list), own(&self.channel)) {
            (Some(Broker::Redis), Some(stream), ..) => {
                Feed::RedisStream { stream, group, body_field: own(&self.body_field) }
            }
            (Some(Broker::Redis), _, Some(list), _) => {
                Feed::RedisList { list, group, pop: self.pop.unwrap_or(End::Right) }
            }
            (Some(Broker::Redis), .., Some(channel)) => Feed::RedisChannel { channel },
            (Some(Broker::Redis), ..) => {
                return Err(Invalid::new("stream", "give a `stream`, a `list` or a `channel`"));
            }
            (Some(Broker::Nats), ..) => Feed::JetStream {
                stream: needed("stream", &self.stream)?,
                consumer: group,
                subject: own(&self.subject),
            },
            (Some(Broker::Amqp), ..) => Feed::Amqp { queue: needed("queue", &self.queue)? },
            (Some(Broker::Sqs), ..) => Feed::Sqs { region: own(&self.region) },
            (None, ..) => return Err(Invalid::new("provider", "it is no broker")),
        })
    }

    fn broker_names(&self) -> impl Iterator<Item = (&'static str, &Text)> {
        let all = [
            ("stream", &self.stream),
            ("list", &self.list),
            ("channel", &self.channel),
            ("queue", &self.queue),
            ("subject", &self.subject),
            ("group", &self.group),
            ("body_field", &self.body_field),
            ("region", &self.region),
        ];
        all.into_iter().filter_map(|(field, name)| Some((field, name.as_deref()?)))
    }

    /// Checks that a source has the queue settings that its provider needs, and no others.
    pub(super) fn check_queue_settings(&self, id: &str) -> Result<(), Invalid> {
        let set =
            |all: &[(&'static str, bool)]| all.iter().filter(|(_, is_set)| *is_set).map(|(field, _)| *field).collect();
        let mut given: Vec<_> =
            set(&[("pop", self.pop.is_some()), ("redeliver_after", self.redeliver_after.is_some())]);
        given.extend(self.broker_names().map(|(field, _)| field));
        if self.broker().is_none() {
            given.extend(set(&[
                ("url", self.url.is_some()),
                ("ca", self.ca.is_some()),
                ("client_cert", self.client_cert.is_some()),
            ]));
            return given.first().map_or(Ok(()), |field| Err(Invalid::new(field, "only a queue source takes it")));
        }
        given.extend(self.provider_settings().map(|(field, _)| field).filter(|field| !field.starts_with("event_")));
        given.extend(set(&[
            ("shared", self.shared),
            ("tolerance", self.tolerance.is_some()),
            ("public_url", self.public_url.is_some()),
            ("verify_token", self.verify_token.is_some()),
        ]));
        let feed = self.feed(id)?;
        let (kind, taken) = feed.describe();
        if let Some(field) = given.into_iter().find(|field| !taken.contains(field)) {
            return Err(Invalid::new(field, format_args!("a source that reads {kind} does not take it")));
        }
        for (field, name) in self.broker_names() {
            let fits = (1..=BROKER_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
            Invalid::unless(
                fits,
                field,
                format_args!("must be 1 to {BROKER_NAME_BYTES} bytes, with no control character"),
            )?;
            let is_token = feed.broker() != Broker::Nats || field == "subject" || !name.contains([' ', '.', '*', '>']);
            Invalid::unless(is_token, field, "NATS takes no space and none of . * > in a name")?;
        }
        let cause = format_args!("must be from {} to {}", REDELIVERY.start(), REDELIVERY.end());
        Invalid::unless(REDELIVERY.contains(&self.redeliver_after()), "redeliver_after", cause)?;
        let is_pointer = self.event_pointer.as_ref().is_none_or(|pointer| pointer.starts_with('/'));
        Invalid::unless(is_pointer, "event_pointer", "a JSON pointer starts with /, as in \"/type\"")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refused_field(settings: Value) -> Option<&'static str> {
        serde_json::from_value::<Source>(settings).unwrap().settle("jobs").err().map(|invalid| invalid.field)
    }

    #[test]
    fn a_source_takes_only_its_own_brokers_settings_within_their_limits() {
        let name = |bytes| "a".repeat(bytes);
        for (settings, field) in [
            (json!({"provider": "redis", "stream": name(BROKER_NAME_BYTES), "redeliver_after": "2s"}), None),
            (json!({"provider": "sqs", "redeliver_after": "12h", "event_pointer": "/type"}), None),
            (json!({"provider": "nats", "stream": "JOBS", "subject": "jobs.>"}), None),
            (json!({"provider": "redis", "stream": name(BROKER_NAME_BYTES + 1)}), Some("stream")),
            (json!({"provider": "sqs", "redeliver_after": "1999ms"}), Some("redeliver_after")),
            (json!({"provider": "sqs", "redeliver_after": "12h1s"}), Some("redeliver_after")),
            (json!({"provider": "sqs", "event_pointer": "type"}), Some("event_pointer")),
            (json!({"provider": "redis"}), Some("stream")),
            (json!({"provider": "redis", "stream": "a", "channel": "b"}), Some("channel")),
            (json!({"provider": "redis", "list": "a", "body_field": "b"}), Some("body_field")),
            (json!({"provider": "nats", "stream": "a.b"}), Some("stream")),
            (json!({"provider": "amqp"}), Some("queue")),
            (json!({"provider": "amqp", "queue": "a", "shared": true}), Some("shared")),
            (json!({"provider": "amqp", "queue": "a", "id_header": "b"}), Some("id_header")),
            (json!({"provider": "github", "url": "redis://a"}), Some("url")),
            (json!({"provider": "token", "stream": "a"}), Some("stream")),
        ] {
            assert_eq!(refused_field(settings.clone()), field, "{settings}");
        }
    }
}
