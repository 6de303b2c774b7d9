//! Every actor that there is: its name, and how it is started.

use std::sync::Arc;

use futures_util::FutureExt;
use hookledger_providers::Provider;
use hookledger_schemas::Text;
use ractor::{Actor, ActorCell, SpawnErr};

use super::chore::Chore;
use crate::intake::Verifier;
use crate::sending::{TenantActor, send_notices};
use crate::{Gateway, apps, cluster, erasing, evidence, ingest, journal, queues, replay, watchdog};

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
    /// These start with the gateway. The others start when there is work for them.
    pub(super) const OF_EVERY_NODE: [Self; 10] = [
        Self::Journal,
        Self::Ingest,
        Self::Replay,
        Self::Watchdog,
        Self::Retention,
        Self::Installations,
        Self::Recovery,
        Self::Checkpoints,
        Self::Queues,
        Self::Notices,
    ];
    pub(super) const OF_A_CLUSTER: [Self; 2] = [Self::Follower, Self::Lease];

    pub(super) fn name(&self) -> Text {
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
    pub(super) fn is_essential(&self) -> bool {
        matches!(self, Self::Verifier(_) | Self::Journal | Self::Ingest | Self::Follower | Self::Lease)
    }

    pub(super) async fn spawn(&self, gateway: &Arc<Gateway>, parent: ActorCell) -> Result<Vec<ActorCell>, SpawnErr> {
        let gateway = gateway.clone();
        let chore = match self {
            Self::Verifier(provider) => return Verifier::spawn_workers(gateway, provider, parent).await,
            Self::Tenant(id) => {
                let tenant = TenantActor { gateway, tenant: id.clone() };
                return Ok(vec![Actor::spawn_linked(None, tenant, (), parent).await?.0.get_cell()]);
            }
            Self::Queue(source) => {
                let source = source.clone();
                Chore(Box::new(move || queues::read(gateway.clone(), source.clone()).map(Ok).boxed()))
            }
            Self::Journal => Chore::endless(gateway, journal::run),
            Self::Ingest => Chore::endless(gateway, ingest::run),
            Self::Replay => Chore::endless(gateway, replay::run),
            Self::Watchdog => Chore::endless(gateway, watchdog::run),
            Self::Retention => Chore::endless(gateway, erasing::run),
            Self::Follower => Chore::endless(gateway, journal::follow),
            Self::Installations => Chore::endless(gateway, apps::check_installations),
            Self::Recovery => Chore::endless(gateway, apps::recover),
            Self::Lease => Chore::endless(gateway, cluster::run),
            Self::Checkpoints => Chore::endless(gateway, evidence::run),
            Self::Queues => Chore::endless(gateway, queues::run),
            Self::Notices => Chore::endless(gateway, send_notices),
        };
        Ok(vec![Actor::spawn_linked(None, chore, (), parent).await?.0.get_cell()])
    }
}
