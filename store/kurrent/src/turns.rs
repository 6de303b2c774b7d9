//! The line in which nodes that contend wait to append. It is the last event of a stream of its own, which a node that
//! meets no rival only reads.
//!
//! Nothing here fails: a node that cannot use the line goes ahead, and the expected revision keeps that safe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hookledger_store::StoreError;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use uuid::Uuid;

use crate::database::{Database, Stream, json_event, length_after};

/// A turn lapses once a node that waits has seen no sign of life for this long, by its own clock.
const TURN_TIME: Duration = Duration::from_millis(500);
const RENEWAL_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const SHORTEST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(25);

pub(crate) struct Turns {
    node: Uuid,
    may_be_in_line: AtomicBool,
}

#[derive(Default, Serialize, Deserialize)]
struct Line {
    nodes: Vec<Uuid>,
    /// Rises whenever a turn ends or is renewed.
    turn: u64,
    #[serde(skip)]
    stream_length: u64,
}

impl Line {
    async fn read(database: &Database) -> Result<Self, StoreError> {
        let last = database.last(Stream::Turns).await?;
        let line = last.as_ref().and_then(|event| event.as_json::<Self>().ok()).unwrap_or_default();
        Ok(Self { stream_length: length_after(last.as_ref()), ..line })
    }

    /// False if it has changed since it was read.
    async fn write(&self, database: &Database) -> Result<bool, StoreError> {
        database.try_append(Stream::Turns, Some(self.stream_length), vec![json_event("LineChanged", self)]).await
    }

    fn remove(&mut self, node: Uuid) {
        self.turn += u64::from(self.nodes.first() == Some(&node));
        self.nodes.retain(|other| *other != node);
    }
}

impl Turns {
    pub fn new() -> Self {
        Self { node: Uuid::new_v4(), may_be_in_line: AtomicBool::new(false) }
    }

    pub async fn is_anothers(&self, database: &Database) -> bool {
        Line::read(database).await.is_ok_and(|line| line.nodes.first().is_some_and(|front| *front != self.node))
    }

    /// Joins the line, unless this node is in it, and waits until it is at the front.
    pub async fn wait(&self, database: &Database) {
        self.may_be_in_line.store(true, Ordering::Relaxed);
        drop(tokio::time::timeout(LONGEST_WAIT, self.reach_front(database)).await);
    }

    async fn reach_front(&self, database: &Database) -> Result<(), StoreError> {
        let (mut watched, mut since) = (None, Instant::now());
        loop {
            let mut line = Line::read(database).await?;
            if watched.replace(line.turn) != Some(line.turn) {
                since = Instant::now();
            }
            if !line.nodes.contains(&self.node) {
                line.nodes.push(self.node);
            } else if line.nodes[0] == self.node {
                return Ok(());
            } else if since.elapsed() > TURN_TIME {
                line.remove(line.nodes[0]);
            } else {
                sleep((since.elapsed() / 4).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
                continue;
            }
            if line.write(database).await? && line.nodes[0] == self.node {
                return Ok(());
            }
        }
    }

    /// Renews this node's turn for as long as the work takes, so that a large batch gets through too.
    pub async fn keep_during<T>(&self, database: &Database, work: impl Future<Output = T>) -> T {
        let renewing = async {
            while self.may_be_in_line.load(Ordering::Relaxed) {
                sleep(RENEWAL_PAUSE).await;
                if let Ok(mut line) = Line::read(database).await
                    && line.nodes.first() == Some(&self.node)
                {
                    line.turn += 1;
                    drop(line.write(database).await);
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            never = renewing => never,
        }
    }

    pub async fn leave(&self, database: &Database) {
        let leaving = async {
            while let Ok(mut line) = Line::read(database).await
                && line.nodes.contains(&self.node)
            {
                line.remove(self.node);
                if line.write(database).await != Ok(false) {
                    break;
                }
            }
        };
        if self.may_be_in_line.swap(false, Ordering::Relaxed) {
            let _lapses_otherwise = tokio::time::timeout(TURN_TIME, leaving).await;
        }
    }
}
