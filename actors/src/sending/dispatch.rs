//! Which lanes exist, and waking them. It outlives the tenant actors, so a restarted one finds its lanes here.

use std::collections::BTreeMap;
use std::sync::Arc;

use hookledger_schemas::Text;
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::registry::Registry;
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Keepers;
use super::picker::Picker;
use super::pull::Leases;
use super::roster::Roster;
use super::tenant::Notice;
use super::vitals::Vitals;
use crate::supervisor::{Directory, IDLE, Role};
use crate::{Gateway, clock, cores};

/// Tries in progress, beyond the one turn that each target has to itself.
const TRIES: usize = 1024;
const TRIES_PER_TENANT: usize = 256;
/// The KiB of large payloads that tries may hold at once.
const LARGE_KIB: usize = 256 << 10;
const LARGE_KIB_PER_TENANT: usize = 128 << 10;

pub(crate) struct Dispatch {
    desks: Mutex<BTreeMap<Text, Desk>>,
    pub roster: Mutex<Roster>,
    /// Its semaphores are first come, first served, and no tenant can queue for more than its own share.
    pub(super) share: Share,
    pub(super) keepers: Keepers,
    pub(super) routing_turns: Semaphore,
    pub(super) stopping: CancellationToken,
    pub(super) running_lanes: TaskTracker,
}

pub(super) struct Share {
    pub tries: Semaphore,
    pub large_kib: Semaphore,
}

struct Desk {
    actor: Option<ActorRef<Notice>>,
    lanes: BTreeMap<Queue, Arc<Lane>>,
    share: Arc<Share>,
}

pub(crate) struct Lane {
    pub(super) queue: Queue,
    pub(super) share: Arc<Share>,
    /// One try at a time needs no share, so that targets that hang cannot hold this one up entirely.
    pub(super) own_turn: Semaphore,
    /// Marked whenever there may be something new to do.
    pub(super) bell: watch::Sender<()>,
    /// The earliest slot taken since the picker last looked.
    pub(super) earliest_arrival: Mutex<Option<Slot>>,
    pub(super) picker: Mutex<Picker>,
    pub(super) leases: Mutex<Leases>,
}

impl Desk {
    fn new() -> Self {
        let share = Share { tries: Semaphore::new(TRIES_PER_TENANT), large_kib: Semaphore::new(LARGE_KIB_PER_TENANT) };
        Self { actor: None, lanes: BTreeMap::new(), share: Arc::new(share) }
    }

    fn dismiss(&mut self) {
        if let Some(actor) = self.actor.take() {
            actor.stop(Some(IDLE.into()));
        }
    }

    fn lane(&mut self, queue: Queue) -> &Arc<Lane> {
        self.lanes.entry(queue).or_insert_with_key(|queue| {
            let lane = Arc::new(Lane {
                queue: queue.clone(),
                share: self.share.clone(),
                own_turn: Semaphore::new(1),
                bell: watch::Sender::new(()),
                earliest_arrival: Mutex::default(),
                picker: Mutex::default(),
                leases: Mutex::default(),
            });
            // If the actor has died, its successor opens every lane.
            drop(self.actor.as_ref().map(|actor| actor.send_message(Notice::Open(lane.clone()))));
            lane
        })
    }
}

impl Dispatch {
    pub fn new() -> Self {
        Self {
            desks: Mutex::default(),
            roster: Mutex::default(),
            share: Share { tries: Semaphore::new(TRIES), large_kib: Semaphore::new(LARGE_KIB) },
            keepers: Keepers::default(),
            routing_turns: Semaphore::new(cores()),
            stopping: CancellationToken::new(),
            running_lanes: TaskTracker::new(),
        }
    }

    /// The queue's lane, with its tenant's actor started if need be. While this is held, the lane stays.
    pub(super) fn lane(&self, actors: &Directory, queue: Queue) -> Arc<Lane> {
        let mut desks = self.desks.lock();
        let desk = desks.entry(queue.tenant.clone()).or_insert_with(|| {
            actors.start(Role::Tenant(queue.tenant.clone()));
            Desk::new()
        });
        desk.lane(queue).clone()
    }

    pub fn wake(&self, actors: &Directory, tenant: &Text) {
        self.lane(actors, Queue::routing(tenant));
    }

    pub fn ring(&self, actors: &Directory, arrivals: impl IntoIterator<Item = (Queue, Slot)>) {
        for (queue, slot) in arrivals {
            let lane = self.lane(actors, queue);
            let mut earliest = lane.earliest_arrival.lock();
            *earliest = Some(earliest.map_or(slot, |earlier| earlier.min(slot)));
            drop(earliest);
            lane.bell.send_replace(());
        }
    }

    /// Has the tenant's open lanes look at its configuration and its circuits again.
    pub fn nudge(&self, tenant: &Text) {
        for lane in self.desks.lock().get(tenant).into_iter().flat_map(|desk| desk.lanes.values()) {
            lane.bell.send_replace(());
        }
    }

    /// Makes `actor` the tenant's, and gives it the lanes to run.
    pub(super) fn take_over(&self, tenant: &Text, actor: ActorRef<Notice>) -> Vec<Arc<Lane>> {
        let mut desks = self.desks.lock();
        let desk = desks.entry(tenant.clone()).or_insert_with(Desk::new);
        desk.dismiss();
        // An actor stops when its last lane does, so it needs one.
        desk.lane(Queue::routing(tenant));
        desk.actor = Some(actor);
        desk.lanes.values().cloned().collect()
    }

    /// Ends a lane that has nothing to do, and its actor with its last lane. Says whether it did.
    pub(super) fn retire(&self, gateway: &Gateway, lane: &Arc<Lane>) -> bool {
        let mut desks = self.desks.lock();
        // The desk and the lane's own task hold one each. Anyone else is a consumer, or about to ring.
        if Arc::strong_count(lane) > 2 || gateway.ledger.projections.queue_length(&lane.queue) > 0 {
            return false;
        }
        let Some(desk) = desks.get_mut(&lane.queue.tenant) else { return true };
        desk.lanes.remove(&lane.queue);
        if desk.lanes.is_empty() {
            desk.dismiss();
            desks.remove(&lane.queue.tenant);
        }
        true
    }

    /// Ends every lane at once, and forgets the circuits: the sending is another node's now, or begins afresh.
    pub fn stand_down(&self) {
        for (_, mut desk) in self.desks.lock().extract_if(.., |_, _| true) {
            desk.dismiss();
            // A consumer that waits on a lane is told to go elsewhere.
            desk.lanes.values().for_each(|lane| lane.bell.send_replace(()));
        }
        *self.roster.lock() = Roster::default();
    }

    /// For an actor that finds, on starting, that this node does not send.
    pub(super) fn close_desk(&self, tenant: &Text) {
        self.desks.lock().remove(tenant);
    }

    pub(super) fn vitals(&self, queue: &Queue) -> Arc<Mutex<Vitals>> {
        self.roster.lock().of(queue)
    }

    /// Forgets the targets that have been deleted.
    pub fn prune(&self, registry: &Registry) {
        self.roster.lock().prune(registry);
        self.keepers.prune(registry);
    }

    pub fn open_circuits(&self) -> usize {
        self.roster.lock().open_circuits(clock::now())
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Returns once the tries in progress have ended and are on record. No new ones begin.
    pub async fn drain(&self) {
        self.stopping.cancel();
        self.running_lanes.close();
        self.running_lanes.wait().await;
    }
}
