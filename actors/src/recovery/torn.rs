//! Puts torn tails on record. A command that only opened the log, or a start that died, may have set one aside.

use std::sync::Arc;

use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::Position;
use hookledger_schemas::event::{Data, TornTailSetAside};
use hookledger_store::TornTail;

use crate::{Gateway, Ledger, Result, SYSTEM};

pub(super) fn described(tail: &TornTail) -> TornTailSetAside {
    TornTailSetAside { bytes: tail.bytes, file: tail.name() }
}

impl Ledger {
    fn is_on_record(&self, tail: &TornTail) -> Result<bool> {
        let reports = vec![vec![Term::new(Field::Type, "TornTailSetAside")]];
        for position in self.projections.positions(reports, 0..=Position::MAX, Order::NewestFirst)? {
            if matches!(self.event(position?)?.data, Data::TornTailSetAside(known) if known.file == tail.name()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Gateway {
    pub async fn record_torn_tails(self: &Arc<Self>, tails: Vec<TornTail>) -> Result<()> {
        for tail in tails {
            let event = Data::TornTailSetAside(described(&tail));
            // Older events may be damaged, which must not stop the start.
            if !self.blocking(move |gateway| gateway.ledger.is_on_record(&tail)).await.unwrap_or(false) {
                self.record(None, event, SYSTEM).await?;
            }
        }
        Ok(())
    }
}
