//! The verifier actors check a request, seal it and propose it to the journal. From there on the append goes ahead
//! whether or not the client still waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use hookledger_providers::{self as providers, Provider};
use hookledger_schemas::command::{Answer, Command};
use hookledger_schemas::event::{Received, Variant};
use hookledger_schemas::settings::{AUTO_PROVIDER, BUILT_IN_SOURCES, Source};
use hookledger_schemas::{Key, Position};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::amazon::Amazon;
use super::checking::{Checked, check};
use super::kit::Kit;
use super::{Door, Inbound, Kits, Reception};
use crate::journal::{Proposal, Urgency};
use crate::supervisor::Role;
use crate::trace::Span;
use crate::{Error, Gateway, Result, clock, cores, host};

/// Requests between one provider's mailboxes and their answer.
const PERMITS: usize = 4096;
/// A body past this, or one that has to be inflated, is checked on a thread of its own so that small ones do not wait.
const LIGHT_BYTES: usize = 256 << 10;

pub(crate) struct Verifiers {
    /// In the order of the providers' catalog.
    pools: Vec<Pool>,
    heavy_turns: Arc<Semaphore>,
    pub kits: Kits,
    pub(super) amazon: Amazon,
}

struct Pool {
    /// A provider has no actor until a source needs one.
    is_started: AtomicBool,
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
    /// It can be checked once the key at this URL has been fetched.
    Keyless(String),
}

/// A request whose id belongs to an earlier delivery.
pub(super) struct Seen {
    pub first: Position,
    pub may_keep_variant: bool,
    pub own: Variant,
    pub parts: Vec<Vec<u8>>,
    pub nonce: Option<Key>,
    pub is_body_signed: bool,
    pub kit: Arc<Kit>,
}

impl Verifiers {
    pub fn new() -> Self {
        let pool = |_| Pool {
            is_started: AtomicBool::new(false),
            workers: ArcSwap::default(),
            next: AtomicUsize::new(0),
            permits: Arc::new(Semaphore::new(PERMITS)),
        };
        let pools = providers::all().iter().map(pool).collect();
        Self { pools, heavy_turns: Arc::new(Semaphore::new(cores())), kits: Kits::default(), amazon: Amazon::default() }
    }

    fn pool(&self, provider: &Provider) -> &Pool {
        let index = providers::all().iter().position(|listed| listed.name == provider.name);
        &self.pools[index.expect("providers come from the catalog")]
    }

    pub fn queued(&self, provider: &Provider) -> usize {
        PERMITS - self.pool(provider).permits.available_permits()
    }
}

impl Gateway {
    /// Starts the verifiers that this source's requests go to.
    pub(crate) fn start_verifiers(&self, source: &Source) {
        let names = if source.provider == AUTO_PROVIDER { &BUILT_IN_SOURCES[..] } else { &[source.provider.as_str()] };
        for provider in names.iter().copied().filter_map(providers::find) {
            if !self.verifiers.pool(provider).is_started.swap(true, Ordering::Relaxed) {
                self.actors.start(Role::Verifier(provider));
            }
        }
    }

    /// None while the provider's verifier is being started.
    pub(super) async fn submit(
        &self,
        door: &Door,
        inbound: &Arc<Inbound>,
    ) -> Option<oneshot::Receiver<Result<Verdict>>> {
        let pool = self.verifiers.pool(door.provider);
        let permit = pool.permits.clone().acquire_owned().await.ok()?;
        let (reply, verdict) = oneshot::channel();
        let workers = pool.workers.load();
        let Some(turn) = pool.next.fetch_add(1, Ordering::Relaxed).checked_rem(workers.len()) else {
            self.start_verifiers(&door.source.settings);
            return None;
        };
        let worker = &workers[turn];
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
        let Inbound { source, body, headers, .. } = &*job.inbound;
        let is_light = body.len() <= LIGHT_BYTES && !headers.contains_key(http::header::CONTENT_ENCODING);
        // Making a kit may read the store, which can be a call over the network.
        if let Some(kit) = self.0.verifiers.kits.cached(source, &job.door.source, clock::now()).filter(|_| is_light) {
            job.run(&self.0, Some(kit));
            return Ok(());
        }
        let gateway = self.0.clone();
        tokio::spawn(async move {
            let _turn = if is_light { None } else { gateway.verifiers.heavy_turns.clone().acquire_owned().await.ok() };
            host::spawn_blocking(move || job.run(&gateway, None)).await
        });
        Ok(())
    }
}

impl Job {
    fn run(self, gateway: &Gateway, kit: Option<Arc<Kit>>) {
        let Self { door, inbound, reply, permit } = self;
        // A request that trips a fault must not use up the restart budget that every other request depends on.
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(gateway, &door, &inbound, kit)));
        let (arrival, parts, kit) = match checked.unwrap_or_else(|_| Err(Error::unavailable("the verifier panicked"))) {
            Ok(Checked::Sealed { arrival, parts, kit }) => (arrival, parts, kit),
            Ok(Checked::Settled(reception)) => return drop(reply.send(Ok(Verdict::Settled(reception)))),
            Ok(Checked::Keyless(url)) => return drop(reply.send(Ok(Verdict::Keyless(url)))),
            Err(error) => return drop(reply.send(Err(error))),
        };
        let Received { sealed, payload_size, nonce, verified, .. } = arrival.received;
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
                    answer @ (Answer::Seen(first) | Answer::SeenByAnother(first)) => {
                        Ok(Verdict::Seen(Box::new(Seen {
                            first,
                            may_keep_variant: answer == Answer::Seen(first),
                            own: Variant { sealed, payload_size },
                            parts,
                            nonce,
                            is_body_signed: verified,
                            kit,
                        })))
                    }
                    Answer::Done => unreachable!("a request is accepted or seen"),
                });
                drop((span, inbound, permit));
                drop(reply.send(verdict));
            },
        ));
    }
}
