use crate::{Content, Facts};

/// What `match` and `exclude` may name.
pub const KEYS: [&str; 7] = ["source", "event", "action", "repo", "actor", "branch", "keyword"];

/// In the order of [`KEYS`], which is also cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Source,
    Event,
    Action,
    Repo,
    Actor,
    Branch,
    Keyword,
}

impl Key {
    pub fn named(name: &str) -> Option<Key> {
        let keys = [Key::Source, Key::Event, Key::Action, Key::Repo, Key::Actor, Key::Branch, Key::Keyword];
        KEYS.iter().position(|known| *known == name).map(|index| keys[index])
    }

    pub fn needs_payload(self) -> bool {
        self > Key::Action
    }

    /// None if the delivery lacks it, or if it is in the payload and that is not given.
    pub fn read<'a>(self, facts: &Facts<'a>, content: Option<&'a Content>) -> Option<&'a str> {
        match self {
            Key::Source => Some(facts.source),
            Key::Event => facts.github_event(),
            Key::Action => facts.action,
            Key::Repo => content?.repo(),
            Key::Actor => content?.actor(),
            Key::Branch => content?.branch(),
            Key::Keyword => Some(content?.text()),
        }
    }

    /// Another spelling that a pattern may match: Gitea's own name for an event, or the payload without its escapes.
    pub fn read_variant<'a>(self, facts: &Facts<'a>, content: Option<&'a Content>) -> Option<&'a str> {
        match self {
            Key::Event if facts.event != facts.github_event() => facts.event,
            Key::Keyword => content?.unescaped(),
            _ => None,
        }
    }
}
