//! Configuration as the log has it. Its maps share structure, so a changed copy is cheap however many tenants there are.

mod apply;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::connections::Connections;
use crate::event::{KeyringUse, Kind, LedgerCreated, Origin};
use crate::installations::Installations;
use crate::jobs::Jobs;
use crate::keeping::Keeping;
use crate::lease::Lease;
use crate::queue::{Queue, Step};
use crate::settings::{Quotas, Route, Source, Target, Tenant, Token};
use crate::{Digest, Key, Position, Text, Time};

/// The `by` of what the file declares.
pub const BY_FILE: &str = "file";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Registry {
    /// The position of the last event that changed it.
    pub version: Position,
    /// The same for what a file declared.
    pub file_version: Position,
    pub ledger: Option<LedgerCreated>,
    pub tenants: OrdMap<Text, Arc<TenantState>>,
    pub deleted_tenants: OrdSet<Text>,
    pub sources: OrdMap<Text, Arc<Entry<Source>>>,
    pub tokens: OrdMap<Digest, Arc<IssuedToken>>,
    pub keyring: KeyringUse,
    pub access: Access,
    /// The source of each GitHub App, by the App's id.
    pub apps: OrdMap<u64, Text>,
    pub installations: Installations,
    pub connections: Connections,
    pub replays: Jobs,
    pub erasures: Jobs,
    pub keeping: Keeping,
    pub lease: Lease,
    /// The ledger has been restored, and sending and retention wait for an operator.
    pub is_paused: bool,
    /// A repair has replaced events, so later ones may be about deliveries that are unknown.
    pub has_lost_events: bool,
    /// The positions beside which credentials or filters are sealed that are out of use and not yet erased.
    pub spent_notes: OrdSet<Position>,
    /// For each source, when it was last reported quiet.
    pub quiet: OrdMap<Text, Position>,
    /// The tenants that claim each installation and owner. All but one have left the file.
    bindings: OrdMap<String, Vec<Text>>,
}

/// The event that gave an object its settings.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Change {
    pub position: Position,
    pub at: Time,
    pub by: Text,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssuedToken {
    pub id: Text,
    pub hash: Digest,
    pub token: Token,
    /// What it is called is sealed under this name, beside the event of `change`.
    pub sealed: Key,
    pub change: Change,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry<T> {
    pub settings: T,
    pub origin: Origin,
    pub credentials: Option<Key>,
    pub created: Position,
    pub created_at: Time,
    /// The position of the event that last saved it, beside which its credentials are sealed.
    pub version: Position,
    saved_at: Time,
    saved_by: Text,
    /// When it left the file.
    pub withdrawn: Option<Position>,
}

impl<T: Clone> Entry<T> {
    pub fn change(&self) -> Change {
        Change { position: self.version, at: self.saved_at, by: self.saved_by.clone() }
    }

    /// The file declares it, so the API may not change it.
    pub(crate) fn is_declared(&self) -> bool {
        self.origin == Origin::File && self.withdrawn.is_none()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TenantState {
    pub entry: Entry<Tenant>,
    pub targets: Named<Target>,
    pub routes: Named<Route>,
    pub routes_version: Position,
    pub paused: std::collections::BTreeSet<Text>,
    /// The sources and tokens that it owns, which the registry keeps by their own keys.
    other_objects: u32,
}

/// A sorted list, since a tenant has few objects and an idle tenant should be small.
pub type Named<T> = litemap::LiteMap<Text, Arc<Entry<T>>>;

impl TenantState {
    pub fn objects(&self) -> u32 {
        self.other_objects + (self.targets.len() + self.routes.len()) as u32
    }
}

/// Who a delivery on a shared source is about, by its signed body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub installation: Option<u64>,
    pub owner: Option<String>,
}

/// An object's kind, tenant and id.
pub type ObjectName<'a> = (Kind, Option<&'a Text>, &'a Text);

impl Registry {
    pub fn target(&self, tenant: &str, id: &str) -> Option<&Arc<Entry<Target>>> {
        self.tenants.get(tenant)?.targets.get(id)
    }

    /// The target that a queue is for, unless it has been deleted.
    pub fn target_of(&self, queue: &Queue) -> Option<&Arc<Entry<Target>>> {
        let Step::Send { target, generation } = &queue.step else { return None };
        self.target(&queue.tenant, target).filter(|entry| entry.created == *generation)
    }

    /// Why the target's work is held, if it is.
    pub fn hold_on(&self, tenant: &str, id: &str, target: &Entry<Target>) -> Option<&'static str> {
        if target.withdrawn.is_some() || !self.is_active(tenant) {
            Some("left_the_file")
        } else if !target.settings.enabled {
            Some("disabled")
        } else if self.is_paused {
            Some("restored")
        } else {
            self.tenants.get(tenant).is_some_and(|state| state.paused.contains(id)).then_some("paused")
        }
    }

    /// The objects that the file has ever declared and that still exist, each with whether it has left the file.
    pub fn file_objects(&self) -> Vec<(ObjectName<'_>, bool)> {
        fn standing<T>(entry: &Entry<T>) -> Option<bool> {
            (entry.origin == Origin::File).then_some(entry.withdrawn.is_some())
        }

        let sources =
            self.sources.iter().map(|(id, source)| ((Kind::Source, source.settings.owner(), id), standing(source)));
        let of_tenants = self.tenants.iter().flat_map(|(tenant, state)| {
            let routes = state.routes.iter().map(|(id, route)| (Kind::Route, id, standing(route)));
            let targets = state.targets.iter().map(|(id, target)| (Kind::Target, id, standing(target)));
            let all = routes.chain(targets).chain([(Kind::Tenant, tenant, standing(&state.entry))]);
            all.map(move |(kind, id, standing)| ((kind, Some(tenant), id), standing))
        });
        sources.chain(of_tenants).filter_map(|(name, has_left)| Some((name, has_left?))).collect()
    }

    pub fn token(&self, id: &str) -> Option<&Arc<IssuedToken>> {
        self.tokens.values().find(|issued| issued.id == id)
    }

    pub fn quotas(&self, tenant: &str) -> Quotas {
        self.tenants.get(tenant).map(|state| state.entry.settings.quotas_in_force(tenant)).unwrap_or_default()
    }

    pub fn is_active(&self, tenant: &str) -> bool {
        self.tenants.get(tenant).is_some_and(|state| state.entry.withdrawn.is_none())
    }

    /// Whether the source takes requests.
    pub fn is_receiving(&self, source: &Entry<Source>) -> bool {
        source.settings.enabled
            && source.withdrawn.is_none()
            && (source.credentials.is_some() || !source.settings.needs_secret())
            && source.settings.owner().is_none_or(|tenant| self.is_active(tenant))
    }

    pub(crate) fn claimants(&self, binding: &str) -> impl Iterator<Item = &Text> {
        self.bindings.get(binding).into_iter().flatten()
    }

    /// The tenant that a binding names. One that left the file keeps its deliveries, held, until another claims them.
    pub fn bound(&self, binding: &str) -> Option<&Text> {
        self.claimants(binding).max_by_key(|tenant| self.is_active(tenant))
    }
}
