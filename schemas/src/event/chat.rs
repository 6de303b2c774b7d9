//! What chat targets leave in the log. Each `key` is a keyed digest, under which the index finds the latest event.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Key, Position, Text, words};

words! {
    pub enum ChatEffect {
        Posted = "posted",
        Edited = "edited",
        /// The message already showed a later stage, so nothing was sent.
        Superseded = "superseded",
    }
}

/// The one message of a workflow run, a job or a check run, as a try left it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChatMessage {
    /// Stands for the run and the chat.
    pub key: Key,
    /// The platform's id for the message.
    pub id: Text,
    /// 0 while queued, 1 once begun and 2 once completed.
    pub stage: u8,
    pub effect: ChatEffect,
}

/// A target was sent a summary or alerts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NoticeSent {
    pub target: Text,
    /// Stands for the target and the types of event that were told of.
    pub key: Key,
    /// Those events have been dealt with up to this position.
    pub through: Position,
    pub count: u64,
    /// The HTTP status. A message that the platform finds fault with is not sent again.
    pub status: Option<u16>,
}
