//! What waits for the journal, and how it is cut into batches.

use std::collections::VecDeque;
use std::time::Duration;

use hookledger_schemas::Text;
use hookledger_schemas::command::Command;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Answers;
use crate::{Error, Result};

/// How long an outcome waits for a request to share a sync with.
const OUTCOME_WAIT: Duration = Duration::from_millis(10);
const BATCH_BYTES: usize = 4 << 20;
const BATCH_COMMANDS: usize = 4096;
/// A proposal of this size is written alone, so that small ones never wait for more than one.
const LARGE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    Now,
    WithNextBatch,
}

/// Told the answers once their events are durable, and given the sealed parts back.
type Reply = Box<dyn FnOnce(Result<Answers>, Vec<Vec<u8>>) + Send>;

pub(crate) struct Proposal {
    pub commands: SmallVec<[Command; 1]>,
    pub parts: Vec<Vec<u8>>,
    /// In a run each command has sealed parts of its own, and the first that is declined is the last to be decided.
    pub run: Vec<Vec<Vec<u8>>>,
    pub by: Text,
    urgency: Urgency,
    reply: Option<Reply>,
}

impl Proposal {
    pub fn new(
        commands: SmallVec<[Command; 1]>,
        parts: Vec<Vec<u8>>,
        by: Text,
        urgency: Urgency,
        reply: impl FnOnce(Result<Answers>, Vec<Vec<u8>>) + Send + 'static,
    ) -> Self {
        Self { commands, parts, run: Vec::new(), by, urgency, reply: Some(Box::new(reply)) }
    }

    pub fn answer(&mut self, outcome: Result<Answers>) {
        if let Some(reply) = self.reply.take() {
            reply(outcome, std::mem::take(&mut self.parts));
        }
    }

    pub fn parts_of(&mut self, command: usize) -> &mut Vec<Vec<u8>> {
        self.run.get_mut(command).unwrap_or(&mut self.parts)
    }

    fn bytes(&self) -> usize {
        self.parts.iter().chain(self.run.iter().flatten()).map(Vec::len).sum()
    }
}

impl Drop for Proposal {
    fn drop(&mut self) {
        if self.reply.is_some() {
            self.answer(Err(Error::unavailable("the journal failed")));
        }
    }
}

#[derive(Default)]
pub(crate) struct Inbox {
    waiting: Mutex<Waiting>,
    changed: Notify,
}

#[derive(Default)]
struct Waiting {
    small: VecDeque<Proposal>,
    large: VecDeque<Proposal>,
    /// When the small ones must go.
    due: Option<Instant>,
    large_went_last: bool,
}

impl Inbox {
    pub fn push(&self, proposal: Proposal) {
        let wait = if proposal.urgency == Urgency::Now { Duration::ZERO } else { OUTCOME_WAIT };
        let due = Instant::now() + wait;
        let mut waiting = self.waiting.lock();
        let is_news = if proposal.bytes() >= LARGE_BYTES {
            waiting.large.push_back(proposal);
            true
        } else {
            waiting.small.push_back(proposal);
            waiting.due.is_none_or(|earlier| due < earlier).then(|| waiting.due = Some(due)).is_some()
        };
        drop(waiting);
        if is_news {
            self.changed.notify_one();
        }
    }

    pub fn len(&self) -> usize {
        let waiting = self.waiting.lock();
        waiting.small.len() + waiting.large.len()
    }

    /// Adds the small proposals that have come since the batch was cut, as far as it has room.
    pub fn top_up(&self, batch: &mut Vec<Proposal>) {
        self.waiting.lock().fill(batch);
    }

    pub async fn next_batch(&self) -> Vec<Proposal> {
        loop {
            let taken = self.waiting.lock().take();
            match taken {
                Ok(batch) => return batch,
                Err(Some(due)) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }
}

impl Waiting {
    /// A batch, or when there will be one.
    fn take(&mut self) -> std::result::Result<Vec<Proposal>, Option<Instant>> {
        let small_ones_are_due = self.due.is_some_and(|due| due <= Instant::now());
        if !(small_ones_are_due && self.large_went_last)
            && let Some(large) = self.large.pop_front()
        {
            self.large_went_last = true;
            return Ok(vec![large]);
        }
        if small_ones_are_due { Ok(self.take_small()) } else { Err(self.due) }
    }

    fn take_small(&mut self) -> Vec<Proposal> {
        let mut batch = Vec::new();
        self.fill(&mut batch);
        self.large_went_last = false;
        batch
    }

    fn fill(&mut self, batch: &mut Vec<Proposal>) {
        let mut bytes: usize = batch.iter().map(Proposal::bytes).sum();
        let mut commands: usize = batch.iter().map(|proposal| proposal.commands.len()).sum();
        let fitting = self.small.iter().take_while(|proposal| {
            let has_room = bytes < BATCH_BYTES && commands < BATCH_COMMANDS;
            (bytes, commands) = (bytes + proposal.bytes(), commands + proposal.commands.len());
            has_room
        });
        let count = fitting.count();
        self.due = self.due.filter(|_| count < self.small.len());
        batch.extend(self.small.drain(..count));
    }
}
