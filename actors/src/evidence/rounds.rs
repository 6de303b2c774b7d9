//! The checkpoints actor. On the node on duty it stores a checkpoint now and then, tells the witness, and slowly holds
//! the log against the tree that was saved before this start.

use std::sync::Arc;
use std::time::Duration;

use hookledger_proof::{Frontier, Node, TILE_EVENTS};
use hookledger_schemas::{Span, Text};
use tokio::time::Instant;

use super::stored::records_between;
use super::witness;
use crate::{Gateway, Result};

pub(super) const ROUND: Duration = Duration::from_secs(1);
pub const SHORTEST_INTERVAL: Span = Span::seconds(1);
const INTERVAL: Span = Span::minutes(1);
/// About half a percent of one core.
const PATROLLED_TILES_PER_ROUND: u64 = 32;
/// How long a stop waits for the witness.
const LAST_WORD_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Schedule {
    /// The time between checkpoints while the log grows.
    pub every: Span,
    /// The tenant and the name of an HTTP target.
    pub witness: Option<(Text, Text)>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { every: INTERVAL, witness: None }
    }
}

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    // Every node learns at its start whether it may sign. Other failures show in the rounds.
    drop(gateway.blocking(Gateway::tree_head).await);
    tokio::join!(keep_checkpoints(&gateway), patrol(&gateway), witness::run(&gateway));
    Ok(())
}

/// Waits for the next round in which this node may sign for the others.
pub(super) async fn next_round(gateway: &Gateway) {
    loop {
        tokio::time::sleep(ROUND).await;
        if gateway.cluster.is_on_duty() && !gateway.notary.refuses() {
            return;
        }
    }
}

async fn keep_checkpoints(gateway: &Arc<Gateway>) {
    let (mut made, mut is_failing) = (None::<Instant>, false);
    loop {
        next_round(gateway).await;
        let every = gateway.notary.schedule.lock().every.duration();
        if gateway.ledger.projections.head() <= gateway.notary.agreed() || made.is_some_and(|at| at.elapsed() < every) {
            continue;
        }
        let (began, kept) = (Instant::now(), gateway.blocking(Gateway::keep_checkpoint).await);
        match &kept {
            Ok(()) => made = Some(began),
            Err(error) if !is_failing => tracing::error!(%error, "no checkpoint can be stored"),
            Err(_) => {}
        }
        is_failing = kept.is_err();
    }
}

/// Saved projections are trusted at a start, so an old event that was rewritten meanwhile would go unnoticed.
async fn patrol(gateway: &Arc<Gateway>) {
    let (mut left, mut is_failing) = (gateway.ledger.projections.head() / TILE_EVENTS, false);
    while left > 0 {
        next_round(gateway).await;
        let mut tiles = left.saturating_sub(PATROLLED_TILES_PER_ROUND)..left;
        left = tiles.start;
        let checked = gateway.blocking(move |gateway| tiles.try_for_each(|index| check_tile(gateway, index))).await;
        if let Some(error) = checked.as_ref().err().filter(|_| !is_failing && !gateway.notary.refuses()) {
            tracing::warn!(%error, "some older events cannot be held against the tree");
        }
        is_failing = checked.is_err();
    }
}

fn check_tile(gateway: &Gateway, index: u64) -> Result<()> {
    let (after, mut tile) = (index * TILE_EVENTS, Frontier::default());
    records_between(&*gateway.ledger.store, after, after + TILE_EVENTS)?.iter().for_each(|own| tile.push(&own.line));
    let saved = gateway.ledger.projections.tree_node(Node { level: TILE_EVENTS.ilog2() as u8, index })?;
    if tile.root() == saved { Ok(()) } else { Err(gateway.changed_since_folding(after + 1)) }
}

impl Gateway {
    pub fn schedule_checkpoints(&self, schedule: Schedule) {
        *self.notary.schedule.lock() = schedule;
    }

    /// For a stop, once nothing more is appended. Any node may: its last events would otherwise wait for another.
    pub(crate) async fn keep_last_checkpoint(self: &Arc<Self>) {
        if let Err(error) = self.blocking(Self::keep_checkpoint).await {
            tracing::warn!(%error, "the log's end has no checkpoint");
        } else if self.cluster.is_on_duty()
            && !matches!(tokio::time::timeout(LAST_WORD_TIME, witness::tell(self)).await, Ok(Ok(())))
        {
            tracing::warn!("the witness gets the last checkpoint after the next start");
        }
    }
}
