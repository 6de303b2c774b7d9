//! Replays. One of a filter is a job in the log, which the replay actor works through a page at a time, so that it
//! shows progress, can be cancelled and survives a restart.

use std::sync::Arc;

use hookledger_projections::Order;
use hookledger_schemas::Text;
use hookledger_schemas::command::{Command, ReplayOrder};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, JobStarted, Reach, ReadPurpose, Status};
use hookledger_schemas::jobs::Job;
use hookledger_schemas::registry::Account;
use serde::{Deserialize, Serialize};

use crate::journal::Urgency;
use crate::sealed::fresh_name;
use crate::search::{Count, Query, Search};
use crate::{Error, Gateway, Result};

const PAGE: usize = 500;
const STORE_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

/// Sealed, since a filter may hold a search term.
#[derive(Serialize, Deserialize)]
struct Wanted {
    search: Search,
    to: Option<Reach>,
}

/// One page of every running replay, so that a long one does not hold up the rest.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let mut reconfigured = gateway.reconfigured.subscribe();
    gateway.cluster.until_on_duty().await;
    let jobs: Vec<_> = gateway.registry().replays.running().map(|(id, replay)| (id.clone(), replay.clone())).collect();
    if jobs.is_empty() {
        drop(reconfigured.changed().await);
    }
    for (id, replay) in jobs {
        let cancel = Command::CancelReplay { id: id.clone() };
        let command = match gateway.blocking(move |gateway| gateway.next_page(id, &replay)).await {
            // It has been cancelled since.
            Err(Error::Erased) => cancel,
            Err(Error::Unavailable(_)) => {
                tokio::time::sleep(STORE_PAUSE).await;
                continue;
            }
            Err(error @ Error::Unreadable(_)) => {
                tracing::error!(%error, "cancelling a replay whose filter cannot be read");
                cancel
            }
            page => page?,
        };
        gateway.journal.insist(vec![command], Urgency::Now).await;
    }
    Ok(())
}

impl Gateway {
    pub async fn replay(self: &Arc<Self>, delivery: Arc<Delivery>, to: Option<Reach>, by: &str) -> Result<()> {
        let order = self.blocking(move |gateway| gateway.replay_order(&delivery, to)).await?;
        self.journal.command(Command::Replay(Box::new(order)), Vec::new(), by).await.map(drop)
    }

    /// How many deliveries match now.
    pub async fn count_matches(self: &Arc<Self>, search: Search, by: &str) -> Result<Count> {
        let count = |gateway: &Self, query: &Query| gateway.ledger.count(query, gateway.ledger.projections.head());
        self.search(search, ReadPurpose::Search, by, count).await
    }

    /// Returns the replay's id.
    pub async fn start_replay(self: &Arc<Self>, search: Search, to: Option<Reach>, by: &str) -> Result<Text> {
        let (tenant, total) = (search.tenant.clone(), self.count_matches(search.clone(), by).await?.matching);
        let (id, sealed) = (Text::of(uuid::Uuid::now_v7()), fresh_name());
        let parts = self.blocking(move |gateway| gateway.ledger.seal_note(sealed, &Wanted { search, to })).await?;
        let data = Data::ReplayStarted(JobStarted { id: id.clone(), sealed, total });
        self.journal.command(Command::Record { tenant, data }, parts, by).await?;
        Ok(id)
    }

    pub async fn cancel_replay(&self, id: Text, by: &str) -> Result<()> {
        self.journal.command(Command::CancelReplay { id }, Vec::new(), by).await.map(drop)
    }

    fn next_page(&self, id: Text, replay: &Job) -> Result<Command> {
        let Wanted { search, to } = self.ledger.note(replay.started, replay.sealed)?;
        let range = replay.through + 1..=replay.started;
        let page = self.ledger.page(&self.ledger.query(search)?, range, Order::OldestFirst, PAGE)?;
        let orders =
            page.deliveries.iter().map(|delivery| self.replay_order(delivery, to.clone())).collect::<Result<_>>()?;
        let (through, last) = (page.stopped_at.unwrap_or(replay.started), page.stopped_at.is_none());
        Ok(Command::AdvanceReplay { id, after: replay.through, through, orders, last })
    }

    pub(crate) fn replay_order(&self, delivery: &Delivery, to: Option<Reach>) -> Result<ReplayOrder> {
        let (mut account, mut is_known_type) = (Account::default(), true);
        if delivery.status() == Status::Ignored {
            match self.ledger.envelope(delivery.into()) {
                Ok(envelope) => account = envelope.account.into_owned(),
                Err(Error::Unreadable(_) | Error::Erased) => {}
                Err(error) => return Err(error),
            }
        }
        if let (Status::Ignored | Status::Unknown, Some(source)) =
            (delivery.status(), self.registry().sources.get(&delivery.source))
        {
            is_known_type =
                crate::configuration::known_events(&source.settings)?.allows(delivery.event_type.as_deref());
        }
        Ok(ReplayOrder { delivery: delivery.id, to, account, is_known_type })
    }
}
