//! The journal over a real embedded store whose answers can be made wrong, as a networked back end's can be.

use std::collections::VecDeque;
use std::sync::Arc;

use hookledger_actors::configuration::{Prepared, Resolver};
use hookledger_actors::intake::{Inbound, Reception};
use hookledger_actors::{Error, Gateway, Ledger};
use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::{Data, Event};
use hookledger_schemas::settings::Source;
use hookledger_schemas::{DeliveryId, Time};
use hookledger_store::*;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    LandsUnknown,
    LostUnknown,
    /// It gets through only as the next append is made.
    LandsLate,
    /// Another node gets in first, with the same request under an id of its own.
    Overtaken,
    Fails,
    Panics,
}

struct Unreliable {
    real: EmbeddedStore,
    mishaps: Mutex<VecDeque<Mishap>>,
    delayed: Mutex<Option<Vec<Entry>>>,
}

fn as_another_node_would(entry: &Entry) -> Entry {
    let mut event = Event::from_line(&entry.line).unwrap();
    let Data::DeliveryReceived(received) = &mut event.data else { panic!("not a delivery") };
    received.delivery = DeliveryId::new(event.at, event.position, 7);
    Entry { line: event.to_line(), parts: entry.parts.clone() }
}

impl Store for Unreliable {
    fn append(&self, head: u64, batch: &[Entry], space: Space) -> Result<(), AppendError> {
        let (mishap, unknown) = (self.mishaps.lock().pop_front(), Err(AppendError::Unknown("no answer".into())));
        if let Some(delayed) = self.delayed.lock().take() {
            self.real.append(head, &delayed, space)?;
        }
        match mishap {
            None => self.real.append(head, batch, space),
            Some(Mishap::LostUnknown) => unknown,
            Some(Mishap::Fails) => Err(AppendError::Failed("down".into())),
            Some(Mishap::LandsUnknown) => self.real.append(head, batch, space).and(unknown),
            Some(Mishap::LandsLate) => {
                *self.delayed.lock() = Some(batch.to_vec());
                unknown
            }
            Some(Mishap::Overtaken) => {
                self.real.append(head, &[as_another_node_would(&batch[0])], space)?;
                self.real.append(head, batch, space)
            }
            Some(Mishap::Panics) => panic!("after the append: {:?}", self.real.append(head, batch, space)),
        }
    }

    fn head(&self) -> Result<u64, StoreError> {
        self.real.head()
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.real.read(after, limit.min(1))
    }

    fn follow(&self) -> watch::Receiver<u64> {
        self.real.follow()
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.real.part(id)
    }

    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        self.real.erase(ids)
    }

    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        self.real.put_keys(keys)
    }

    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.real.add_key(id, wrapped)
    }

    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        self.real.add_checkpoint(checkpoint)
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        self.real.checkpoints(below, limit)
    }

    fn close(&self) -> Result<(), StoreError> {
        self.real.close()
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        self.real.key(id)
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        self.real.key_ids()
    }
}

async fn start(folder: &TempDir) -> (Arc<Gateway>, Arc<Unreliable>) {
    let (real, _) = EmbeddedStore::open(&folder.path().join("log"), EmbeddedOptions::default()).unwrap();
    let store = Arc::new(Unreliable { real, mishaps: Mutex::default(), delayed: Mutex::default() });
    let projections = folder.path().join("projections");
    let ledger = Ledger::open(store.clone(), Keyring::generate(), &projections, Some("test"), &mut |_| {}).unwrap();
    let gateway = Gateway::start(ledger).await.unwrap();
    let source = Prepared::source("door", Source::new("open", "default"), &Resolver::NONE, None).unwrap();
    gateway.declare(vec![source], Default::default()).await.unwrap();
    (gateway, store)
}

/// The delivery's id, and whether it was called a duplicate.
async fn post(gateway: &Arc<Gateway>) -> Result<(DeliveryId, bool), Error> {
    let headers = http::HeaderMap::from_iter([("idempotency-key".parse().unwrap(), "one".parse().unwrap())]);
    let door = gateway.door("door", &headers).unwrap();
    let (source, body, address) = ("door".into(), "the body".into(), [127, 0, 0, 1].into());
    let inbound = Inbound {
        source,
        headers,
        method: http::Method::POST,
        url: String::new(),
        body,
        is_body_from_query: false,
        address,
        traceparent: None,
        room: Box::new(()),
    };
    match gateway.receive(door, inbound).await? {
        Reception::Stored { id, is_duplicate } => Ok((id, is_duplicate)),
        _ => panic!("it was not stored"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_the_store_answers_a_request_and_its_retry_make_one_delivery() {
    use Mishap::*;
    // What the request is told (none for a 503), and whether its retry is a duplicate.
    let cases: [(&[Mishap], Option<bool>, bool); 9] = [
        (&[LandsUnknown], Some(false), true),
        (&[LostUnknown], Some(false), true),
        (&[LostUnknown; 4], None, false),
        (&[LandsLate], Some(false), true),
        (&[LostUnknown, Overtaken], Some(true), true),
        (&[LandsUnknown, Fails, Fails, Fails], None, true),
        (&[Overtaken], Some(true), true),
        (&[Fails], None, false),
        (&[Panics], None, true),
    ];
    for (mishaps, first_answer, retry_is_duplicate) in cases {
        let folder = TempDir::new().unwrap();
        let (gateway, store) = start(&folder).await;
        store.mishaps.lock().extend(mishaps);

        let first = post(&gateway).await.ok();
        let (id, is_duplicate) = post(&gateway).await.unwrap();
        assert_eq!(
            (first.map(|(_, is_duplicate)| is_duplicate), is_duplicate),
            (first_answer, retry_is_duplicate),
            "{mishaps:?}"
        );
        assert!(first.is_none_or(|(first, _)| first == id), "{mishaps:?}");

        let projections = &gateway.ledger.projections;
        assert_eq!(projections.counts(WHOLE_LEDGER).1.total(), 1, "{mishaps:?}");
        let delivery = projections.delivery(id.position()).unwrap().unwrap();
        assert_eq!(gateway.ledger.body((&*delivery).into()).unwrap(), b"the body", "{mishaps:?}");
        gateway.stop().await.unwrap();
        assert_eq!(projections.head(), store.head().unwrap(), "{mishaps:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_stops_short_is_not_taken_for_the_end_of_the_log() {
    let folder = TempDir::new().unwrap();
    let (gateway, _) = start(&folder).await;
    post(&gateway).await.unwrap();
    let (ledger, head) = (&gateway.ledger, gateway.ledger.projections.head());
    let positions: Vec<_> = ledger.records(0, 100).unwrap().iter().map(|record| record.position).collect();
    assert_eq!((positions, ledger.position_at(Time(u64::MAX)).unwrap()), (vec![1, 2, 3], head));
    gateway.stop().await.unwrap();
}
