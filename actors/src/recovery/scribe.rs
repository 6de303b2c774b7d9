//! Decides and appends for a ledger that has no gateway, by the journal's own rules.

use hookledger_schemas::Text;
use hookledger_schemas::command::Command;
use hookledger_schemas::draft::{Draft, Occasion};
use hookledger_schemas::event::{Data, Event};
use hookledger_store::{Entry, Space};

use super::Result;
use crate::ingest::SAVE_AFTER_EVENTS;
use crate::{Error, Ledger, clock};

const ORDERS_PER_BATCH: usize = 4096;

/// A command, and the sealed parts of the event that it leads to.
pub(super) struct Order {
    pub command: Command,
    pub parts: Vec<Vec<u8>>,
}

impl Order {
    pub fn record(tenant: Option<&Text>, data: Data) -> Self {
        Command::Record { tenant: tenant.cloned(), data }.into()
    }
}

impl From<Command> for Order {
    fn from(command: Command) -> Self {
        Self { command, parts: Vec::new() }
    }
}

impl Ledger {
    /// Passes over the orders that are declined, which are those that there is no call for. Returns the events.
    pub(super) fn carry_out(&self, orders: Vec<Order>, by: &str) -> Result<Vec<Event>> {
        self.keep_last_seen()?;
        let (by, mut events) = (Text::from(by), Vec::new());
        for batch in orders.chunks(ORDERS_PER_BATCH) {
            let occasion = Occasion { by: &by, now: clock::now(), random: 0, node: uuid::Uuid::nil() };
            let (mut draft, mut entries) = (Draft::new(&self.projections, batch.len()), Vec::new());
            for order in batch {
                let applied = match order.command.clone() {
                    // It has been decided once, so not even the removal of a tenant's last owner is refused.
                    Command::Record { tenant, data } => draft.apply(Event {
                        position: draft.head() + 1,
                        at: occasion.now,
                        tenant,
                        by: by.clone(),
                        data,
                    }),
                    command => draft.execute(&command, &occasion).map(drop),
                };
                applied.map_err(Error::from)?;
                for event in &draft.events()[entries.len()..] {
                    let parts = if event.data.has_sealed_parts() { order.parts.clone() } else { Vec::new() };
                    entries.push(Entry { line: event.to_salted_line(hookledger_store::random), parts });
                }
            }
            self.store.append(self.projections.head(), &entries, Space::Reserve)?;
            self.catch_up(draft.head(), |_| Ok(()))?;
            events.extend(draft.finish().events);
            if self.projections.unsaved_events() >= SAVE_AFTER_EVENTS {
                self.save()?;
            }
        }
        Ok(events)
    }

    pub(crate) fn put_on_record(&self, data: Data, by: &str) -> Result<()> {
        self.carry_out(vec![Order::record(None, data)], by).map(drop)
    }
}
