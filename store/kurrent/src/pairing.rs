//! Ties a stream to its place for sealed parts.
//!
//! A node with the wrong place would put payloads where no other finds them, and its sweeps would take another
//! ledger's parts for orphans. So both hold the same random id, and a node whose two differ does not start.

use hookledger_store::StoreError;
use object_store::UpdateVersion;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::database::{Stream, json_event};
use crate::log::Log;
use crate::objects::MARKER;
use crate::shelf::KEYS;

/// Covers the streams' metadata and every object.
const FORMAT: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Pairing {
    format: u32,
    stream: String,
    id: Uuid,
}

pub(crate) async fn check(log: &Log) -> Result<(), StoreError> {
    if in_stream(log).await?.is_none() {
        begin(log).await?;
    }
    let (stream, place) = (log.database.name(Stream::Ledger), &log.objects.place);
    let refusal = match (in_stream(log).await?, in_place(log).await?) {
        (Some(ours), Some(theirs)) if ours == theirs => return check_conditions(log, &ours).await,
        (_, Some(_)) => format!("{place} holds the sealed parts of another ledger than the one in the stream {stream}"),
        (Some(_), None) => format!("the stream {stream} keeps its sealed parts elsewhere than {place}"),
        (None, None) => format!("the stream {stream} is in use already, or {place} is; choose others for a new ledger"),
    };
    Err(StoreError::Setup(format!("{refusal}: check --store and --sealed, and that a shared folder is mounted")))
}

/// Pairs a stream and a place that are both unused. Of nodes that race, all adopt the first one's id.
async fn begin(log: &Log) -> Result<(), StoreError> {
    let (database, objects) = (&log.database, &log.objects);
    // A ledger has a key before it has a part.
    if database.length(Stream::Ledger).await? > 0 || !objects.list(KEYS, "").await?.is_empty() {
        return Ok(());
    }
    let proposed = Pairing { format: FORMAT, stream: database.name(Stream::Ledger), id: Uuid::new_v4() };
    objects.create(MARKER, encode(&proposed)).await?;
    let Some(pairing) = in_place(log).await?.filter(|pairing| pairing.stream == proposed.stream) else { return Ok(()) };
    for stream in [Stream::Turns, Stream::Erasures] {
        if let Err(cause) = database.keep_only_last(stream).await {
            tracing::warn!(cause, "cannot set $maxCount, so scavenging will not shorten {}", database.name(stream));
        }
    }
    database.try_append(Stream::Sealed, Some(0), vec![json_event("SealedPlaceChosen", &pairing)]).await.map(drop)
}

/// A service that ignores conditions would let one node overwrite another's key, or bring back what it erased.
async fn check_conditions(log: &Log, pairing: &Pairing) -> Result<(), StoreError> {
    let stale = UpdateVersion { e_tag: Some(format!("\"{:032}\"", 0)), version: None };
    let created = log.objects.create(MARKER, encode(pairing)).await;
    for outcome in [created, log.objects.replace(MARKER, stale, encode(pairing)).await] {
        match outcome {
            Ok(true) => {
                let cause = "ignores If-Match or If-None-Match on writes, which erasure and data keys depend on";
                return Err(StoreError::Setup(format!("{} {cause}", log.objects.place)));
            }
            // With the right to read only, or no room, a ledger can still be read.
            Ok(false) | Err(StoreError::Setup(_) | StoreError::Full(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn in_stream(log: &Log) -> Result<Option<Pairing>, StoreError> {
    let event = log.database.last(Stream::Sealed).await?;
    event.map(|event| decode(&event.data, log.database.name(Stream::Sealed))).transpose()
}

async fn in_place(log: &Log) -> Result<Option<Pairing>, StoreError> {
    let object = log.objects.get(MARKER).await?;
    object.map(|object| decode(&object.bytes, format!("{}/{MARKER}", log.objects.place))).transpose()
}

fn encode(pairing: &Pairing) -> bytes::Bytes {
    serde_json::to_vec(pairing).expect("a pairing is JSON").into()
}

fn decode(bytes: &[u8], from: String) -> Result<Pairing, StoreError> {
    match serde_json::from_slice::<Pairing>(bytes) {
        Ok(pairing) if pairing.format <= FORMAT => Ok(pairing),
        Ok(pairing) => Err(StoreError::NewerFormat { file: from.into(), found: pairing.format, supported: FORMAT }),
        Err(error) => Err(StoreError::Damaged { file: from.into(), detail: error.to_string() }),
    }
}
