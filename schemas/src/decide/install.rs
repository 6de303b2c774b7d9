//! Which tenant an installation belongs to.

use super::access::admission;
use super::{Decided, Decision};
use crate::Text;
use crate::command::{Claim, Declined, InstallationNews};
use crate::draft::Draft;
use crate::event::{BindingCause, Data, InstallationBound, InstallationReported, InstallationUnbound, Origin, Saved};
use crate::installations::Binding;
use crate::registry::Registry;
use crate::settings::{Role, Tenant};

impl Registry {
    /// An operator's binding, or else one that was made for it.
    pub fn tenant_of(&self, source: &str, installation: u64) -> Option<&Text> {
        self.bound(&installation.to_string()).or_else(|| Some(&self.binding(source, installation)?.tenant))
    }

    pub fn binding(&self, source: &str, installation: u64) -> Option<&Binding> {
        self.installations.find(installation, source, self.app_of(source))
    }

    pub fn app_of(&self, source: &str) -> Option<u64> {
        Some(self.sources.get(source)?.settings.app.as_ref()?.id)
    }

    fn tenant_naming(&self, source: &str, account: &str) -> Option<&Text> {
        self.bound(&format!("{source}:{}", account.to_lowercase()))
    }

    fn is_free_name(&self, id: &Text) -> bool {
        !(self.tenants.contains_key(id) || self.deleted_tenants.contains(id) || self.sources.contains_key(id))
    }

    /// Whether the tenant is as a webhook made it. Once it has a member, an object or a setting, it is somebody's.
    fn is_untouched(&self, tenant: &Text) -> bool {
        let is_bare = self.tenants.get(tenant).is_some_and(|state| {
            state.entry.origin == Origin::Api && state.entry.version == state.entry.created && state.objects() == 0
        });
        is_bare && self.access.members_of(Some(tenant)).next().is_none()
    }
}

fn own_tenant(installation: u64) -> Text {
    Text::of(format_args!("inst-{installation}"))
}

fn bound(registry: &Registry, tenant: &Text, installation: u64, source: &Text, cause: BindingCause) -> Decision {
    let mut decision = Decision::nothing();
    if !registry.tenants.contains_key(tenant) {
        let made = Saved { id: tenant.clone(), origin: Origin::Api, settings: Tenant::default(), credentials: None };
        decision = decision.and(Some(tenant), Data::TenantSaved(Box::new(made)));
    }
    let bound = InstallationBound { installation, source: source.clone(), app: registry.app_of(source), cause };
    decision.and(Some(tenant), Data::InstallationBound(bound))
}

/// Binds an installation that exists. One that is bound already stays where it is.
pub(super) fn bind(registry: &Registry, id: &Text, installation: u64, account: Option<&str>) -> Decision {
    let source = registry.sources.get(id).map(|source| &source.settings);
    let Some(source) = source.filter(|_| registry.tenant_of(id, installation).is_none()) else {
        return Decision::nothing();
    };
    let by_owners = || Some((registry.tenant_naming(id, account?)?.clone(), BindingCause::Owners));
    let by_default =
        || Some((source.tenant.clone().filter(|own| registry.tenants.contains_key(own))?, BindingCause::Default));
    // One of that name may be another source's, or the very one that an operator has taken the installation from.
    let by_making = || {
        let own = own_tenant(installation);
        (source.auto_tenants && registry.is_free_name(&own)).then_some((own, BindingCause::NewTenant))
    };
    let chosen = by_owners().or_else(by_default).or_else(by_making);
    chosen.map_or_else(Decision::nothing, |(tenant, cause)| bound(registry, &tenant, installation, id, cause))
}

/// What goes before the delivery that brings the news, so that it reaches the new tenant itself.
pub(super) fn before(registry: &Registry, source: &Text, news: &InstallationNews) -> Decision {
    match news.action == "created" && !registry.installations.is_deleted(news.id, source) {
        true => bind(registry, source, news.id, news.account.as_deref()),
        false => Decision::nothing(),
    }
}

/// What follows it. Where GitHub can be asked, a webhook's word is not taken for a deletion.
pub(super) fn after(source: &Text, is_app: bool, news: &InstallationNews) -> Option<Data> {
    let (installation, source) = (news.id, source.clone());
    match is_app {
        true => Some(Data::InstallationReported(InstallationReported { installation, source })),
        false => (news.action == "deleted").then_some(Data::InstallationUnbound(InstallationUnbound {
            installation,
            source,
            deleted: true,
        })),
    }
}

/// GitHub has said that the installation is the claimant's. That undoes a binding that nobody chose, so it does not
/// matter whether the webhook came first; one that somebody did choose moves only for an owner of its tenant.
pub(super) fn claim(state: &Draft, claim: &Claim) -> Decided {
    let (registry, id, person) = (state.registry(), claim.installation, claim.claimant.person);
    let owns = |tenant: &Text| registry.access.role(person, Some(tenant)) == Some(Role::Owner);
    let made = registry.binding(&claim.source, id);
    let waiting = made.filter(|made| made.cause == BindingCause::NewTenant && registry.is_untouched(&made.tenant));
    let chosen = made.filter(|made| made.cause != BindingCause::Default && waiting.is_none());
    let holder = chosen.map(|made| &made.tenant).or_else(|| registry.tenant_naming(&claim.source, &claim.account));
    if holder.is_some_and(|tenant| !owns(tenant)) || registry.bound(&id.to_string()).is_some() {
        let detail = "the installation is another tenant's; ask one of its owners for an invitation";
        return Err(Declined::conflict("already_bound", detail).into());
    }
    let bound_to = |tenant: &Text| bound(registry, tenant, id, &claim.source, BindingCause::Claim);
    if let Some(tenant) = &claim.tenant {
        return if owns(tenant) { Ok(bound_to(tenant)) } else { Err(Declined::NotFound("tenant that you own").into()) };
    }
    // Claiming again makes no further tenant.
    let own = own_tenant(id);
    let is_its =
        |tenant: &Text| tenant.strip_prefix(&*own).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    if let Some(tenant) = registry.access.roles(person).filter_map(|own| own.0).find(|own| is_its(own) && owns(own)) {
        return Ok(bound_to(tenant));
    }
    // The tenant that the webhook made has the first deliveries, so it is the new one.
    let names = [own.clone(), Text::of(format_args!("{own}-{}", state.head()))];
    let tenant = waiting.map(|made| &made.tenant).or_else(|| names.iter().find(|name| registry.is_free_name(name)));
    let tenant = tenant.ok_or(Declined::Stale)?;
    Ok(bound_to(tenant).and(Some(tenant), admission(claim.claimant, Role::Owner)))
}
