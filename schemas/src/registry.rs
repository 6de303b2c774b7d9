//! Configuration as the log has it. Its maps share structure, so a changed copy is cheap however many tenants there are.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::connections::Connections;
use crate::event::{Data, Event, KeyringUse, Kind, LedgerCreated, Origin, Saved, TokenIssued, Withdrawn};
use crate::installations::Installations;
use crate::jobs::{JobState, Jobs};
use crate::keeping::{Hold, Keeping};
use crate::lease::Lease;
use crate::queue::{Queue, Step};
use crate::settings::{Quotas, Route, Source, Target, Tenant, Token};
use crate::{DEFAULT_TENANT, Digest, Key, Position, Text, Time};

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

impl Change {
    fn of(event: &Event) -> Self {
        Self { position: event.position, at: event.at, by: event.by.clone() }
    }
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
    fn saved(event: &Event, saved: &Saved<T>, earlier: Option<&Self>) -> Self {
        let (created, created_at) =
            earlier.map_or((event.position, event.at), |earlier| (earlier.created, earlier.created_at));
        let Saved { origin, credentials, .. } = *saved;
        let settings = saved.settings.clone();
        let Change { position: version, at: saved_at, by: saved_by } = Change::of(event);
        Self { settings, origin, credentials, created, created_at, version, saved_at, saved_by, withdrawn: None }
    }

    pub fn change(&self) -> Change {
        Change { position: self.version, at: self.saved_at, by: self.saved_by.clone() }
    }

    fn sealed_credentials(&self) -> Option<Position> {
        (self.origin == Origin::Api && self.credentials.is_some()).then_some(self.version)
    }

    /// The file declares it, so the API may not change it.
    pub fn is_declared(&self) -> bool {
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

    pub fn claimants(&self, binding: &str) -> impl Iterator<Item = &Text> {
        self.bindings.get(binding).into_iter().flatten()
    }

    /// The tenant that a binding names. One that left the file keeps its deliveries, held, until another claims them.
    pub fn bound(&self, binding: &str) -> Option<&Text> {
        self.claimants(binding).max_by_key(|tenant| self.is_active(tenant))
    }

    /// Whether the event is one that `apply` folds in.
    pub fn is_changed_by(data: &Data) -> bool {
        use Data::*;
        !matches!(
            data,
            DeliveryRejected(_)
                | DeliveryDuplicated(_)
                | PayloadRead(_)
                | PayloadsDestroyed(_)
                | SignedIn(_)
                | StateUsed(_)
                | RedeliveryRequested(_)
                | TornTailSetAside(_)
                | CircuitReset(_)
                | CircuitOpened(_)
                | CircuitClosed(_)
                | QuotaExceeded(_)
                | WorkFellOverdue(_)
                | NoticeSent(_)
                | ActorRestarted(_)
        ) && data.delivery().is_none()
    }

    pub fn apply(&mut self, event: &Event) {
        self.version = event.position;
        if event.by == BY_FILE {
            self.file_version = event.position;
        }
        let outgoing = match (&event.tenant, &event.data) {
            (Some(tenant), Data::TargetSaved(saved)) => self.target(tenant, &saved.id),
            (Some(tenant), Data::TargetDeleted(named)) => self.target(tenant, &named.id),
            _ => None,
        };
        let spent = outgoing.and_then(|target| target.sealed_credentials());
        self.spent_notes.extend(spent.into_iter().chain(self.access.apply(event)).chain(self.connections.apply(event)));
        self.installations.apply(event);
        match &event.data {
            Data::LedgerCreated(created) => {
                self.ledger = Some(created.clone());
                let settings = Tenant::default();
                self.save_tenant(
                    event,
                    &Saved { id: DEFAULT_TENANT.into(), origin: Origin::Api, settings, credentials: None },
                );
            }
            Data::TenantSaved(saved) => self.save_tenant(event, saved),
            Data::TenantDeleted(named) => self.delete_tenant(&named.id),
            Data::SourceSaved(saved) => {
                let earlier = self.remove_source(&saved.id);
                let entry = Entry::saved(event, saved, earlier.as_deref());
                self.keeping.note_source(&saved.id, earlier.as_ref().map(|own| &own.settings), Some(&entry.settings));
                self.count_object(entry.settings.owner(), 1);
                self.apps.extend(entry.settings.app.as_ref().map(|app| (app.id, saved.id.clone())));
                self.sources.insert(saved.id.clone(), Arc::new(entry));
            }
            Data::SourceDeleted(named) => {
                let earlier = self.remove_source(&named.id);
                self.keeping.note_source(&named.id, earlier.as_ref().map(|own| &own.settings), None);
            }
            Data::NotesErased(erased) => {
                for position in &erased.positions {
                    self.spent_notes.remove(position);
                }
            }
            Data::SourceWentQuiet(quiet) => drop(self.quiet.insert(quiet.source.clone(), event.position)),
            Data::DeclarationWithdrawn(Withdrawn { kind: Kind::Source, id }) => {
                withdraw(self.sources.get_mut(id), event)
            }
            Data::TokenIssued(issued) => {
                self.count_object(issued.token.tenant.as_ref(), 1);
                let TokenIssued { id, hash, token, sealed } = (**issued).clone();
                self.tokens.insert(hash, Arc::new(IssuedToken { id, hash, token, sealed, change: Change::of(event) }));
            }
            Data::TokenRevoked(named) => {
                if let Some(issued) = self.token(&named.id).cloned() {
                    self.count_object(issued.token.tenant.as_ref(), -1);
                    self.tokens.remove(&issued.hash);
                    self.spent_notes.insert(issued.change.position);
                }
            }
            _ => self.apply_to_work(event),
        }
    }

    fn apply_to_work(&mut self, event: &Event) {
        let spent = &mut self.spent_notes;
        match &event.data {
            Data::ReplayStarted(started) => self.replays.start(event, started),
            Data::ReplayAdvanced(step) => self.replays.advance(&step.id, step.through, step.replayed, step.skipped, 0),
            Data::ReplayFinished(named) => spent.extend(self.replays.end(&named.id, JobState::Finished)),
            Data::ReplayCancelled(named) => spent.extend(self.replays.end(&named.id, JobState::Cancelled)),
            Data::ErasureStarted(started) => self.erasures.start(event, started),
            Data::ErasureAdvanced(step) => {
                self.erasures.advance(&step.id, step.through, step.erased, step.held, step.unreadable)
            }
            Data::ErasureFinished(named) => spent.extend(self.erasures.end(&named.id, JobState::Finished)),
            Data::ErasureCancelled(named) => spent.extend(self.erasures.end(&named.id, JobState::Cancelled)),
            Data::HoldPlaced(placed) => {
                let Event { position, at, tenant, by, .. } = event.clone();
                let hold = Hold { tenant, by, placed: position, placed_at: at, sealed: placed.sealed };
                self.keeping.holds.insert(placed.id.clone(), Arc::new(hold));
                self.keeping.holds_version = position;
            }
            Data::HoldReleased(named) => {
                spent.extend(self.keeping.holds.remove(&named.id).map(|hold| hold.placed));
                self.keeping.holds_version = event.position;
            }
            Data::RetentionSet(retention) => self.keeping.deployment = *retention,
            Data::ClockJumped(jump) => self.keeping.note_jump(*jump),
            Data::ClockConfirmed(_) => self.keeping.jumps.clear(),
            Data::KeyringRotated(rotated) => self.keyring.rotate(rotated),
            Data::KeyringVersionRetired(retired) => self.keyring.retire(retired),
            Data::LeaseTaken(taken) => self.lease = Lease { node: taken.node, since: event.position },
            Data::LedgerRestored(_) => self.is_paused = true,
            Data::EventLost(_) => self.has_lost_events = true,
            Data::LedgerRepaired(repaired) => self.is_paused |= !repaired.events_lost.is_empty(),
            Data::LogFoundShortened(_) => self.keeping.may_lack_holds = true,
            Data::WorkResumed(_) => (self.is_paused, self.keeping.may_lack_holds) = (false, false),
            _ => drop(self.tenant_mut(event.tenant.as_ref()).map(|tenant| tenant.apply(event))),
        }
    }

    fn tenant_mut(&mut self, id: Option<&Text>) -> Option<&mut TenantState> {
        self.tenants.get_mut(id?).map(Arc::make_mut)
    }

    fn count_object(&mut self, tenant: Option<&Text>, change: i32) {
        if let Some(tenant) = self.tenant_mut(tenant) {
            tenant.other_objects = tenant.other_objects.saturating_add_signed(change);
        }
    }

    fn remove_source(&mut self, id: &Text) -> Option<Arc<Entry<Source>>> {
        let removed = self.sources.remove(id)?;
        self.count_object(removed.settings.owner(), -1);
        self.quiet.remove(id);
        if let Some(app) = removed.settings.app.as_ref().filter(|app| self.apps.get(&app.id) == Some(id)) {
            self.apps.remove(&app.id);
        }
        self.spent_notes.extend(removed.sealed_credentials());
        Some(removed)
    }

    fn save_tenant(&mut self, event: &Event, saved: &Saved<Tenant>) {
        self.unbind(&saved.id);
        for binding in saved.settings.bindings() {
            self.bindings.entry(binding).or_default().push(saved.id.clone());
        }
        if let Some(state) = self.tenant_mut(Some(&saved.id)) {
            state.entry = Entry::saved(event, saved, Some(&state.entry));
            return;
        }
        let state = TenantState {
            entry: Entry::saved(event, saved, None),
            targets: Named::new(),
            routes: Named::new(),
            routes_version: 0,
            paused: Default::default(),
            other_objects: 0,
        };
        self.tenants.insert(saved.id.clone(), Arc::new(state));
    }

    fn unbind(&mut self, id: &Text) {
        let Some(state) = self.tenants.get(id).cloned() else { return };
        for binding in state.entry.settings.bindings() {
            let mut claimants = self.bindings.remove(&binding).unwrap_or_default();
            claimants.retain(|claimant| claimant != id);
            if !claimants.is_empty() {
                self.bindings.insert(binding, claimants);
            }
        }
    }

    /// Its sources and tokens have gone by events of their own; its targets and routes go with it.
    fn delete_tenant(&mut self, id: &Text) {
        self.unbind(id);
        if let Some(state) = self.tenants.remove(id) {
            self.spent_notes.extend(state.targets.values().filter_map(|target| target.sealed_credentials()));
            self.keeping
                .deleted_tenants
                .extend(state.entry.settings.retention.map(|retention| (id.clone(), retention)));
        }
        self.deleted_tenants.insert(id.clone());
    }
}

impl TenantState {
    fn apply(&mut self, event: &Event) {
        match &event.data {
            Data::TargetSaved(saved) => save(&mut self.targets, event, saved),
            Data::TargetDeleted(named) => {
                self.targets.remove(&named.id);
                self.paused.remove(&named.id);
            }
            Data::TargetPaused(act) => drop(self.paused.insert(act.target.clone())),
            Data::TargetResumed(act) => drop(self.paused.remove(&act.target)),
            Data::RouteSaved(saved) => {
                save(&mut self.routes, event, saved);
                self.routes_version = event.position;
            }
            Data::RouteDeleted(named) => {
                self.routes.remove(&named.id);
                self.routes_version = event.position;
            }
            Data::DeclarationWithdrawn(Withdrawn { kind: Kind::Route, id }) => {
                withdraw(self.routes.get_mut(id), event);
                self.routes_version = event.position;
            }
            Data::DeclarationWithdrawn(Withdrawn { kind: Kind::Target, id }) => {
                withdraw(self.targets.get_mut(id), event)
            }
            Data::DeclarationWithdrawn(Withdrawn { kind: Kind::Tenant, .. }) => {
                self.entry.withdrawn = Some(event.position)
            }
            _ => {}
        }
    }
}

fn save<T: Clone>(entries: &mut Named<T>, event: &Event, saved: &Saved<T>) {
    let entry = Entry::saved(event, saved, entries.get(&saved.id).map(|earlier| &**earlier));
    entries.insert(saved.id.clone(), Arc::new(entry));
}

fn withdraw<T: Clone>(entry: Option<&mut Arc<Entry<T>>>, event: &Event) {
    if let Some(entry) = entry {
        Arc::make_mut(entry).withdrawn = Some(event.position);
    }
}
