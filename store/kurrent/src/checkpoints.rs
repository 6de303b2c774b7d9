//! Checkpoints, in a stream of their own in which sizes only grow.

use bytes::Bytes;
use eventstore::{EventData, RecordedEvent};
use hookledger_store::{StoreError, StoredCheckpoint};
use serde::{Deserialize, Serialize};

use crate::database::{Database, Stream, length_after};

#[derive(Serialize, Deserialize)]
struct Metadata {
    size: u64,
}

pub(crate) async fn add(database: &Database, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
    let event = EventData::binary("CheckpointSigned", Bytes::copy_from_slice(&checkpoint.note));
    let event = event.metadata_as_json(&Metadata { size: checkpoint.size }).expect("a size is JSON");
    loop {
        let last = database.last(Stream::Checkpoints).await?;
        let length = length_after(last.as_ref());
        let last = last.map(|last| decode(database, last)).transpose()?;
        if last.is_some_and(|last| last.size >= checkpoint.size)
            || database.try_append(Stream::Checkpoints, Some(length), vec![event.clone()]).await?
        {
            return Ok(());
        }
    }
}

pub(crate) async fn largest(
    database: &Database,
    below: u64,
    limit: usize,
) -> Result<Vec<StoredCheckpoint>, StoreError> {
    // Bisects for how many are below, trying the last one first since the newest are asked for most.
    let (mut at_least, mut at_most) = (0, database.length(Stream::Checkpoints).await?);
    let mut tried = at_most;
    while at_least < at_most {
        if page(database, tried - 1, 1).await?[0].size < below {
            at_least = tried;
        } else {
            at_most = tried - 1;
        }
        tried = (at_least + at_most).div_ceil(2);
    }
    let (mut revision, mut found) = (at_most.saturating_sub(limit as u64), Vec::new());
    while revision < at_most {
        let page = page(database, revision, (at_most - revision) as usize).await?;
        revision += page.len() as u64;
        found.extend(page);
    }
    found.reverse();
    Ok(found)
}

/// At least one, from a revision that the stream has had.
async fn page(database: &Database, revision: u64, count: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
    let events = database.page(Stream::Checkpoints, revision, count).await?;
    if events.is_empty() {
        return Err(database.damaged(Stream::Checkpoints, format!("revision {revision} has gone")));
    }
    events.into_iter().map(|event| decode(database, event)).collect()
}

fn decode(database: &Database, event: RecordedEvent) -> Result<StoredCheckpoint, StoreError> {
    let metadata = serde_json::from_slice::<Metadata>(&event.custom_metadata);
    let size = metadata.map_err(|error| database.damaged(Stream::Checkpoints, error))?.size;
    Ok(StoredCheckpoint { size, note: event.data.into() })
}
