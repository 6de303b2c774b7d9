//! Everything that the actors share, and the life of the whole.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use hookledger_projections::News;
use hookledger_schemas::event::Data;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Position, Text};
use ractor::Actor;
use tokio::sync::{Notify, watch};

use crate::apps::Apps;
use crate::cluster::Cluster;
use crate::configuration::Vault;
use crate::erasing::Eraser;
use crate::evidence::Notary;
use crate::intake::{Floods, Verifiers};
use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::queues::Queues;
use crate::quotas::QuotaKeeper;
use crate::sending::Dispatch;
use crate::supervisor::{Directory, Supervisor};
use crate::watchdog::Alarms;
use crate::{Error, Ledger, Result, SYSTEM, host};

/// How long a stop waits for tries in progress, and then for the last appends.
const DRAIN_TIME: Duration = Duration::from_secs(10);

pub struct Gateway {
    pub ledger: Ledger,
    pub metrics: Metrics,
    pub cluster: Cluster,
    pub(crate) eraser: Eraser,
    pub(crate) apps: Apps,
    pub(crate) notary: Notary,
    pub(crate) actors: Directory,
    pub(crate) journal: Journal,
    pub(crate) verifiers: Verifiers,
    pub(crate) dispatch: Dispatch,
    pub(crate) vault: Vault,
    pub(crate) floods: Floods,
    pub(crate) queues: Queues,
    pub(crate) quotas: QuotaKeeper,
    pub(crate) alarms: Alarms,
    pub(crate) ingest_bell: Notify,
    /// Whether the last save of the projections failed.
    pub(crate) is_saving_stuck: AtomicBool,
    /// Marked whenever configuration changes.
    pub(crate) reconfigured: watch::Sender<()>,
}

impl Gateway {
    /// Starts the actors. Nothing is routed or sent until [`Self::start_sending`].
    pub async fn start(ledger: Ledger) -> Result<Arc<Self>> {
        let gateway = Arc::new(Self {
            journal: Journal::new(&ledger),
            cluster: Cluster::new(&ledger),
            apps: Apps::default(),
            eraser: Eraser::new(&ledger)?,
            notary: Notary::new(&ledger),
            ledger,
            metrics: Metrics::new(),
            actors: Directory::default(),
            verifiers: Verifiers::new(),
            dispatch: Dispatch::new(),
            vault: Vault::default(),
            floods: Floods::new(),
            queues: Queues::default(),
            quotas: QuotaKeeper::new(),
            alarms: Alarms::default(),
            ingest_bell: Notify::new(),
            is_saving_stuck: AtomicBool::new(false),
            reconfigured: watch::Sender::new(()),
        });
        let (_, supervisor) = Actor::spawn(None, Supervisor(gateway.clone()), ()).await.map_err(Error::unavailable)?;
        let given_up = gateway.actors.given_up.clone();
        tokio::spawn(async move {
            drop(supervisor.await);
            given_up.cancel();
        });
        gateway.record_any_shortening().await?;
        Ok(gateway)
    }

    /// Begins no more tries or reads of a broker, and lets those in progress end. Webhooks are still taken.
    pub async fn drain(&self) {
        drop(
            tokio::time::timeout(DRAIN_TIME, async { tokio::join!(self.dispatch.drain(), self.queues.drain()) }).await,
        );
    }

    /// Records what is only counted so far, and stops the actors. It cuts short what [`Self::drain`] has not ended.
    pub async fn stop(self: &Arc<Self>) -> Result<()> {
        let last_appends = async {
            self.record_floods(true).await;
            self.journal.flush().await;
        };
        drop(tokio::time::timeout(DRAIN_TIME, last_appends).await);
        self.actors.stop_all().await;
        let saving = self.blocking(|gateway| {
            gateway.journal.wait_until_still();
            gateway.leave_cluster();
            gateway.ledger.save()
        });
        let saved = saving.await;
        self.keep_last_checkpoint().await;
        saved
    }

    /// Resolves when an actor that the gateway cannot do without is past its restart budget.
    pub async fn given_up(&self) {
        self.actors.given_up.cancelled().await;
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.ledger.projections.registry()
    }

    /// The position up to which queries see the log, as it moves.
    pub fn follow(&self) -> watch::Receiver<Position> {
        self.journal.head.subscribe()
    }

    /// Marked whenever configuration, tokens or members change.
    pub fn reconfigurations(&self) -> watch::Receiver<()> {
        self.reconfigured.subscribe()
    }

    /// Returns once queries see every event that any node appended before the call.
    pub async fn sync(&self) -> Result<()> {
        if self.ledger.is_shared() { self.journal.commands(Vec::new(), SYSTEM).await.map(drop) } else { Ok(()) }
    }

    /// Appends an event that needs no deciding, and returns once it is durable.
    pub async fn record(&self, tenant: Option<Text>, data: Data, by: &str) -> Result<()> {
        self.journal.record(tenant, data, by).await
    }

    /// Runs work that reads the disk, or takes long, off the threads that serve requests.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let gateway = self.clone();
        host::spawn_blocking(move || work(&gateway)).await?
    }

    /// Tells everything that waits on the log of a batch that has been adopted.
    pub(crate) fn announce(&self, news: News) {
        self.journal.head.send_replace(self.ledger.projections.head());
        if !news.reconfigured.is_empty() {
            self.reconfigured.send_replace(());
            self.review_duty();
        }
        news.reconfigured.iter().flatten().for_each(|tenant| self.dispatch.nudge(tenant));
        if self.cluster.is_on_duty() {
            self.dispatch.ring(&self.actors, news.arrivals);
        }
    }
}
