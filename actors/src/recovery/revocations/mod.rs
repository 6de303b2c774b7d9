//! Brings a ledger that lacks some events into line with a registry that saw them.

mod access;
mod guarded;

use std::sync::Arc;

use hookledger_schemas::Text;
use hookledger_schemas::event::{Data, HoldPlaced, Intervention, Named, Origin, Saved};
use hookledger_schemas::jobs::JobState;
use hookledger_schemas::registry::{Entry, Registry, TenantState};
use serde::Serialize;

use super::Result;
use super::scribe::Order;
use crate::Ledger;
use crate::erasing::HoldScope;
use crate::sealed::fresh_name;
use crate::search::Search;

const WIDENED_HOLD: &str = "Its filter and reason were lost, so it covers all that it might have.";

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
