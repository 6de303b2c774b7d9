//! How each queue source is doing on this node.

use hookledger_schemas::{Text, Time, words};
use serde::Serialize;
use utoipa::ToSchema;

use super::Queues;
use crate::{Gateway, clock};

words! {
    pub enum QueueStatus {
        Connecting = "connecting",
        Reading = "reading",
        /// The broker is down or refuses.
        Unreachable = "unreachable",
        /// The log takes nothing, or the tenant is over a quota.
        Paused = "paused",
        /// Another node is on duty.
        Standby = "standby",
        Disabled = "disabled",
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct QueueHealth {
    pub status: QueueStatus,
    pub since: Time,
    pub cause: Option<String>,
    /// Messages that have been read and not yet acknowledged.
    pub held: u64,
}

impl QueueHealth {
    pub(super) fn new(status: QueueStatus) -> Self {
        Self { status, since: clock::now(), cause: None, held: 0 }
    }
}

impl Queues {
    fn change(&self, source: &str, change: impl FnOnce(&mut QueueHealth)) {
        self.health.lock().get_mut(source).map(change);
    }

    pub(super) fn report(&self, source: &str, status: QueueStatus, cause: Option<String>) {
        self.change(source, |health| {
            let since = if health.status == status { health.since } else { clock::now() };
            let held = if matches!(status, QueueStatus::Reading | QueueStatus::Paused) { health.held } else { 0 };
            *health = QueueHealth { status, since, cause, held };
        });
    }

    pub(super) fn report_held(&self, source: &str, held: usize) {
        self.change(source, |health| health.held = held as u64);
    }

    pub fn count(&self, status: QueueStatus) -> usize {
        self.health.lock().values().filter(|health| health.status == status).count()
    }
}

impl Gateway {
    /// For a queue source. One that has only just been made has no actor yet.
    pub fn queue_health(&self, source: &Text) -> QueueHealth {
        self.queues.health.lock().get(source).cloned().unwrap_or_else(|| QueueHealth::new(QueueStatus::Connecting))
    }
}
