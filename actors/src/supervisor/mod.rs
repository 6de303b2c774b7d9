//! Starts the actors and restarts them, with backoff and a budget. ractor itself only tells of a child's end.

mod budget;
mod chore;
mod inspection;
mod roles;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use budget::{Budget, DOWN_RETRY};
use hookledger_schemas::event::{ActorRestarted, Data};
use hookledger_schemas::{Text, Time, words};
pub use inspection::ActorReport;
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
pub(crate) use roles::Role;
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::{Gateway, clock};

/// The reason that an actor gives when it stops for want of work, or because its source is gone.
pub(crate) const IDLE: &str = "idle";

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
    budget: Budget,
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
    async fn launch(&self, myself: &ActorRef<Order>, names: &mut Names, role: Role) -> Result<(), SpawnErr> {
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
            budget: Budget::default(),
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
        let (state, wait) = match child.budget.spend(child.started, Instant::now()) {
            Some(wait) => (ActorState::Restarting, wait),
            None => (ActorState::Down, DOWN_RETRY),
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

    async fn pre_start(&self, myself: ActorRef<Order>, (): ()) -> Result<Names, ActorProcessingErr> {
        drop(self.0.actors.supervisor.set(myself.clone()));
        let mut names = Names::default();
        let of_a_cluster = Role::OF_A_CLUSTER.into_iter().filter(|_| self.0.ledger.is_shared());
        for role in Role::OF_EVERY_NODE.into_iter().chain(of_a_cluster) {
            self.launch(&myself, &mut names, role).await?;
        }
        Ok(names)
    }

    async fn handle(&self, myself: ActorRef<Order>, order: Order, names: &mut Names) -> Result<(), ActorProcessingErr> {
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
    ) -> Result<(), ActorProcessingErr> {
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
