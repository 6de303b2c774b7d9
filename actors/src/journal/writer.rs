//! Decides a batch, appends it, and only then adopts it and answers.

use std::time::{Duration, Instant};

use hookledger_schemas::Position;
use hookledger_schemas::command::Command;
use hookledger_schemas::draft::{Changes, Draft, Occasion};
use hookledger_schemas::event::Data;
use hookledger_store::{AppendError, Entry, Space};

use super::{Answers, Proposal};
use crate::ingest::{MOST_UNSAVED_EVENTS, SAVE_AFTER_EVENTS};
use crate::{Error, Gateway, Result, clock};

/// How often a batch is decided again after a conflict, or after an unknown outcome that did not land.
const ROUNDS: usize = 3;
const LAG_WAIT: Duration = Duration::from_secs(5);
const LAG_POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Writer {
    /// The log may hold events that the projections lack.
    may_be_behind: bool,
    /// The last failure logged, so that a lasting one costs one line.
    trouble: Option<String>,
}

struct Decided {
    changes: Changes,
    entries: Vec<Entry>,
    answers: Vec<Answers>,
    /// Which proposal lent its sealed parts to which entry.
    loans: Vec<(usize, usize)>,
}

impl Writer {
    pub fn distrust(&mut self) {
        self.may_be_behind = true;
    }

    /// The store's failures go to the proposers. An error here means that the state cannot be read.
    pub fn write(&mut self, gateway: &Gateway, mut batch: Vec<Proposal>) -> Result<()> {
        if let Err(error) = self.commit(gateway, &mut batch)? {
            self.refuse(&mut batch, &error);
        }
        Ok(())
    }

    /// The inner error is why the proposals that are left in the batch have no answer.
    fn commit(&mut self, gateway: &Gateway, batch: &mut Vec<Proposal>) -> Result<Result<()>> {
        let mut space = Space::Ordinary;
        for _ in 0..ROUNDS {
            if let Err(error) = self.catch_up(gateway).and_then(|()| wait_for_ingest(gateway)) {
                return Ok(Err(error));
            }
            let head = gateway.ledger.projections.head();
            let Decided { changes, mut entries, answers, loans } = decide(gateway, batch)?;
            let appended = self.append(gateway, head, &entries, space);
            for (proposal, entry) in loans {
                batch[proposal].parts = std::mem::take(&mut entries[entry].parts);
            }
            match appended {
                Ok(()) => {
                    if let Some(last) = entries.last() {
                        gateway.announce(gateway.ledger.projections.adopt(changes, &last.line));
                        if space == Space::Ordinary && self.trouble.take().is_some() {
                            tracing::info!("the log takes appends again");
                        }
                    }
                    batch.iter_mut().zip(answers).for_each(|(proposal, answers)| proposal.answer(Ok(answers)));
                    return Ok(Ok(()));
                }
                Err(AppendError::Conflict | AppendError::Unknown(_)) => {}
                Err(AppendError::Full) if space == Space::Ordinary => {
                    let mut ordinary: Vec<_> = batch.extract_if(.., |proposal| !may_use_reserve(proposal)).collect();
                    self.refuse(&mut ordinary, &Error::unavailable(AppendError::Full));
                    space = Space::Reserve;
                }
                Err(error) => return Ok(Err(Error::unavailable(error))),
            }
        }
        Ok(Err(Error::unavailable("the log did not take the batch")))
    }

    /// After a conflict or an unknown outcome, looks for the batch in the log: that is what makes any back end safe.
    fn append(
        &mut self,
        gateway: &Gateway,
        head: Position,
        entries: &[Entry],
        space: Space,
    ) -> std::result::Result<(), AppendError> {
        if entries.is_empty() {
            return Ok(());
        }
        let (store, began) = (&gateway.ledger.store, Instant::now());
        let appended = store.append(head, entries, space);
        gateway.metrics.appended(entries.len(), began.elapsed(), appended.is_ok());
        let Err(doubt @ (AppendError::Conflict | AppendError::Unknown(_))) = appended else { return appended };
        self.note_trouble(&doubt.to_string());
        self.distrust();
        // A batch lands whole or not at all, and its first line holds a position and a time of its own.
        match store.head().and_then(|_| store.read(head, 1)) {
            Ok(tail) if tail.first().is_some_and(|record| record.line == entries[0].line) => Ok(()),
            Ok(_) => Err(doubt),
            // Deciding again could record the batch twice.
            Err(error) => Err(AppendError::Failed(format!("{doubt}, and the log cannot be read again: {error}"))),
        }
    }

    fn catch_up(&mut self, gateway: &Gateway) -> Result<()> {
        if self.may_be_behind {
            gateway.ledger.catch_up(|news| gateway.announce(news))?;
            self.may_be_behind = false;
        }
        Ok(())
    }

    fn refuse(&mut self, batch: &mut [Proposal], error: &Error) {
        self.note_trouble(&error.to_string());
        batch.iter_mut().for_each(|proposal| proposal.answer(Err(error.clone())));
    }

    fn note_trouble(&mut self, cause: &str) {
        if self.trouble.is_none() {
            tracing::error!(cause, "the log cannot be appended to; webhooks get a 503 until it can");
            self.trouble = Some(cause.to_owned());
        }
    }
}

/// Back-pressure: bounds the projections' memory, and what a start after a crash has to fold.
fn wait_for_ingest(gateway: &Gateway) -> Result<()> {
    let deadline = Instant::now() + LAG_WAIT;
    loop {
        let unsaved = gateway.ledger.projections.unsaved_events();
        if unsaved >= SAVE_AFTER_EVENTS {
            gateway.ingest_bell.notify_one();
        }
        if unsaved < MOST_UNSAVED_EVENTS {
            return Ok(());
        }
        if Instant::now() > deadline {
            gateway.metrics.append_failures.inc();
            return Err(Error::unavailable("the projections cannot be saved fast enough"));
        }
        std::thread::sleep(LAG_POLL);
    }
}

fn decide(gateway: &Gateway, batch: &mut [Proposal]) -> Result<Decided> {
    let commands = batch.iter().map(|proposal| proposal.commands.len()).sum();
    let mut draft = Draft::new(&gateway.ledger.projections, commands);
    let (mut entries, mut loans) = (Vec::with_capacity(commands), Vec::with_capacity(batch.len()));
    let mut answers = Vec::with_capacity(batch.len());
    let now = clock::now();
    for (index, proposal) in batch.iter_mut().enumerate() {
        let execute = |command| draft.execute(command, &Occasion { by: &proposal.by, now, random: fastrand::u32(..) });
        answers.push(proposal.commands.iter().map(execute).collect::<std::result::Result<Answers, _>>()?);
        for event in &draft.events()[entries.len()..] {
            let mut parts = Vec::new();
            if event.data.has_sealed_parts() {
                loans.push((index, entries.len()));
                parts = std::mem::take(&mut proposal.parts);
            }
            entries.push(Entry { line: event.to_line(), parts });
        }
    }
    Ok(Decided { changes: draft.finish(), entries, answers, loans })
}

/// On a full disk, work already taken on can still be settled, read and stopped.
fn may_use_reserve(proposal: &Proposal) -> bool {
    proposal.commands.iter().all(|command| match command {
        Command::Route { .. } | Command::StartSend { .. } | Command::ReportTry { .. } | Command::Abandon { .. } => true,
        Command::CancelReplay { .. } | Command::Delete { .. } | Command::Declare(_) => true,
        Command::Record { data, .. } => matches!(
            data,
            Data::PayloadRead(_)
                | Data::CredentialsErased(_)
                | Data::ActorRestarted(_)
                | Data::WorkFellOverdue(_)
                | Data::SourceWentQuiet(_)
                | Data::TornTailSetAside(_)
                | Data::LogFoundShortened(_)
        ),
        _ => false,
    })
}
