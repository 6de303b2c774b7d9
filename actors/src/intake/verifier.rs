//! The verifier actors check a request, seal it and propose it to the journal. From there on the append goes ahead
//! whether or not the client still waits.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use hookledger_providers::{self as providers, Provider, Trust, Verified};
use hookledger_schemas::command::{Answer, Arrival, Command};
use hookledger_schemas::event::{Family, Received, Status, TrustMode, Variant};
use hookledger_schemas::limits::CLEAR_ID_BYTES;
use hookledger_schemas::registry::Account;
use hookledger_schemas::{DeliveryId, Key, Position, Text, destination};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::kit::Kit;
use super::{Door, Inbound, Kits, Reception};
use crate::journal::{Proposal, Urgency};
use crate::sealed::Envelope;
use crate::trace::Span;
use crate::{Error, Gateway, Ledger, Result, clock, cores};

/// Requests between one provider's mailboxes and their answer.
const PERMITS: usize = 4096;
/// A body past this, or one that has to be inflated, is checked on a thread of its own so that small ones do not wait.
const LIGHT_BYTES: usize = 256 << 10;

pub(crate) struct Verifiers {
    /// In the order of the providers' catalog.
    pools: Vec<Pool>,
    heavy_turns: Arc<Semaphore>,
    pub kits: Kits,
}

struct Pool {
    workers: ArcSwap<Vec<ActorRef<Job>>>,
    next: AtomicUsize,
    permits: Arc<Semaphore>,
}

pub(crate) struct Job {
    door: Door,
    inbound: Arc<Inbound>,
    reply: oneshot::Sender<Result<Verdict>>,
    permit: OwnedSemaphorePermit,
}

pub(super) enum Verdict {
    Settled(Reception),
    Seen(Box<Seen>),
}

/// A request whose id belongs to an earlier delivery.
pub(super) struct Seen {
    pub first: Position,
    pub own: Variant,
    pub parts: Vec<Vec<u8>>,
    pub nonce: Option<Key>,
    pub kit: Arc<Kit>,
}

impl Verifiers {
    pub fn new() -> Self {
        let pool = |_| Pool {
            workers: ArcSwap::default(),
            next: AtomicUsize::new(0),
            permits: Arc::new(Semaphore::new(PERMITS)),
        };
        let pools = providers::all().iter().map(pool).collect();
        Self { pools, heavy_turns: Arc::new(Semaphore::new(cores())), kits: Kits::default() }
    }

    fn pool(&self, provider: &Provider) -> &Pool {
        let index = providers::all().iter().position(|listed| listed.name == provider.name);
        &self.pools[index.expect("providers come from the catalog")]
    }

    pub fn queued(&self, provider: &Provider) -> usize {
        PERMITS - self.pool(provider).permits.available_permits()
    }

    /// None while the provider's verifier is being restarted.
    pub(super) async fn submit(
        &self,
        door: &Door,
        inbound: &Arc<Inbound>,
    ) -> Option<oneshot::Receiver<Result<Verdict>>> {
        let pool = self.pool(door.provider);
        let permit = pool.permits.clone().acquire_owned().await.ok()?;
        let (reply, verdict) = oneshot::channel();
        let workers = pool.workers.load();
        let worker = &workers[pool.next.fetch_add(1, Ordering::Relaxed) % workers.len()];
        worker.send_message(Job { door: door.clone(), inbound: inbound.clone(), reply, permit }).ok().map(|()| verdict)
    }
}

pub(crate) struct Verifier(Arc<Gateway>);

impl Verifier {
    pub async fn spawn_workers(
        gateway: Arc<Gateway>,
        provider: &Provider,
        parent: ActorCell,
    ) -> std::result::Result<Vec<ActorCell>, SpawnErr> {
        let mut workers = Vec::new();
        for _ in 0..cores() {
            workers.push(Actor::spawn_linked(None, Self(gateway.clone()), (), parent.clone()).await?.0);
        }
        let cells = workers.iter().map(ActorRef::get_cell).collect();
        gateway.verifiers.pool(provider).workers.store(Arc::new(workers));
        Ok(cells)
    }
}

impl Actor for Verifier {
    type Msg = Job;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Job>, (): ()) -> std::result::Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Job>, job: Job, (): &mut ()) -> std::result::Result<(), ActorProcessingErr> {
        if job.inbound.body.len() <= LIGHT_BYTES && !job.inbound.headers.contains_key(http::header::CONTENT_ENCODING) {
            job.run(&self.0);
            return Ok(());
        }
        let gateway = self.0.clone();
        tokio::spawn(async move {
            let _turn = gateway.verifiers.heavy_turns.clone().acquire_owned().await;
            tokio::task::spawn_blocking(move || job.run(&gateway)).await
        });
        Ok(())
    }
}

enum Checked {
    Settled(Reception),
    Sealed { arrival: Box<Arrival>, parts: Vec<Vec<u8>>, kit: Arc<Kit> },
}

impl Job {
    fn run(self, gateway: &Gateway) {
        let Self { door, inbound, reply, permit } = self;
        // A request that trips a fault must not use up the restart budget that every other request depends on.
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(gateway, &door, &inbound)));
        let (arrival, parts, kit) = match checked.unwrap_or_else(|_| Err(Error::unavailable("the verifier panicked"))) {
            Ok(Checked::Sealed { arrival, parts, kit }) => (arrival, parts, kit),
            Ok(Checked::Settled(reception)) => return drop(reply.send(Ok(Verdict::Settled(reception)))),
            Err(error) => return drop(reply.send(Err(error))),
        };
        let Received { sealed, payload_size, nonce, .. } = arrival.received;
        let span = Span::internal("append", inbound.traceparent.as_deref());
        let commands = smallvec::smallvec![Command::Receive(arrival)];
        gateway.journal.inbox.push(Proposal::new(
            commands,
            parts,
            kit.by.clone(),
            Urgency::Now,
            move |answers, parts| {
                let verdict = answers.and_then(|mut answers| match answers.remove(0)? {
                    Answer::Accepted(id) => Ok(Verdict::Settled(Reception::Stored { id, is_duplicate: false })),
                    Answer::Seen(first) => Ok(Verdict::Seen(Box::new(Seen {
                        first,
                        own: Variant { sealed, payload_size },
                        parts,
                        nonce,
                        kit,
                    }))),
                    Answer::Done => unreachable!("a request is accepted or seen"),
                });
                drop((span, inbound, permit));
                drop(reply.send(verdict));
            },
        ));
    }
}

fn check(gateway: &Gateway, door: &Door, inbound: &Inbound) -> Result<Checked> {
    let (now, source, provider) = (clock::now(), &door.source.settings, door.provider);
    let kit = gateway.verifiers.kits.get(gateway, &inbound.source, &door.source, now)?;
    let request = providers::Request { headers: &inbound.headers, query: &inbound.query, body: &inbound.body };
    let settings = providers::Settings {
        secrets: &kit.secrets,
        tolerance_seconds: source.tolerance.map(|tolerance| tolerance.0.div_ceil(1000)),
        max_inflated: source.max_body(),
        id_header: source.id_header.as_deref(),
        id_pointer: source.id_pointer.as_deref(),
        wants_account: source.shared,
    };
    let mut verified = match provider.verify(&request, &settings, now.seconds()) {
        Ok(providers::Verdict::Delivery(verified)) => verified,
        Ok(providers::Verdict::Handshake { content_type, body }) => {
            return Ok(Checked::Settled(Reception::Handshake { content_type, body }));
        }
        Err(refusal) => return Ok(Checked::Settled(Reception::Refused(refusal.into()))),
    };

    let (registry, account) =
        (gateway.registry(), Account { installation: verified.installation, owner: verified.owner.take() });
    if let Some(tenant) = destination(&registry, &inbound.source, source, &account) {
        gateway.take_from_rate(&registry, tenant, now)?;
    }

    let id = verified.external_id.as_deref();
    let is_sealed = |id: &&str| provider.sender_chooses_ids || id.len() > CLEAR_ID_BYTES;
    let envelope = envelope(inbound, id.filter(is_sealed), &account);
    let (sealed, parts) = gateway.ledger.seal_request(&envelope, &inbound.body)?;
    let received = Received {
        delivery: DeliveryId::default(),
        source: inbound.source.clone(),
        provider: provider.name.into(),
        family: Family::Webhook,
        trust_mode: trust_mode(provider.trust),
        verified: provider.trust == Trust::Signed,
        verify_detail: verified.verify_detail.into(),
        status: Status::Pending,
        external_id: id.filter(|id| !is_sealed(id)).map(Into::into),
        id_is_sealed: envelope.external_id.is_some(),
        event_type: verified.event_type.as_deref().map(Into::into),
        action: verified.action.as_deref().map(Into::into),
        payload_size: inbound.body.len() as u64,
        sealed,
        dedup_key: dedup_key(&gateway.ledger, door, inbound, &verified, &account),
        key_last_used: None,
        nonce: verified
            .nonce
            .as_ref()
            .map(|nonce| gateway.ledger.key("nonce", &[inbound.source.as_bytes(), nonce.as_bytes()])),
        signed_at: verified.signed_timestamp,
        secret_version: verified.secret_index.map(|index| kit.secret_versions[index].clone()),
        traceparent: inbound.traceparent.clone(),
    };
    let is_known_type = kit.known_events.allows(received.event_type.as_deref());
    let arrival = Box::new(Arrival { received, source_version: door.source.version, account, is_known_type });
    Ok(Checked::Sealed { arrival, parts, kit })
}

fn trust_mode(trust: Trust) -> TrustMode {
    match trust {
        Trust::Signed => TrustMode::Signed,
        Trust::Token => TrustMode::Token,
        Trust::Open => TrustMode::Open,
    }
}

fn envelope<'a>(inbound: &'a Inbound, external_id: Option<&'a str>, account: &'a Account) -> Envelope<'a> {
    let headers = inbound.headers.iter().map(|(name, value)| {
        let redacted = providers::redact_header(name.as_str(), value.as_bytes());
        (name.as_str().into(), redacted.map_or_else(|| String::from_utf8_lossy(value.as_bytes()), Cow::Borrowed))
    });
    Envelope {
        salt: hookledger_store::random(),
        headers: headers.collect(),
        query: providers::redact_query(&inbound.query),
        source_ip: inbound.address,
        external_id: external_id.map(Cow::Borrowed),
        account: Cow::Borrowed(account),
    }
}

fn dedup_key(ledger: &Ledger, door: &Door, inbound: &Inbound, verified: &Verified, account: &Account) -> Option<Key> {
    // GitHub gives one id to every hook that an event goes to, so on a shared source the account is part of the key.
    let holder = match account.installation {
        Some(installation) => Text::of(format_args!("#{installation}")),
        None => account.owner.as_ref().map(|owner| Text::of(format_args!("@{owner}"))).unwrap_or_default(),
    };
    let (source, provider, holder) = (inbound.source.as_bytes(), door.provider.name.as_bytes(), holder.as_bytes());
    match (&verified.external_id, verified.signed_timestamp) {
        (Some(id), _) => {
            let mut key = ledger.key("delivery id", &[source, provider, holder, id.as_bytes()]);
            key.0[..8].copy_from_slice(&ledger.id_digest(id));
            Some(key)
        }
        // With a nonce, the same signed request cannot come twice anyway.
        (None, Some(signed_at)) if verified.nonce.is_none() => {
            Some(ledger.key("signed body", &[source, provider, holder, &signed_at.to_be_bytes(), &inbound.body]))
        }
        (None, _) => None,
    }
}
