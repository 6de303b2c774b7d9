//! Erasure on request. That of a filter is a job in the log, so it survives a crash and the loss of a node.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::command::{Command, Declined, ErasurePage};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, JobStarted, Named, ReadPurpose, Status};
use hookledger_schemas::jobs::Job;
use hookledger_schemas::{Key, Position, Text};
use serde::Serialize;
use utoipa::ToSchema;

use super::PAGE;
use super::holds::Holds;
use crate::sealed::{checked_reason, fresh_name, required_reason};
use crate::search::{Page, Query, Search};
use crate::{Error, Gateway, Ledger, Result, SYSTEM, host};

/// What erasing a filter would come to.
#[derive(Default, Serialize, ToSchema)]
pub struct Survey {
    /// The deliveries that match and are not erased yet.
    pub total: u64,
    /// Those of them that a legal hold keeps.
    pub held: u64,
    /// Those that would be erased while still pending, and so fail.
    pub pending: u64,
    /// Payloads that could not be searched for `contains`. They are not in `total`, and would be left.
    pub unreadable: u64,
}

impl Ledger {
    /// Where an erasure's reason is sealed, and under what name. The registry forgets all but the latest erasures.
    pub fn erasure_start(&self, id: &Text, before: Position) -> Result<Option<(Position, Key)>> {
        let starts = vec![vec![Term::new(Field::Type, "ErasureStarted")]];
        for position in self.projections.positions(starts, 0..=before, Order::NewestFirst)? {
            let event = self.event(position?)?;
            if let Data::ErasureStarted(started) = event.data
                && started.id == *id
            {
                return Ok(Some((event.position, started.sealed)));
            }
        }
        Ok(None)
    }
}

impl Gateway {
    /// Returns once the bytes are gone.
    pub async fn erase(self: &Arc<Self>, delivery: Arc<Delivery>, reason: Option<String>, by: &str) -> Result<()> {
        let reason = checked_reason(reason)?;
        if delivery.erased.is_none() {
            let prepare = move |gateway: &Self| {
                let holds = gateway.holds()?;
                if let Some(hold) = holds.on(&gateway.ledger, &delivery)? {
                    return Err(Declined::conflict("legal_hold", format_args!("the legal hold {hold} keeps it")).into());
                }
                let name = reason.as_ref().map(|_| fresh_name());
                let parts = name.map_or(Ok(Vec::new()), |name| gateway.ledger.seal_note(name, &reason))?;
                Ok((Command::Erase { delivery: delivery.id, holds_version: holds.version, reason: name }, parts))
            };
            let (command, parts) = self.blocking(prepare).await?;
            self.journal.command(command, parts, by).await?;
        }
        self.destroy_erased().await
    }

    pub async fn survey(self: &Arc<Self>, search: Search, by: &str) -> Result<Survey> {
        let count = |gateway: &Self, query: &Query| {
            let (holds, last) = (gateway.holds()?, gateway.ledger.projections.head());
            let (mut survey, mut first) = (Survey::default(), Some(0));
            while let Some(from) = first {
                let (page, held) = gateway.erasable(query, &holds, from..=last)?;
                survey.total += page.deliveries.len() as u64 + held;
                survey.held += held;
                survey.pending += page.deliveries.iter().filter(|own| own.status() == Status::Pending).count() as u64;
                survey.unreadable += page.unreadable.len() as u64;
                first = page.stopped_at.map(|position| position + 1);
            }
            Ok(survey)
        };
        self.search(search, ReadPurpose::Search, by, count).await
    }

    /// Returns the erasure's id.
    pub async fn start_erasure(self: &Arc<Self>, search: Search, reason: Option<String>, by: &str) -> Result<Text> {
        let (reason, tenant) = (required_reason(reason)?, search.tenant.clone());
        let survey = self.survey(search.clone(), by).await?;
        if survey.total > 0 && survey.held == survey.total {
            return Err(Declined::conflict("legal_hold", "legal holds keep every delivery that matches").into());
        }
        let (id, sealed) = (Text::of(host::fresh_id()), fresh_name());
        let parts = self.blocking(move |gateway| gateway.ledger.seal_filter(sealed, &search, &reason)).await?;
        let data = Data::ErasureStarted(JobStarted { id: id.clone(), sealed, total: survey.total });
        self.journal.command(Command::Record { tenant, data }, parts, by).await?;
        Ok(id)
    }

    pub async fn cancel_erasure(&self, id: Text, job: &Job, by: &str) -> Result<()> {
        self.record(job.tenant.clone(), Data::ErasureCancelled(Named { id }), by).await
    }

    /// Resolves once the erasure has ended, and its filter too is gone.
    pub async fn erasure_ended(self: &Arc<Self>, id: &Text) {
        let mut reconfigured = self.reconfigured.subscribe();
        while self.registry().erasures.running().any(|(own, _)| own == id) && reconfigured.changed().await.is_ok() {}
        // The retention actor tries again.
        drop(self.erase_spent_notes().await);
    }

    /// Says whether there was any.
    pub(super) async fn advance_erasures(self: &Arc<Self>) -> Result<bool> {
        let jobs: Vec<_> = self.registry().erasures.running().map(|(id, job)| (id.clone(), job.clone())).collect();
        for (id, job) in &jobs {
            let advanced = match self.advance_erasure(id, job).await {
                Err(error @ (Error::Unreadable(_) | Error::Erased)) => {
                    tracing::error!(%error, erasure = id.as_str(), "cancelling an erasure whose filter cannot be read");
                    self.cancel_erasure(id.clone(), job, SYSTEM).await
                }
                advanced => advanced,
            };
            match advanced {
                // It was cancelled meanwhile, or the holds changed.
                Err(Error::Declined(_)) => {}
                other => other?,
            }
        }
        Ok(!jobs.is_empty())
    }

    async fn advance_erasure(self: &Arc<Self>, id: &Text, job: &Arc<Job>) -> Result<()> {
        if job.through == job.started {
            self.destroy_erased().await?;
            return self.record(job.tenant.clone(), Data::ErasureFinished(Named { id: id.clone() }), SYSTEM).await;
        }
        let (id, own) = (id.clone(), job.clone());
        let next_page = move |gateway: &Self| {
            let (query, holds) =
                (gateway.ledger.query(gateway.ledger.note(own.started, own.sealed)?)?, gateway.holds()?);
            let (page, held) = gateway.erasable(&query, &holds, own.through + 1..=own.started)?;
            let deliveries = page.deliveries.iter().map(|delivery| delivery.id).collect();
            let (through, unreadable) = (page.stopped_at.unwrap_or(own.started), page.unreadable.len() as u64);
            Ok(ErasurePage {
                id,
                after: own.through,
                through,
                deliveries,
                held,
                unreadable,
                holds_version: holds.version,
            })
        };
        let page = Box::new(self.blocking(next_page).await?);
        self.journal.command(Command::AdvanceErasure(page), Vec::new(), &job.by).await.map(drop)
    }

    /// A page of the matches that are neither erased nor held, and how many of its matches were held.
    fn erasable(&self, query: &Query, holds: &Holds, range: RangeInclusive<Position>) -> Result<(Page, u64)> {
        let (mut page, mut held) = (self.ledger.page(query, range, Order::OldestFirst, PAGE)?, 0);
        for delivery in std::mem::take(&mut page.deliveries).into_iter().filter(|delivery| delivery.erased.is_none()) {
            match holds.on(&self.ledger, &delivery)? {
                Some(_) => held += 1,
                None => page.deliveries.push(delivery),
            }
        }
        Ok((page, held))
    }
}
