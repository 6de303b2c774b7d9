//! The settings that only chat targets have.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Invalid, SignAs, Target, TargetKind};
use crate::{Text, text, words};

const LONGEST_HANDLE: usize = 32;
/// What stays the same through a run, so that its events still take turns.
const ORDERS: [&str; 4] = ["source", "event", "repo", "branch"];

words! {
    /// What a chat target is told of its tenant, besides what routes send it.
    pub enum Notices {
        /// A line for each delivery.
        Summary = "summary",
        /// Failed deliveries, circuits, overdue work, quiet sources and quotas.
        Alerts = "alerts",
    }
}

/// A platform's name for a channel, a chat, a thread or a topic. It may be written as a number.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Place(pub Text);

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_handle = text.strip_prefix('@').is_some_and(|name| {
            (1..=LONGEST_HANDLE).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        });
        let number = text.parse::<i64>().ok().map(Text::of);
        number.or(is_handle.then(|| text.into())).map(Self).ok_or("expected a numeric id, or a Telegram @name")
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "a numeric id, or a Telegram @name")
    }
}

impl TargetKind {
    pub fn is_chat(self) -> bool {
        matches!(self, Self::Discord | Self::Slack | Self::Telegram)
    }
}

impl Target {
    /// A bot's Discord channel or Telegram chat.
    pub fn room(&self) -> Option<&Place> {
        self.channel.as_deref().or(self.chat.as_deref())
    }

    pub(super) fn check_chat(&self) -> Result<(), Invalid> {
        let (kind, is_chat) = (self.kind, self.kind.is_chat());
        let (is_discord, is_telegram) = (kind == TargetKind::Discord, kind == TargetKind::Telegram);
        let fields = [
            ("channel", self.channel.is_some(), is_discord),
            ("thread", self.thread.is_some(), is_discord),
            ("chat", self.chat.is_some(), is_telegram),
            ("topic", self.topic.is_some(), is_telegram),
            ("token", self.token.is_some(), is_discord || is_telegram),
            ("api_base", self.api_base.is_some(), is_discord || is_telegram),
            ("notices", !self.notices.0.is_empty(), is_chat),
            ("url", self.url.is_some(), !is_telegram),
            ("secret", self.secret.as_ref().is_some_and(|secrets| !secrets.0.is_empty()), !is_chat),
            ("sign_as", self.sign_as != SignAs::Standard, !is_chat),
            ("auth", self.auth.is_some(), !is_chat),
            ("probe", self.probe.is_some(), !is_chat),
            ("follow_redirects", self.follow_redirects, !is_chat),
        ];
        for (field, is_set, is_allowed) in fields {
            Invalid::unless(is_allowed || !is_set, field, format_args!("a target of the kind {kind} has none"))?;
        }
        for (field, place) in [("channel", &self.channel), ("thread", &self.thread), ("topic", &self.topic)] {
            let is_number = place.as_ref().is_none_or(|place| !place.0.starts_with(['@', '-']));
            Invalid::unless(is_number, field, "must be the numeric id, not a name")?;
        }
        Invalid::unless(!is_telegram || self.chat.is_some(), "chat", "a telegram target needs one")?;
        let is_steady = !is_chat || self.order_by.as_deref().is_none_or(|key| ORDERS.contains(&key));
        Invalid::unless(is_steady, "order_by", format_args!("a chat target takes one of {}", ORDERS.join(", ")))
    }
}
