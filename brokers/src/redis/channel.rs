//! Redis pub/sub. The broker keeps nothing and cannot be made to wait, so messages wait here, up to a limit.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use redis::aio::PubSub;
use redis::{Value, cmd};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::{client, connect, dead_letters, user};
use crate::batching::Appetite;
use crate::{Access, Failure, Item, KEPT, Limits, Message, POLL_TIME, Patience, Port, Result};

/// Past this the subscription is given up until what waits has been stored.
const WAITING_BYTES: usize = 64 << 20;
/// What a message costs beside its body.
const OVERHEAD_BYTES: usize = 128;

type Heard = Result<(Bytes, OwnedSemaphorePermit)>;

pub(crate) struct Channel {
    access: Access,
    dead_letters: String,
    limits: Limits,
    appetite: Appetite,
    heard: mpsc::UnboundedReceiver<Heard>,
    /// Why the subscription ended. It is told once everything heard before has been settled.
    ending: Option<Failure>,
    /// The bodies of those that may be rejected.
    held: VecDeque<Option<Bytes>>,
    _listener: JoinSet<()>,
}

async fn listen(subscription: PubSub, heard: &mpsc::UnboundedSender<Heard>) -> Result<()> {
    let ((mut commands, mut messages), room) = (subscription.split(), Arc::new(Semaphore::new(WAITING_BYTES)));
    loop {
        let Ok(next) = tokio::time::timeout(POLL_TIME, messages.next()).await else {
            tokio::time::timeout(crate::ANSWER_TIME, commands.ping::<Value>()).await??;
            continue;
        };
        let body = Bytes::copy_from_slice(next.ok_or(Failure::new("Redis closed the connection"))?.get_payload_bytes());
        let cost = (body.len() + OVERHEAD_BYTES).min(WAITING_BYTES) as u32;
        let permit = room.clone().try_acquire_many_owned(cost);
        let permit = permit.map_err(|_| Failure::new("the channel was faster than the log, and messages were lost"))?;
        heard.send(Ok((body, permit)))?;
    }
}

impl Channel {
    pub async fn open(access: &Access, channel: &str, limits: Limits) -> Result<Self> {
        let mut subscription = client(access)?.get_async_pubsub().await?;
        subscription.subscribe(channel).await?;
        let ((sender, heard), mut listener) = (mpsc::unbounded_channel(), JoinSet::new());
        listener.spawn(async move {
            if let Err(failure) = listen(subscription, &sender).await {
                drop(sender.send(Err(failure)));
            }
        });
        Ok(Self {
            access: access.clone(),
            dead_letters: dead_letters(channel),
            limits,
            appetite: Appetite::new(),
            heard,
            ending: None,
            held: VecDeque::new(),
            _listener: listener,
        })
    }
}

#[async_trait]
impl Port for Channel {
    fn identity(&self) -> String {
        user(&self.access)
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        if let Some(failure) = self.ending.take_if(|_| patience == Patience::Poll) {
            return Err(failure);
        }
        let (mut heard, mut bodies) = (Vec::new(), Vec::new());
        if patience == Patience::Poll || !self.heard.is_empty() {
            _ = tokio::time::timeout(POLL_TIME, self.heard.recv_many(&mut heard, self.appetite.count())).await;
        }
        for next in heard {
            match next {
                Ok((body, _)) => bodies.push(body),
                Err(failure) => self.ending = Some(failure),
            }
        }
        self.appetite.fed(bodies.iter().map(Bytes::len));
        let item = |body: Bytes| {
            let item = Message::of(body.clone()).within(self.limits);
            self.held.push_back(item.may_be_rejected().then_some(body));
            item
        };
        Ok(bodies.into_iter().map(item).collect())
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        self.held.drain(..count);
        Ok(())
    }

    async fn reject(&mut self) -> Result<()> {
        let body = self.held.pop_front().flatten().expect(KEPT);
        // A connection that is subscribed takes no other command.
        Ok(cmd("RPUSH").arg(&self.dead_letters).arg(&*body).exec_async(&mut connect(&self.access).await?).await?)
    }
}
