//! The webhooks that GitHub has been asked to send again, and what became of each.

use std::collections::BTreeMap;

use hookledger_identity::github::REDELIVERY_WINDOW;
use hookledger_projections::{Field, Filter, Order, Term};
use hookledger_schemas::event::{Data, RedeliveryRequested};
use hookledger_schemas::{DeliveryId, Position, Span, Text, Time, words};
use serde::Serialize;
use utoipa::ToSchema;

use super::recovery::ATTEMPTS;
use crate::{Gateway, Ledger, Result, clock};

const EVENTS_PER_READ: usize = 1024;
const REPORTED_FOR: Span = Span::days(7);

words! {
    pub enum Recovery {
        Recovered = "recovered",
        Requested = "requested",
        /// It was asked for as often as it will be, or is too old to be sent again.
        Lost = "lost",
    }
}

/// A webhook that GitHub had and the ledger lacked.
#[derive(Clone, Serialize, ToSchema)]
pub struct Missed {
    pub external_id: Text,
    pub github_id: Text,
    pub delivered_at: Time,
    pub state: Recovery,
    pub attempts: u32,
    pub requested_at: Time,
    /// The status with which GitHub last turned the request down.
    pub refused: Option<u16>,
    pub delivery: Option<DeliveryId>,
}

impl Missed {
    fn requested(request: RedeliveryRequested, requested_at: Time) -> Self {
        let RedeliveryRequested { external_id, github_id, delivered_at, attempt: attempts, refused, .. } = request;
        let state = Recovery::Requested;
        Self { external_id, github_id, delivered_at, state, attempts, requested_at, refused, delivery: None }
    }
}

impl Gateway {
    /// What has been asked for of late, by GUID. Blocks.
    pub fn missed(&self, source: &Text) -> Result<BTreeMap<Text, Missed>> {
        let (now, every) = (clock::now(), self.github()?.recover_every);
        let mut missed = self.ledger.requested_since(source, Time(now.0.saturating_sub(REPORTED_FOR.0)))?;
        for one in missed.values_mut() {
            one.delivery = self.ledger.with_guid(source, &one.external_id)?;
            let is_hopeless = one.attempts >= ATTEMPTS || now - one.delivered_at > REDELIVERY_WINDOW;
            if one.delivery.is_some() {
                one.state = Recovery::Recovered;
            } else if is_hopeless && now - one.requested_at > every {
                one.state = Recovery::Lost;
            }
        }
        Ok(missed)
    }
}

impl Ledger {
    /// The last request for each GUID.
    fn requested_since(&self, source: &Text, since: Time) -> Result<BTreeMap<Text, Missed>> {
        let mut missed = BTreeMap::new();
        let Some(lately) = self.projections.positions_during(&(since..=Time(u64::MAX))) else { return Ok(missed) };
        let requests = vec![vec![Term::new(Field::Type, "RedeliveryRequested")]];
        let positions = self.projections.positions(requests, lately, Order::OldestFirst)?;
        for positions in positions.collect::<hookledger_projections::Result<Vec<_>>>()?.chunks(EVENTS_PER_READ) {
            for event in self.events_at(positions)? {
                if let Data::RedeliveryRequested(request) = event.data
                    && request.source == *source
                {
                    missed.insert(request.external_id.clone(), Missed::requested(request, event.at));
                }
            }
        }
        Ok(missed)
    }

    pub(super) fn with_guid(&self, source: &Text, guid: &str) -> Result<Option<DeliveryId>> {
        let filter =
            Filter { source: Some(source.clone()), id_digest: Some(self.id_digest(guid)), ..Filter::default() };
        let mut examined = self.projections.deliveries(&filter, 0..=Position::MAX, Order::NewestFirst)?;
        Ok(examined.find_map(|own| own.map(|own| Some(own.matching?.id)).transpose()).transpose()?)
    }
}
