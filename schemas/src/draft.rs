//! The state that the next batch would lead to. The journal decides against a draft and adopts it only once the
//! batch is durable; recovery folds the log through the same `apply`.

use std::sync::Arc;

use foldhash::HashMap;

use crate::command::{Answer, Command, Declined};
use crate::delivery::Delivery;
use crate::event::{Data, Event};
use crate::registry::Registry;
use crate::tally::{Counts, Movement};
use crate::{DeliveryId, Key, Position, Text, Time, decide};

/// When a dedup key, a nonce or a chat's key was last used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Sighting {
    pub position: Position,
    pub at: Time,
}

/// The state could not be read, or does not fit the event. Nothing of the draft may be kept.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StateError(pub String);

/// The state as of the log's head.
pub trait Past {
    fn head(&self) -> Position;
    fn registry(&self) -> Arc<Registry>;
    fn delivery(&self, position: Position) -> Result<Option<Arc<Delivery>>, StateError>;
    fn sighting(&self, key: Key) -> Result<Option<Sighting>, StateError>;
    fn counts(&self, tenant: &str) -> Counts;
}

/// Who gives a command, and when.
pub struct Occasion<'a> {
    pub by: &'a Text,
    pub now: Time,
    pub random: u32,
    pub node: uuid::Uuid,
}

pub struct Revision {
    pub before: Option<Arc<Delivery>>,
    pub after: Arc<Delivery>,
}

/// Events, and all that they change.
pub struct Changes {
    pub events: Vec<Event>,
    pub registry: Arc<Registry>,
    pub deliveries: HashMap<Position, Revision>,
    pub sightings: HashMap<Key, Sighting>,
    /// For each tenant, and under the empty name for the whole ledger.
    pub tallies: HashMap<Text, Tally>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    /// The counts after the movements.
    pub counts: Counts,
    pub movements: Vec<(Position, Movement)>,
}

pub const WHOLE_LEDGER: &str = "";

pub struct Draft<'a> {
    past: &'a dyn Past,
    head: Position,
    changes: Changes,
}

impl<'a> Draft<'a> {
    /// `expected` is about how many deliveries it will touch.
    pub fn new(past: &'a dyn Past, expected: usize) -> Self {
        let changes = Changes {
            events: Vec::with_capacity(expected),
            registry: past.registry(),
            deliveries: HashMap::with_capacity_and_hasher(expected, Default::default()),
            sightings: HashMap::with_capacity_and_hasher(expected, Default::default()),
            tallies: HashMap::default(),
        };
        Self { past, head: past.head(), changes }
    }

    pub fn head(&self) -> Position {
        self.head
    }

    pub fn events(&self) -> &[Event] {
        &self.changes.events
    }

    pub fn finish(self) -> Changes {
        self.changes
    }

    /// Decides a command and applies the events that it leads to.
    pub fn execute(&mut self, command: &Command, occasion: &Occasion) -> Result<Result<Answer, Declined>, StateError> {
        let decision = match decide::decide(self, command, occasion) {
            Ok(decision) => decision,
            Err(decide::Stop::Declined(declined)) => return Ok(Err(declined)),
            Err(decide::Stop::Unreadable(error)) => return Err(error),
        };
        for (tenant, data) in decision.events {
            self.apply(Event { position: self.head + 1, at: occasion.now, tenant, by: occasion.by.clone(), data })?;
        }
        Ok(Ok(decision.answer))
    }

    pub fn apply(&mut self, event: Event) -> Result<(), StateError> {
        if event.position != self.head + 1 {
            return Err(StateError(format!("event {} follows event {}", event.position, self.head)));
        }
        if Registry::is_changed_by(&event.data) {
            Arc::make_mut(&mut self.changes.registry).apply(&event);
        }
        let sighting = Sighting { position: event.position, at: event.at };
        match &event.data {
            Data::DeliveryReceived(received) => {
                let keys = [received.dedup_key, received.nonce].into_iter().flatten();
                let keys = keys.chain(received.item_keys.iter().copied());
                self.changes.sightings.extend(keys.map(|key| (key, sighting)));
                self.count(&event, Movement::Moved { from: None, to: received.status, bytes: received.payload_size });
                let after = Arc::new(Delivery::received(&event, received));
                self.changes.deliveries.insert(event.position, Revision { before: None, after });
            }
            Data::StateUsed(used) => drop(self.changes.sightings.insert(used.state, sighting)),
            Data::NoticeSent(sent) => drop(self.changes.sightings.insert(sent.key, sighting)),
            Data::DeliveryRejected(rejected) => self.count(&event, Movement::Rejections(rejected.count)),
            data => {
                if let Data::DeliveryDuplicated(duplicated) = data {
                    self.changes.sightings.extend(duplicated.nonce.map(|nonce| (nonce, sighting)));
                    self.count(&event, Movement::Duplicates(duplicated.count));
                }
                if let Data::SendTried(tried) = data {
                    self.changes.sightings.extend(tried.message.as_ref().map(|message| (message.key, sighting)));
                }
                if let Some(id) = data.delivery() {
                    self.revise(id, &event)?;
                }
            }
        }
        self.head = event.position;
        self.changes.events.push(event);
        Ok(())
    }

    fn revise(&mut self, id: DeliveryId, event: &Event) -> Result<(), StateError> {
        let revision = match self.changes.deliveries.entry(id.position()) {
            std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
            std::collections::hash_map::Entry::Vacant(entry) => {
                let unknown = || StateError(format!("event {} is about the unknown delivery {id}", event.position));
                let before = match self.past.delivery(id.position())? {
                    None if self.changes.registry.has_lost_events => return Ok(()),
                    found => found.ok_or_else(unknown)?,
                };
                entry.insert(Revision { after: before.clone(), before: Some(before) })
            }
        };
        let delivery = Arc::make_mut(&mut revision.after);
        let (before, had_tenant) = (delivery.now(), delivery.tenant.is_some());
        delivery.apply(event);
        let (from, to, bytes) = (Some(before.status), delivery.status(), delivery.payload_size);
        if let Some(tenant) = event.tenant.as_ref().filter(|_| !had_tenant) {
            // An ignored delivery has found its tenant, in whose counts it is new.
            self.count_for(WHOLE_LEDGER, event.position, Movement::Moved { from, to, bytes });
            self.count_for(tenant, event.position, Movement::Moved { from: None, to, bytes });
            self.count_for(tenant, event.position, Movement::Duplicates(before.duplicates));
        } else if from != Some(to) {
            self.count(event, Movement::Moved { from, to, bytes });
        }
        Ok(())
    }

    fn count(&mut self, event: &Event, movement: Movement) {
        for scope in event.tenant.as_deref().into_iter().chain([WHOLE_LEDGER]) {
            self.count_for(scope, event.position, movement);
        }
    }

    fn count_for(&mut self, scope: &str, position: Position, movement: Movement) {
        let fresh = || Tally { counts: self.past.counts(scope), movements: Vec::new() };
        let tally = self.changes.tallies.entry(scope.into()).or_insert_with(fresh);
        tally.counts.apply(movement);
        tally.movements.push((position, movement));
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.changes.registry
    }

    pub(crate) fn delivery(&self, id: DeliveryId) -> Result<Option<Arc<Delivery>>, StateError> {
        Ok(self.delivery_at(id.position())?.filter(|delivery| delivery.id == id))
    }

    pub(crate) fn delivery_at(&self, position: Position) -> Result<Option<Arc<Delivery>>, StateError> {
        match self.changes.deliveries.get(&position) {
            Some(revision) => Ok(Some(revision.after.clone())),
            None => self.past.delivery(position),
        }
    }

    pub(crate) fn sighting(&self, key: Key) -> Result<Option<Sighting>, StateError> {
        self.changes.sightings.get(&key).map_or_else(|| self.past.sighting(key), |sighting| Ok(Some(*sighting)))
    }

    pub(crate) fn counts(&self, tenant: &str) -> Counts {
        self.changes.tallies.get(tenant).map_or_else(|| self.past.counts(tenant), |tally| tally.counts)
    }
}
