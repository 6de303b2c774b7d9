//! Puts a run of messages into the log, in order: none is stored after one that was refused.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use hookledger_brokers::{Item, Message};
use hookledger_schemas::Text;
use hookledger_schemas::command::{Answer, Command};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Source;

use super::admit::admit;
use crate::{Error, Gateway, Result, clock};

#[derive(Clone)]
pub(super) struct Storer {
    pub gateway: Arc<Gateway>,
    pub id: Text,
    pub entry: Arc<Entry<Source>>,
}

/// The first of some items, made ready for the journal.
#[derive(Default)]
pub(super) struct Run {
    commands: Vec<Command>,
    parts: Vec<Vec<Vec<u8>>>,
    /// What came after those, and ended the run.
    end: Option<End>,
}

pub(super) enum End {
    /// With a hash by which the message is known when it comes again.
    TooLarge(u64),
    Refused(Error),
}

impl End {
    fn too_large(message: &Message) -> Self {
        let mut hasher = DefaultHasher::new();
        (message.id.as_ref().map(|id| id.text.as_str()), &message.body[..]).hash(&mut hasher);
        Self::TooLarge(hasher.finish())
    }
}

impl Run {
    /// How many items it deals with, if all goes well.
    pub fn len(&self) -> usize {
        self.commands.len() + usize::from(matches!(self.end, Some(End::TooLarge(_))))
    }
}

impl Storer {
    pub async fn prepare(self, items: Vec<Arc<Item>>, identity: String) -> Run {
        let prepared = tokio::task::spawn_blocking(move || {
            let mut run = Run::default();
            run.end = self.seal_into(&mut run, &items, &identity).unwrap_or_else(|error| Some(End::Refused(error)));
            run
        });
        // A panic is the actor's own, and its supervisor's to deal with.
        prepared.await.expect("sealing does not panic")
    }

    fn seal_into(&self, run: &mut Run, items: &[Arc<Item>], identity: &str) -> Result<Option<End>> {
        let (gateway, registry, now) = (&self.gateway, self.gateway.registry(), clock::now());
        let kit = gateway.verifiers.kits.get(gateway, &self.id, &self.entry, now)?;
        for item in items {
            let message = match &**item {
                Item::Message(message) => message,
                Item::TooLarge(message) => return Ok(Some(End::too_large(message))),
            };
            if let Some(tenant) = self.entry.settings.owner() {
                gateway.take_from_spare_rate(&registry, tenant, now)?;
            }
            let Some((arrival, parts)) = admit(self, &kit, message, identity)? else {
                return Ok(Some(End::too_large(message)));
            };
            run.commands.push(Command::Receive(arrival));
            run.parts.push(parts);
        }
        Ok(None)
    }

    /// How many items are durably stored, and why the next is not.
    pub async fn store(self, Run { commands, parts, end }: Run) -> (usize, Option<End>) {
        if commands.is_empty() {
            return (0, end);
        }
        let by = format!("source:{}", self.id);
        let answers = match self.gateway.journal.propose_run(commands, parts, &by).await {
            Ok(answers) => answers,
            Err(error) => return (0, Some(End::Refused(error))),
        };
        let stored = answers.iter().take_while(|answer| answer.is_ok()).count();
        let seen =
            answers.iter().filter_map(|answer| if let Ok(Answer::Seen(first)) = answer { Some(*first) } else { None });
        // The messages are in the log whatever becomes of this.
        drop(self.gateway.repeat_messages(seen.collect(), &by).await);
        (stored, answers.into_iter().find_map(|answer| Some(End::Refused(answer.err()?.into()))).or(end))
    }
}
