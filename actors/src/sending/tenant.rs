//! A tenant's actor. Its lanes live and die with it, and find their work again in the projections.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hookledger_schemas::Text;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;

use super::dispatch::Lane;
use super::{router, sender};
use crate::{Error, Gateway};

/// How long a lane with an empty queue stays.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct TenantActor {
    pub gateway: Arc<Gateway>,
    pub tenant: Text,
}

pub(crate) enum Notice {
    Open(Arc<Lane>),
    LaneFailed(Error),
}

impl TenantActor {
    fn open(&self, myself: ActorRef<Notice>, lanes: &mut JoinSet<()>, lane: Arc<Lane>) {
        while lanes.try_join_next().is_some() {}
        let gateway = self.gateway.clone();
        lanes.spawn(self.gateway.dispatch.running_lanes.track_future(async move {
            let work = async {
                match lane.queue.target() {
                    None => router::run(&gateway, &lane).await,
                    Some(_) => sender::run(&gateway, &lane).await,
                }
            };
            let ended = AssertUnwindSafe(work).catch_unwind().await;
            if let Err(error) = ended.unwrap_or_else(|_| Err(Error::unavailable("a lane panicked"))) {
                drop(myself.send_message(Notice::LaneFailed(error)));
            }
        }));
    }
}

impl Actor for TenantActor {
    type Msg = Notice;
    type State = JoinSet<()>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Notice>, (): ()) -> Result<JoinSet<()>, ActorProcessingErr> {
        Ok(JoinSet::new())
    }

    async fn post_start(&self, myself: ActorRef<Notice>, lanes: &mut JoinSet<()>) -> Result<(), ActorProcessingErr> {
        let (cluster, dispatch) = (&self.gateway.cluster, &self.gateway.dispatch);
        let inherited = cluster.with_duty(|is_on_duty| match is_on_duty {
            true => Some(dispatch.take_over(&self.tenant, myself.clone())),
            false => {
                dispatch.close_desk(&self.tenant);
                None
            }
        });
        let Some(inherited) = inherited else {
            myself.stop(Some(crate::supervisor::IDLE.into()));
            return Ok(());
        };
        if inherited.iter().any(|lane| lane.picker.lock().has_taken_any()) {
            // A predecessor's outcomes may still be on their way, and what they settle must not be sent again.
            self.gateway.journal.flush().await;
        }
        for lane in inherited {
            lane.start_over();
            self.open(myself.clone(), lanes, lane);
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Notice>,
        notice: Notice,
        lanes: &mut JoinSet<()>,
    ) -> Result<(), ActorProcessingErr> {
        match notice {
            Notice::Open(lane) => self.open(myself, lanes, lane),
            Notice::LaneFailed(error) => return Err(error.into()),
        }
        Ok(())
    }
}
