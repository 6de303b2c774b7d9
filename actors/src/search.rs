//! Pages of deliveries: the projections' filters, and the one that has to read payloads.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hookledger_projections::{Filter, Order};
use hookledger_routing::Phrase;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Status, TrustMode};
use hookledger_schemas::settings::Invalid;
use hookledger_schemas::{Position, Text, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Error, Ledger, Result};

/// One page looks at no more than this, and then ends early with a cursor.
const PAGE_DELIVERIES: usize = 100_000;
const PAGE_PAYLOAD_BYTES: u64 = 512 << 20;
const LONGEST_TERM: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    pub tenant: Option<Text>,
    pub source: Option<Text>,
    pub provider: Option<Text>,
    pub event_type: Option<Text>,
    pub status: Option<Status>,
    pub trust_mode: Option<TrustMode>,
    pub external_id: Option<String>,
    /// Received at or after this time.
    pub since: Option<Time>,
    /// Received before this time.
    pub until: Option<Time>,
    /// Text anywhere in the payload, in any letter case.
    pub contains: Option<String>,
    /// A log position or a time: the deliveries, and their statuses, as they were then.
    pub as_of: Option<String>,
}

#[derive(Default)]
pub struct Page {
    pub deliveries: Vec<Arc<Delivery>>,
    /// The last position dealt with, when there may be more beyond it.
    pub stopped_at: Option<Position>,
    pub payloads_read: u64,
}

/// A search made ready to run.
pub struct Query {
    pub filter: Filter,
    phrase: Option<Phrase>,
}

impl Ledger {
    pub fn position_of(&self, as_of: &str) -> Result<Position> {
        let position = match as_of.trim().parse() {
            Ok(position) => position,
            Err(_) => self.position_at(
                as_of.parse().map_err(|cause| Invalid::new("as_of", format!("{cause}, nor a position")))?,
            )?,
        };
        Ok(position.min(self.projections.head()))
    }

    pub fn query(&self, search: Search) -> Result<Query> {
        let Search { tenant, source, provider, event_type, status, trust_mode, since, until, .. } = search;
        let name = |name: Option<Text>| name.map(|name| Text::from(name.to_ascii_lowercase()));
        let filter = Filter {
            tenant: name(tenant),
            source: name(source),
            provider: name(provider),
            event_type,
            status,
            trust_mode,
            since,
            until,
            id_digest: search.external_id.map(|id| self.id_digest(&id)),
            as_of: search.as_of.map(|as_of| self.position_of(&as_of)).transpose()?,
        };
        let phrase = search.contains.map(|term| {
            let fits = (1..=LONGEST_TERM).contains(&term.len());
            Invalid::unless(fits, "contains", format_args!("must be 1 to {LONGEST_TERM} bytes"))?;
            Phrase::new(&term).map_err(|error| Invalid::new("contains", error))
        });
        Ok(Query { filter, phrase: phrase.transpose()? })
    }

    pub fn page(&self, query: &Query, range: RangeInclusive<Position>, order: Order, limit: usize) -> Result<Page> {
        let (mut page, mut bytes, mut last) = (Page::default(), 0, None);
        for (count, examined) in self.projections.deliveries(&query.filter, range, order)?.enumerate() {
            let examined = examined?;
            let is_full = page.deliveries.len() == limit;
            // A full page looks one further, so that the last page has no cursor.
            if count == PAGE_DELIVERIES || bytes >= PAGE_PAYLOAD_BYTES || (is_full && examined.matching.is_some()) {
                page.stopped_at = last;
                break;
            }
            last = Some(examined.position);
            let Some(delivery) = examined.matching else { continue };
            if let Some(phrase) = &query.phrase {
                (page.payloads_read, bytes) = (page.payloads_read + 1, bytes + delivery.payload_size);
                match self.with_content(&delivery, |_, content| phrase.is_in(content)) {
                    Ok(true) => {}
                    Ok(false) | Err(Error::Unreadable(_)) => continue,
                    Err(error) => return Err(error),
                }
            }
            page.deliveries.push(delivery);
        }
        Ok(page)
    }

    /// How many deliveries match, and how many payloads were read to tell.
    pub fn count(&self, query: &Query, last: Position) -> Result<(u64, u64)> {
        if query.phrase.is_none() {
            return Ok((self.projections.count(&query.filter, 0..=last)?, 0));
        }
        let (mut matching, mut read, mut first) = (0, 0, Some(0));
        while let Some(from) = first {
            let page = self.page(query, from..=last, Order::OldestFirst, 1000)?;
            (matching, read) = (matching + page.deliveries.len() as u64, read + page.payloads_read);
            first = page.stopped_at.map(|position| position + 1);
        }
        Ok((matching, read))
    }
}
