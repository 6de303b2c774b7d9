//! Starts the actors and restarts them, with backoff and a budget. ractor itself only tells of a child's end.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use hookledger_providers::Provider;
use hookledger_schemas::event::{ActorRestarted, Data};
use hookledger_schemas::{Text, Time, words};
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::intake::Verifier;
use crate::queues::{self, QueueActor};
use crate::sending::{TenantActor, send_notices};
use crate::{Gateway, Result, apps, clock, cluster, erasing, evidence, ingest, journal, replay, watchdog};

/// An actor is past its budget when it has ended this often within the window.
const RESTART_BUDGET: usize = 20;
const BUDGET_WINDOW: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// Short, since requests wait while the journal or a verifier is away.
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
const DOWN_RETRY: Duration = Duration::from_secs(60);
/// The reason that an actor gives when it stops for want of work, or because its source is gone.
pub(crate) const IDLE: &str = "idle";

#[derive(Clone)]
pub(crate) enum Role {
    Verifier(&'static Provider),
    Journal,
    Ingest,
    Replay,
    Watchdog,
    Retention,
    Follower,
    Lease,
    Checkpoints,
    Installations,
    Recovery,
    Queues,
    Notices,
    Queue(Text),
    Tenant(Text),
}

impl Role {
    fn name(&self) -> Text {
        match self {
            Self::Verifier(provider) => Text::of(format_args!("verifier.{}", provider.name)),
            Self::Journal => "journal".into(),
            Self::Ingest => "ingest".into(),
            Self::Replay => "replay".into(),
            Self::Watchdog => "watchdog".into(),
            Self::Retention => "retention".into(),
            Self::Follower => "follower".into(),
            Self::Lease => "lease".into(),
            Self::Checkpoints => "checkpoints".into(),
            Self::Installations => "installations".into(),
            Self::Recovery => "recovery".into(),
            Self::Queues => "queues".into(),
            Self::Notices => "notices".into(),
            Self::Queue(source) => Text::of(format_args!("queue.{source}")),
            Self::Tenant(id) => Text::of(format_args!("tenant.{id}")),
        }
    }

    /// Without it webhooks are not taken, so it is better that the process ends and is started afresh.
    fn is_essential(&self) -> bool {
        matches!(self, Self::Verifier(_) | Self::Journal | Self::Ingest | Self::Follower | Self::Lease)
    }

    async fn spawn(&self, gateway: &Arc<Gateway>, parent: ActorCell) -> std::result::Result<Vec<ActorCell>, SpawnErr> {
        let gateway = gateway.clone();
        let chore: Chore = match self {
            Self::Verifier(provider) => return Verifier::spawn_workers(gateway, provider, parent).await,
            Self::Tenant(id) => {
                let tenant = TenantActor { gateway, tenant: id.clone() };
                return Ok(vec![Actor::spawn_linked(None, tenant, (), parent).await?.0.get_cell()]);
            }
            Self::Queue(source) => {
                let reader = QueueActor { gateway, source: source.clone() };
                return Ok(vec![Actor::spawn_linked(None, reader, (), parent).await?.0.get_cell()]);
            }
            Self::Journal => |gateway| Box::pin(journal::run(gateway)),
            Self::Ingest => |gateway| Box::pin(ingest::run(gateway)),
            Self::Replay => |gateway| Box::pin(replay::run(gateway)),
            Self::Watchdog => |gateway| Box::pin(watchdog::run(gateway)),
            Self::Retention => |gateway| Box::pin(erasing::run(gateway)),
            Self::Follower => |gateway| Box::pin(journal::follow(gateway)),
            Self::Installations => |gateway| Box::pin(apps::check_installations(gateway)),
            Self::Recovery => |gateway| Box::pin(apps::recover(gateway)),
            Self::Lease => |gateway| Box::pin(cluster::run(gateway)),
            Self::Checkpoints => |gateway| Box::pin(evidence::run(gateway)),
            Self::Queues => |gateway| Box::pin(queues::run(gateway)),
            Self::Notices => |gateway| Box::pin(send_notices(gateway)),
        };
        Ok(vec![Actor::spawn_linked(None, ChoreActor { gateway, chore }, (), parent).await?.0.get_cell()])
    }
}

words! {
    pub enum ActorState {
        Running = "running",
        Restarting = "restarting",
        /// Past its restart budget, and tried again slowly.
        Down = "down",
        /// A tenant's actor that has no work.
        Idle = "idle",
    }
}

#[derive(Serialize, ToSchema)]
pub struct ActorReport {
    pub name: Text,
    pub state: ActorState,
    pub restarts: u64,
    /// What waits for it: requests, proposals, unsaved events or pending work.
    pub queued: u64,
    pub last_failure: Option<ActorFailure>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct ActorFailure {
    pub at: Time,
    pub reason: Text,
}

struct Child {
    role: Role,
    workers: Vec<ActorCell>,
    state: ActorState,
    restarts: u64,
    started: Instant,
    recent_ends: VecDeque<Instant>,
    last_failure: Option<ActorFailure>,
}

/// What the supervisor knows, where the API can read it.
#[derive(Default)]
pub(crate) struct Directory {
    children: Mutex<BTreeMap<Text, Child>>,
    supervisor: OnceLock<ActorRef<Order>>,
    /// Cancelled when an essential actor is past its budget.
    pub given_up: CancellationToken,
}

pub(crate) enum Order {
    Start(Role),
    Restart(Role),
}

impl Directory {
    pub fn start(&self, role: Role) {
        // Once the supervisor has stopped, the work stays in the log for the next start.
        drop(self.supervisor.get().map(|supervisor| supervisor.send_message(Order::Start(role))));
    }

    pub async fn stop_all(&self) {
        if let Some(supervisor) = self.supervisor.get() {
            drop(supervisor.kill_and_wait(None).await);
        }
    }
}

pub(crate) struct Supervisor(pub Arc<Gateway>);

/// The name of each running worker's child.
type Names = foldhash::HashMap<ractor::ActorId, Text>;

impl Supervisor {
    async fn launch(
        &self,
        myself: &ActorRef<Order>,
        names: &mut Names,
        role: Role,
    ) -> std::result::Result<(), SpawnErr> {
        let (name, workers) = (role.name(), role.spawn(&self.0, myself.get_cell()).await?);
        names.extend(workers.iter().map(|worker| (worker.get_id(), name.clone())));
        let mut children = self.0.actors.children.lock();
        let (state, started) = (ActorState::Running, Instant::now());
        let fresh = Child {
            role,
            workers: Vec::new(),
            state,
            restarts: 0,
            started,
            recent_ends: VecDeque::new(),
            last_failure: None,
        };
        let child = children.entry(name).or_insert(fresh);
        (child.workers, child.state, child.started) = (workers, state, started);
        Ok(())
    }

    fn ended(&self, myself: &ActorRef<Order>, name: &Text, worker: &ActorCell, reason: &str, detail: &str) {
        let mut children = self.0.actors.children.lock();
        let is_current = |child: &&mut Child| child.workers.iter().any(|own| own.get_id() == worker.get_id());
        let Some(child) = children.get_mut(name).filter(is_current) else { return };
        child.workers.drain(..).for_each(|worker| worker.kill());
        if reason == IDLE {
            child.state = ActorState::Idle;
            if (child.restarts == 0 && name != "tenant.default") || matches!(child.role, Role::Queue(_)) {
                children.remove(name);
            }
            return;
        }
        child.last_failure = Some(ActorFailure { at: clock::now(), reason: reason.into() });
        // One that was down stays down until it has run for a whole window.
        if child.recent_ends.len() > RESTART_BUDGET && child.started.elapsed() < BUDGET_WINDOW {
            child.recent_ends.pop_front();
        } else {
            child.recent_ends.retain(|ended| ended.elapsed() < BUDGET_WINDOW);
        }
        child.recent_ends.push_back(Instant::now());
        let ends = child.recent_ends.len();
        let (state, wait) = match ends {
            ..=RESTART_BUDGET => {
                (ActorState::Restarting, (FIRST_BACKOFF * 2u32.pow(ends as u32 - 1)).min(LONGEST_BACKOFF))
            }
            _ => (ActorState::Down, DOWN_RETRY),
        };
        child.state = state;
        tracing::error!(actor = name.as_str(), reason, detail, state = state.word(), "an actor ended");
        if state == ActorState::Down && child.role.is_essential() {
            return self.0.actors.given_up.cancel();
        }
        let role = child.role.clone();
        myself.send_after(wait, || Order::Restart(role));
    }

    fn restarted(&self, role: &Role) {
        let name = role.name();
        let mut children = self.0.actors.children.lock();
        let Some(child) = children.get_mut(&name) else { return };
        child.restarts += 1;
        let reason = child.last_failure.as_ref().map(|failure| failure.reason.clone()).unwrap_or_default();
        let tenant = if let Role::Tenant(id) = role { Some(id.clone()) } else { None };
        self.0.metrics.restarted(match role {
            Role::Tenant(_) => "tenant",
            Role::Queue(_) => "queue",
            _ => &name,
        });
        self.0
            .journal
            .mention(tenant, Data::ActorRestarted(ActorRestarted { actor: name, reason, restarts: child.restarts }));
    }
}

impl Actor for Supervisor {
    type Msg = Order;
    type State = Names;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Order>, (): ()) -> std::result::Result<Names, ActorProcessingErr> {
        drop(self.0.actors.supervisor.set(myself.clone()));
        let mut names = Names::default();
        let chores = [
            Role::Journal,
            Role::Ingest,
            Role::Replay,
            Role::Watchdog,
            Role::Retention,
            Role::Installations,
            Role::Recovery,
            Role::Checkpoints,
            Role::Queues,
            Role::Notices,
        ];
        let of_a_cluster = [Role::Follower, Role::Lease].into_iter().filter(|_| self.0.ledger.is_shared());
        for role in chores.into_iter().chain(of_a_cluster) {
            self.launch(&myself, &mut names, role).await?;
        }
        Ok(names)
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        names: &mut Names,
    ) -> std::result::Result<(), ActorProcessingErr> {
        match order {
            Order::Start(role) => {
                let state = self.0.actors.children.lock().get(&role.name()).map(|child| child.state);
                if !matches!(state, Some(ActorState::Restarting | ActorState::Down)) {
                    self.launch(&myself, names, role).await?;
                }
            }
            Order::Restart(role) => {
                self.launch(&myself, names, role.clone()).await?;
                self.restarted(&role);
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        names: &mut Names,
    ) -> std::result::Result<(), ActorProcessingErr> {
        let (worker, reason, detail) = match event {
            SupervisionEvent::ActorFailed(worker, error) => (worker, "failed".into(), error.to_string()),
            SupervisionEvent::ActorTerminated(worker, _, reason) => {
                (worker, reason.unwrap_or("stopped".into()), String::new())
            }
            _ => return Ok(()),
        };
        if let Some(name) = names.remove(&worker.get_id()) {
            self.ended(&myself, &name, &worker, &reason, &detail);
        }
        Ok(())
    }
}

type Chore = fn(Arc<Gateway>) -> BoxFuture<'static, Result<()>>;

/// An actor whose work is found in shared or durable state, never in its mailbox: it takes turn after turn at one
/// function, which waits when there is nothing to do.
struct ChoreActor {
    gateway: Arc<Gateway>,
    chore: Chore,
}

struct Turn;

impl Actor for ChoreActor {
    type Msg = Turn;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Turn>, (): ()) -> std::result::Result<(), ActorProcessingErr> {
        Ok(myself.send_message(Turn)?)
    }

    async fn handle(
        &self,
        myself: ActorRef<Turn>,
        _: Turn,
        (): &mut (),
    ) -> std::result::Result<(), ActorProcessingErr> {
        (self.chore)(self.gateway.clone()).await?;
        Ok(myself.send_message(Turn)?)
    }
}

impl Gateway {
    pub fn actors(&self) -> Vec<ActorReport> {
        let mut pending = foldhash::HashMap::<Text, u64>::default();
        for (queue, length) in self.ledger.projections.backlog() {
            *pending.entry(queue.tenant).or_default() += length;
        }
        let queued = |role: &Role| match role {
            Role::Verifier(provider) => self.verifiers.queued(provider) as u64,
            Role::Journal => self.journal.inbox.len() as u64,
            Role::Ingest => self.ledger.projections.unsaved_events() as u64,
            Role::Replay => self.registry().replays.running().count() as u64,
            Role::Retention => self.registry().erasures.running().count() as u64,
            Role::Installations => self.registry().installations.unchecked.len() as u64,
            Role::Recovery
            | Role::Watchdog
            | Role::Follower
            | Role::Lease
            | Role::Checkpoints
            | Role::Queues
            | Role::Notices => 0,
            Role::Queue(source) => self.queue_health(source).held,
            Role::Tenant(id) => pending.get(id).copied().unwrap_or_default(),
        };
        let report = |(name, child): (&Text, &Child)| ActorReport {
            name: name.clone(),
            state: child.state,
            restarts: child.restarts,
            queued: queued(&child.role),
            last_failure: child.last_failure.clone(),
        };
        self.actors.children.lock().iter().map(report).collect()
    }

    /// Kills an actor as a crash would, and says whether there is one of that name. An idle one is woken for it.
    pub async fn kill_actor(&self, name: &str) -> bool {
        let tenant = name.strip_prefix("tenant.").filter(|id| self.registry().tenants.contains_key(*id));
        for _ in 0..100 {
            if let Some(id) = tenant {
                self.dispatch.wake(&self.actors, &id.into());
            }
            match self.actors.children.lock().get(name) {
                Some(child) if child.state == ActorState::Running => {
                    child.workers.iter().for_each(ActorCell::kill);
                    return true;
                }
                Some(child) if child.state == ActorState::Down => return true,
                None if tenant.is_none() => return false,
                _ => {}
            }
            tokio::time::sleep(FIRST_BACKOFF).await;
        }
        true
    }
}
