//! Pages of deliveries: the projections' filters, and the one that has to read payloads.

mod contains;
mod past;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use contains::Term;
use hookledger_projections::{Filter, Order};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, PayloadRead, ReadPurpose, Status, TrustMode};
use hookledger_schemas::{Position, Text, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Gateway, Ledger, Result};

/// One page looks at no more than this, and then ends early with a cursor.
const PAGE_DELIVERIES: usize = 100_000;
const COUNTED_PER_PAGE: usize = 1000;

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
    /// Text in the body, the headers, the query, the address or a variant, in any letter case and however it is escaped.
    pub contains: Option<String>,
    /// A log position or a time: the deliveries, and their statuses, as they were then.
    pub as_of: Option<String>,
}

#[derive(Default)]
pub struct Page {
    pub deliveries: Vec<Arc<Delivery>>,
    /// Those that pass the other filters and may hold the term: their payloads are damaged, or cannot be inflated.
    pub unreadable: Vec<Arc<Delivery>>,
    /// The last position dealt with, when there may be more beyond it.
    pub stopped_at: Option<Position>,
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub matching: u64,
    pub unreadable: u64,
}

/// A search made ready to run.
pub struct Query {
    pub filter: Filter,
    term: Option<Term>,
    /// Kept here rather than in a page, so that a search which fails has still been counted.
    payloads_read: AtomicU64,
}

impl Query {
    pub fn reads_payloads(&self) -> bool {
        self.term.is_some()
    }

    fn payloads_read(&self) -> u64 {
        self.payloads_read.load(Ordering::Relaxed)
    }

    pub(crate) fn count_read(&self) {
        self.payloads_read.fetch_add(1, Ordering::Relaxed);
    }
}

impl Gateway {
    /// Runs a request's search in its tenant's turn. Whatever payloads it has read are on record before it returns,
    /// even if it fails or the caller has hung up.
    pub async fn search<T: Send + 'static>(
        self: &Arc<Self>,
        search: Search,
        purpose: ReadPurpose,
        by: &str,
        work: impl FnOnce(&Self, &Query) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (scope, by) = (search.tenant.clone(), Text::from(by));
        let searching = move |gateway: &Self| {
            let query = gateway.ledger.query(search)?;
            let outcome = work(gateway, &query);
            if query.payloads_read() == 0 {
                return outcome;
            }
            let recording = gateway.record_reads(query.filter.tenant.clone(), query.payloads_read(), purpose, &by);
            tokio::runtime::Handle::current().block_on(recording).and(outcome)
        };
        self.query(scope.as_ref(), searching).await
    }

    /// Puts it on record that one request read `count` payloads.
    pub async fn record_reads(&self, tenant: Option<Text>, count: u64, purpose: ReadPurpose, by: &str) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.record(tenant, Data::PayloadRead(PayloadRead { delivery: None, count, purpose }), by).await
    }
}

impl Ledger {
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
        let term = search.contains.as_deref().map(Term::new).transpose()?;
        Ok(Query { filter, term, payloads_read: AtomicU64::new(0) })
    }

    /// An erased payload holds no term. One that may hold it and cannot be searched is [`crate::Error::Unreadable`].
    pub fn matches(&self, query: &Query, delivery: &Delivery) -> Result<bool> {
        let passes = self.projections.matches(&query.filter, delivery)?;
        query.term.as_ref().filter(|_| passes).map_or(Ok(passes), |term| self.contains(term, delivery))
    }

    pub fn page(&self, query: &Query, range: RangeInclusive<Position>, order: Order, limit: usize) -> Result<Page> {
        let candidates = self.projections.deliveries(&query.filter, range, order)?;
        if let Some(term) = &query.term {
            return self.searched_page(query, term, candidates, limit);
        }
        let (mut page, mut last) = (Page::default(), None);
        for (count, examined) in candidates.enumerate() {
            let examined = examined?;
            // A full page looks one further, so that the last page has no cursor.
            if count == PAGE_DELIVERIES || (page.deliveries.len() == limit && examined.matching.is_some()) {
                page.stopped_at = last;
                break;
            }
            last = Some(examined.position);
            page.deliveries.extend(examined.matching);
        }
        Ok(page)
    }

    pub fn count(&self, query: &Query, last: Position) -> Result<Count> {
        if query.term.is_none() {
            return Ok(Count { matching: self.projections.count(&query.filter, 0..=last)?, unreadable: 0 });
        }
        let (mut count, mut first) = (Count::default(), Some(0));
        while let Some(from) = first {
            let page = self.page(query, from..=last, Order::OldestFirst, COUNTED_PER_PAGE)?;
            count.matching += page.deliveries.len() as u64;
            count.unreadable += page.unreadable.len() as u64;
            first = page.stopped_at.map(|position| position + 1);
        }
        Ok(count)
    }
}
