//! Finding what has expired. The projections keep stored payloads on shelves, each of one lifetime, so a pass costs a
//! step for each shelf and for each payload that is due, and nothing for those that are not.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::command::Command;
use hookledger_schemas::keeping::Shelf;
use hookledger_schemas::{DeliveryId, Position, Text, Time};
use roaring::RoaringTreemap;
use tokio::time::Instant;

use super::PAGE;
use crate::{Gateway, Result, SYSTEM};

/// A pass begins after this part of the shortest lifetime, and no later than the longest pause.
const PASSES_PER_LIFETIME: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// One page ends after this many, due or not.
const EXAMINED: usize = 16 * PAGE;

/// One visit to every shelf.
#[derive(Default)]
pub(super) struct Pass {
    began: Option<Instant>,
    shelves: BTreeSet<Text>,
    /// How far it has come on the first of them.
    after: Position,
    /// Expired deliveries that are held, so that no later pass reads them again.
    held: RoaringTreemap,
    holds_version: Position,
}

impl Gateway {
    /// Says whether the pass has more.
    pub(super) async fn expire_a_page(self: &Arc<Self>, now: Time) -> Result<bool> {
        let Some(shortest) = self.registry().shortest_lifetime() else { return Ok(false) };
        let pause = (shortest.duration() / PASSES_PER_LIFETIME).min(LONGEST_PAUSE);
        let next_page = move |gateway: &Self| {
            let pass = &mut *gateway.eraser.pass.lock();
            if pass.shelves.is_empty() && pass.began.is_none_or(|began| began.elapsed() >= pause) {
                (pass.shelves, pass.began) = (gateway.ledger.projections.shelves()?, Some(Instant::now()));
            }
            Ok((gateway.next_due(pass, now)?, pass.holds_version, !pass.shelves.is_empty()))
        };
        let (deliveries, holds_version, has_more) = self.blocking(next_page).await?;
        if !deliveries.is_empty() {
            self.journal.command(Command::Expire { deliveries, holds_version, now }, Vec::new(), SYSTEM).await?;
        }
        Ok(has_more)
    }

    fn next_due(&self, pass: &mut Pass, now: Time) -> Result<Vec<DeliveryId>> {
        let (registry, projections, holds) = (self.registry(), &self.ledger.projections, self.holds()?);
        if std::mem::replace(&mut pass.holds_version, holds.version) != holds.version {
            pass.held.clear();
        }
        let (mut due, mut examined) = (Vec::new(), 0);
        while let Some(label) = pass.shelves.first() {
            let cutoff = Shelf::labelled(label).and_then(|shelf| registry.cutoff(shelf, now));
            let last_old_enough = |cutoff: Time| {
                let by_its_time = projections.positions_during(&(Time(0)..=cutoff)).map(|during| *during.end());
                by_its_time.max(registry.keeping.set_back_before(cutoff, now))
            };
            if let Some(last) = cutoff.and_then(last_old_enough) {
                let shelf = vec![vec![Term::new(Field::Shelf, label)]];
                for position in projections.positions(shelf, pass.after + 1..=last, Order::OldestFirst)? {
                    pass.after = position?;
                    if pass.held.contains(pass.after) {
                        continue;
                    }
                    if let Some(expired) =
                        projections.delivery(pass.after)?.filter(|own| registry.has_expired(own, now))
                    {
                        match holds.on(&self.ledger, &expired)? {
                            Some(_) => drop(pass.held.insert(pass.after)),
                            None => due.push(expired.id),
                        }
                    }
                    examined += 1;
                    if due.len() == PAGE || examined == EXAMINED {
                        return Ok(due);
                    }
                }
            }
            pass.shelves.pop_first();
            pass.after = 0;
        }
        Ok(due)
    }
}
