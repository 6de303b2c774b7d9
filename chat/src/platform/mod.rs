//! What is sent to each platform, and what its answers mean.

mod discord;
mod flow;
mod slack;
mod telegram;

use std::time::Duration;

use http::Method;
use serde_json::Value;
use url::Url;

use crate::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Discord,
    Slack,
    Telegram,
}

/// Where messages go. It has no `Debug`, since the URL is a credential.
pub struct Destination {
    pub platform: Platform,
    /// A webhook's URL, the base of Discord's API, or that of Telegram's with the bot's token.
    pub url: Url,
    /// A bot's Discord channel or Telegram chat.
    pub channel: Option<String>,
    /// A Discord thread or a Telegram topic.
    pub thread: Option<String>,
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub body: Value,
}

/// What an answer means beyond its status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With the message's id, if the platform gave one.
    Taken(Option<String>),
    /// The message that was to be edited is there no more.
    Gone,
    /// With the wait that the body asks for.
    Limited(Option<Duration>),
    /// The chat takes no message from us, whatever it says.
    Barred,
    Failed,
}

impl Platform {
    /// Slack's incoming webhooks neither name a message nor change one.
    pub fn can_edit(self) -> bool {
        self != Self::Slack
    }

    pub fn read(self, status: u16, body: &[u8]) -> Reply {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let says = |phrase| body["description"].as_str().is_some_and(|text| text.contains(phrase));
        match (self, status) {
            (Self::Discord, 200..=299) => Reply::Taken(digits(&body["id"])),
            (_, 200..=299) => Reply::Taken(digits(&body["result"]["message_id"])),
            (_, 429) => {
                let seconds = body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64());
                Reply::Limited(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
            }
            (Self::Discord, 404) if body["code"] == discord::UNKNOWN_MESSAGE => Reply::Gone,
            (Self::Telegram, 400) if says("message is not modified") => Reply::Taken(None),
            (Self::Telegram, 400) if telegram::GONE.into_iter().any(says) => Reply::Gone,
            (Self::Telegram, 400) if telegram::BARRED.into_iter().any(says) => Reply::Barred,
            (Self::Slack, slack::ARCHIVED) => Reply::Barred,
            _ => Reply::Failed,
        }
    }
}

/// An id goes into the log and into URLs, so nothing but a number is believed.
fn digits(id: &Value) -> Option<String> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok()).map(|id| id.to_string())
}

impl Destination {
    /// Posts the message, or puts it in place of the one with the id `replacing`.
    pub fn request(&self, message: &Message, replacing: Option<&str>) -> Request {
        match self.platform {
            Platform::Discord => discord::request(self, message, replacing),
            Platform::Slack => Request { method: Method::POST, url: self.url.clone(), body: slack::body(message) },
            Platform::Telegram => telegram::request(self, message, replacing),
        }
    }

    fn below<'a>(&self, steps: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(steps);
        }
        url
    }
}
