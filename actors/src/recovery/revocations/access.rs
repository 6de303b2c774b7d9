//! Members, connections and installations: whatever gives someone a way in.

use std::collections::BTreeSet;

use hookledger_schemas::Text;
use hookledger_schemas::event::{
    ConnectionSaved, ConnectionState, Data, InstallationBound, InstallationUnbound, MemberRemoved, MemberSaved,
};
use hookledger_schemas::installations::Binding;

use super::{Plan, Trust, saved};

impl Plan<'_> {
    /// Sessions and invitations end with every restore and repair.
    pub(super) fn take_access_away(&mut self) {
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
    pub(super) fn align_installations(&mut self) {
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
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hookledger_schemas::event::{BindingCause, Event};
    use hookledger_schemas::registry::Registry;
    use hookledger_schemas::settings::Role;
    use hookledger_schemas::{DEFAULT_TENANT, Key, Time};
    use hookledger_store::{EmbeddedOptions, EmbeddedStore, Keyring};

    use super::*;
    use crate::Ledger;
    use crate::recovery::scribe::Order;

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
