//! The log's events, and the sealed parts that go with each.

mod access;
mod apps;
mod chat;
mod delivery;
mod erasure;
mod keys;
mod ledger;
mod line;
mod upkeep;

pub use access::*;
pub use apps::*;
pub use chat::*;
pub use delivery::*;
pub use erasure::*;
pub use keys::*;
pub use ledger::*;
use serde::Serialize;
use serde::de::{Error, MapAccess};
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
    /// The commitment and the size of the body that is sealed beside the event.
    pub fn payload(&self) -> Option<Variant> {
        match self {
            Self::DeliveryReceived(received) => {
                Some(Variant { sealed: received.sealed, payload_size: received.payload_size })
            }
            Self::DeliveryDuplicated(duplicated) => duplicated.variant,
            _ => None,
        }
    }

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
