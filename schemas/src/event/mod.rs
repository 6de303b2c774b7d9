//! The log's events. An event is one line of JSON, and those bytes are what is stored.

mod access;
mod apps;
mod chat;
mod delivery;
mod erasure;
mod keys;
mod ledger;
mod upkeep;

pub use access::*;
pub use apps::*;
pub use chat::*;
pub use delivery::*;
pub use erasure::*;
pub use keys::*;
pub use ledger::*;
use serde::de::{Error, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub use upkeep::*;

use smallvec::{SmallVec, smallvec};

use crate::settings::{Retention, Route, Source, Target, Tenant};
use crate::{Position, Text, Time};

/// The version of every event type's `data`.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Event {
    pub position: Position,
    pub at: Time,
    pub tenant: Option<Text>,
    /// Who caused it: `source:<id>`, `token:<id>`, `file` or `system`.
    pub by: Text,
    pub data: Data,
}

macro_rules! events {
    ($($name:ident($data:ty)),+ $(,)?) => {
        /// What happened. The variant's name is the event's `type`.
        #[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
        #[serde(untagged)]
        #[schema(as = EventData)]
        pub enum Data {
            $($name($data)),+
        }

        impl Data {
            pub const TYPES: &[&str] = &[$(stringify!($name)),+];

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name)),+
                }
            }

            fn read<'de, A: MapAccess<'de>>(name: &str, fields: &mut A) -> Result<Self, A::Error> {
                match name {
                    $(stringify!($name) => fields.next_value().map(Self::$name),)+
                    _ => Err(Error::custom(format_args!("the event type {name} is from a newer hookledger"))),
                }
            }
        }
    };
}

events! {
    LedgerCreated(LedgerCreated),
    TornTailSetAside(TornTailSetAside),
    LogFoundShortened(LogFoundShortened),
    LedgerRestored(LedgerRestored),
    WorkResumed(WorkResumed),
    LedgerRepaired(LedgerRepaired),
    EventLost(EventLost),
    KeyringRotated(KeyringRotated),
    KeyringVersionRetired(KeyringVersionRetired),
    DeliveryReceived(Box<Received>),
    DeliveryRejected(Rejected),
    DeliveryDuplicated(Duplicated),
    DeliveryRouted(Routed),
    SendStarted(SendStarted),
    SendTried(Box<Tried>),
    SendAbandoned(Abandoned),
    DeliveryProcessed(Processed),
    DeliveryFailed(Failed),
    DeliveryReplayed(Replayed),
    PayloadRead(PayloadRead),
    PayloadErased(PayloadErased),
    PayloadsDestroyed(PayloadsDestroyed),
    ErasureStarted(JobStarted),
    ErasureAdvanced(ErasureAdvanced),
    ErasureFinished(Named),
    ErasureCancelled(Named),
    HoldPlaced(HoldPlaced),
    HoldReleased(Named),
    RetentionSet(Retention),
    ClockJumped(ClockJump),
    ClockConfirmed(ClockConfirmed),
    ReplayStarted(JobStarted),
    ReplayAdvanced(ReplayAdvanced),
    ReplayFinished(Named),
    ReplayCancelled(Named),
    TenantSaved(Box<Saved<Tenant>>),
    TenantDeleted(Named),
    SourceSaved(Box<Saved<Source>>),
    SourceDeleted(Named),
    TargetSaved(Box<Saved<Target>>),
    TargetDeleted(Named),
    RouteSaved(Box<Saved<Route>>),
    RouteDeleted(Named),
    DeclarationWithdrawn(Withdrawn),
    NotesErased(NotesErased),
    TokenIssued(Box<TokenIssued>),
    TokenRevoked(Named),
    MemberSaved(MemberSaved),
    MemberRemoved(MemberRemoved),
    InvitationIssued(InvitationIssued),
    InvitationUsed(Named),
    InvitationRevoked(Named),
    SignedIn(Session),
    SignedOut(Session),
    StateUsed(StateUsed),
    InstallationBound(InstallationBound),
    InstallationUnbound(InstallationUnbound),
    InstallationReported(InstallationReported),
    InstallationChecked(InstallationChecked),
    RedeliveryRequested(RedeliveryRequested),
    ConnectionSaved(ConnectionSaved),
    TargetPaused(Intervention),
    TargetResumed(Intervention),
    CircuitReset(Intervention),
    CircuitOpened(CircuitChanged),
    CircuitClosed(CircuitChanged),
    QuotaExceeded(QuotaExceeded),
    WorkFellOverdue(Overdue),
    SourceWentQuiet(Quiet),
    NoticeSent(NoticeSent),
    ActorRestarted(ActorRestarted),
    LeaseTaken(LeaseTaken),
}

/// Apart from the body, so that a listing can read a sender's id without opening megabytes.
pub const ENVELOPE_SLOT: u8 = 0;
pub const BODY_SLOT: u8 = 1;
/// Credentials, a filter, or a reason that stands alone.
pub const NOTE_SLOT: u8 = 0;
/// The reason that goes with a filter, and outlives it.
pub const REASON_SLOT: u8 = 1;

impl Data {
    /// The name that each of the event's sealed parts is bound to, by slot.
    pub fn sealed_names(&self) -> SmallVec<[&[u8]; 2]> {
        fn note(name: Option<&crate::Key>) -> Option<(&[u8], usize)> {
            name.map(|name| (&name.0[..], 1))
        }

        let named = match self {
            Self::DeliveryReceived(received) => Some((&received.sealed.0[..], 2)),
            Self::DeliveryDuplicated(duplicated) => duplicated.variant.as_ref().map(|own| (&own.sealed.0[..], 2)),
            Self::ErasureStarted(JobStarted { sealed, .. }) | Self::HoldPlaced(HoldPlaced { sealed, .. }) => {
                Some((&sealed.0[..], 2))
            }
            Self::ReplayStarted(started) => note(Some(&started.sealed)),
            Self::TokenIssued(issued) => note(Some(&issued.sealed)),
            Self::MemberSaved(saved) => note(saved.sealed.as_ref()),
            Self::ConnectionSaved(saved) => note(saved.has_tokens.then_some(&saved.binding)),
            Self::PayloadErased(erased) => note(erased.sealed.as_ref()),
            Self::SourceSaved(saved) => note(saved.sealed_credentials()),
            Self::TargetSaved(saved) => note(saved.sealed_credentials()),
            Self::TargetPaused(act) | Self::TargetResumed(act) | Self::CircuitReset(act) => note(act.sealed.as_ref()),
            _ => None,
        };
        named.map_or_else(SmallVec::new, |(name, slots)| smallvec![name; slots])
    }

    /// Whether the sealed parts that came with the command are stored beside this event.
    pub fn has_sealed_parts(&self) -> bool {
        !self.sealed_names().is_empty()
    }

    /// The sealed parts whose erasure the event puts on record, as positions and slots.
    pub fn erases(&self) -> Vec<(Position, u8)> {
        match self {
            Self::PayloadErased(erased) => {
                let requests = [erased.delivery.position()].into_iter().chain(erased.variants.iter().copied());
                requests.flat_map(|position| [(position, ENVELOPE_SLOT), (position, BODY_SLOT)]).collect()
            }
            Self::NotesErased(erased) => erased.positions.iter().map(|position| (*position, NOTE_SLOT)).collect(),
            _ => Vec::new(),
        }
    }
}

impl Event {
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(if matches!(self.data, Data::DeliveryReceived(_)) { 768 } else { 256 });
        serde_json::to_writer(&mut line, self).expect("events have only string keys");
        line
    }

    /// The line that is appended. A proof shows the hash of a neighbouring line, which may be another tenant's, so no
    /// line may be guessable. A `DeliveryReceived` has its salted hash; any other ends in a salt.
    pub fn to_salted_line(&self, salt: impl FnOnce() -> [u8; 12]) -> Vec<u8> {
        let mut line = self.to_line();
        if !matches!(self.data, Data::DeliveryReceived(_)) {
            let mut digits = [0; 24];
            hex::encode_to_slice(salt(), &mut digits).expect("two digits a byte");
            line.pop();
            [br#","salt":""#, &digits[..], br#""}"#].iter().for_each(|piece| line.extend_from_slice(piece));
        }
        line
    }

    pub fn from_line(line: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_str(std::str::from_utf8(line).map_err(Error::custom)?)
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_struct("Event", 7)?;
        line.serialize_field("position", &self.position)?;
        line.serialize_field("type", self.data.name())?;
        line.serialize_field("version", &VERSION)?;
        line.serialize_field("at", &self.at)?;
        line.serialize_field("tenant", &self.tenant)?;
        line.serialize_field("by", &self.by)?;
        line.serialize_field("data", &self.data)?;
        line.end()
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LineReader)
    }
}

/// The fields' order is part of the format, which lets `data` be read as its type in the one pass.
struct LineReader;

impl<'de> Visitor<'de> for LineReader {
    type Value = Event;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Event, A::Error> {
        fn key<'a, 'de, A: MapAccess<'de>>(fields: &'a mut A, name: &'static str) -> Result<&'a mut A, A::Error> {
            if fields.next_key::<&str>()? == Some(name) { Ok(fields) } else { Err(Error::missing_field(name)) }
        }

        let position = key(&mut fields, "position")?.next_value()?;
        let name: &str = key(&mut fields, "type")?.next_value()?;
        let version: u32 = key(&mut fields, "version")?.next_value()?;
        if version != VERSION {
            return Err(Error::custom(format_args!("version {version} of {name} is from a newer hookledger")));
        }
        let event = Event {
            position,
            at: key(&mut fields, "at")?.next_value()?,
            tenant: key(&mut fields, "tenant")?.next_value()?,
            by: key(&mut fields, "by")?.next_value()?,
            data: Data::read(name, key(&mut fields, "data")?)?,
        };
        match fields.next_entry::<&str, &str>()? {
            None | Some(("salt", _)) => Ok(event),
            Some((other, _)) => Err(Error::unknown_field(other, &["salt"])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"position":7,"type":"RouteDeleted","version":1,"at":"2027-01-02T08:00:00.123Z","tenant":"acme","by":"file","data":{"id":"all"}}"#;

    #[test]
    fn a_line_is_written_as_it_was_read() {
        assert_eq!(Event::from_line(LINE.as_bytes()).unwrap().to_line(), LINE.as_bytes());
    }

    #[test]
    fn a_salt_changes_the_line_and_not_the_event() {
        let salted = Event::from_line(LINE.as_bytes()).unwrap().to_salted_line(|| [0xab; 12]);
        assert!(salted.ends_with(br#""data":{"id":"all"},"salt":"abababababababababababab"}"#));
        assert_eq!(Event::from_line(&salted).unwrap().to_line(), LINE.as_bytes());
    }

    #[test]
    fn newer_events_are_refused_by_name() {
        for line in [LINE.replace("RouteDeleted", "RouteBent"), LINE.replace(r#""version":1"#, r#""version":2"#)] {
            assert!(Event::from_line(line.as_bytes()).unwrap_err().to_string().contains("newer hookledger"));
        }
    }
}
