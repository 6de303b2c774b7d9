//! What can be asked of the journal, and what it answers.

use crate::event::{Abandoned, Assignment, Data, Kind, Reach, Received, Saved, Tried, Variant};
use crate::registry::Account;
use crate::settings::{Invalid, Quota, Retention, Route, Source, Target, Tenant};
use crate::{DeliveryId, Digest, Key, Position, Text, Time};

#[derive(Clone, Debug)]
pub enum Command {
    Receive(Box<Arrival>),
    /// A request whose id was seen before, once its body has been compared with the first.
    Repeat {
        delivery: DeliveryId,
        variant: Option<Variant>,
        nonce: Option<Key>,
    },
    /// The routes' verdict on the wait that began at `since`.
    Route {
        delivery: DeliveryId,
        since: Position,
        plan: Plan,
    },
    StartSend {
        delivery: DeliveryId,
        target: Text,
        since: Position,
    },
    ReportTry {
        since: Position,
        tried: Box<Tried>,
    },
    Abandon {
        since: Position,
        abandoned: Abandoned,
    },
    Replay(Box<ReplayOrder>),
    /// One page of a filter's replay, which is dropped if the replay has moved on from `after` or ended.
    AdvanceReplay {
        id: Text,
        after: Position,
        through: Position,
        orders: Vec<ReplayOrder>,
        last: bool,
    },
    CancelReplay {
        id: Text,
    },
    /// `holds_version` is that of the holds that were found not to cover it, here and in the next two.
    Erase {
        delivery: DeliveryId,
        holds_version: Position,
        reason: Option<Key>,
    },
    /// Erases those of the deliveries that have expired by `now`, a reading of the clock that has been checked.
    Expire {
        deliveries: Vec<DeliveryId>,
        holds_version: Position,
        now: Time,
    },
    AdvanceErasure(Box<ErasurePage>),
    /// Uses up the invitation, or with no newcomer the setup link, whose token has this hash.
    Redeem {
        hash: Digest,
        newcomer: Option<Newcomer>,
    },
    /// GitHub has said that the installation exists.
    Bind {
        installation: u64,
        source: Text,
        account: Option<String>,
    },
    Claim(Box<Claim>),
    /// Saves one object through the API, unless its version is no longer `replaces`, the one the caller was allowed to change.
    Save {
        object: Object,
        replaces: Option<Position>,
    },
    Delete {
        kind: Kind,
        tenant: Option<Text>,
        id: Text,
    },
    /// Everything that the file declares. All of it is taken, or none.
    Declare(Box<Declaration>),
    /// An event that needs little or no deciding.
    Record {
        tenant: Option<Text>,
        data: Data,
    },
}

/// One page of a filter's erasure, which is dropped if the erasure has moved on from `after` or ended.
#[derive(Clone, Debug)]
pub struct ErasurePage {
    pub id: Text,
    pub after: Position,
    pub through: Position,
    pub deliveries: Vec<DeliveryId>,
    pub held: u64,
    pub unreadable: u64,
    pub holds_version: Position,
}

#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub objects: Vec<Object>,
    pub retention: Retention,
    /// Another node has a different file. Until they agree, nothing is withdrawn and `retention` waits.
    pub is_disputed: bool,
}

/// A person, and the name of the sealed part that says who they are.
#[derive(Clone, Copy, Debug)]
pub struct Newcomer {
    pub person: Key,
    pub sealed: Key,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub installation: u64,
    pub source: Text,
    /// The login of the account that it is on.
    pub account: String,
    /// None for a new one.
    pub tenant: Option<Text>,
    pub claimant: Newcomer,
}

/// What an `installation` event on a shared GitHub source says.
#[derive(Clone, Debug)]
pub struct InstallationNews {
    pub id: u64,
    pub action: Text,
    pub account: Option<String>,
}

/// A request that a verifier has accepted, or a broker's message.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// The event to be, but for its id, status and `key_last_used`.
    pub received: Received,
    /// The version of the source that it was verified under.
    pub source_version: Position,
    pub installation: Option<Box<InstallationNews>>,
    pub account: Account,
    pub is_known_type: bool,
    pub sameness: Sameness,
}

/// Whether an earlier delivery with the same dedup key is this very one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sameness {
    #[default]
    Certain,
    /// Unless different messages have had the key before.
    Likely,
    /// Its broker has never given it out. Its key is kept for when it comes again.
    Never,
}

#[derive(Clone, Debug)]
pub enum Plan {
    Send { routes_version: Position, targets: Vec<Assignment> },
    Fail { reason: Text, route: Option<Text> },
}

#[derive(Clone, Debug)]
pub struct ReplayOrder {
    pub delivery: DeliveryId,
    /// None for the default: the targets that missed a failed delivery, and otherwise all.
    pub to: Option<Reach>,
    /// For an ignored delivery, read from its sealed part.
    pub account: Account,
    pub is_known_type: bool,
}

/// A target's and a route's `settings.tenant` is always given.
#[derive(Clone, Debug)]
pub enum Object {
    Tenant(Box<Saved<Tenant>>),
    Source(Box<Saved<Source>>),
    Target(Box<Saved<Target>>),
    Route(Box<Saved<Route>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Accepted(DeliveryId),
    /// The id belongs to the delivery at this position.
    Seen(Position),
    /// The same, but a binding has moved since, and that delivery's tenant must not get this request's body.
    SeenByAnother(Position),
}

/// Why a command led to no event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    /// What the command was based on has changed since.
    #[error("the object changed meanwhile; try again")]
    Stale,
    #[error("another node has taken over the sending; try again")]
    NotOnDuty,
    #[error("the payload has been erased, so it cannot be sent again")]
    Erased,
    #[error("the nonce has been used")]
    UsedNonce,
    #[error("the tenant {tenant} is over its {quota} quota")]
    OverQuota { tenant: Text, quota: Quota },
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{message}")]
    Conflict { code: &'static str, message: String },
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The file's object at this index cannot be taken.
    #[error("{cause}")]
    BadDeclaration { index: usize, cause: Box<Declined> },
}

impl Command {
    /// Whether only the holder of the lease may give it.
    pub(crate) fn needs_lease(&self) -> bool {
        match self {
            Self::Route { .. } | Self::StartSend { .. } | Self::ReportTry { .. } | Self::Abandon { .. } => true,
            Self::AdvanceReplay { .. } | Self::AdvanceErasure(_) | Self::Expire { .. } => true,
            Self::Record { data, .. } => matches!(
                data,
                Data::CircuitOpened(_)
                    | Data::CircuitClosed(_)
                    | Data::WorkFellOverdue(_)
                    | Data::SourceWentQuiet(_)
                    | Data::ClockJumped(_)
                    | Data::NoticeSent(_)
            ),
            _ => false,
        }
    }
}

impl Declined {
    pub fn conflict(code: &'static str, message: impl ToString) -> Self {
        Self::Conflict { code, message: message.to_string() }
    }
}
