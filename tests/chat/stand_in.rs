//! Answers as Discord, Slack and Telegram document that they do, and keeps the messages that a reader would see.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::forwarding::setup::{answer, merged};
use crate::support::{Handler, Reaction, Seen, wait_for};

pub const TOKEN: &str = "7:the-bots-token-9f31c2";
pub const HOOK_TOKEN: &str = "the-webhooks-token-51be07";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    DiscordWebhook,
    DiscordBot,
    Slack,
    Telegram,
}

pub const WAYS: [Way; 4] = [Way::DiscordWebhook, Way::DiscordBot, Way::Slack, Way::Telegram];

#[derive(Default)]
struct State {
    /// A message's id is its index plus one. Null once deleted.
    messages: Vec<Value>,
    /// Given in place of the next answers.
    scripted: VecDeque<Reaction>,
}

pub struct StandIn {
    pub handler: Handler,
    way: Way,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    pub fn start(way: Way) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let own = state.clone();
        Self { handler: Handler::start(move |seen| own.lock().unwrap().react(way, seen)), way, state }
    }

    pub fn target(&self, more: Value) -> Value {
        let base = format!("http://{}", self.handler.address);
        let own = match self.way {
            Way::DiscordWebhook => json!({"kind": "discord", "url": format!("{base}/api/webhooks/1/{HOOK_TOKEN}")}),
            Way::DiscordBot => json!({"kind": "discord", "api_base": base, "token": TOKEN, "channel": "20"}),
            Way::Slack => json!({"kind": "slack", "url": format!("{base}/services/{HOOK_TOKEN}")}),
            Way::Telegram => json!({"kind": "telegram", "api_base": base, "token": TOKEN, "chat": -100}),
        };
        merged(merged(own, json!({"allow_private": true})), more)
    }

    pub fn script(&self, reaction: Reaction) {
        self.state.lock().unwrap().scripted.push_back(reaction);
    }

    pub fn delete(&self, id: usize) {
        self.state.lock().unwrap().messages[id - 1] = Value::Null;
    }

    /// As JSON text.
    pub fn messages(&self) -> Vec<String> {
        self.state.lock().unwrap().messages.iter().filter(|body| !body.is_null()).map(Value::to_string).collect()
    }

    pub fn count(&self, text: &str) -> usize {
        self.messages().concat().matches(text).count()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_for(text, || self.count(text) > 0);
    }
}

impl State {
    fn react(&mut self, way: Way, seen: &Seen) -> Reaction {
        if let Some(scripted) = self.scripted.pop_front() {
            return scripted;
        }
        let body: Value = serde_json::from_slice(&seen.body).unwrap();
        let path = seen.path.split('?').next().unwrap();
        let is_authorized = match way {
            Way::DiscordBot => seen.header("authorization") == Some(&format!("Bot {TOKEN}")),
            Way::Telegram => path.starts_with(&format!("/bot{TOKEN}/")),
            Way::DiscordWebhook | Way::Slack => path.contains(HOOK_TOKEN),
        };
        if !is_authorized || seen.header("content-type") != Some("application/json") {
            return Reaction::Status(401);
        }
        let edited = match way {
            Way::Telegram => body["message_id"].as_u64().filter(|_| path.ends_with("/editMessageText")),
            _ => path.rsplit('/').next().unwrap().parse().ok().filter(|_| seen.method == "PATCH"),
        };
        let id = edited.map_or(self.messages.len() + 1, |id| id as usize);
        match self.messages.get_mut(id - 1) {
            None => self.messages.push(body),
            Some(Value::Null) if way == Way::Telegram => return telegram_error("message to edit not found"),
            Some(Value::Null) => return answer(404, "", r#"{"message":"Unknown Message","code":10008}"#),
            Some(old) if way == Way::Telegram && old["text"] == body["text"] => {
                return telegram_error("message is not modified");
            }
            Some(old) => *old = body,
        }
        match way {
            Way::Slack => answer(200, "", "ok"),
            Way::Telegram => answer(200, "", &json!({"ok": true, "result": {"message_id": id}}).to_string()),
            Way::DiscordWebhook if edited.is_none() && !seen.path.contains("wait=true") => Reaction::Status(204),
            _ => answer(200, "", &json!({"id": id.to_string()}).to_string()),
        }
    }
}

fn telegram_error(cause: &str) -> Reaction {
    answer(
        400,
        "",
        &json!({"ok": false, "error_code": 400, "description": format!("Bad Request: {cause}")}).to_string(),
    )
}
