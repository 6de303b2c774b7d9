//! What the ledger said at an earlier position, folded again from just the events that bear on it.

use std::sync::Arc;

use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::Position;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::Data;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::settings::Invalid;

use crate::{Ledger, Result};

/// The events that change a tenant, a source, a target, a route or a token.
const CONFIGURING: [&str; 17] = [
    "LedgerCreated",
    "LedgerRestored",
    "LedgerRepaired",
    "WorkResumed",
    "TenantSaved",
    "TenantDeleted",
    "SourceSaved",
    "SourceDeleted",
    "TargetSaved",
    "TargetDeleted",
    "TargetPaused",
    "TargetResumed",
    "RouteSaved",
    "RouteDeleted",
    "DeclarationWithdrawn",
    "TokenIssued",
    "TokenRevoked",
];
const EVENTS_PER_READ: usize = 1000;

impl Ledger {
    /// The position that an `as_of` names, which is a position or a time.
    pub fn position_of(&self, as_of: &str) -> Result<Position> {
        let position = match as_of.trim().parse() {
            Ok(position) => position,
            Err(_) => self.position_at(
                as_of.parse().map_err(|cause| Invalid::new("as_of", format!("{cause}, nor a position")))?,
            )?,
        };
        Ok(position.min(self.projections.head()))
    }

    /// Only its tenants, sources, targets, routes and tokens are as they were then.
    pub fn configuration_as_of(&self, position: Position) -> Result<Arc<Registry>> {
        let current = self.projections.registry();
        if current.version <= position {
            return Ok(current);
        }
        let (types, mut registry) = (CONFIGURING.map(|name| Term::new(Field::Type, name)), Registry::default());
        let mut positions = self.projections.positions(vec![types.into()], 0..=position, Order::OldestFirst)?;
        loop {
            let page = positions.by_ref().take(EVENTS_PER_READ).collect::<hookledger_projections::Result<Vec<_>>>()?;
            if page.is_empty() {
                return Ok(Arc::new(registry));
            }
            self.events_at(&page)?.iter().for_each(|event| registry.apply(event));
        }
    }

    /// None before it was received.
    pub fn delivery_as_of(&self, delivery: &Delivery, position: Position) -> Result<Option<Delivery>> {
        let first = self.event(delivery.position())?;
        let Data::DeliveryReceived(received) = &first.data else { return Ok(None) };
        let mut then = Delivery::received(&first, received);
        loop {
            let later = self.projections.history(delivery, then.now().position, EVENTS_PER_READ)?;
            let known = &later[..later.partition_point(|next| *next <= position)];
            self.events_at(known)?.iter().for_each(|event| then.apply(event));
            if later.last().is_none_or(|last| *last > position) {
                return Ok(Some(then).filter(|_| first.position <= position));
            }
        }
    }
}
