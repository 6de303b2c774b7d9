//! Events about people. One is named by a keyed digest of their provider and their id there; the rest is sealed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::settings::Role;
use crate::{Digest, Key, Text, Time};

/// The person has this role in the event's tenant, or with none in the deployment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberSaved {
    pub person: Key,
    pub role: Role,
    /// The name of the sealed part that says who they are. Absent when only the role changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Key>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberRemoved {
    pub person: Key,
    /// Their name goes too. Otherwise it is kept, to say who did what.
    pub erased: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InvitationIssued {
    pub id: Text,
    pub hash: Digest,
    /// Null for a setup link, which opens a session and makes no member.
    pub role: Option<Role>,
    pub expires: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub session: Key,
    pub expires: Time,
}

/// An OAuth state has done its work, and is good on no node again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StateUsed {
    pub state: Key,
}
