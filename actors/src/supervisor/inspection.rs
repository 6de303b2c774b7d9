//! What an operator can see of the actors, and do to them.

use std::time::Duration;

use hookledger_schemas::Text;
use ractor::ActorCell;
use serde::Serialize;
use utoipa::ToSchema;

use super::{ActorFailure, ActorState, Child, Role};
use crate::Gateway;

/// An actor that is starting is waited for, so that it can be killed.
const LOOKS: usize = 100;
const LOOK_EVERY: Duration = Duration::from_millis(10);

#[derive(Serialize, ToSchema)]
pub struct ActorReport {
    pub name: Text,
    pub state: ActorState,
    pub restarts: u64,
    /// What waits for it: requests, proposals, unsaved events or pending work.
    pub queued: u64,
    pub last_failure: Option<ActorFailure>,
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
        for _ in 0..LOOKS {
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
            tokio::time::sleep(LOOK_EVERY).await;
        }
        true
    }
}
