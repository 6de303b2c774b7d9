//! What a run leaves for the checkers: what the outside saw, and what the ledger holds in the end. It is plain data.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use bytes::Bytes;
use hookledger_actors::Ledger;
use hookledger_projections::{Filter, Order, Projections};
use hookledger_proof::Frontier;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::{Data, Event, Received, Status};
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::tally::Counts;
use hookledger_schemas::{DeliveryId, Position, Text};
use hookledger_store::{Keyring, Store};
use http::{HeaderMap, Request};

use crate::database::Database;
use crate::senders::SIZE_STEP;
use crate::setup::{ENVIRONMENT, TENANTS};

#[derive(Clone)]
pub struct Webhook {
    pub source: &'static str,
    /// None for one that no tenant is bound to.
    pub tenant: Option<&'static str>,
    pub id: String,
    pub event_type: &'static str,
    pub body: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Stored { id: DeliveryId, is_duplicate: bool },
    Refused,
    Unavailable,
}

#[derive(Clone)]
pub struct Post {
    pub webhook: usize,
    pub credential: Option<String>,
    /// It is forged, or signed with a secret whose replacement had been confirmed.
    pub is_unentitled: bool,
    pub answer: Option<Answer>,
}

/// A request that reached a target.
#[derive(Clone)]
pub struct Forwarded {
    pub tenant: String,
    pub target: String,
    pub delivery: DeliveryId,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub is_taken: bool,
}

impl Forwarded {
    pub fn new(request: Request<Bytes>, is_taken: bool) -> Self {
        let (head, body) = request.into_parts();
        let mut labels = head.uri.host().expect("a host").split('.').map(String::from);
        let (target, tenant) = labels.next().zip(labels.next()).expect("a target and its tenant");
        let delivery = serde_json::from_value(head.headers["hookledger-id"].to_str().ok().into()).expect("an id");
        Self { tenant, target, delivery, headers: head.headers, body, is_taken }
    }
}

#[derive(Clone, Default)]
pub struct Witnessed {
    pub webhooks: Vec<Webhook>,
    pub posts: Vec<Post>,
    pub forwarded: Vec<Forwarded>,
    pub newest_secret: u64,
    pub secret_in_force: u64,
    pub asked_to_erase: Vec<DeliveryId>,
    pub asked_to_hold: Vec<DeliveryId>,
    /// Those that were confirmed, by their ids.
    pub holds: Vec<(Text, DeliveryId)>,
    /// Of each process as it ended.
    pub views: Vec<View>,
}

impl Witnessed {
    pub fn acknowledged(&self) -> impl Iterator<Item = (&Post, DeliveryId)> {
        self.posts.iter().filter_map(|post| match post.answer {
            Some(Answer::Stored { id, .. }) => Some((post, id)),
            _ => None,
        })
    }
}

/// What one node's queries answer.
#[derive(Clone, PartialEq)]
pub struct View {
    pub head: Position,
    pub tree: Frontier,
    pub registry: String,
    pub deliveries: Vec<Delivery>,
    pub by_tenant: BTreeMap<&'static str, Vec<Position>>,
    pub by_status: BTreeMap<&'static str, Vec<Position>>,
    pub counts: BTreeMap<&'static str, Counts>,
    pub queued: Vec<(Queue, Slot, Position)>,
}

fn by_scope(counts: impl Fn(&str) -> Counts) -> BTreeMap<&'static str, Counts> {
    TENANTS.into_iter().chain([WHOLE_LEDGER]).map(|scope| (scope, counts(scope))).collect()
}

impl View {
    pub fn of(projections: &Projections) -> Self {
        let list = |filter: Filter| -> Vec<_> {
            let examined = projections.deliveries(&filter, 0..=Position::MAX, Order::OldestFirst).expect("an index");
            examined.filter_map(|examined| examined.expect("a row").matching).collect()
        };
        let positions = |filter| list(filter).iter().map(|delivery| delivery.position()).collect::<Vec<_>>();
        let of_tenant = |id: &'static str| (id, positions(Filter { tenant: Some(id.into()), ..Filter::default() }));
        let of_status =
            |status: &Status| (status.word(), positions(Filter { status: Some(*status), ..Filter::default() }));
        let slots = |(queue, length): (Queue, u64)| {
            let slots = projections.queued(&queue, Slot::default(), length as usize).expect("a queue");
            slots.into_iter().map(move |(slot, position)| (queue.clone(), slot, position))
        };
        Self {
            head: projections.head(),
            tree: projections.tree(),
            registry: serde_json::to_string(&projections.registry()).expect("plain data"),
            deliveries: list(Filter::default()).iter().map(|delivery| Delivery::clone(delivery)).collect(),
            by_tenant: TENANTS.map(of_tenant).into(),
            by_status: Status::ALL.iter().map(of_status).collect(),
            counts: by_scope(|scope| projections.counts(scope).1),
            queued: projections.backlog().into_iter().flat_map(slots).collect(),
        }
    }
}

#[derive(Clone)]
pub struct Logged {
    pub event: Event,
    pub line: Vec<u8>,
    pub process: u64,
    /// As they were appended.
    pub parts: Vec<Vec<u8>>,
}

#[derive(Clone)]
pub struct Payload {
    pub body: Vec<u8>,
    /// Its headers and query, as JSON.
    pub envelope: String,
}

#[derive(Clone)]
pub struct Evidence {
    pub seen: Witnessed,
    pub is_shared: bool,
    pub has_settled: bool,
    /// Of each node just before the last power cut. All the rest is from after that.
    pub last_views: Vec<View>,
    pub log: Vec<Logged>,
    /// Of projections folded from nothing.
    pub refolded: View,
    /// What they say the counts were at the head of each of `seen.views`.
    pub refolded_counts: Vec<BTreeMap<&'static str, Counts>>,
    /// Those that can be read, by their deliveries' positions.
    pub payloads: BTreeMap<Position, Payload>,
    pub log_files: Vec<(String, Vec<u8>)>,
    pub projection_files: Vec<(String, Vec<u8>)>,
}

impl Evidence {
    pub fn gather(
        seen: Witnessed,
        has_settled: bool,
        last_views: Vec<View>,
        database: &Database,
        keyring: Keyring,
        folder: &Path,
    ) -> Result<Self, String> {
        let read = || -> Result<Self, Box<dyn Error>> {
            database.damage.lock().take().map_or(Ok(()), Err)?;
            let (store, projection_files) = (database.open()?, files_under(folder)?);
            store.scrub()?;
            let ledger =
                Ledger::open(store.clone(), keyring, &folder.join("refolded"), Some(ENVIRONMENT), &mut |_| {})?;
            let (projections, origins, mut log) = (&ledger.projections, database.origins.lock(), Vec::new());
            for record in store.read(0, usize::MAX)? {
                let (process, parts) =
                    origins.get(&*record.line).ok_or("the log has a line that nobody wrote")?.clone();
                log.push(Logged { event: Event::from_line(&record.line)?, line: record.line.into(), process, parts });
            }
            let refolded = View::of(projections);
            let payload = |delivery: &Delivery| {
                let envelope = serde_json::to_string(&ledger.envelope(delivery.into()).ok()?).ok()?;
                Some((delivery.position(), Payload { body: ledger.body(delivery.into()).ok()?, envelope }))
            };
            let counts_at = |view: &View| by_scope(|scope| projections.counts_as_of(scope, view.head).expect("counts"));
            Ok(Self {
                refolded_counts: seen.views.iter().map(counts_at).collect(),
                payloads: refolded.deliveries.iter().filter_map(payload).collect(),
                is_shared: database.is_shared,
                log_files: database.disk.contents(),
                seen,
                has_settled,
                last_views,
                log,
                refolded,
                projection_files,
            })
        };
        read().map_err(|error| error.to_string())
    }

    pub fn received(&self) -> impl Iterator<Item = (&Event, &Received)> {
        self.log.iter().filter_map(|logged| match &logged.event.data {
            Data::DeliveryReceived(received) => Some((&logged.event, &**received)),
            _ => None,
        })
    }

    pub fn webhook_of_size(&self, size: u64) -> &Webhook {
        &self.seen.webhooks[size as usize % SIZE_STEP]
    }

    /// The webhook that made the delivery, if the log has that.
    pub fn webhook_of(&self, id: DeliveryId) -> Option<&Webhook> {
        let (_, received) = self.received().find(|(_, received)| received.delivery == id)?;
        Some(self.webhook_of_size(received.payload_size))
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.seen.views.iter().chain(&self.last_views).chain([&self.refolded])
    }
}

/// Leaves out the dedup index's own journal, which is 64 MiB of room that is never written to.
fn files_under(folder: &Path) -> std::io::Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else if path.extension().is_none_or(|extension| extension != "jnl") {
            files.push((path.display().to_string(), std::fs::read(&path)?));
        }
    }
    Ok(files)
}
