//! Brings a ledger that lacks some events into line with a registry that saw them.

use std::collections::BTreeSet;
use std::sync::Arc;

use hookledger_schemas::event::{
    ConnectionSaved, ConnectionState, Data, HoldPlaced, InstallationBound, InstallationUnbound, Intervention, Kind,
    MemberRemoved, MemberSaved, NOTE_SLOT, Named, Origin, Saved,
};
use hookledger_schemas::installations::Binding;
use hookledger_schemas::jobs::JobState;
use hookledger_schemas::registry::{Entry, Registry, TenantState};
use hookledger_schemas::settings::{Source, Target};
use hookledger_schemas::{Key, Position, Text};
use hookledger_store::{Part, PartId};
use serde::Serialize;

use super::Result;
use super::scribe::Order;
use crate::Ledger;
use crate::erasing::HoldScope;
use crate::sealed::{fresh_name, unless_damaged};
use crate::search::Search;

const WIDENED_HOLD: &str = "Its filter and reason were lost, so it covers all that it might have.";
const SECRET_NEEDED: &str = "disabled until it is saved again with its secrets";

/// One thing that was done to an object, for people.
#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: &'static str,
    pub tenant: Option<Text>,
    pub id: Text,
    pub action: &'static str,
}

/// How far the later registry is believed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    /// It is of another branch of the history: it may take away, and not give.
    Revocations,
    /// It is of this very log, so what it has and the ledger lacks was lost.
    Everything,
}

/// A source's or a target's settings.
trait Guarded: Clone {
    const KIND: Kind;
    fn enabled(&mut self) -> &mut bool;
    fn saved(saved: Box<Saved<Self>>) -> Data;

    /// Says whether that changed it.
    fn take_retention(&mut self, _later: &Self) -> bool {
        false
    }
}

impl Guarded for Source {
    const KIND: Kind = Kind::Source;

    fn enabled(&mut self) -> &mut bool {
        &mut self.enabled
    }

    fn saved(saved: Box<Saved<Self>>) -> Data {
        Data::SourceSaved(saved)
    }

    fn take_retention(&mut self, later: &Self) -> bool {
        std::mem::replace(&mut self.retention, later.retention) != later.retention
    }
}

impl Guarded for Target {
    const KIND: Kind = Kind::Target;

    fn enabled(&mut self) -> &mut bool {
        &mut self.enabled
    }

    fn saved(saved: Box<Saved<Self>>) -> Data {
        Data::TargetSaved(saved)
    }
}

struct Plan<'a> {
    ledger: &'a Ledger,
    own: &'a Registry,
    later: &'a Registry,
    trust: Trust,
    orders: Vec<Order>,
    changes: Vec<Change>,
}

impl Ledger {
    /// What the file declares is left to the file, which is read again at the next start.
    pub(super) fn align_with(&self, later: &Registry, trust: Trust, by: &str) -> Result<Vec<Change>> {
        let own = self.projections.registry();
        let mut plan = Plan { ledger: self, own: &own, later, trust, orders: Vec::new(), changes: Vec::new() };
        plan.take_access_away();
        plan.take_away();
        for (id, state) in
            later.tenants.iter().filter(|(id, _)| trust == Trust::Everything || own.tenants.contains_key(*id))
        {
            plan.align_tenant(id, state)?;
        }
        for (id, source) in &later.sources {
            let tenant = own.sources.get(id).unwrap_or(source).settings.owner();
            plan.align_guarded(tenant, id, own.sources.get(id), source)?;
        }
        plan.align_installations();
        plan.align_holds()?;
        self.carry_out(plan.orders, by)?;
        Ok(plan.changes)
    }
}

fn saved<T: Clone>(id: &Text, entry: &Entry<T>) -> Box<Saved<T>> {
    let (id, settings) = (id.clone(), entry.settings.clone());
    Box::new(Saved { id, origin: entry.origin, settings, credentials: entry.credentials })
}

impl Plan<'_> {
    fn add(&mut self, (kind, tenant, id): (&'static str, Option<&Text>, &Text), action: &'static str, data: Data) {
        self.orders.push(Order::record(tenant, data));
        self.changes.push(Change { kind, tenant: tenant.cloned(), id: id.clone(), action });
    }

    fn seal_with_last(&mut self, parts: Vec<Vec<u8>>) {
        self.orders.last_mut().expect("an order was just added").parts = parts;
    }

    /// Sessions and invitations end with every restore and repair.
    fn take_access_away(&mut self) {
        let (own, later) = (self.own, self.later);
        for (id, member) in &own.access.members {
            let (name, person) = (("member", member.tenant.as_ref(), id), member.person);
            match later.access.members.get(id).map(|later| later.role) {
                None => self.add(name, "removed", Data::MemberRemoved(MemberRemoved { person, erased: true })),
                Some(None) if member.role.is_some() => {
                    self.add(name, "removed", Data::MemberRemoved(MemberRemoved { person, erased: false }));
                }
                Some(Some(role)) if member.role.is_some_and(|own| role > own) => {
                    self.add(name, "given a lower role", Data::MemberSaved(MemberSaved { person, role, sealed: None }));
                }
                Some(_) => {}
            }
        }
        for (generation, connection) in &later.connections.0 {
            let (earlier, saved) = (own.connections.0.get(generation), &connection.saved);
            let target = connection.tenant.as_ref().and_then(|tenant| own.target(tenant, &saved.target));
            // Client credentials would get new tokens, so their end counts even where the ledger has none.
            let has_ended =
                saved.state != ConnectionState::Active && target.is_some_and(|own| own.created == *generation);
            let is_news = earlier.is_none_or(|own| own.version < connection.version);
            if !(is_news && (has_ended || earlier.is_some_and(|own| own.saved.has_tokens))) {
                continue;
            }
            let ended = ConnectionSaved { has_tokens: false, replaces: None, ..saved.clone() };
            let name = ("connection", connection.tenant.as_ref(), &connection.saved.target);
            self.add(name, "its tokens erased", Data::ConnectionSaved(ended));
        }
    }

    /// One that had moved is bound where it went, since unbound it would fall to the source's tenant.
    fn align_installations(&mut self) {
        let (own, later) = (&self.own.installations, &self.later.installations);
        for binding in own.all().filter(|binding| !later.with_id(binding.installation).contains(binding)) {
            let Binding { installation, source, .. } = binding.clone();
            let unbound =
                InstallationUnbound { installation, deleted: later.is_deleted(installation, &source), source };
            let name = ("installation", Some(&binding.tenant), &Text::of(installation));
            self.add(name, "unbound", Data::InstallationUnbound(unbound));
        }
        let mut made = BTreeSet::new();
        for binding in later.all().filter(|binding| !own.with_id(binding.installation).contains(binding)) {
            let Binding { installation, tenant, source, app, cause } = binding.clone();
            let Some(state) = self.later.tenants.get(&tenant) else { continue };
            if self.trust == Trust::Revocations
                && !self.own.tenants.contains_key(&tenant)
                && made.insert(&binding.tenant)
            {
                let empty = Data::TenantSaved(saved(&tenant, &state.entry));
                self.add(("tenant", Some(&tenant), &tenant), "made, with no members or objects", empty);
            }
            let bound = Data::InstallationBound(InstallationBound { installation, source, app, cause });
            self.add(("installation", Some(&tenant), &Text::of(installation)), "bound", bound);
        }
    }

    fn take_away(&mut self) {
        let (own, later) = (self.own, self.later);
        let named = |id: &Text| Named { id: id.clone() };
        for (_, issued) in own.tokens.iter().filter(|(hash, _)| !later.tokens.contains_key(*hash)) {
            self.add(
                ("token", issued.token.tenant.as_ref(), &issued.id),
                "revoked",
                Data::TokenRevoked(named(&issued.id)),
            );
        }
        for (id, source) in own.sources.iter().filter(|(id, _)| !later.sources.contains_key(*id)) {
            // What it received is kept for as long as it last said.
            let retention = later.keeping.of_deleted_source(source.settings.owner(), id);
            if retention.is_some() && retention != source.settings.retention {
                let mut last = saved(id, source);
                (last.settings.retention, last.credentials) = (retention, None);
                self.orders.push(Order::record(source.settings.owner(), Data::SourceSaved(last)));
            }
            self.add(("source", source.settings.owner(), id), "deleted", Data::SourceDeleted(named(id)));
        }
        for id in later.deleted_tenants.iter().filter(|id| !own.deleted_tenants.contains(*id)) {
            if let Some((state, retention)) = own.tenants.get(id).zip(later.keeping.deleted_tenants.get(id)) {
                let mut last = saved(id, &state.entry);
                last.settings.retention = Some(*retention);
                self.orders.push(Order::record(Some(id), Data::TenantSaved(last)));
            }
            self.add(("tenant", Some(id), id), "deleted", Data::TenantDeleted(named(id)));
        }
        for (tenant, state) in &own.tenants {
            let Some(later) = later.tenants.get(tenant) else { continue };
            for id in state.routes.keys().filter(|id| !later.routes.contains_key(*id)) {
                self.add(("route", Some(tenant), id), "deleted", Data::RouteDeleted(named(id)));
            }
            for id in state.targets.keys().filter(|id| !later.targets.contains_key(*id)) {
                self.add(("target", Some(tenant), id), "deleted", Data::TargetDeleted(named(id)));
            }
        }
        for (id, job) in own.erasures.running() {
            if later.erasures.0.get(id).is_some_and(|later| later.state == JobState::Cancelled) {
                self.add(("erasure", job.tenant.as_ref(), id), "cancelled", Data::ErasureCancelled(named(id)));
            }
        }
    }

    /// Whether an object without credentials is saved as the later registry has it.
    fn is_outdated<T>(&self, own: Option<&Entry<T>>, later: &Entry<T>) -> bool {
        match own {
            Some(own) => own.version < later.version && later.origin == Origin::Api,
            None => self.trust == Trust::Everything,
        }
    }

    fn align_tenant(&mut self, tenant: &Text, later: &TenantState) -> Result<()> {
        let own = self.own.tenants.get(tenant);
        // Its bindings may have been taken from it, or its payloads be kept longer.
        if self.is_outdated(own.map(|own| &own.entry), &later.entry) {
            self.add(
                ("tenant", Some(tenant), tenant),
                "brought up to date",
                Data::TenantSaved(saved(tenant, &later.entry)),
            );
        }
        for (id, target) in later.targets.iter() {
            self.align_guarded(Some(tenant), id, own.and_then(|own| own.targets.get(id)), target)?;
        }
        for (id, route) in later.routes.iter() {
            let own = own.and_then(|own| own.routes.get(id)).map(Arc::as_ref);
            if self.is_outdated(own, route) && (self.trust == Trust::Everything || !route.settings.enabled) {
                self.add(("route", Some(tenant), id), "brought up to date", Data::RouteSaved(saved(id, route)));
            }
        }
        for id in later.paused.iter().filter(|id| !own.is_some_and(|own| own.paused.contains(*id))) {
            if self.trust == Trust::Everything || own.is_some_and(|own| own.targets.contains_key(id)) {
                let act = Intervention { target: id.clone(), sealed: None };
                self.add(("target", Some(tenant), id), "paused", Data::TargetPaused(act));
            }
        }
        Ok(())
    }

    fn align_guarded<T: Guarded>(
        &mut self,
        tenant: Option<&Text>,
        id: &Text,
        own: Option<&Arc<Entry<T>>>,
        later: &Entry<T>,
    ) -> Result<()> {
        let is_outdated = self.is_outdated(own.map(Arc::as_ref), later);
        let mut kept = match own {
            _ if is_outdated && self.trust == Trust::Everything => later,
            Some(own) if own.origin == Origin::Api => own,
            _ => return Ok(()),
        };
        let mut object = saved(id, kept);
        let is_disabled = *object.settings.enabled() && !*later.settings.clone().enabled();
        let has_new_retention = object.settings.take_retention(&later.settings);
        let is_replaced = kept.credentials != later.credentials;
        if let Some(own) = own.filter(|own| own.origin == Origin::Api && own.credentials == kept.credentials)
            && self.sealed_credentials(own.version, own.credentials)?.is_some()
        {
            kept = own;
        }
        let sealed = if is_replaced { None } else { self.sealed_credentials(kept.version, kept.credentials)? };
        let action = if is_replaced || (object.sealed_credentials().is_some() && sealed.is_none()) {
            object.credentials = None;
            SECRET_NEEDED
        } else if is_disabled {
            "disabled"
        } else if is_outdated && self.trust == Trust::Everything {
            "brought up to date"
        } else if has_new_retention {
            "given its later retention"
        } else {
            return Ok(());
        };
        *object.settings.enabled() &= !is_disabled && action != SECRET_NEEDED;
        self.add((T::KIND.word(), tenant, id), action, T::saved(object));
        self.seal_with_last(sealed.into_iter().collect());
        Ok(())
    }

    /// Credentials as they are stored, if they open. They are bound to their name, so another event may carry them.
    fn sealed_credentials(&self, position: Position, name: Option<Key>) -> Result<Option<Vec<u8>>> {
        let opened = name.map(|name| unless_damaged(self.ledger.note::<serde::de::IgnoredAny>(position, name)));
        if opened.transpose()?.flatten().is_none() {
            return Ok(None);
        }
        Ok(match self.ledger.store.part(PartId { position, slot: NOTE_SLOT })? {
            Part::Stored(sealed) => Some(sealed),
            Part::Erased | Part::Missing => None,
        })
    }

    fn align_holds(&mut self) -> Result<()> {
        let (own, later) = (&self.own.keeping.holds, &self.later.keeping.holds);
        for (id, hold) in own.iter().filter(|(id, _)| !later.contains_key(*id)) {
            self.add(("hold", hold.tenant.as_ref(), id), "released", Data::HoldReleased(Named { id: id.clone() }));
        }
        for (id, hold) in later.iter().filter(|(id, _)| !own.contains_key(*id)) {
            let (sealed, tenant) = (fresh_name(), hold.tenant.as_ref());
            let scope = HoldScope { filter: Search { tenant: tenant.cloned(), ..Search::default() }, delivery: None };
            let action = if tenant.is_some() { "placed, on the whole tenant" } else { "placed, on the whole ledger" };
            self.add(("hold", tenant, id), action, Data::HoldPlaced(HoldPlaced { id: id.clone(), sealed }));
            self.seal_with_last(self.ledger.seal_filter(sealed, &scope, WIDENED_HOLD)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use hookledger_schemas::event::{BindingCause, Event};
    use hookledger_schemas::settings::Role;
    use hookledger_schemas::{DEFAULT_TENANT, Time};
    use hookledger_store::{EmbeddedOptions, EmbeddedStore, Keyring};

    use super::*;

    #[test]
    fn people_installations_and_connections_lose_what_they_had_lost() {
        let (folder, tenant) = (tempfile::tempdir().unwrap(), Text::from(DEFAULT_TENANT));
        let store = Arc::new(EmbeddedStore::open(&folder.path().join("log"), EmbeddedOptions::default()).unwrap().0);
        let projections = folder.path().join("projections");
        let ledger = Ledger::open(store, Keyring::generate(), &projections, Some("prod"), &mut |_| {}).unwrap();
        let [owner, demoted, kept, binding] = [1, 2, 3, 4].map(|byte| Key([byte; 16]));
        let member = |person, role, sealed| Data::MemberSaved(MemberSaved { person, role, sealed });
        let connection = |state, has_tokens| {
            let target = "app".into();
            Data::ConnectionSaved(ConnectionSaved { target, generation: 1, state, binding, has_tokens, replaces: None })
        };
        let granted = [
            member(owner, Role::Owner, Some(owner)),
            member(demoted, Role::Admin, Some(demoted)),
            member(kept, Role::Admin, Some(kept)),
            Data::InstallationBound(InstallationBound {
                installation: 7,
                source: "app".into(),
                app: None,
                cause: BindingCause::Claim,
            }),
            connection(ConnectionState::Active, true),
        ];
        ledger.carry_out(granted.into_iter().map(|data| Order::record(Some(&tenant), data)).collect(), "test").unwrap();

        let mut later = Registry::clone(&ledger.projections.registry());
        let revoked = [
            Data::MemberRemoved(MemberRemoved { person: owner, erased: false }),
            member(demoted, Role::Viewer, None),
            member(kept, Role::Owner, None),
            Data::InstallationUnbound(InstallationUnbound { installation: 7, source: "app".into(), deleted: false }),
            connection(ConnectionState::Disconnected, false),
        ];
        for (position, data) in (100..).zip(revoked) {
            later.apply(&Event { position, at: Time(0), tenant: Some(tenant.clone()), by: "test".into(), data });
        }
        ledger.align_with(&later, Trust::Revocations, "test").unwrap();

        let own = ledger.projections.registry();
        let roles = [owner, demoted, kept].map(|person| own.access.role(person, Some(&tenant)));
        assert_eq!(roles, [None, Some(Role::Viewer), Some(Role::Admin)]);
        assert!(own.installations.with_id(7).is_empty() && !own.connections.0[&1].saved.has_tokens);
    }
}
