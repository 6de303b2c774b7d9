//! Chooses the events of an evidence bundle, and writes it a piece at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use hookledger_projections::{Field, Order, Term};
use hookledger_proof::{BundleWriter, Checkpoint, Payload};
use hookledger_schemas::Position;
use hookledger_schemas::command::Declined;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, Event, PayloadRead, ReadPurpose, Status};
use hookledger_schemas::settings::Invalid;
use hookledger_store::commitment;
use serde_json::Value;
use tokio::runtime::Handle;

use super::proofs::Proving;
use crate::sealed::Stored;
use crate::search::{Query, Search};
use crate::{Error, Gateway, Ledger, Result};

const PIECE_BYTES: usize = 1 << 20;
/// The deliveries, or a tenant's events, that are chosen at once.
const PAGE: usize = 512;

enum Selection {
    /// Every event that has this tenant. An event about several tenants has none.
    Tenant(Term),
    /// The events about each delivery that matches.
    Deliveries(Box<Query>),
}

pub struct Bundle {
    selection: Selection,
    head: Checkpoint,
    has_payloads: bool,
    /// Where the choosing goes on, until it is done.
    from: Option<Position>,
    chosen: VecDeque<Position>,
    /// None once it has been sealed.
    writer: Option<BundleWriter>,
}

impl Gateway {
    /// If the bundle will read payloads, that is on record when this returns.
    pub async fn begin_bundle(self: &Arc<Self>, search: Search, has_payloads: bool, by: &str) -> Result<Bundle> {
        let tenant = search.tenant.clone();
        let (bundle, count) = self.query(tenant.as_ref(), move |own| Bundle::new(own, search, has_payloads)).await?;
        if let Some(count) = count {
            let read = PayloadRead { delivery: None, count, purpose: ReadPurpose::Bundle };
            self.record(tenant, Data::PayloadRead(read), by).await?;
        }
        Ok(bundle)
    }
}

impl Bundle {
    /// Also gives the number of deliveries whose payloads it will read, if it reads any.
    fn new(gateway: &Gateway, search: Search, has_payloads: bool) -> Result<(Self, Option<u64>)> {
        let Ok(Value::Object(mut stated)) = serde_json::to_value(&search) else { unreachable!("a search has fields") };
        stated.retain(|_, value| !value.is_null());
        Invalid::unless(!stated.is_empty(), "tenant", "give a tenant or a filter; the whole log is an export")?;
        let (projections, reads_payloads) = (&gateway.ledger.projections, has_payloads || search.contains.is_some());
        let (head, mut query) = (gateway.tree_head()?, gateway.ledger.query(search)?);
        let tenant = query.filter.tenant.as_ref().map(|tenant| (tenant, Term::new(Field::EventTenant, tenant)));
        if let Some((_, term)) = tenant.as_ref().filter(|(id, _)| !gateway.registry().tenants.contains_key(*id)) {
            // A deleted tenant has a history, and a misspelt one must not give an empty bundle that verifies.
            let mut events = projections.positions(vec![vec![term.clone()]], 1..=head.size, Order::OldestFirst)?;
            events.next().ok_or(Declined::NotFound("tenant"))??;
        }
        let count = reads_payloads.then(|| projections.count(&query.filter, 1..=head.size)).transpose()?;
        let selection = match tenant {
            Some((_, term)) if stated.len() == 1 => Selection::Tenant(term),
            _ => {
                // Statuses are then those that the bundle's own events show.
                query.filter.as_of = Some(query.filter.as_of.map_or(head.size, |as_of| as_of.min(head.size)));
                Selection::Deliveries(Box::new(query))
            }
        };
        let writer = Some(BundleWriter::new(stated.into(), has_payloads, gateway.notary.key.sign(head)));
        Ok((Self { selection, head, has_payloads, from: Some(1), chosen: VecDeque::new(), writer }, count))
    }

    /// None at the end. A piece may be empty.
    pub fn next_piece(&mut self, gateway: &Gateway) -> Result<Option<Vec<u8>>> {
        let Some(mut writer) = self.writer.take() else { return Ok(None) };
        if let Some(from) = self.from.filter(|_| self.chosen.is_empty()) {
            self.from = self.choose(&gateway.ledger, from)?;
        }
        Proving::with(gateway, self.head, |proving| {
            while writer.waiting_bytes() < PIECE_BYTES
                && let Some(position) = self.chosen.pop_front()
            {
                let proven = proving.event(position)?;
                let event = Event::from_line(proven.event.as_bytes()).map_err(Error::unavailable)?;
                writer.add(proven, self.follow_up(gateway, &event)?);
            }
            Ok(())
        })?;
        if self.chosen.is_empty() && self.from.is_none() {
            writer.seal(&gateway.notary.key);
            return Ok(Some(writer.take()));
        }
        Ok(Some(self.writer.insert(writer).take()))
    }

    /// Chooses a page of events, and says where the next page begins.
    fn choose(&mut self, ledger: &Ledger, from: Position) -> Result<Option<Position>> {
        let range = from..=self.head.size;
        let stopped_at = match &self.selection {
            Selection::Tenant(term) => {
                let positions = ledger.projections.positions(vec![vec![term.clone()]], range, Order::OldestFirst)?;
                self.chosen = positions.take(PAGE).collect::<std::result::Result<_, _>>()?;
                self.chosen.get(PAGE - 1).copied()
            }
            Selection::Deliveries(query) => {
                let page = ledger.page(query, range, Order::OldestFirst, PAGE)?;
                // One that cannot be searched may match.
                let mut deliveries: Vec<_> = page.deliveries.iter().chain(&page.unreadable).collect();
                deliveries.sort_by_key(|delivery| delivery.position());
                for delivery in deliveries {
                    self.chosen.extend(history(ledger, delivery, query.filter.as_of.unwrap_or(self.head.size))?);
                }
                page.stopped_at
            }
        };
        Ok(stopped_at.filter(|last| *last < self.head.size).map(|last| last + 1))
    }

    /// Gives the payload that goes with an event, and chooses the events that it brings with it.
    fn follow_up(&mut self, gateway: &Gateway, event: &Event) -> Result<Option<Payload>> {
        let ledger: &Ledger = &gateway.ledger;
        let delivery = || {
            let found = event.data.delivery().map(|id| ledger.projections.delivery(id.position())).transpose()?;
            found.flatten().ok_or_else(|| Error::unavailable("the projections lack a delivery"))
        };
        match (&event.data, &self.selection) {
            (Data::DeliveryReplayed(_), Selection::Tenant(_)) => {
                // A delivery that was ignored until this event had no tenant in its earlier ones.
                let (delivery, before) = (delivery()?, event.position - 1);
                if delivery.as_of(before).is_some_and(|standing| standing.status == Status::Ignored) {
                    history(ledger, &delivery, before)?.into_iter().rev().for_each(|own| self.chosen.push_front(own));
                }
                Ok(None)
            }
            (data, _) if self.has_payloads && data.payload().is_some() => {
                payload(gateway, &*delivery()?, event).map(Some)
            }
            _ => Ok(None),
        }
    }
}

fn history(ledger: &Ledger, delivery: &Delivery, through: Position) -> Result<Vec<Position>> {
    let mut positions = ledger.projections.history(delivery, 0, usize::MAX)?;
    positions.retain(|position| *position <= through);
    Ok(positions)
}

fn payload(gateway: &Gateway, delivery: &Delivery, event: &Event) -> Result<Payload> {
    let ledger = &gateway.ledger;
    let variant = delivery.variants.iter().position(|(position, _)| *position == event.position);
    let stored = Stored::all_of(delivery).nth(variant.map_or(0, |index| index + 1)).expect("each variant is stored");
    let committed = event.data.payload().map(|payload| payload.sealed.0);
    match ledger.envelope(stored).and_then(|envelope| Ok((envelope.salt, ledger.body(stored)?))) {
        Ok((salt, body)) if Some(commitment(&salt, &body)) == committed => Ok(Payload::stored(&salt, &body)),
        Ok(_) | Err(Error::Unreadable(_)) => Ok(Payload::Damaged),
        Err(Error::Erased) if delivery.erased.is_some() => Ok(Payload::Erased),
        Err(Error::Erased) => {
            // It may have been erased a moment ago, and by another node.
            Handle::current().block_on(gateway.sync())?;
            Ok(if ledger.is_erased_now(delivery)? { Payload::Erased } else { Payload::Damaged })
        }
        Err(error) => Err(error),
    }
}
