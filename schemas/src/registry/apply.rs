//! How events change the registry.

use std::sync::Arc;

use super::{BY_FILE, Change, Entry, IssuedToken, Named, Registry, TenantState};
use crate::event::{Data, Event, Kind, Origin, Saved, TokenIssued, Withdrawn};
use crate::jobs::JobState;
use crate::keeping::Hold;
use crate::lease::Lease;
use crate::settings::{Source, Tenant};
use crate::{DEFAULT_TENANT, Position, Text};

impl Registry {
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
        if !Self::is_changed_by(&event.data) {
            return;
        }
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
            Data::ClockJumped(jump) => self.keeping.note_jump(event.position, *jump),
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

impl Change {
    fn of(event: &Event) -> Self {
        Self { position: event.position, at: event.at, by: event.by.clone() }
    }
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

    fn sealed_credentials(&self) -> Option<Position> {
        (self.origin == Origin::Api && self.credentials.is_some()).then_some(self.version)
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
