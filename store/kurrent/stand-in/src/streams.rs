//! The server's rules for appends and reads, over events kept in memory.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use tonic::Status;
use uuid::Uuid;

use crate::wire::*;

/// Without an expected revision, the server knows only recent ids.
const RECENT_IDS: usize = 1000;

#[derive(Default)]
pub(crate) struct Streams {
    events: HashMap<String, Vec<(Uuid, RecordedEvent)>>,
    /// An offset into the server's one log: rising, and not dense.
    position: u64,
}

pub(crate) struct Append {
    pub options: AppendOptions,
    pub events: Vec<(Uuid, ProposedEvent)>,
}

impl Append {
    pub fn new(messages: Vec<AppendRequest>, most_bytes: usize) -> Result<Self, Box<Status>> {
        let invalid = |cause: &str| Box::new(Status::invalid_argument(cause));
        let mut messages = messages.into_iter();
        let options = messages.next().and_then(|first| first.options).ok_or_else(|| invalid("no options"))?;
        let (mut events, mut bytes) = (Vec::new(), 0);
        for message in messages {
            let event = message.event.ok_or_else(|| invalid("not an event"))?;
            let kind = event.properties.get("content-type").and(event.properties.get("type"));
            let kind = kind.filter(|kind| !kind.is_empty()).ok_or_else(|| invalid("no type or content type"))?;
            bytes += event.data.len() + event.metadata.len() + 2 * kind.len();
            if bytes > most_bytes {
                return Err(invalid(&format!("an append may hold {most_bytes} bytes")));
            }
            let id = match (&event.id.structured, &event.id.string) {
                (Some(halves), _) => Some(Uuid::from_u64_pair(halves.high as u64, halves.low as u64)),
                (_, text) => text.as_ref().and_then(|text| text.parse().ok()),
            };
            events.push((id.filter(|id| !id.is_nil()).ok_or_else(|| invalid("no id"))?, event));
        }
        Ok(Self { options, events })
    }
}

impl Streams {
    pub fn events(&self, stream: &str) -> &[(Uuid, RecordedEvent)] {
        self.events.get(stream).map_or(&[], Vec::as_slice)
    }

    pub fn shorten(&mut self, stream: &str, length: usize) {
        self.events.entry(stream.into()).or_default().truncate(length);
    }

    pub fn append(&mut self, Append { options, events }: Append) -> AppendResponse {
        let stored = self.events(&options.stream.name);
        let length = stored.len();
        // Where the events would be, if this append had been made before.
        let start = match (options.revision, options.no_stream) {
            (Some(revision), _) => (revision as usize).saturating_add(1),
            (_, Some(())) => 0,
            _ if options.stream_exists.is_some() && length == 0 => usize::MAX,
            _ => (length.saturating_sub(RECENT_IDS)..length)
                .find(|at| events.first().is_some_and(|(id, _)| *id == stored[*at].0))
                .unwrap_or(length),
        };
        let end = start.saturating_add(events.len());
        let is_repeat = stored.get(start..end).is_some_and(|there| {
            !there.is_empty() && there.iter().map(|(id, _)| id).eq(events.iter().map(|(id, _)| id))
        });
        if start != length && !is_repeat {
            let wrong = WrongVersion {
                current_revision: (length as u64).checked_sub(1),
                current_no_stream: (length == 0).then_some(()),
                expected_revision: options.revision,
                expected_any: options.any,
                expected_stream_exists: options.stream_exists,
                expected_no_stream: options.no_stream,
            };
            return AppendResponse { success: None, wrong_version: Some(wrong) };
        }
        if !is_repeat {
            events.into_iter().for_each(|(id, event)| self.push(&options.stream, id, event));
        }
        let last = end.checked_sub(1).map(|last| &self.events(&options.stream.name)[last].1);
        let position = last.map_or(0, |last| last.commit_position);
        let success = Success {
            revision: last.map(|last| last.revision),
            no_stream: last.is_none().then_some(()),
            position: Position { commit: position, prepare: position },
        };
        AppendResponse { success: Some(success), wrong_version: None }
    }

    fn push(&mut self, stream: &StreamName, id: Uuid, event: ProposedEvent) {
        let ProposedEvent { mut properties, metadata, data, .. } = event;
        let ticks = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() / 100;
        properties.insert("created".into(), ticks.to_string());
        self.position += 100 + data.len() as u64;
        let stored = self.events.entry(stream.name.clone()).or_default();
        let recorded = RecordedEvent {
            id: Id::default(),
            stream: stream.clone(),
            revision: stored.len() as u64,
            prepare_position: self.position,
            commit_position: self.position,
            properties,
            metadata,
            data,
        };
        stored.push((id, recorded));
    }

    pub fn read(&self, from: &ReadFrom, count: u64, options: &ReadOptions) -> Vec<ReadResponse> {
        let stored = self.events(&from.stream.name);
        let Some(last) = stored.len().checked_sub(1) else {
            let not_found = Some(StreamNotFound { stream: from.stream.clone() });
            return vec![ReadResponse { not_found, ..ReadResponse::default() }];
        };
        let start = if from.end.is_some() { usize::MAX } else { from.revision.unwrap_or(0) as usize };
        let first = self.first_kept(&from.stream.name);
        let revisions: Vec<usize> = if options.is_backwards {
            (first..=start.min(last)).rev().take(count as usize).collect()
        } else {
            (start.max(first)..=last).take(count as usize).collect()
        };
        let mut responses: Vec<_> = revisions.into_iter().map(|revision| respond(&stored[revision], options)).collect();
        if options.control.compatibility >= 1 {
            responses.push(ReadResponse { last_revision: Some(last as u64), ..ReadResponse::default() });
        }
        responses
    }

    /// By `$maxCount` and `$tb` in the stream's metadata.
    fn first_kept(&self, stream: &str) -> usize {
        let Some((_, event)) = self.events(&format!("$${stream}")).last() else { return 0 };
        let metadata: serde_json::Value = serde_json::from_slice(&event.data).unwrap_or_default();
        let [most, before] = ["$maxCount", "$tb"].map(|name| metadata[name].as_u64().map(|number| number as usize));
        self.events(stream).len().saturating_sub(most.unwrap_or(usize::MAX)).max(before.unwrap_or(0))
    }
}

fn respond((id, event): &(Uuid, RecordedEvent), options: &ReadOptions) -> ReadResponse {
    let (high, low) = id.as_u64_pair();
    let id = match options.ids.string {
        Some(()) => Id { structured: None, string: Some(id.to_string()) },
        None => Id { structured: Some(IdHalves { high: high as i64, low: low as i64 }), string: None },
    };
    let event =
        ReadEvent { commit_position: Some(event.commit_position), event: RecordedEvent { id, ..event.clone() } };
    ReadResponse { event: Some(event), ..ReadResponse::default() }
}
