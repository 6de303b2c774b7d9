//! What has changed since the last save.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use hookledger_proof::{Frontier, Hash, Node};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::{Sighting, Tally};
use hookledger_schemas::event::{Data, Event};
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Key, Position, Text};

use crate::Mark;
use crate::postings::{Edit, Field, Term};
use crate::zones::{Zone, Zones};

#[derive(Default)]
pub(crate) struct Layer {
    pub events: usize,
    pub mark: Mark,
    pub registry: Option<Arc<Registry>>,
    pub deliveries: HashMap<Position, Arc<Delivery>>,
    pub sightings: HashMap<Key, Sighting>,
    pub postings: HashMap<Term, Vec<Edit>>,
    /// None marks a slot that an older layer holds and that has been left since.
    pub queues: HashMap<Queue, BTreeMap<Slot, Option<Position>>>,
    pub lengths: HashMap<Queue, u64>,
    pub tallies: HashMap<Text, Tally>,
    pub zones: Vec<(usize, Zone)>,
    /// In the order of their numbers.
    pub nodes: Vec<(Node, Hash)>,
    /// As of the mark, once the layer is on its way to disk.
    pub tree: Frontier,
}

impl Layer {
    /// Takes the contents out, leaving room for as much again so that the big maps need not grow under the lock.
    pub fn hand_over(&mut self) -> Self {
        let mut next = Self::default();
        next.deliveries.reserve(self.deliveries.len());
        next.sightings.reserve(self.sightings.len());
        std::mem::replace(self, next)
    }

    pub fn post(&mut self, field: Field, value: &str, edit: Edit) {
        self.postings.entry(Term::new(field, value)).or_default().push(edit);
    }

    pub fn note_event(&mut self, event: &Event, zones: &mut Zones) {
        self.events += 1;
        let zone = zones.note(event.position, event.at);
        match self.zones.last_mut() {
            Some(last) if last.0 == zone.0 => *last = zone,
            _ => self.zones.push(zone),
        }
        let edit = Edit::add(event.position);
        self.post(Field::Type, event.data.name(), edit);
        if let Some(tenant) = &event.tenant {
            self.post(Field::EventTenant, tenant, edit);
        }
        if let Data::DeliveryRejected(rejected) = &event.data {
            self.post(Field::RejectedSource, rejected.source.as_deref().unwrap_or_default(), edit);
            self.post(Field::RejectedReason, &rejected.reason, edit);
        }
    }

    pub fn note_tally(&mut self, scope: Text, tally: Tally) {
        let own = self.tallies.entry(scope).or_default();
        own.counts = tally.counts;
        own.movements.extend(tally.movements);
    }
}
