//! Which tenant an installation belongs to.

use super::access::admission;
use super::{Decided, Decision};
use crate::Text;
use crate::command::{Claim, Declined, InstallationNews};
use crate::draft::Draft;
use crate::event::{BindingCause, Data, InstallationBound, InstallationReported, InstallationUnbound, Origin, Saved};
use crate::registry::Registry;
use crate::settings::{Role, Tenant};

impl Registry {
    /// An operator's binding, or else one that was made for it.
    pub fn tenant_of(&self, installation: u64) -> Option<&Text> {
        self.bound(&installation.to_string()).or_else(|| Some(&self.installations.bound.get(&installation)?.tenant))
    }

    fn is_free_name(&self, id: &Text) -> bool {
        !(self.tenants.contains_key(id) || self.deleted_tenants.contains(id) || self.sources.contains_key(id))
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
    decision
        .and(Some(tenant), Data::InstallationBound(InstallationBound { installation, source: source.clone(), cause }))
}

/// Binds an installation that exists. One that is bound already stays where it is.
pub(super) fn bind(registry: &Registry, id: &Text, installation: u64, account: Option<&str>) -> Decision {
    let source = registry.sources.get(id).map(|source| &source.settings);
    let Some(source) = source.filter(|_| registry.tenant_of(installation).is_none()) else {
        return Decision::nothing();
    };
    let by_owners =
        || Some((registry.bound(&format!("{id}:{}", account?.to_lowercase()))?.clone(), BindingCause::Owners));
    let by_default =
        || Some((source.tenant.clone().filter(|own| registry.tenants.contains_key(own))?, BindingCause::Default));
    let by_making = || {
        let own = own_tenant(installation);
        (source.auto_tenants && (registry.is_free_name(&own) || registry.tenants.contains_key(&own)))
            .then_some((own, BindingCause::NewTenant))
    };
    let chosen = by_owners().or_else(by_default).or_else(by_making);
    chosen.map_or_else(Decision::nothing, |(tenant, cause)| bound(registry, &tenant, installation, id, cause))
}

/// What goes before the delivery that brings the news, so that it reaches the new tenant itself.
pub(super) fn before(registry: &Registry, source: &Text, news: &InstallationNews) -> Decision {
    match news.action == "created" && !registry.installations.deleted.contains(&news.id) {
        true => bind(registry, source, news.id, news.account.as_deref()),
        false => Decision::nothing(),
    }
}

/// What follows it. Where GitHub can be asked, a webhook's word is not taken for a deletion.
pub(super) fn after(source: &Text, is_app: bool, news: &InstallationNews) -> Option<Data> {
    match is_app {
        true => {
            Some(Data::InstallationReported(InstallationReported { installation: news.id, source: source.clone() }))
        }
        false => (news.action == "deleted")
            .then_some(Data::InstallationUnbound(InstallationUnbound { installation: news.id, deleted: true })),
    }
}

/// GitHub has said that the installation is the claimant's. That undoes a binding that nobody chose, so it does not
/// matter whether the webhook came first; one that somebody did choose moves only for an owner of its tenant.
pub(super) fn claim(state: &Draft, claim: &Claim) -> Decided {
    let (registry, id) = (state.registry(), claim.installation);
    let owns = |tenant: &Text| registry.access.role(claim.claimant.person, Some(tenant)) == Some(Role::Owner);
    let is_unowned = |tenant: &Text| registry.access.members_of(Some(tenant)).next().is_none();
    let made = registry.installations.bound.get(&id);
    let may_move = made.is_none_or(|made| match made.cause {
        BindingCause::Default => true,
        BindingCause::NewTenant => is_unowned(&made.tenant) || owns(&made.tenant),
        BindingCause::Owners | BindingCause::Claim => owns(&made.tenant),
    });
    if !may_move || registry.bound(&id.to_string()).is_some() {
        return Err(Declined::conflict(
            "already_bound",
            "the installation is another tenant's; ask one of its owners for an invitation",
        )
        .into());
    }
    if let Some(tenant) = &claim.tenant {
        if !owns(tenant) {
            return Err(Declined::NotFound("tenant that you own").into());
        }
        return Ok(bound(registry, tenant, id, &claim.source, BindingCause::Claim));
    }
    // The tenant that the webhook made has the first deliveries, so it is the new one.
    let own = own_tenant(id);
    let is_waiting = made.is_some_and(|made| made.tenant == own) && (is_unowned(&own) || owns(&own));
    let tenant =
        if is_waiting || registry.is_free_name(&own) { own } else { Text::of(format_args!("{own}-{}", state.head())) };
    if !is_waiting && !registry.is_free_name(&tenant) {
        return Err(Declined::Stale.into());
    }
    Ok(bound(registry, &tenant, id, &claim.source, BindingCause::Claim)
        .and(Some(&tenant), admission(claim.claimant, Role::Owner)))
}
