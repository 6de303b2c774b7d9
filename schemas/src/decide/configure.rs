//! Changes to configuration. The file and the API come through the same checks.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Decided, Decision};
use crate::command::{Declaration, Declined, Object};
use crate::draft::Draft;
use crate::event::{Data, Event, Kind, LedgerCreated, Named, Origin, Saved, Withdrawn};
use crate::registry::{Entry, Registry};
use crate::settings::{BUILT_IN_SOURCES, Invalid, Quota, Source, Tenant};
use crate::{DEFAULT_TENANT, Key, Position, Text, Time};

/// What the checks need to know of an object that exists, whatever its kind.
struct Existing {
    version: Position,
    is_declared: bool,
    is_unchanged: bool,
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Tenant(_) => Kind::Tenant,
            Self::Source(_) => Kind::Source,
            Self::Target(_) => Kind::Target,
            Self::Route(_) => Kind::Route,
        }
    }

    pub fn id(&self) -> &Text {
        match self {
            Self::Tenant(saved) => &saved.id,
            Self::Source(saved) => &saved.id,
            Self::Target(saved) => &saved.id,
            Self::Route(saved) => &saved.id,
        }
    }

    pub fn tenant(&self) -> Option<&Text> {
        match self {
            Self::Tenant(saved) => Some(&saved.id),
            Self::Source(saved) => saved.settings.owner(),
            Self::Target(saved) => saved.settings.tenant.as_ref(),
            Self::Route(saved) => saved.settings.tenant.as_ref(),
        }
    }

    pub fn set_provenance(&mut self, origin: Origin, credentials: Option<Key>) {
        match self {
            Self::Tenant(saved) => saved.origin = origin,
            Self::Route(saved) => saved.origin = origin,
            Self::Source(saved) => (saved.origin, saved.credentials) = (origin, credentials),
            Self::Target(saved) => (saved.origin, saved.credentials) = (origin, credentials),
        }
    }

    pub fn event(&self) -> Data {
        match self.clone() {
            Self::Tenant(saved) => Data::TenantSaved(saved),
            Self::Source(saved) => Data::SourceSaved(saved),
            Self::Target(saved) => Data::TargetSaved(saved),
            Self::Route(saved) => Data::RouteSaved(saved),
        }
    }

    /// Lifetimes inherit from each other, so half of one file's and half of another's could erase what both would keep.
    fn with_retention_of(&self, registry: &Registry) -> Self {
        let mut object = self.clone();
        match (&mut object, registry.tenants.get(self.id()), registry.sources.get(self.id())) {
            (Self::Tenant(saved), Some(tenant), _) => saved.settings.retention = tenant.entry.settings.retention,
            (Self::Source(saved), _, Some(source)) => saved.settings.retention = source.settings.retention,
            _ => {}
        }
        object
    }

    fn existing(&self, registry: &Registry) -> Option<Existing> {
        fn compare<T: Clone + Serialize>(entry: &Entry<T>, saved: &Saved<T>) -> Existing {
            let text = |settings| serde_json::to_vec(settings).ok();
            let is_unchanged = entry.withdrawn.is_none()
                && (entry.origin, entry.credentials) == (saved.origin, saved.credentials)
                && text(&entry.settings) == text(&saved.settings);
            Existing { version: entry.version, is_declared: entry.is_declared(), is_unchanged }
        }

        let tenant = || registry.tenants.get(self.tenant()?);
        Some(match self {
            Self::Tenant(saved) => compare(&tenant()?.entry, saved),
            Self::Source(saved) => compare(registry.sources.get(&saved.id)?, saved),
            Self::Target(saved) => compare(tenant()?.targets.get(&saved.id)?, saved),
            Self::Route(saved) => compare(tenant()?.routes.get(&saved.id)?, saved),
        })
    }
}

pub(super) fn save(state: &Draft, object: &Object, replaces: Option<Position>) -> Decided {
    let (registry, existing) = (state.registry(), object.existing(state.registry()));
    match &existing {
        Some(existing) if existing.is_declared => return Err(read_only(object.kind(), object.id()).into()),
        _ if existing.as_ref().map(|existing| existing.version) != replaces => return Err(Declined::Stale.into()),
        Some(existing) if existing.is_unchanged => return Ok(Decision::nothing()),
        Some(_) => {}
        None => check_room(registry, object.tenant())?,
    }
    let decision = Decision::event(object.tenant(), object.event());
    check(&outcome(registry, state.head(), &decision), object)?;
    Ok(decision)
}

pub(super) fn declare(registry: &Registry, head: Position, file: &Declaration) -> Result<Decision, Declined> {
    let waiting: Option<Vec<_>> =
        file.is_disputed.then(|| file.objects.iter().map(|own| own.with_retention_of(registry)).collect());
    let objects = waiting.as_ref().unwrap_or(&file.objects);
    let mut decision = if file.is_disputed { Decision::nothing() } else { withdrawals(registry, objects) };
    if !file.is_disputed && file.retention != registry.keeping.deployment {
        decision = decision.and(None, Data::RetentionSet(file.retention));
    }
    let is_changed = |object: &Object| !object.existing(registry).is_some_and(|existing| existing.is_unchanged);
    let changed: Vec<_> = objects.iter().enumerate().filter(|(_, object)| is_changed(object)).collect();
    decision.events.extend(changed.iter().map(|(_, object)| (object.tenant().cloned(), object.event())));
    // Checked against the end result, so that the file can move a binding from one tenant to another.
    let after = outcome(registry, head, &decision);
    for (index, object) in changed {
        check(&after, object).map_err(|cause| Declined::BadDeclaration { index, cause: Box::new(cause) })?;
    }
    Ok(decision)
}

/// Checks that what a file declares is whole by itself: that a new ledger would take it.
pub fn check_declarations(objects: &[Object]) -> Result<(), Declined> {
    let created = Data::LedgerCreated(LedgerCreated { ledger: Default::default(), environment: Text::default() });
    let file = Declaration { objects: objects.to_vec(), ..Declaration::default() };
    declare(&outcome(&Registry::default(), 0, &Decision::event(None, created)), 1, &file).map(drop)
}

fn withdrawals(registry: &Registry, objects: &[Object]) -> Decision {
    let scope = |kind, tenant| if kind == Kind::Source { None } else { tenant };
    let kept: BTreeSet<_> =
        objects.iter().map(|object| (object.kind(), scope(object.kind(), object.tenant()), object.id())).collect();
    let declared = registry.file_objects().into_iter().filter_map(|(name, has_left)| (!has_left).then_some(name));
    let gone = declared.filter(|(kind, tenant, id)| !kept.contains(&(*kind, scope(*kind, *tenant), *id)));
    gone.fold(Decision::nothing(), |decision, (kind, tenant, id)| {
        let id = id.clone();
        // `default` always exists, so it only loses what the file gave it.
        let data = if kind == Kind::Tenant && id == DEFAULT_TENANT {
            Data::TenantSaved(Box::new(Saved {
                id,
                origin: Origin::Api,
                settings: Tenant::default(),
                credentials: None,
            }))
        } else {
            Data::DeclarationWithdrawn(Withdrawn { kind, id })
        };
        decision.and(tenant, data)
    })
}

/// The registry as the decision would leave it.
fn outcome(registry: &Registry, head: Position, decision: &Decision) -> Registry {
    let mut registry = registry.clone();
    for (position, (tenant, data)) in (head + 1..).zip(decision.events.iter().cloned()) {
        registry.apply(&Event { position, at: Time(0), tenant, by: Text::default(), data });
    }
    registry
}

/// Checks how an object fits with the others, once it is among them.
fn check(registry: &Registry, object: &Object) -> Result<(), Declined> {
    let id = object.id();
    match object {
        Object::Tenant(saved) => {
            if registry.deleted_tenants.contains(id) {
                return Err(Declined::conflict("tenant_deleted", "a deleted tenant's id is never used again"));
            }
            let is_anothers_source = registry.sources.get(id).is_some_and(|source| source.settings.owner() != Some(id));
            if is_anothers_source || BUILT_IN_SOURCES.contains(&id.as_str()) {
                return Err(Declined::conflict("name_taken", format_args!("{id} is the name of a source")));
            }
            saved.settings.bindings().try_for_each(|binding| {
                match registry.claimants(&binding).find(|other| *other != id && registry.is_active(other)) {
                    Some(other) => Err(Declined::conflict(
                        "binding_taken",
                        format_args!("{binding} is bound to the tenant {other}"),
                    )),
                    None => Ok(()),
                }
            })
        }
        Object::Source(saved) => {
            if registry.tenants.contains_key(id) && object.tenant() != Some(id) {
                return Err(Declined::conflict(
                    "name_taken",
                    format_args!("{id} is the name of a tenant's own endpoint"),
                ));
            }
            if let Some(app) = &saved.settings.app {
                let has_it = |source: &Entry<Source>| {
                    source.withdrawn.is_none() && source.settings.app.as_ref().is_some_and(|own| own.id == app.id)
                };
                if let Some((other, _)) = registry.sources.iter().find(|(other, source)| *other != id && has_it(source))
                {
                    return Err(Declined::conflict(
                        "app_taken",
                        format_args!("the App {} is the source {other}", app.id),
                    ));
                }
            }
            saved.settings.tenant.as_ref().map_or(Ok(()), |tenant| check_tenant(registry, tenant))
        }
        Object::Target(_) => check_tenant(registry, object.tenant().map_or("", |tenant| tenant)),
        Object::Route(saved) => {
            let tenant = object.tenant().map_or("", |tenant| tenant);
            check_tenant(registry, tenant)?;
            match saved.settings.targets.0.iter().find(|target| registry.target(tenant, target).is_none()) {
                Some(missing) => {
                    Err(Invalid::new("targets", format_args!("the tenant has no target {missing}")).into())
                }
                None => Ok(()),
            }
        }
    }
}

pub(super) fn check_tenant(registry: &Registry, tenant: &str) -> Result<(), Declined> {
    Ok(Invalid::unless(registry.tenants.contains_key(tenant), "tenant", format_args!("there is no tenant {tenant}"))?)
}

pub(super) fn check_room(registry: &Registry, tenant: Option<&Text>) -> Result<(), Declined> {
    let Some((tenant, state)) = tenant.and_then(|tenant| registry.tenants.get_key_value(tenant)) else { return Ok(()) };
    match registry.quotas(tenant).objects {
        Some(most) if state.objects() >= most => {
            Err(Declined::OverQuota { tenant: tenant.clone(), quota: Quota::Objects })
        }
        _ => Ok(()),
    }
}

fn read_only(kind: Kind, id: &str) -> Declined {
    Declined::conflict("declared_in_file", format_args!("the {kind} {id} is declared in the file; change it there"))
}

pub(super) fn delete(registry: &Registry, kind: Kind, tenant: Option<&Text>, id: &Text) -> Decided {
    let state = tenant.and_then(|tenant| registry.tenants.get(tenant));
    let (is_declared, event): (_, fn(Named) -> Data) = match kind {
        Kind::Tenant => (state.map(|state| state.entry.is_declared()), Data::TenantDeleted),
        Kind::Target => (state.and_then(|state| Some(state.targets.get(id)?.is_declared())), Data::TargetDeleted),
        Kind::Route => (state.and_then(|state| Some(state.routes.get(id)?.is_declared())), Data::RouteDeleted),
        Kind::Source => {
            let source = registry.sources.get(id).filter(|source| source.settings.owner() == tenant);
            (source.map(|source| source.is_declared()), Data::SourceDeleted)
        }
        Kind::Token => (registry.token(id).map(|_| false), Data::TokenRevoked),
    };
    if is_declared.ok_or(Declined::NotFound(kind.word()))? {
        return Err(read_only(kind, id).into());
    }
    if kind == Kind::Tenant && id == DEFAULT_TENANT {
        return Err(Declined::conflict("default_tenant", "the tenant default always exists").into());
    }
    let named = |id: &Text| Named { id: id.clone() };
    let mut decision = Decision::nothing();
    for issued in registry.tokens.values().filter(|issued| issued.token.tenant.as_ref() == tenant) {
        if kind == Kind::Tenant || (kind == Kind::Target && issued.token.target.as_ref() == Some(id)) {
            decision = decision.and(tenant, Data::TokenRevoked(named(&issued.id)));
        }
    }
    if kind == Kind::Tenant {
        for (source, _) in registry.sources.iter().filter(|(_, source)| source.settings.owner() == tenant) {
            decision = decision.and(tenant, Data::SourceDeleted(named(source)));
        }
    }
    Ok(decision.and(tenant, event(named(id))))
}
