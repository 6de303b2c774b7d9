//! What is kept beside the log rather than in it, and the keyed digests that stand for it there.

use std::borrow::Cow;
use std::net::IpAddr;

use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{BODY_SLOT, ENVELOPE_SLOT, NOTE_SLOT, REASON_SLOT, Variant};
use hookledger_schemas::limits::REASON_BYTES;
use hookledger_schemas::registry::Account;
use hookledger_schemas::settings::Invalid;
use hookledger_schemas::{Digest, Key, Position};
use hookledger_store::{Part, PartId, StoreError, commitment, random};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Ledger, Result};

/// The first byte of an envelope and of a note.
const FORMAT_VERSION: u8 = 1;

/// Everything about a request but its body, with signatures and tokens already redacted.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a> {
    pub(crate) salt: [u8; 16],
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub query: Cow<'a, str>,
    /// None for a broker's message.
    pub source_ip: Option<IpAddr>,
    /// Only when the log does not hold it.
    pub external_id: Option<Cow<'a, str>>,
    pub account: Cow<'a, Account>,
}

impl Envelope<'_> {
    pub(crate) fn unpack(packed: &[u8]) -> Result<Self> {
        postcard::from_bytes(of_known_format(packed)?).map_err(|error| Error::Unreadable(error.to_string()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The body as filters, templates and searches read it.
    pub fn text<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        let (content_type, encoding) = (self.header("content-type"), self.header("content-encoding"));
        // Ingress has held it to its source's own limit.
        let limit = hookledger_schemas::limits::LARGEST_BODY.0 as usize;
        hookledger_providers::json_text(content_type, encoding, body, limit).unwrap_or(Cow::Borrowed(body))
    }
}

/// Names one stored request: a delivery's own, or a variant.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    position: Position,
    sealed: Digest,
    /// By the log, which the store follows a moment later.
    is_erased: bool,
    /// Where a redelivery of it may be kept, should it be damaged.
    variants: &'a [(Position, Variant)],
}

impl<'a> Stored<'a> {
    /// The delivery's own request, then its variants.
    pub fn all_of(delivery: &'a Delivery) -> impl Iterator<Item = Self> {
        let own = Self::from(delivery);
        std::iter::once(own).chain(own.variants())
    }

    fn variants(self) -> impl Iterator<Item = Self> {
        self.variants.iter().map(move |(position, own)| Self {
            position: *position,
            sealed: own.sealed,
            variants: &[],
            ..self
        })
    }
}

impl<'a> From<&'a Delivery> for Stored<'a> {
    fn from(delivery: &'a Delivery) -> Self {
        let (position, is_erased) = (delivery.position(), delivery.erased.is_some());
        Self { position, sealed: delivery.sealed, is_erased, variants: &delivery.variants }
    }
}

/// Both parts of a stored request, either of which may be lost alone.
pub(crate) struct Request {
    pub envelope: Result<Envelope<'static>>,
    pub body: Result<Vec<u8>>,
}

/// None in place of a part that is damaged or erased.
pub fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Unreadable(_) | Error::Erased) => Ok(None),
        read => read.map(Some),
    }
}

impl Ledger {
    /// Returns the log's commitment to the body, and the sealed parts.
    pub(crate) fn seal_request(&self, envelope: &Envelope, body: &[u8]) -> Result<(Digest, Vec<Vec<u8>>)> {
        let sealed = commitment(&envelope.salt, body);
        let mut packed = Vec::with_capacity(1024);
        packed.push(FORMAT_VERSION);
        let packed = postcard::to_extend(envelope, packed).map_err(Error::unavailable)?;
        let parts =
            vec![self.sealer.seal(&sealed, ENVELOPE_SLOT, &packed)?, self.sealer.seal(&sealed, BODY_SLOT, body)?];
        Ok((Digest(sealed), parts))
    }

    pub fn envelope(&self, stored: Stored) -> Result<Envelope<'static>> {
        self.read_or_redelivered(stored, Self::own_envelope)
    }

    pub fn body(&self, stored: Stored) -> Result<Vec<u8>> {
        self.read_or_redelivered(stored, Self::own_body)
    }

    pub(crate) fn request(&self, stored: Stored) -> Request {
        Request { envelope: self.envelope(stored), body: self.body(stored) }
    }

    /// Asks the store for all at once, and opens each when its turn comes. The log must not have erased any.
    pub(crate) fn requests(&self, all: &[Stored]) -> impl Iterator<Item = Request> {
        let ids = |stored: &Stored| [ENVELOPE_SLOT, BODY_SLOT].map(|slot| PartId { position: stored.position, slot });
        let mut parts = self.store.parts(&all.iter().flat_map(ids).collect::<Vec<_>>()).into_iter();
        all.iter().map(move |stored| {
            let mut open = |slot| match parts.next()? {
                Ok(Part::Stored(sealed)) => self.sealer.unseal(&stored.sealed.0, slot, sealed).ok(),
                _ => None,
            };
            match (open(ENVELOPE_SLOT), open(BODY_SLOT)) {
                (Some(packed), Some(body)) => Request { envelope: Envelope::unpack(&packed), body: Ok(body) },
                _ => self.request(*stored),
            }
        })
    }

    fn own_envelope(&self, stored: Stored) -> Result<Envelope<'static>> {
        Envelope::unpack(&self.unseal(stored.position, ENVELOPE_SLOT, &stored.sealed.0)?)
    }

    fn own_body(&self, stored: Stored) -> Result<Vec<u8>> {
        self.unseal(stored.position, BODY_SLOT, &stored.sealed.0)
    }

    /// A damaged part is read from a variant instead, if that provably has the same body.
    fn read_or_redelivered<T>(&self, stored: Stored, read: fn(&Self, Stored) -> Result<T>) -> Result<T> {
        if stored.is_erased {
            return Err(Error::Erased);
        }
        let own = read(self, stored);
        if let Err(Error::Unreadable(_)) = own {
            for variant in stored.variants() {
                let redelivered = || match self.has_body(stored, &self.own_body(variant)?)? {
                    true => read(self, variant).map(Some),
                    false => Ok(None),
                };
                if let Some(part) = unless_damaged(redelivered())?.flatten() {
                    return Ok(part);
                }
            }
        }
        own
    }

    pub fn body_hash(&self, stored: Stored) -> Result<Digest> {
        Ok(Digest(hookledger_store::sha256(&self.body(stored)?)))
    }

    /// Whether the request came with this body. Either of its parts is enough to tell.
    pub(crate) fn has_body(&self, stored: Stored, body: &[u8]) -> Result<bool> {
        match unless_damaged(self.own_envelope(stored))? {
            Some(envelope) => Ok(commitment(&envelope.salt, body) == stored.sealed.0),
            None => Ok(self.own_body(stored)? == body),
        }
    }

    /// Whether the log has erased it by now. A store that says so alone has lost the payload.
    pub(crate) fn is_erased_now(&self, delivery: &Delivery) -> Result<bool> {
        Ok(self.projections.delivery(delivery.position())?.is_some_and(|now| now.erased.is_some()))
    }

    pub(crate) fn is_readable(&self, stored: Stored) -> Result<bool> {
        Ok(unless_damaged(self.envelope(stored).and_then(|_| self.body(stored)))?.is_some())
    }

    /// Seals a reason, a filter or credentials under a data key of its own.
    pub(crate) fn seal_note(&self, name: Key, note: &impl Serialize) -> Result<Vec<Vec<u8>>> {
        Ok(vec![self.seal_json(name, NOTE_SLOT, note)?])
    }

    /// Two parts, so that the filter, which may name a person, can be erased while the reason stays.
    pub(crate) fn seal_filter(&self, name: Key, filter: &impl Serialize, reason: &str) -> Result<Vec<Vec<u8>>> {
        Ok(vec![self.seal_json(name, NOTE_SLOT, filter)?, self.seal_json(name, REASON_SLOT, &reason)?])
    }

    pub fn note<T: DeserializeOwned>(&self, position: Position, name: Key) -> Result<T> {
        self.unseal_json(position, NOTE_SLOT, name)
    }

    /// Asks the store for all at once, as a list of them needs.
    pub fn notes<T: DeserializeOwned>(&self, all: impl Iterator<Item = (Position, Key)>) -> Vec<Result<T>> {
        self.unseal_each(NOTE_SLOT, all)
    }

    /// The reason that was sealed with a filter.
    pub fn reason(&self, position: Position, name: Key) -> Result<String> {
        self.unseal_json(position, REASON_SLOT, name)
    }

    pub fn reasons(&self, all: impl Iterator<Item = (Position, Key)>) -> Vec<Result<String>> {
        self.unseal_each(REASON_SLOT, all)
    }

    fn unseal_each<T: DeserializeOwned>(&self, slot: u8, all: impl Iterator<Item = (Position, Key)>) -> Vec<Result<T>> {
        let (ids, names): (Vec<_>, Vec<_>) = all.map(|(position, name)| (PartId { position, slot }, name)).unzip();
        let parts = self.store.parts(&ids);
        let unsealer = self.sealer.unsealer(&parts);
        let open = |(part, name): (_, Key)| from_json(unsealer.unseal(&name.0, slot, stored(part)?)?);
        parts.into_iter().zip(names).map(open).collect()
    }

    fn seal_json(&self, name: Key, slot: u8, value: &impl Serialize) -> Result<Vec<u8>> {
        let mut packed = secrecy::zeroize::Zeroizing::new(vec![FORMAT_VERSION]);
        serde_json::to_writer(&mut *packed, value).map_err(Error::unavailable)?;
        Ok(self.sealer.seal_alone(&name.0, slot, &packed)?)
    }

    fn unseal_json<T: DeserializeOwned>(&self, position: Position, slot: u8, name: Key) -> Result<T> {
        from_json(self.unseal(position, slot, &name.0)?)
    }

    pub(crate) fn erase_notes(&self, positions: &[Position]) -> Result<()> {
        let ids: Vec<_> = positions.iter().map(|&position| PartId { position, slot: NOTE_SLOT }).collect();
        Ok(self.store.erase(&ids)?)
    }

    fn unseal(&self, position: Position, slot: u8, name: &[u8]) -> Result<Vec<u8>> {
        Ok(self.sealer.unseal(name, slot, stored(self.store.part(PartId { position, slot }))?)?)
    }

    pub(crate) fn key(&self, purpose: &str, pieces: &[&[u8]]) -> Key {
        self.sealer.digest(purpose, pieces).into()
    }

    /// The first half of every dedup key with this id, whatever its source: the `external_id` filter's index.
    pub(crate) fn id_digest(&self, external_id: &str) -> [u8; 8] {
        let key = self.key("external id", &[external_id.as_bytes()]);
        std::array::from_fn(|index| key.0[index])
    }
}

/// None for a reason that is blank.
pub(crate) fn checked_reason(reason: Option<String>) -> Result<Option<String>> {
    let fits = reason.as_ref().is_none_or(|reason| reason.len() <= REASON_BYTES);
    Invalid::unless(fits, "reason", format_args!("must be {REASON_BYTES} bytes or fewer"))?;
    Ok(reason.filter(|reason| !reason.trim().is_empty()))
}

pub(crate) fn required_reason(reason: Option<String>) -> Result<String> {
    Ok(checked_reason(reason)?.ok_or_else(|| Invalid::new("reason", "say why, for the record"))?)
}

pub(crate) fn fresh_name() -> Key {
    Key(random())
}

/// An envelope's first field, without the cost of reading the rest.
pub(crate) fn salt_of(envelope: &[u8]) -> Result<[u8; 16]> {
    postcard::from_bytes(of_known_format(envelope)?).map_err(|error| Error::Unreadable(error.to_string()))
}

fn stored(part: std::result::Result<Part, StoreError>) -> Result<Vec<u8>> {
    match part {
        Ok(Part::Stored(sealed)) => Ok(sealed),
        Ok(Part::Erased) => Err(Error::Erased),
        Ok(Part::Missing) => Err(Error::Unreadable("it is no longer in the store".into())),
        // A bad sector, or damage to the event that locates the part, must not hold up every delivery behind this one.
        Err(error @ (StoreError::Damaged { .. } | StoreError::Io { action: "read", .. })) => {
            Err(Error::Unreadable(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

fn from_json<T: DeserializeOwned>(packed: Vec<u8>) -> Result<T> {
    let packed = secrecy::zeroize::Zeroizing::new(packed);
    serde_json::from_slice(of_known_format(&packed)?).map_err(|_| Error::Unreadable("it is malformed".into()))
}

fn of_known_format(packed: &[u8]) -> Result<&[u8]> {
    packed.strip_prefix(&[FORMAT_VERSION]).ok_or_else(|| Error::Unreadable("it is from a newer hookledger".into()))
}
