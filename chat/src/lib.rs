//! An event becomes one neutral [`Message`], and each [`Platform`] makes a request of that. There is no I/O here.
//!
//! A message holds plain text only. Markup is added by the platform that renders it, after the text has been escaped.

mod custom;
mod forge;
mod message;
mod notice;
mod platform;
mod run;
mod text;

use hookledger_routing::{Content, Facts};
use hookledger_schemas::event::TrustMode;
pub use message::{Form, LINK_BYTES, Message};
pub use notice::NOTICE_LINES;
pub use platform::{Destination, Platform, Reply, Request};
pub use run::Run;

impl Message {
    pub fn of(facts: &Facts, content: &Content, trust: TrustMode) -> Self {
        if facts.provider == "custom" {
            return Self::custom(content, trust);
        }
        forge::message(facts, content).trusted_as(trust)
    }

    /// Reads any content as a `custom` message.
    pub fn custom(content: &Content, trust: TrustMode) -> Self {
        custom::message(content).trusted_as(trust)
    }
}
