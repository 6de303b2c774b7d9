//! The filter that has to open payloads.

use std::iter::Peekable;
use std::net::IpAddr;
use std::sync::Arc;

use hookledger_projections::Examined;
use hookledger_routing::{Phrase, Scanner};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::limits::LARGEST_BODY;
use hookledger_schemas::settings::Invalid;

use super::{PAGE_DELIVERIES, Page, Query};
use crate::sealed::{Envelope, Request, Stored};
use crate::{Error, Ledger, Result};

const LONGEST_TERM: usize = 1024;
/// A page ends early, with a cursor, once it has passed over this much text, or met this many unreadable payloads.
const PAGE_SCANNED_BYTES: u64 = 512 << 20;
const PAGE_UNREADABLE: usize = 1000;
/// Payloads are asked of the store this many at a time.
const BATCH_DELIVERIES: usize = 256;
const BATCH_PAYLOAD_BYTES: u64 = 4 << 20;

pub(super) struct Term {
    phrase: Phrase,
    /// An IPv6 address can be written in many ways.
    address: Option<IpAddr>,
}

impl Term {
    pub fn new(text: &str) -> std::result::Result<Self, Invalid> {
        let fits = (1..=LONGEST_TERM).contains(&text.len());
        Invalid::unless(fits, "contains", format_args!("must be 1 to {LONGEST_TERM} bytes"))?;
        let phrase = Phrase::new(text).map_err(|error| Invalid::new("contains", error))?;
        Ok(Self { phrase, address: text.parse().ok() })
    }

    fn is_in_envelope(&self, scanner: &mut Scanner, envelope: &Envelope) -> bool {
        let address = envelope.source_ip.map(|address| address.to_string()).unwrap_or_default();
        let headers = envelope.headers.iter().flat_map(|(name, value)| [name.as_ref(), ": ", value.as_ref(), "\n"]);
        let rest = [&*envelope.query, "\n", &address, "\n", envelope.external_id.as_deref().unwrap_or_default()];
        (self.address.is_some() && self.address == envelope.source_ip)
            || scanner.finds(headers.chain(rest).collect::<String>().as_bytes())
    }

    /// What can be read of a damaged request is still searched.
    fn is_in_request(&self, scanner: &mut Scanner, Request { envelope, body }: Request) -> Result<bool> {
        let header = |name| envelope.as_ref().ok()?.header(name);
        if envelope.as_ref().is_ok_and(|envelope| self.is_in_envelope(scanner, envelope)) {
            return Ok(true);
        }
        let found = scanner.finds_in_body(&body?, header("content-type"), header("content-encoding"), LARGEST_BODY.0);
        if found.map_err(|error| Error::Unreadable(error.to_string()))? { Ok(true) } else { envelope.map(|_| false) }
    }
}

impl Ledger {
    /// Whether the term is in the delivery's own request or in a variant.
    pub(super) fn contains(&self, term: &Term, delivery: &Delivery) -> Result<bool> {
        self.is_in_any(term, &mut term.phrase.scanner(), delivery, self.request(delivery.into()))
    }

    fn is_in_any(&self, term: &Term, scanner: &mut Scanner, delivery: &Delivery, own: Request) -> Result<bool> {
        let variants = Stored::all_of(delivery).skip(1).map(|variant| self.request(variant));
        let mut verdict = Ok(false);
        for request in std::iter::once(own).chain(variants) {
            match term.is_in_request(scanner, request) {
                Err(Error::Erased) if !self.is_erased_now(delivery)? => {
                    verdict = Err(Error::Unreadable("it is gone, and the log records no erasure".into()));
                }
                Ok(false) | Err(Error::Erased) => {}
                unreadable @ Err(Error::Unreadable(_)) => verdict = unreadable,
                found_or_failed => return found_or_failed,
            }
        }
        verdict
    }

    /// Ends early only past a page's worth of text, where the page ends too.
    fn verdicts(&self, term: &Term, batch: &[Arc<Delivery>]) -> Vec<Verdict> {
        let stored: Vec<_> = batch.iter().map(|delivery| Stored::from(&**delivery)).collect();
        let mut scanner = term.phrase.scanner();
        let verdict = |(delivery, own): (&Arc<Delivery>, Request)| {
            let before = scanner.bytes;
            let is_found = (before < PAGE_SCANNED_BYTES).then(|| self.is_in_any(term, &mut scanner, delivery, own))?;
            Some(Verdict { is_found, scanned: scanner.bytes - before })
        };
        batch.iter().zip(self.requests(&stored)).map_while(verdict).collect()
    }

    fn verdicts_on_two_cores(&self, term: &Term, batch: &[Arc<Delivery>]) -> Vec<Verdict> {
        let (first, second) = batch.split_at(batch.len() / 2);
        std::thread::scope(|scope| {
            let other = scope.spawn(|| self.verdicts(term, second));
            let mut verdicts = self.verdicts(term, first);
            verdicts.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            verdicts
        })
    }

    pub(super) fn searched_page(
        &self,
        query: &Query,
        term: &Term,
        candidates: impl Iterator<Item = hookledger_projections::Result<Examined>>,
        limit: usize,
    ) -> Result<Page> {
        let (mut page, mut scanned) = (Page::default(), 0);
        let (mut candidates, mut examined) = (candidates.peekable(), Tally::default());
        // A common word fills a page from its first few payloads.
        let mut batch_size = limit.min(BATCH_DELIVERIES);
        while candidates.peek().is_some() {
            if examined.count == PAGE_DELIVERIES {
                return Ok(Page { stopped_at: Some(examined.last), ..page });
            }
            let batch = examined.next_batch(&mut candidates, batch_size)?;
            for (done, (delivery, verdict)) in (1..).zip(batch.iter().zip(self.verdicts_on_two_cores(term, &batch))) {
                query.count_read();
                scanned += verdict.scanned;
                match verdict.is_found {
                    Ok(true) => page.deliveries.push(delivery.clone()),
                    Ok(false) => {}
                    Err(Error::Unreadable(_)) => page.unreadable.push(delivery.clone()),
                    Err(error) => return Err(error),
                }
                let is_spent = scanned >= PAGE_SCANNED_BYTES || page.unreadable.len() == PAGE_UNREADABLE;
                if is_spent || page.deliveries.len() == limit {
                    let has_more = done < batch.len() || candidates.peek().is_some();
                    return Ok(Page { stopped_at: has_more.then_some(delivery.position()), ..page });
                }
            }
            batch_size = (2 * batch_size).min(BATCH_DELIVERIES);
        }
        Ok(page)
    }
}

struct Verdict {
    is_found: Result<bool>,
    scanned: u64,
}

/// The candidates that one page has taken so far.
#[derive(Default)]
struct Tally {
    count: usize,
    last: hookledger_schemas::Position,
}

impl Tally {
    /// The next that pass the other filters and have a payload.
    fn next_batch(
        &mut self,
        candidates: &mut Peekable<impl Iterator<Item = hookledger_projections::Result<Examined>>>,
        size: usize,
    ) -> Result<Vec<Arc<Delivery>>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < size
            && bytes < BATCH_PAYLOAD_BYTES
            && self.count < PAGE_DELIVERIES
            && let Some(Examined { position, matching }) = candidates.next().transpose()?
        {
            (self.count, self.last) = (self.count + 1, position);
            if let Some(delivery) = matching.filter(|delivery| delivery.erased.is_none()) {
                bytes += delivery.payload_size;
                batch.push(delivery);
            }
        }
        Ok(batch)
    }
}
