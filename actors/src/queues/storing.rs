//! Puts a run of messages into the log, in order: none is stored after one that was refused.

use std::sync::Arc;

use hookledger_brokers::Item;
use hookledger_schemas::Text;
use hookledger_schemas::command::{Answer, Command};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Source;

use super::admit::admit;
use crate::{Error, Gateway, Result, clock};

#[derive(Clone)]
pub(super) struct Store {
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

enum End {
    TooLarge,
    Refused(Error),
}

impl Run {
    /// How many items it deals with, if all goes well.
    pub fn len(&self) -> usize {
        self.commands.len() + usize::from(matches!(self.end, Some(End::TooLarge)))
    }
}

impl Store {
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
            let Item::Message(message) = &**item else { return Ok(Some(End::TooLarge)) };
            if let Some(tenant) = self.entry.settings.owner() {
                gateway.take_from_spare_rate(&registry, tenant, now)?;
            }
            let (arrival, parts) = admit(self, &kit, message, identity)?;
            run.commands.push(Command::Receive(arrival));
            run.parts.push(parts);
        }
        Ok(None)
    }

    /// How many items are durably dealt with, and why the next is not.
    pub async fn store(self, run: Run) -> (usize, Option<Error>) {
        let mut stored = 0;
        let refusal = self.try_store(run, &mut stored).await.err();
        (stored, refusal)
    }

    async fn try_store(&self, Run { commands, parts, end }: Run, stored: &mut usize) -> Result<()> {
        if !commands.is_empty() {
            let by = format!("source:{}", self.id);
            let answers = self.gateway.journal.propose_run(commands, parts, &by).await?;
            *stored = answers.iter().take_while(|answer| answer.is_ok()).count();
            let seen = answers
                .iter()
                .filter_map(|answer| if let Ok(Answer::Seen(first)) = answer { Some(*first) } else { None });
            // The messages are in the log whatever becomes of this.
            drop(self.gateway.repeat_messages(seen.collect(), &by).await);
            answers.into_iter().try_for_each(|answer| answer.map(drop))?;
        }
        match end {
            Some(End::Refused(error)) => return Err(error),
            Some(End::TooLarge) => {
                self.gateway.reject_large_message(&self.id).await;
                *stored += 1;
            }
            None => {}
        }
        Ok(())
    }
}
