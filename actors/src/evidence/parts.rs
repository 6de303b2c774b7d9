//! Checks events' sealed parts: that each opens, and that each body is the one that the log commits to.

use hookledger_schemas::event::{BODY_SLOT, ENVELOPE_SLOT, Event, Variant};
use hookledger_store::{Part, PartId, SealError, Sealer, Store, StoreError, Unsealer, commitment};

use crate::sealed::salt_of;

/// Parts are read together until their payloads come to this much.
const READ_BYTES: u64 = 2 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it has been erased, and the log records no erasure")]
    Erased,
    #[error("it is not in the store, and the log records no erasure")]
    Missing,
    #[error("{0}")]
    Unreadable(String),
    #[error("it is not what the event commits to")]
    OtherBody,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// Bodies that were found sound.
    pub payloads: u64,
    pub payload_bytes: u64,
    pub flaws: Vec<(PartId, Flaw)>,
}

/// An error means that the store is away, which says nothing about the parts.
pub(crate) fn check_parts(store: &dyn Store, sealer: &Sealer, events: &[Event]) -> Result<Findings, StoreError> {
    let (mut findings, mut bytes) = (Findings::default(), 0_u64);
    let groups = events.split_inclusive(|event| {
        bytes = bytes.saturating_add(event.data.payload().map_or(0, |payload| payload.payload_size));
        let is_full = bytes >= READ_BYTES;
        bytes = if is_full { 0 } else { bytes };
        is_full
    });
    for group in groups {
        let ids = |event: &Event| {
            let position = event.position;
            (0..event.data.sealed_names().len() as u8).map(move |slot| PartId { position, slot })
        };
        let parts = store.parts(&group.iter().flat_map(ids).collect::<Vec<_>>());
        let (unsealer, mut parts) = (sealer.unsealer(&parts), parts.into_iter());
        group.iter().try_for_each(|event| findings.check_event(&unsealer, event, &mut parts))?;
    }
    Ok(findings)
}

impl Findings {
    fn check_event(
        &mut self,
        unsealer: &Unsealer,
        event: &Event,
        parts: impl Iterator<Item = Result<Part, StoreError>>,
    ) -> Result<(), StoreError> {
        let (payload, mut salt) = (event.data.payload(), None);
        for ((name, slot), part) in event.data.sealed_names().into_iter().zip(0..).zip(parts) {
            let checked = open(unsealer, name, slot, part)?.and_then(|plain| match (payload, slot, salt) {
                (Some(_), ENVELOPE_SLOT, _) => {
                    salt = Some(salt_of(&plain).map_err(|error| Flaw::Unreadable(error.to_string()))?);
                    Ok(())
                }
                (Some(payload), BODY_SLOT, Some(salt)) => self.check_body(payload, &salt, &plain),
                _ => Ok(()),
            });
            self.flaws.extend(checked.err().map(|flaw| (PartId { position: event.position, slot }, flaw)));
        }
        Ok(())
    }

    fn check_body(&mut self, payload: Variant, salt: &[u8; 16], body: &[u8]) -> Result<(), Flaw> {
        if body.len() as u64 != payload.payload_size || commitment(salt, body) != payload.sealed.0 {
            return Err(Flaw::OtherBody);
        }
        self.payloads += 1;
        self.payload_bytes += payload.payload_size;
        Ok(())
    }
}

fn open(
    unsealer: &Unsealer,
    name: &[u8],
    slot: u8,
    part: Result<Part, StoreError>,
) -> Result<Result<Vec<u8>, Flaw>, StoreError> {
    let opened = match part {
        Ok(Part::Stored(sealed)) => unsealer.unseal(name, slot, sealed),
        Ok(Part::Erased) => return Ok(Err(Flaw::Erased)),
        Ok(Part::Missing) => return Ok(Err(Flaw::Missing)),
        Err(error) => Err(error.into()),
    };
    match opened {
        Err(SealError::Store(
            error @ (StoreError::Unavailable(_) | StoreError::Setup(_) | StoreError::WentBack(_)),
        )) => Err(error),
        opened => Ok(opened.map_err(|error| Flaw::Unreadable(error.to_string()))),
    }
}
