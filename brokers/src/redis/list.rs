//! A Redis list. An element moves to a processing list as it is read, and leaves that once it is settled.

use std::collections::VecDeque;

use async_trait::async_trait;
use bytes::Bytes;
use hookledger_schemas::Text;
use hookledger_schemas::settings::End;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, cmd, pipe};

use super::{connect, dead_letters, user};
use crate::batching::Appetite;
use crate::{Access, Item, Limits, Message, POLL_TIME, Patience, Port, Result};

pub(crate) struct List {
    connection: MultiplexedConnection,
    identity: String,
    key: Text,
    processing: String,
    pop: End,
    limits: Limits,
    appetite: Appetite,
    /// The start of the processing list.
    held: VecDeque<Bytes>,
}

impl List {
    pub async fn open(access: &Access, key: &Text, group: &str, pop: End, limits: Limits) -> Result<Self> {
        Ok(Self {
            connection: connect(access).await?,
            identity: user(access),
            key: key.clone(),
            processing: format!("{key}:processing:{group}"),
            pop,
            limits,
            appetite: Appetite::new(),
            held: VecDeque::new(),
        })
    }

    fn moving(&self, name: &str) -> Cmd {
        cmd(name).arg(&[&*self.key, &self.processing, self.pop.word(), "right"]).clone()
    }

    async fn next_elements(&mut self, patience: Patience) -> Result<Vec<Vec<u8>>> {
        // Whatever is being processed and is not held was left by an earlier reader.
        let (from, count) = (self.held.len(), self.appetite.count());
        let range = cmd("LRANGE").arg(&self.processing).arg(from).arg(from + count - 1).clone();
        let left: Vec<Vec<u8>> = range.query_async(&mut self.connection).await?;
        if !left.is_empty() {
            return Ok(left);
        }
        let mut moves = pipe();
        match patience {
            Patience::Poll => _ = moves.add_command(self.moving("BLMOVE")).arg(POLL_TIME.as_secs()),
            Patience::None => (0..count).for_each(|_| _ = moves.add_command(self.moving("LMOVE"))),
        }
        let moved: Vec<Option<Vec<u8>>> = moves.query_async(&mut self.connection).await?;
        Ok(moved.into_iter().flatten().collect())
    }
}

#[async_trait]
impl Port for List {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        let elements = self.next_elements(patience).await?;
        self.appetite.fed(elements.iter().map(Vec::len));
        let item = |body: Bytes| {
            self.held.push_back(body.clone());
            Message::of(body).within(self.limits)
        };
        Ok(elements.into_iter().map(Bytes::from).map(item).collect())
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        let mut removals = pipe();
        for body in self.held.drain(..count) {
            // By value: trimming by count would drop elements that are not ours if two readers ever overlapped.
            removals.cmd("LREM").arg(&self.processing).arg(1).arg(&*body);
        }
        Ok(removals.exec_async(&mut self.connection).await?)
    }

    async fn reject(&mut self) -> Result<()> {
        cmd("RPUSH").arg(dead_letters(&self.key)).arg(&*self.held[0]).exec_async(&mut self.connection).await?;
        self.settle(1).await
    }
}
