//! Decides a batch, appends it, and only then adopts it and answers.

use std::sync::atomic::Ordering;
use std::time::Duration;

use hookledger_schemas::Position;
use hookledger_schemas::command::{Command, Object};
use hookledger_schemas::draft::{Changes, Draft, Occasion};
use hookledger_schemas::event::Data;
use hookledger_store::{AppendError, Entry, Space, StoreError};
use tokio::time::Instant;

use super::{Answers, Proposal};
use crate::ingest::{MOST_UNSAVABLE_EVENTS, MOST_UNSAVED_EVENTS, SAVE_AFTER_EVENTS};
use crate::{Error, Gateway, Result, clock, host};

/// A batch that other nodes keep getting ahead of is decided again for this long.
const CONTENTION_WAIT: Duration = Duration::from_secs(8);
/// After another node's append, turns are taken for this long.
const TURN_TAKING: Duration = Duration::from_millis(250);
/// How often an append whose outcome is unknown is made again, in order to find out.
const REPEATS: usize = 3;
const REPEAT_PAUSE: Duration = Duration::from_millis(50);
const LAG_WAIT: Duration = Duration::from_secs(5);
const LAG_POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Writer {
    /// The log may hold events that the projections lack.
    may_be_behind: bool,
    /// When an append of another node was last seen.
    contended_at: Option<Instant>,
    /// The last failure logged, so that a lasting one costs one line.
    trouble: Option<String>,
}

struct Decided {
    changes: Changes,
    entries: Vec<Entry>,
    answers: Vec<Answers>,
    /// Which proposal lent the sealed parts of which command to which entry.
    loans: Vec<(usize, usize, usize)>,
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
        let (began, mut space, mut is_current) = (Instant::now(), Space::Ordinary, !gateway.ledger.is_shared());
        while began.elapsed() < CONTENTION_WAIT {
            let may_append = batch.iter().any(|proposal| !proposal.commands.is_empty());
            self.may_be_behind |= !may_append && !is_current;
            is_current |= self.may_be_behind;
            let has_turn = match self.get_ready(gateway, may_append) {
                Ok(has_turn) => has_turn,
                Err(error) => return Ok(Err(error)),
            };
            if has_turn && space == Space::Ordinary {
                // What came while this node waited would otherwise wait for every other node's turn too.
                gateway.journal.inbox.top_up(batch);
            }
            if is_saving_stuck(gateway) && gateway.ledger.projections.unsaved_events() >= MOST_UNSAVED_EVENTS {
                space = self.narrow(batch, Space::Reserve, &Error::unavailable("the projections cannot be saved"));
            }
            let head = gateway.ledger.projections.head();
            let Decided { changes, mut entries, answers, loans } = decide(gateway, batch)?;
            // An answer that comes with no event must not rest on a stale state either: an empty append checks the head.
            let is_idle = entries.is_empty() && is_current && !has_turn;
            let appended = if is_idle { Ok(()) } else { self.append(gateway, head, &entries, space) };
            for (proposal, command, entry) in loans {
                *batch[proposal].parts_of(command) = std::mem::take(&mut entries[entry].parts);
            }
            match appended {
                Ok(()) => {
                    if let Some(last) = entries.last() {
                        let projections = &gateway.ledger.projections;
                        let growth = projections.tree().grown(entries.iter().map(|entry| &entry.line[..]));
                        gateway.announce(projections.adopt(changes, &last.line, growth));
                        if space == Space::Ordinary && self.trouble.take().is_some() {
                            tracing::info!("the log takes appends again");
                        }
                    }
                    batch.iter_mut().zip(answers).for_each(|(proposal, answers)| proposal.answer(Ok(answers)));
                    return Ok(Ok(()));
                }
                Err(AppendError::Conflict) => {
                    self.may_be_behind |= entries.is_empty() || has_turn || !gateway.ledger.is_shared();
                    self.contended_at = Some(Instant::now());
                }
                Err(AppendError::Full) if space < Space::Reserve => {
                    let next = if space == Space::Ordinary { Space::HalfOfReserve } else { Space::Reserve };
                    space = self.narrow(batch, next, &Error::unavailable(AppendError::Full));
                }
                Err(error) => return Ok(Err(Error::unavailable(error))),
            }
        }
        Ok(Err(Error::unavailable("the log did not take the batch")))
    }

    /// Settles an unknown outcome by making the very same append again: that is what makes any back end safe. A batch
    /// that was decided anew could land beside the first, should that one come through late.
    fn append(
        &mut self,
        gateway: &Gateway,
        head: Position,
        entries: &[Entry],
        space: Space,
    ) -> std::result::Result<(), AppendError> {
        let attempt = || {
            let began = Instant::now();
            let appended = gateway.ledger.store.append(head, entries, space);
            gateway.metrics.appended(entries.len(), began.elapsed(), &appended);
            appended
        };
        let doubt = match attempt() {
            Err(doubt @ AppendError::Unknown(_)) => doubt,
            certain => return certain,
        };
        self.note_trouble(&doubt.to_string());
        self.distrust();
        for repeat in 0..REPEATS {
            host::pause_thread(REPEAT_PAUSE * repeat as u32);
            match attempt() {
                Ok(()) => return Ok(()),
                Err(AppendError::Conflict) => match gateway.ledger.holds(head, entries) {
                    Ok(true) if !entries.is_empty() => return Ok(()),
                    Ok(_) => return Err(AppendError::Conflict),
                    Err(_) => {}
                },
                Err(_) => {}
            }
        }
        Err(doubt)
    }

    /// Folds what other nodes have appended. Says whether it has taken a turn, which the next append ends.
    fn get_ready(&mut self, gateway: &Gateway, may_append: bool) -> Result<bool> {
        wait_for_ingest(gateway)?;
        let (ledger, known) = (&gateway.ledger, gateway.ledger.projections.head());
        let is_contended = self.contended_at.is_some_and(|at| at.elapsed() < TURN_TAKING);
        let turn = ledger.store.sharing().filter(|_| may_append && is_contended).inspect(|store| store.wait_for_turn());
        let head = if self.may_be_behind { ledger.store.head()? } else { *gateway.journal.appended.borrow() };
        if self.may_be_behind && head < known {
            return Err(gateway.end_if_gone_back(StoreError::WentBack(format!("event {known} is gone"))));
        }
        if head > known || (turn.is_some() && !self.may_be_behind) {
            ledger.catch_up(head, |news| {
                self.contended_at = Some(Instant::now());
                gateway.announce(news);
                wait_for_ingest(gateway)
            })?;
        }
        self.may_be_behind = false;
        Ok(turn.is_some())
    }

    /// Refuses the proposals that may not take `space`, and returns it.
    fn narrow(&mut self, batch: &mut Vec<Proposal>, space: Space, error: &Error) -> Space {
        let is_barred = |proposal: &mut Proposal| proposal.commands.iter().any(|command| space_for(command) < space);
        self.refuse(&mut batch.extract_if(.., is_barred).collect::<Vec<_>>(), error);
        space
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

fn is_saving_stuck(gateway: &Gateway) -> bool {
    gateway.is_saving_stuck.load(Ordering::Relaxed)
}

/// Back-pressure: bounds the projections' memory, and what a start after a crash has to fold.
fn wait_for_ingest(gateway: &Gateway) -> Result<()> {
    let deadline = Instant::now() + LAG_WAIT;
    loop {
        let unsaved = gateway.ledger.projections.unsaved_events();
        if unsaved >= SAVE_AFTER_EVENTS {
            gateway.ingest_bell.notify_one();
        }
        if unsaved < MOST_UNSAVED_EVENTS || (is_saving_stuck(gateway) && unsaved < MOST_UNSAVABLE_EVENTS) {
            return Ok(());
        }
        if Instant::now() > deadline {
            gateway.metrics.append_failures.inc();
            return Err(Error::unavailable("the projections cannot be saved fast enough"));
        }
        host::pause_thread(LAG_POLL);
    }
}

fn decide(gateway: &Gateway, batch: &mut [Proposal]) -> Result<Decided> {
    let commands = batch.iter().map(|proposal| proposal.commands.len()).sum();
    let mut draft = Draft::new(&gateway.ledger.projections, commands);
    let (mut entries, mut loans) = (Vec::with_capacity(commands), Vec::with_capacity(batch.len()));
    let mut answers = Vec::with_capacity(batch.len());
    let (now, node) = (clock::now(), gateway.cluster.node);
    for (index, proposal) in batch.iter_mut().enumerate() {
        let mut own = Answers::with_capacity(proposal.commands.len());
        for at in 0..proposal.commands.len() {
            let occasion = Occasion { by: &proposal.by, now, random: fastrand::u32(..), node };
            own.push(draft.execute(&proposal.commands[at], &occasion)?);
            for event in &draft.events()[entries.len()..] {
                let mut parts = Vec::new();
                if event.data.has_sealed_parts() {
                    loans.push((index, at, entries.len()));
                    parts = std::mem::take(proposal.parts_of(at));
                }
                entries.push(Entry { line: event.to_salted_line(hookledger_store::random), parts });
            }
            if own[at].is_err() && !proposal.run.is_empty() {
                break;
            }
        }
        answers.push(own);
    }
    Ok(Decided { changes: draft.finish(), entries, answers, loans })
}

/// On a full disk, work already taken on can still be settled, but never at the cost of reading, stopping and erasing.
fn space_for(command: &Command) -> Space {
    let is_vital = match command {
        Command::Route { .. } | Command::StartSend { .. } | Command::ReportTry { .. } | Command::Abandon { .. } => {
            return Space::HalfOfReserve;
        }
        Command::CancelReplay { .. } | Command::Delete { .. } | Command::Declare(_) => true,
        // These set retention, and shut a sender out.
        Command::Save { object, .. } => matches!(object, Object::Tenant(_) | Object::Source(_)),
        Command::Erase { .. } | Command::Expire { .. } | Command::AdvanceErasure(_) => true,
        Command::Record { data, .. } => matches!(
            data,
            Data::PayloadRead(_)
                | Data::NotesErased(_)
                | Data::PayloadsDestroyed(_)
                | Data::ErasureStarted(_)
                | Data::ErasureFinished(_)
                | Data::ErasureCancelled(_)
                | Data::HoldPlaced(_)
                | Data::HoldReleased(_)
                | Data::ClockJumped(_)
                | Data::ClockConfirmed(_)
                | Data::LeaseTaken(_)
                | Data::SignedIn(_)
                | Data::SignedOut(_)
                | Data::StateUsed(_)
                | Data::MemberRemoved(_)
                | Data::InvitationRevoked(_)
                | Data::ConnectionSaved(_)
                | Data::WorkResumed(_)
                | Data::ActorRestarted(_)
                | Data::WorkFellOverdue(_)
                | Data::SourceWentQuiet(_)
                | Data::TornTailSetAside(_)
                | Data::LogFoundShortened(_)
        ),
        _ => false,
    };
    if is_vital { Space::Reserve } else { Space::Ordinary }
}
