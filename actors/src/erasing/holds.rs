//! Legal holds. Their filters are sealed, since one may name a person, and cover deliveries yet to come as well.

use std::sync::Arc;

use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, HoldPlaced, Named};
use hookledger_schemas::settings::Invalid;
use hookledger_schemas::{DeliveryId, Position, Text};
use serde::{Deserialize, Serialize};

use crate::sealed::{fresh_name, required_reason};
use crate::search::{Query, Search};
use crate::{Error, Gateway, Ledger, Result, host};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HoldScope {
    pub filter: Search,
    pub delivery: Option<DeliveryId>,
}

/// The holds in force, made ready to be asked.
#[derive(Default)]
pub(super) struct Holds {
    pub version: Position,
    all: Vec<(Text, Query, Option<DeliveryId>)>,
}

impl Holds {
    /// The id of a hold on the delivery. A payload that cannot be searched may hold a term, and so is held.
    pub fn on(&self, ledger: &Ledger, delivery: &Delivery) -> Result<Option<&Text>> {
        for (id, query, _) in self.all.iter().filter(|(.., only)| only.is_none_or(|only| only == delivery.id)) {
            match ledger.matches(query, delivery) {
                Ok(false) => {}
                Ok(true) | Err(Error::Unreadable(_)) => return Ok(Some(id)),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl Gateway {
    pub async fn place_hold(self: &Arc<Self>, scope: HoldScope, reason: Option<String>, by: &str) -> Result<Text> {
        let (reason, filter) = (required_reason(reason)?, &scope.filter);
        for (field, is_given) in [("status", filter.status.is_some()), ("as_of", filter.as_of.is_some())] {
            Invalid::unless(!is_given, field, "a hold goes only by what does not change")?;
        }
        let (id, sealed, tenant) = (Text::of(host::fresh_id()), fresh_name(), filter.tenant.clone());
        let seal = move |gateway: &Self| {
            gateway.ledger.query(scope.filter.clone())?;
            gateway.ledger.seal_filter(sealed, &scope, &reason)
        };
        let data = Data::HoldPlaced(HoldPlaced { id: id.clone(), sealed });
        self.journal.command(Command::Record { tenant, data }, self.blocking(seal).await?, by).await?;
        Ok(id)
    }

    pub async fn release_hold(&self, id: Text, by: &str) -> Result<()> {
        let hold = self.registry().keeping.holds.get(&id).cloned().ok_or(Declined::NotFound("hold"))?;
        self.record(hold.tenant.clone(), Data::HoldReleased(Named { id }), by).await
    }

    /// Blocks.
    pub(super) fn holds(&self) -> Result<Arc<Holds>> {
        let (registry, known) = (self.registry(), self.eraser.holds.lock().clone());
        if known.version == registry.keeping.holds_version {
            return Ok(known);
        }
        let mut holds = Holds { version: registry.keeping.holds_version, all: Vec::new() };
        let scopes = self.ledger.notes(registry.keeping.holds.values().map(|hold| (hold.placed, hold.sealed)));
        for ((id, hold), scope) in registry.keeping.holds.iter().zip(scopes) {
            let scope = match scope {
                // A hold whose filter is lost covers all that it might have.
                Err(Error::Unreadable(_) | Error::Erased) => {
                    HoldScope { filter: Search { tenant: hold.tenant.clone(), ..Search::default() }, delivery: None }
                }
                scope => scope?,
            };
            holds.all.push((id.clone(), self.ledger.query(scope.filter)?, scope.delivery));
        }
        let holds = Arc::new(holds);
        *self.eraser.holds.lock() = holds.clone();
        Ok(holds)
    }
}
