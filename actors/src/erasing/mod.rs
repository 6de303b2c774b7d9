//! The retention actor, and erasure on request.
//!
//! An erasure is an event first, decided against the holds; the bytes go after it, and `PayloadsDestroyed` says how
//! far that has come. So a crash in between leaves work that the log itself shows.

mod clock;
mod holds;
mod requests;
mod retention;

use std::sync::Arc;
use std::time::Duration;

pub use clock::Reading;
pub use holds::HoldScope;
use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::Position;
use hookledger_schemas::command::Declined;
use hookledger_schemas::event::{Data, NotesErased, PayloadsDestroyed};
use hookledger_store::PartId;
use parking_lot::Mutex;
pub use requests::Survey;

use crate::{Error, Gateway, Ledger, Result, SYSTEM};

const ROUND: Duration = Duration::from_secs(1);
/// The deliveries that one command erases, and one call destroys.
const PAGE: usize = 4096;

pub(crate) struct Eraser {
    pub clock: clock::LastSeen,
    holds: Mutex<Arc<holds::Holds>>,
    pass: Mutex<retention::Pass>,
    /// How far destruction has been tried, which is past the log's mark while a part cannot be destroyed.
    tried_through: tokio::sync::Mutex<Position>,
}

impl Eraser {
    pub fn new(ledger: &Ledger) -> Result<Self> {
        let clock = clock::LastSeen::new(ledger)?;
        Ok(Self { clock, holds: Mutex::default(), pass: Mutex::default(), tried_through: Default::default() })
    }
}

/// One page of each erasure that was asked for, and one of what has expired.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    gateway.cluster.until_on_duty().await;
    let mut reconfigured = gateway.reconfigured.subscribe();
    let turn = async {
        let now = gateway.checked_time().await?;
        // Each is tried whatever became of the others.
        let (asked, expired) = (gateway.advance_erasures().await, gateway.expire_a_page(now).await);
        gateway.destroy_erased().await.and(gateway.erase_spent_notes().await)?;
        Ok(asked? | expired?)
    };
    let failing = &gateway.metrics.erasure_failing;
    match turn.await {
        Ok(true) | Err(Error::Declined(Declined::Stale | Declined::NotOnDuty)) => drop(failing.set(0)),
        Ok(false) => {
            failing.set(0);
            let is_asked = async {
                while gateway.registry().erasures.running().next().is_none() && reconfigured.changed().await.is_ok() {}
            };
            drop(tokio::time::timeout(ROUND, is_asked).await);
        }
        Err(error) => {
            if failing.set(1) == 0 {
                tracing::error!(%error, "what is due cannot be erased yet");
            }
            tokio::time::sleep(ROUND).await;
        }
    }
    Ok(())
}

impl Gateway {
    /// Returns once the store holds nothing that has been erased so far. Any node may do it, and twice does no harm.
    async fn destroy_erased(self: &Arc<Self>) -> Result<()> {
        let last = self.ledger.projections.head();
        let mut tried_through = self.eraser.tried_through.lock().await;
        let (mut after, mut failure) = (self.blocking(Self::destroyed_through).await?, None);
        while let Some((through, destroyed)) = self.blocking(move |gateway| gateway.destroy_a_page(after, last)).await?
        {
            failure = failure.or(destroyed.err());
            *tried_through = through.max(*tried_through);
            after = match failure {
                // One damaged file must not keep the bytes of all that comes after it.
                Some(_) => *tried_through,
                None => self
                    .record(None, Data::PayloadsDestroyed(PayloadsDestroyed { through }), SYSTEM)
                    .await
                    .map(|()| through)?,
            };
        }
        failure.map_or(Ok(()), Err)
    }

    fn destroyed_through(&self) -> Result<Position> {
        let mark =
            self.ledger.projections.last_of_type("PayloadsDestroyed")?.map(|at| self.ledger.event(at)).transpose()?;
        Ok(if let Some(Data::PayloadsDestroyed(mark)) = mark.map(|event| event.data) { mark.through } else { 0 })
    }

    /// The page's last erasure, and whether the store did as it was told.
    fn destroy_a_page(&self, done: Position, last: Position) -> Result<Option<(Position, Result<()>)>> {
        let (ledger, projections) = (&self.ledger, &self.ledger.projections);
        let erasures = vec![vec![Term::new(Field::Type, "PayloadErased")]];
        let positions = projections.positions(erasures, done + 1..=last, Order::OldestFirst)?.take(PAGE);
        let positions = positions.collect::<std::result::Result<Vec<_>, _>>()?;
        let parts = ledger.events_at(&positions)?.into_iter().flat_map(|event| event.data.erases());
        let mut ids: Vec<_> = parts.map(|(position, slot)| PartId { position, slot }).collect();
        ids.sort_unstable();
        let destroy = || {
            ledger.store.erase(&ids)?;
            self.metrics.payloads_destroyed.inc_by(positions.len() as u64);
            Ok(())
        };
        Ok(positions.last().map(|through| (*through, destroy())))
    }

    pub(crate) async fn erase_spent_notes(self: &Arc<Self>) -> Result<()> {
        let positions: Vec<_> = self.registry().spent_notes.iter().copied().collect();
        if positions.is_empty() {
            return Ok(());
        }
        let erased = self.blocking(move |gateway| gateway.ledger.erase_notes(&positions).map(|()| positions));
        self.record(None, Data::NotesErased(NotesErased { positions: erased.await? }), SYSTEM).await
    }
}
