use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::secret::{always, withhold};
use super::{App, Confidential, End, Invalid, Retention, Several, check_name, yes};
use crate::limits::{BODY, DEDUP_WINDOW, LARGEST_BODY};
use crate::{DEFAULT_TENANT, Size, Span, Text};

/// Gitea, GitHub or custom, told apart by headers.
pub const AUTO_PROVIDER: &str = "auto";
pub const OPEN_PROVIDER: &str = "open";
/// The sources that `POST /webhook` chooses from, whose names no tenant may take.
pub const BUILT_IN_SOURCES: [&str; 3] = ["github", "gitea", "custom"];

/// Where webhooks come in, at `POST /webhook/{id}`, or a broker that is read.
// Every source is in memory, so the settings that few have are boxed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub provider: Text,
    /// Whose deliveries these are. On a shared source, the tenant for those that no binding claims.
    pub tenant: Option<Text>,
    #[serde(default)]
    pub shared: bool,
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The GitHub App whose webhooks these are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<Box<App>>,
    /// On a shared `github` source, whether an installation that no tenant is named for gets one of its own.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub auto_tenants: bool,
    /// One secret, or a list during a rotation.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<Vec<String>>, write_only)]
    pub secret: Option<Several<Confidential>>,
    /// Patterns; other event types are kept as `unknown` and not routed.
    #[schema(value_type = Option<Vec<String>>)]
    pub known_events: Option<Several<String>>,
    pub tolerance: Option<Span>,
    pub dedup_window: Option<Span>,
    pub max_body: Option<Size>,
    pub retention: Option<Retention>,
    pub expect_every: Option<Span>,
    /// The header that holds the sender's id, in place of `Idempotency-Key`.
    pub id_header: Option<Box<Text>>,
    /// A JSON pointer to the sender's id, in place of a header.
    pub id_pointer: Option<Box<Text>>,
    /// This source's URL as the sender has it, where a proxy changes the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_url: Option<String>,
    /// The second secret, which Meta's handshake presents.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub verify_token: Option<Box<Confidential>>,
    /// The header that holds the signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Box<Text>>,
    /// What comes before the signature, such as `sha256=`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Box<Text>>,
    /// What is written between several signatures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<Box<Text>>,
    /// `sha1`, `sha256` or `sha512`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<Box<Text>>,
    /// Of the signature: `hex`, `base64` or `base64url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Box<Text>>,
    /// Of the secret: `text`, `hex` or `base64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_encoding: Option<Box<Text>>,
    /// A template such as `{timestamp}.{body}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_text: Option<Box<Text>>,
    /// The header that holds the signed time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_header: Option<Box<Text>>,
    /// What comes before the signed time in the signature's header, such as `t=`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_prefix: Option<Box<Text>>,
    /// A JSON pointer to the signed time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_pointer: Option<Box<Text>>,
    /// `seconds`, `milliseconds` or `rfc3339`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_unit: Option<Box<Text>>,
    /// The header that holds the event type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_header: Option<Box<Text>>,
    /// A JSON pointer to the event type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_pointer: Option<Box<Text>>,
    /// What Standard Webhooks' `v2a` signatures are bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint_id: Option<Box<Text>>,
    /// The ARN of the Amazon SNS topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Box<Text>>,
    /// The broker's, for a queue source.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub url: Option<Box<Confidential>>,
    /// The broker's private CA, as PEM.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub ca: Option<Box<Confidential>>,
    /// A certificate for the broker and its key, as PEM.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub client_cert: Option<Box<Confidential>>,
    /// A Redis or NATS stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<Box<Text>>,
    /// A Redis list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list: Option<Box<Text>>,
    /// A Redis pub/sub channel, which loses what is sent while the gateway is not listening.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Box<Text>>,
    /// An AMQP queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Box<Text>>,
    /// A filter on a NATS stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Box<Text>>,
    /// The consumer group, or the durable consumer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<Text>>,
    /// The field of a Redis stream's entry that is the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_field: Option<Box<Text>>,
    /// The end of a Redis list that is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pop: Option<End>,
    /// Of an SQS queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Box<Text>>,
    /// How long a message stays with a reader that has died.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redeliver_after: Option<Span>,
}

impl Source {
    pub fn new(provider: &str, tenant: &str) -> Self {
        Self {
            provider: provider.into(),
            tenant: Some(tenant.into()),
            enabled: true,
            auto_tenants: true,
            ..Self::default()
        }
    }

    /// Those that are set, by name. Which provider takes which is for the provider to say.
    pub fn provider_settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        macro_rules! by_name {
            ($($field:ident),*) => { [$((stringify!($field), &self.$field)),*] };
        }
        let all = by_name![
            id_header,
            id_pointer,
            header,
            prefix,
            separator,
            algorithm,
            encoding,
            key_encoding,
            signed_text,
            timestamp_header,
            timestamp_prefix,
            timestamp_pointer,
            timestamp_unit,
            event_header,
            event_pointer,
            endpoint_id,
            topic
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.as_str())))
    }

    /// Whether it is disabled until it has a secret.
    pub fn needs_secret(&self) -> bool {
        !self.provider.eq_ignore_ascii_case(OPEN_PROVIDER) && self.topic.is_none() && self.broker().is_none()
    }

    /// The tenant that may see and change it. A shared source belongs to the deployment.
    pub fn owner(&self) -> Option<&Text> {
        self.tenant.as_ref().filter(|_| !self.shared)
    }

    pub fn max_body(&self) -> usize {
        self.max_body.unwrap_or(BODY).0 as usize
    }

    pub fn dedup_window(&self) -> Span {
        self.dedup_window.unwrap_or(DEDUP_WINDOW)
    }

    /// Fills in the tenant where it was left out, and checks what needs no other object.
    pub fn settle(&mut self, id: &str) -> Result<(), Invalid> {
        let (prefix, name) = id.split_once('.').map_or((None, id), |(prefix, name)| (Some(prefix), name));
        check_name("id", name)?;
        if !self.shared {
            self.tenant.get_or_insert_with(|| prefix.unwrap_or(DEFAULT_TENANT).into());
        }
        if let Some(prefix) = prefix {
            let cause = format_args!("a source named {id} must belong to the tenant {prefix}, and not be shared");
            Invalid::unless(self.owner().is_some_and(|owner| owner == prefix), "id", cause)?;
        }
        let fits = self.max_body.is_none_or(|size| size <= LARGEST_BODY);
        Invalid::unless(fits, "max_body", format_args!("must be {LARGEST_BODY} or less"))?;
        for (field, span) in
            [("tolerance", self.tolerance), ("dedup_window", self.dedup_window), ("expect_every", self.expect_every)]
        {
            Invalid::unless(span != Some(Span(0)), field, "must be more than zero")?;
        }
        self.check_queue_settings(id)
    }
}
