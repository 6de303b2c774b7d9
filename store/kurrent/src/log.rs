//! The ledger's stream. A position is a revision plus one.
//!
//! A batch that is too large for one append has landed once its first append has: its lines are in object storage by
//! then, and whoever meets its unfinished end appends the rest before telling anyone of it.

use std::collections::BTreeMap;

use eventstore::RecordedEvent;
use futures_util::{StreamExt, TryStreamExt, stream};
use hookledger_store::{Record, StoreError};
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::database::{Database, PAGE_EVENTS, Stream, length_after};
use crate::event::{Batch, LINES_SUFFIX, Placement, decode_lines, next_append};
use crate::objects::{Objects, REQUESTS_AT_ONCE};

/// Reading through this many unwanted events is cheaper than another request.
const BRIDGED_GAP: u64 = 16;

pub(crate) struct Log {
    pub database: Database,
    pub objects: Objects,
    pub followed: watch::Sender<u64>,
    /// The revision and id of the last event at the last check.
    witnessed: Mutex<Option<(u64, Uuid)>>,
}

impl Log {
    pub fn new(database: Database, objects: Objects) -> Self {
        Self { database, objects, followed: watch::Sender::new(0), witnessed: Mutex::new(None) }
    }

    /// Notices a restore of the database even if the stream has grown past that point again.
    pub async fn check_continuity(&self) -> Result<(), StoreError> {
        let last = self.database.last(Stream::Ledger).await?.map(|event| (event.revision, event.id));
        let witnessed = *self.witnessed.lock();
        if let Some((revision, id)) = witnessed.filter(|_| witnessed != last)
            && self.database.page(Stream::Ledger, revision, 1).await?.first().is_none_or(|event| event.id != id)
        {
            return Err(StoreError::WentBack(format!("KurrentDB no longer has event {}", revision + 1)));
        }
        *self.witnessed.lock() = last;
        Ok(())
    }

    pub fn advance(&self, head: u64) {
        self.followed.send_if_modified(|known| head > std::mem::replace(known, head.max(*known)));
    }

    pub async fn head(&self) -> Result<u64, StoreError> {
        loop {
            let last = self.database.last(Stream::Ledger).await?;
            let head = length_after(last.as_ref());
            let Some(batch) = self.unfinished(last.as_ref())? else {
                self.advance(head);
                return Ok(head);
            };
            self.finish(batch, head).await?;
        }
    }

    pub async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let events = self.database.page(Stream::Ledger, after, limit).await?;
        if self.unfinished(events.last())?.is_some() {
            self.head().await?;
        }
        Ok(events.into_iter().map(|event| Record { position: event.revision + 1, line: event.data }).collect())
    }

    /// Whether the batch has landed; none while it still could.
    pub async fn has_landed(&self, batch: Batch) -> Result<Option<bool>, StoreError> {
        let first = self.database.page(Stream::Ledger, batch.first - 1, 1).await?;
        Ok(first.first().map(|event| event.id == batch.id))
    }

    /// The events that there are at these positions, and some between them, in few reads.
    pub async fn events_at(&self, mut positions: Vec<u64>) -> Result<BTreeMap<u64, RecordedEvent>, StoreError> {
        positions.retain(|position| *position > 0);
        positions.sort_unstable();
        let mut runs: Vec<(u64, u64)> = Vec::new();
        for position in positions {
            match runs.last_mut() {
                Some((first, last)) if position - *last <= BRIDGED_GAP && position - *first < PAGE_EVENTS as u64 => {
                    *last = position;
                }
                _ => runs.push((position, position)),
            }
        }
        let read =
            |(first, last): (u64, u64)| self.database.page(Stream::Ledger, first - 1, (last - first + 1) as usize);
        let pages: Vec<_> = stream::iter(runs).map(read).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(pages.into_iter().flatten().map(|event| (event.revision + 1, event)).collect())
    }

    pub fn placement(&self, event: &RecordedEvent) -> Result<Option<Placement>, StoreError> {
        Placement::of(event).map_err(|detail| self.database.damaged(Stream::Ledger, detail))
    }

    /// The event's batch, if more of it is to follow.
    fn unfinished(&self, event: Option<&RecordedEvent>) -> Result<Option<Batch>, StoreError> {
        let placement = event.map(|event| self.placement(event)).transpose()?.flatten();
        Ok(placement.and_then(|placement| placement.until.and(Some(placement.batch))))
    }

    /// Appends what the batch has after `head`, until it is whole or another node is found to be ahead.
    async fn finish(&self, batch: Batch, mut head: u64) -> Result<(), StoreError> {
        let name = batch.object(LINES_SUFFIX);
        let object = self.objects.get(&name).await?;
        let lines = object.as_ref().and_then(|object| decode_lines(&object.bytes));
        let landed = head.checked_sub(batch.first).map(|last| last as usize + 1);
        let rest = lines.as_ref().zip(landed).and_then(|(lines, landed)| lines.get(landed..));
        let Some(mut rest @ [_, ..]) = rest else {
            // The lines are removed once they are all in the stream.
            if self.database.length(Stream::Ledger).await? > head {
                return Ok(());
            }
            let detail = format!("its last batch is unfinished, and {name} is missing or damaged");
            return Err(self.database.damaged(Stream::Ledger, detail));
        };
        while !rest.is_empty() {
            let events = next_append(batch, head + 1, rest);
            let count = events.len();
            if !self.database.try_append(Stream::Ledger, Some(head), events).await? {
                return Ok(());
            }
            (head, rest) = (head + count as u64, &rest[count..]);
        }
        // A sweep takes it otherwise.
        drop(self.objects.remove(&name).await);
        Ok(())
    }
}
