//! The actors that read brokers. Every node has one for each queue source, and only the node on duty reads.

mod admit;
mod health;
mod reading;
mod storing;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
pub use health::{QueueHealth, QueueStatus};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Source;
use hookledger_schemas::{Position, Text};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::supervisor::Role;
use crate::{Gateway, Result};

/// A look goes over every source, so a run of changes shares one.
const LOOK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Queues {
    /// A source is here for as long as it has an actor.
    health: Mutex<HashMap<Text, QueueHealth>>,
    stopping: CancellationToken,
    readers: TaskTracker,
}

impl Queues {
    /// Returns once every reader has stored and acknowledged what it could of what it held.
    pub async fn drain(&self) {
        self.stopping.cancel();
        self.readers.close();
        self.readers.wait().await;
    }
}

impl Gateway {
    /// The file's sources are checked as it is read. One that the API made may need a feature that this build lacks.
    pub fn check_queue_sources(&self) -> std::result::Result<(), String> {
        let registry = self.registry();
        registry.sources.iter().filter(|(_, source)| registry.is_receiving(source)).try_for_each(|(id, source)| {
            let checked = source.settings.broker().map_or(Ok(()), hookledger_brokers::check_built_in);
            checked.map_err(|invalid| format!("the source {id}: {}", invalid.cause))
        })
    }
}

/// The `queues` actor's work: gives each queue source an actor.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let mut changes = gateway.reconfigured.subscribe();
    for (id, _) in gateway.registry().sources.iter().filter(|(_, source)| source.settings.broker().is_some()) {
        gateway.queues.health.lock().entry(id.clone()).or_insert_with(|| {
            gateway.actors.start(Role::Queue(id.clone()));
            QueueHealth::new(QueueStatus::Connecting)
        });
    }
    drop(changes.changed().await);
    tokio::time::sleep(LOOK_PAUSE).await;
    Ok(())
}

/// One queue source on this node.
struct QueueSource {
    gateway: Arc<Gateway>,
    id: Text,
}

/// A version of the source, and why it is not to be read here, if it is not.
type Orders = (Position, Option<QueueStatus>);

impl QueueSource {
    fn entry(&self) -> Option<Arc<Entry<Source>>> {
        self.gateway.registry().sources.get(&self.id).filter(|entry| entry.settings.broker().is_some()).cloned()
    }

    fn orders(&self, entry: &Entry<Source>) -> Orders {
        let is_disabled = !self.gateway.registry().is_receiving(entry);
        let standby = (!self.gateway.cluster.is_on_duty()).then_some(QueueStatus::Standby);
        (entry.version, is_disabled.then_some(QueueStatus::Disabled).or(standby))
    }

    async fn until_changed(&self, orders: Orders) {
        let (mut changes, mut duty) = (self.gateway.reconfigured.subscribe(), self.gateway.cluster.duty());
        let mut credentials = self.gateway.vault.renewals();
        while self.entry().is_some_and(|entry| self.orders(&entry) == orders) {
            tokio::select! {
                _ = changes.changed() => {}
                _ = duty.changed() => {}
                _ = credentials.changed() => return,
            }
        }
    }

    /// Reads the source, or stands by, until something changes.
    async fn turn(&self, entry: Arc<Entry<Source>>) {
        let (queues, orders) = (&self.gateway.queues, self.orders(&entry));
        let stop = queues.stopping.child_token();
        queues.report(&self.id, orders.1.unwrap_or(QueueStatus::Connecting), None);
        let reading = async {
            if orders.1.is_none() {
                queues.readers.track_future(reading::run(&self.gateway, &self.id, &entry, &stop)).await;
            }
        };
        let watching = async {
            self.until_changed(orders).await;
            stop.cancel();
        };
        tokio::join!(watching, reading);
    }
}

/// A `queue.<source>` actor's work, which ends when its source has gone.
pub(crate) async fn read(gateway: Arc<Gateway>, id: Text) -> ControlFlow<()> {
    let source = QueueSource { gateway, id };
    let entry = {
        // Under the lock, so that a source made again at this moment is either seen here or given a new actor.
        let mut health = source.gateway.queues.health.lock();
        let Some(entry) = source.entry() else {
            health.remove(&source.id);
            return ControlFlow::Break(());
        };
        entry
    };
    source.turn(entry).await;
    ControlFlow::Continue(())
}
