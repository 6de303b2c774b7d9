//! A line as an event of the ledger's stream, and the names of what its batch keeps in object storage.

use std::borrow::Cow;
use std::str::FromStr;

use bytes::{Buf, BufMut, Bytes};
use eventstore::{EventData, RecordedEvent};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::database::json_event;

/// What servers before 25.1 take in one append.
const APPEND_BYTES: usize = 1 << 20;
/// A line must fit in an append of its own, with its metadata.
pub const MAX_LINE_BYTES: usize = 1_000_000;
const MAX_TYPE_BYTES: usize = 64;
/// The server counts two bytes for each character of an event's type.
const TYPE_ALLOWANCE: usize = 2 * MAX_TYPE_BYTES;
const UNTYPED: &str = "Event";
pub(crate) const POSITIONS_PER_FOLDER: u64 = 10_000;
pub(crate) const LINES_SUFFIX: &str = "lines";

/// One node's bid for the positions from `first` on. The id is random, so rivals share no event id and no object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub first: u64,
    pub id: Uuid,
}

impl Batch {
    /// The first event's is the batch's own.
    fn event_id(self, position: u64) -> Uuid {
        Uuid::from_u128(self.id.as_u128() ^ u128::from(position - self.first))
    }

    pub fn object(self, suffix: impl std::fmt::Display) -> String {
        format!("{}/{}-{}.{suffix}", folder_of(self.first), sortable(self.first), self.id.simple())
    }

    pub fn of_file(name: &str) -> Option<Self> {
        let (first, id) = name.split_once('.')?.0.split_once('-')?;
        Some(Self { first: first.parse().ok()?, id: Uuid::from_str(id).ok()? })
    }
}

pub(crate) fn folder_of(position: u64) -> String {
    format!("parts/{}", position / POSITIONS_PER_FOLDER)
}

pub(crate) fn sortable(position: u64) -> String {
    format!("{position:020}")
}

/// An event's metadata. One that has no parts and needs no `until` has none.
#[derive(Serialize, Deserialize)]
pub(crate) struct Placement {
    pub batch: Batch,
    /// By slot, the number of the pack that the part went into; none for one that came erased.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packs: Vec<Option<usize>>,
    /// The last position of a batch that takes several appends, on each of its other events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
}

impl Placement {
    pub fn of(event: &RecordedEvent) -> Result<Option<Self>, String> {
        let placement = (!event.custom_metadata.is_empty()).then(|| serde_json::from_slice(&event.custom_metadata));
        placement.transpose().map_err(|_| format!("revision {} was not written by hookledger", event.revision))
    }

    pub fn encode(&self) -> Bytes {
        if self.packs.is_empty() && self.until.is_none() {
            return Bytes::new();
        }
        serde_json::to_vec(self).expect("a placement is JSON").into()
    }
}

pub(crate) struct Event<'a> {
    pub line: &'a [u8],
    pub metadata: Bytes,
}

/// How many of the events, from the first on, fit in one append.
pub(crate) fn fitting(events: &[Event]) -> usize {
    let mut bytes = 0;
    let fits = |event: &&Event| {
        bytes += event.line.len() + event.metadata.len() + TYPE_ALLOWANCE;
        bytes <= APPEND_BYTES
    };
    events.iter().take_while(fits).count()
}

/// One append's worth of the events, the first of which goes to `position`.
pub(crate) fn next_append(batch: Batch, position: u64, events: &[Event]) -> Vec<EventData> {
    let data = |(position, event): (u64, &Event)| {
        typed(event.line).id(batch.event_id(position)).metadata(event.metadata.clone())
    };
    (position..).zip(&events[..fitting(events).max(1)]).map(data).collect()
}

/// JSON, under the line's own type, unless that would alter a byte of it.
fn typed(line: &[u8]) -> EventData {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(borrow, rename = "type")]
        kind: Cow<'a, str>,
    }

    let Some(json) = serde_json::from_slice::<&RawValue>(line).ok().filter(|json| json.get().len() == line.len())
    else {
        return EventData::binary(UNTYPED, Bytes::copy_from_slice(line));
    };
    // Types that begin with `$` mean something to the server.
    let is_plain = |kind: &Cow<str>| (1..=MAX_TYPE_BYTES).contains(&kind.len()) && !kind.starts_with('$');
    let kind = serde_json::from_str::<Typed>(json.get()).ok().map(|typed| typed.kind).filter(is_plain);
    json_event(kind.as_deref().unwrap_or(UNTYPED), &json)
}

/// All that another node needs in order to finish a batch, with a checksum at the end.
pub(crate) fn encode_lines(events: &[Event]) -> Bytes {
    let mut bytes = Vec::new();
    for field in events.iter().flat_map(|event| [event.line, &event.metadata[..]]) {
        bytes.put_u32_le(field.len() as u32);
        bytes.put_slice(field);
    }
    let checksum = crc32fast::hash(&bytes);
    bytes.put_u32_le(checksum);
    bytes.into()
}

pub(crate) fn decode_lines(bytes: &[u8]) -> Option<Vec<Event<'_>>> {
    fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = rest.try_get_u32_le().ok()?;
        rest.split_off(..length as usize)
    }

    let (mut rest, checksum) = bytes.split_last_chunk()?;
    if crc32fast::hash(rest) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let mut events = Vec::new();
    while !rest.is_empty() {
        events.push(Event { line: field(&mut rest)?, metadata: Bytes::copy_from_slice(field(&mut rest)?) });
    }
    Some(events)
}
