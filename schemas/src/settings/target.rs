use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::secret::{always, withhold};
use super::{Confidential, Invalid, Notices, OAuth, Place, Several, yes};
use crate::limits::{CONCURRENCY, HIGHEST_CONCURRENCY, LONGEST_SEND_TIMEOUT, RETRIES, SEND_TIMEOUT};
use crate::{Rate, Span, Text, words};

words! {
    #[derive(Default)]
    pub enum TargetKind {
        #[default]
        Http = "http",
        Pull = "pull",
        Discord = "discord",
        Slack = "slack",
        Telegram = "telegram",
    }
}

words! {
    #[derive(Default)]
    pub enum SignAs {
        /// Standard Webhooks.
        #[default]
        Standard = "standard",
        /// The format of the provider that sent the delivery.
        Provider = "provider",
    }
}

/// Where deliveries go.
// Every target is in memory, so the settings that few have are boxed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub tenant: Option<Text>,
    #[serde(default)]
    pub kind: TargetKind,
    #[serde(default = "yes")]
    pub enabled: bool,
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub url: Option<Box<Confidential>>,
    /// Private addresses and plain HTTP. Only an operator may set it.
    #[serde(default)]
    pub allow_private: bool,
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<Vec<String>>, write_only)]
    pub secret: Option<Several<Confidential>>,
    #[serde(default)]
    pub sign_as: SignAs,
    /// `{"bearer":…}`, `{"basic":{"username","password"}}`, `{"header":{"name","value"}}` or `{"oauth":{…}}`.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<Object>, write_only)]
    pub auth: Option<Box<Auth>>,
    /// A private certificate authority, as PEM.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub ca: Option<Box<Confidential>>,
    /// A URL that a health probe reads with GET.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub probe: Option<Box<Confidential>>,
    #[serde(default)]
    pub follow_redirects: bool,
    /// The wait before each further try.
    #[serde(default = "default_retry")]
    pub retry: Vec<Span>,
    /// Statuses and failure categories to retry besides the transient ones.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub retry_on: Several<RetryOn>,
    #[serde(default = "yes")]
    pub idempotent: bool,
    pub timeout: Option<Span>,
    pub concurrency: Option<u32>,
    #[schema(value_type = Option<String>, example = "10/s")]
    pub rate: Option<Rate>,
    /// How long due work may wait before it is reported.
    pub overdue_after: Option<Span>,
    pub order_by: Option<String>,
    pub template: Option<String>,
    /// A Discord or Telegram bot's.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub token: Option<Box<Confidential>>,
    /// Where the bot's API is, in place of the platform's own. Only an operator may set it.
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub api_base: Option<Box<Confidential>>,
    /// A Discord bot's channel.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub channel: Option<Box<Place>>,
    /// A Discord thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub thread: Option<Box<Place>>,
    /// A Telegram chat.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub chat: Option<Box<Place>>,
    /// A topic of a Telegram forum.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub topic: Option<Box<Place>>,
    #[serde(default)]
    #[schema(value_type = Vec<Notices>)]
    pub notices: Several<Notices>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Bearer(Confidential),
    Basic { username: Confidential, password: Confidential },
    Header { name: String, value: Confidential },
    Oauth(OAuth),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "an HTTP status or a failure category")]
pub enum RetryOn {
    Status(u16),
    Category(String),
}

fn default_retry() -> Vec<Span> {
    let early = [Span::seconds(5), Span::seconds(30), Span::minutes(2), Span::minutes(10)];
    early.into_iter().chain([1, 3, 8, 12, 24, 24].map(Span::hours)).collect()
}

impl Target {
    pub fn timeout(&self) -> Span {
        self.timeout.unwrap_or(SEND_TIMEOUT)
    }

    pub fn concurrency(&self) -> usize {
        // A chat is read in order, and takes few messages a second.
        self.concurrency.unwrap_or(if self.kind.is_chat() { 1 } else { CONCURRENCY }) as usize
    }

    pub fn check(&self) -> Result<(), Invalid> {
        self.check_chat()?;
        Invalid::unless(self.retry.len() <= RETRIES, "retry", format_args!("may list {RETRIES} waits at most"))?;
        let timeout_fits = (Span(1)..=LONGEST_SEND_TIMEOUT).contains(&self.timeout());
        Invalid::unless(
            timeout_fits,
            "timeout",
            format_args!("must be above zero and {LONGEST_SEND_TIMEOUT} or less"),
        )?;
        let concurrency_fits = self.concurrency.is_none_or(|count| (1..=HIGHEST_CONCURRENCY).contains(&count));
        Invalid::unless(concurrency_fits, "concurrency", format_args!("must be from 1 to {HIGHEST_CONCURRENCY}"))
    }
}
