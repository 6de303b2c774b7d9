//! Finding deliveries by a filter.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Status, TrustMode};
use hookledger_schemas::{Position, Text, Time};

use crate::postings::{Field, Order, Term};
use crate::{Projections, Result};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub tenant: Option<Text>,
    pub source: Option<Text>,
    pub provider: Option<Text>,
    pub event_type: Option<Text>,
    pub status: Option<Status>,
    pub trust_mode: Option<TrustMode>,
    /// The half of a dedup key that only the external id decides.
    pub id_digest: Option<[u8; 8]>,
    /// Received at or after this.
    pub since: Option<Time>,
    /// Received before this.
    pub until: Option<Time>,
    pub as_of: Option<Position>,
}

/// A delivery that the indexes could not rule out. Callers count these to bound their work.
pub struct Examined {
    pub position: Position,
    pub matching: Option<Arc<Delivery>>,
}

impl Filter {
    fn times(&self) -> RangeInclusive<Time> {
        self.since.unwrap_or_default()..=self.until.map_or(Time(u64::MAX), |until| Time(until.0.saturating_sub(1)))
    }

    fn terms(&self) -> Vec<Vec<Term>> {
        let status = self.status.filter(|_| self.as_of.is_none());
        // The most selective come first, so that an empty intersection is found early.
        let wanted = [
            (Field::EventType, self.event_type.as_deref()),
            (Field::Status, status.map(Status::word)),
            (Field::Source, self.source.as_deref()),
            (Field::Tenant, self.tenant.as_deref()),
            (Field::Provider, self.provider.as_deref()),
            (Field::TrustMode, self.trust_mode.map(TrustMode::word)),
        ];
        let terms: Vec<_> =
            wanted.into_iter().filter_map(|(field, value)| Some(vec![Term::new(field, value?)])).collect();
        if terms.is_empty() { vec![vec![Term::new(Field::Type, "DeliveryReceived")]] } else { terms }
    }

    /// All but `id_digest`, which [`Projections::matches`] adds.
    pub fn matches(&self, delivery: &Delivery) -> bool {
        fn allows<T: PartialEq>(wanted: &Option<T>, value: Option<&T>) -> bool {
            wanted.is_none() || wanted.as_ref() == value
        }

        let Some(standing) = delivery.as_of(self.as_of.unwrap_or(Position::MAX)) else { return false };
        allows(&self.tenant, delivery.tenant_when(standing))
            && allows(&self.source, Some(&delivery.source))
            && allows(&self.provider, Some(&delivery.provider))
            && allows(&self.event_type, delivery.event_type.as_ref())
            && allows(&self.status, Some(&standing.status))
            && allows(&self.trust_mode, Some(&delivery.trust_mode))
            && self.times().contains(&delivery.id.time())
    }
}

type Positions<'a> = Box<dyn Iterator<Item = Result<Position>> + 'a>;

impl Projections {
    pub fn deliveries<'a>(
        &'a self,
        filter: &'a Filter,
        range: RangeInclusive<Position>,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Examined>> + 'a> {
        Ok(self.candidates(filter, range, order)?.map(|position| self.examine(filter, position?)))
    }

    pub fn matches(&self, filter: &Filter, delivery: &Delivery) -> Result<bool> {
        let has_id = |digest| Ok(self.with_id(digest)?.contains(&delivery.position()));
        if filter.matches(delivery) { filter.id_digest.map_or(Ok(true), has_id) } else { Ok(false) }
    }

    /// Counts from the indexes alone wherever they settle the matter.
    pub fn count(&self, filter: &Filter, range: RangeInclusive<Position>) -> Result<u64> {
        let times = filter.times();
        let is_indexed = filter.id_digest.is_none() && filter.as_of.is_none();
        let is_timeless = filter.since.is_none() && filter.until.is_none();
        let is_in_time = |position| {
            let zone = self.memory.read().zones.of(position);
            zone.is_some_and(|zone| times.contains(&zone.earliest) && times.contains(&zone.latest))
        };
        self.candidates(filter, range, Order::OldestFirst)?.try_fold(0, |count, position| {
            let position = position?;
            let is_certain = is_indexed && (is_timeless || is_in_time(position));
            Ok(count + u64::from(is_certain || self.examine(filter, position)?.matching.is_some()))
        })
    }

    /// The positions of up to `limit` of a delivery's events past `after`.
    pub fn history(&self, delivery: &Delivery, after: Position, limit: usize) -> Result<Vec<Position>> {
        let own = delivery.history.iter().map(|standing| standing.position);
        let mut found: BTreeSet<_> = own.filter(|position| *position > after).collect();
        if delivery.has_long_history() {
            let about = vec![vec![Term::new(Field::About, &Text::of(delivery.position()))]];
            for position in self.positions(about, after + 1..=delivery.now().position, Order::OldestFirst)?.take(limit)
            {
                found.insert(position?);
            }
        }
        Ok(found.into_iter().take(limit).collect())
    }

    fn examine(&self, filter: &Filter, position: Position) -> Result<Examined> {
        Ok(Examined { position, matching: self.delivery(position)?.filter(|delivery| filter.matches(delivery)) })
    }

    fn candidates(&self, filter: &Filter, range: RangeInclusive<Position>, order: Order) -> Result<Positions<'_>> {
        let Some(during) = self.positions_during(&filter.times()) else { return Ok(Box::new(std::iter::empty())) };
        let last = filter.as_of.unwrap_or(Position::MAX).min(*range.end()).min(*during.end());
        let range = *range.start().max(during.start())..=last;
        let Some(digest) = filter.id_digest else { return Ok(Box::new(self.positions(filter.terms(), range, order)?)) };
        let mut found = self.with_id(digest)?.into_iter().filter(move |position| range.contains(position));
        Ok(Box::new(std::iter::from_fn(move || order.next(&mut found).map(Ok))))
    }

    /// The index holds the last delivery of each dedup key, and each delivery names the one before it.
    fn with_id(&self, digest: [u8; 8]) -> Result<BTreeSet<Position>> {
        let mut unvisited: Vec<Position> = {
            let memory = self.memory.read();
            let recent = memory.oldest_first().flat_map(|layer| &layer.sightings);
            recent.filter(|(key, _)| key.0.starts_with(&digest)).map(|(_, sighting)| sighting.position).collect()
        };
        unvisited.extend(self.sightings.starting_with(digest)?);
        let mut found = BTreeSet::new();
        while let Some(position) = unvisited.pop() {
            if found.insert(position) {
                unvisited.extend(self.delivery(position)?.and_then(|delivery| delivery.key_last_used));
            }
        }
        Ok(found)
    }
}
