//! An actor whose work is found in shared or durable state, never in its mailbox: it takes turn after turn at one
//! function, which waits when there is nothing to do.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::IDLE;
use crate::{Error, Gateway};

/// A break stops the actor, as one that is no longer needed.
type Work = dyn Fn() -> BoxFuture<'static, Result<ControlFlow<()>, Error>> + Send + Sync;

pub(super) struct Chore(pub Box<Work>);

pub(super) struct Turn;

impl Chore {
    /// One that is needed for as long as the gateway runs.
    pub fn endless<F>(gateway: Arc<Gateway>, work: impl Fn(Arc<Gateway>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self(Box::new(move || work(gateway.clone()).map_ok(ControlFlow::Continue).boxed()))
    }
}

impl Actor for Chore {
    type Msg = Turn;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Turn>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(myself.send_message(Turn)?)
    }

    async fn handle(&self, myself: ActorRef<Turn>, _: Turn, (): &mut ()) -> Result<(), ActorProcessingErr> {
        match self.0().await? {
            ControlFlow::Continue(()) => myself.send_message(Turn)?,
            ControlFlow::Break(()) => myself.stop(Some(IDLE.into())),
        }
        Ok(())
    }
}
