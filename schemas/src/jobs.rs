//! Work on everything that a filter finds, a page at a time: replays and erasures.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::command::Declined;
use crate::event::{Event, JobStarted};
use crate::limits::JOBS;
use crate::{Key, Position, Text, Time, words};

words! {
    pub enum JobState {
        Running = "running",
        Finished = "finished",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub tenant: Option<Text>,
    pub by: Text,
    pub started: Position,
    pub started_at: Time,
    pub sealed: Key,
    pub state: JobState,
    pub total: u64,
    pub through: Position,
    pub done: u64,
    pub skipped: u64,
    /// Payloads that could not be searched for the filter's term.
    pub unreadable: u64,
}

/// By id, which puts the oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jobs(pub OrdMap<Text, Arc<Job>>);

impl Jobs {
    pub fn running(&self) -> impl Iterator<Item = (&Text, &Arc<Job>)> {
        self.0.iter().filter(|(_, job)| job.state == JobState::Running)
    }

    pub(crate) fn has_room(&self, tenant: Option<&Text>) -> bool {
        self.running().filter(|(_, job)| job.tenant.as_ref() == tenant).count() < JOBS
    }

    /// `what` and `code` are for the refusal.
    pub(crate) fn unended(&self, id: &Text, what: &'static str, code: &'static str) -> Result<&Job, Declined> {
        let job = self.0.get(id).ok_or(Declined::NotFound(what))?;
        match job.state {
            JobState::Running => Ok(job),
            ended => Err(Declined::conflict(code, format_args!("the {what} is {ended}"))),
        }
    }

    /// The job, unless it has ended or moved on from `after`.
    pub(crate) fn at(&self, id: &Text, after: Position) -> Result<&Job, Declined> {
        let job = self.0.get(id).filter(|job| job.state == JobState::Running && job.through == after);
        job.map(Arc::as_ref).ok_or(Declined::Stale)
    }

    pub(crate) fn start(&mut self, event: &Event, started: &JobStarted) {
        let job = Job {
            tenant: event.tenant.clone(),
            by: event.by.clone(),
            started: event.position,
            started_at: event.at,
            sealed: started.sealed,
            state: JobState::Running,
            total: started.total,
            through: 0,
            done: 0,
            skipped: 0,
            unreadable: 0,
        };
        self.0.insert(started.id.clone(), Arc::new(job));
        let own = || self.0.iter().filter(|(_, job)| job.tenant == event.tenant);
        let oldest = own().nth(JOBS).and(own().find(|(_, job)| job.state != JobState::Running));
        if let Some(id) = oldest.map(|(id, _)| id.clone()) {
            self.0.remove(&id);
        }
    }

    pub(crate) fn advance(&mut self, id: &Text, through: Position, done: u64, skipped: u64, unreadable: u64) {
        if let Some(job) = self.0.get_mut(id).map(Arc::make_mut) {
            (job.through, job.done, job.skipped) = (through, job.done + done, job.skipped + skipped);
            job.unreadable += unreadable;
        }
    }

    /// Returns where its filter is sealed.
    pub(crate) fn end(&mut self, id: &Text, state: JobState) -> Option<Position> {
        let job = Arc::make_mut(self.0.get_mut(id)?);
        job.state = state;
        Some(job.started)
    }
}
