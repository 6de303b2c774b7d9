//! GitHub Apps, the recovery of what they missed, and the installations that have been bound. An App is changed as the
//! source that it is.

use axum::Json;
use hookledger_actors::apps::{Missed, Recovery, Round};
use hookledger_schemas::event::{BindingCause, Data, InstallationUnbound};
use hookledger_schemas::installations::Binding;
use hookledger_schemas::{Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_apps))
        .routes(routes!(get_recovery, recover_now))
        .routes(routes!(list_installations))
        .routes(routes!(unbind_installation))
}

#[derive(Serialize, ToSchema)]
pub struct AppView {
    id: u64,
    source: Text,
    /// The tenant that gets new installations.
    tenant: Option<Text>,
    auto_tenants: bool,
    /// Whether people can sign in with it, and so claim installations.
    signs_in: bool,
    created_at: Time,
}

#[derive(Serialize, ToSchema)]
pub struct RecoveryView {
    round: Round,
    /// Over the last seven days.
    recovered: usize,
    requested: usize,
    lost: usize,
    #[serde(flatten)]
    missed: List<Missed>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    state: Option<Recovery>,
}

#[derive(Serialize, ToSchema)]
pub struct InstallationView {
    id: u64,
    tenant: Text,
    source: Text,
    cause: BindingCause,
}

/// Sorts as the number does.
fn padded(id: u64) -> String {
    format!("{id:020}")
}

/// List the GitHub Apps
#[utoipa::path(get, path = "/v1/apps", params(Paging), responses((status = 200, body = List<AppView>)))]
async fn list_apps(caller: Caller, parameters: Parameters) -> Answer<Json<List<AppView>>> {
    caller.need(Right::ReadApps)?;
    Paging::only(parameters)?.by_name(caller.gateway.registry().apps.keys().map(|id| (padded(*id), *id)), |_, id| {
        let (source, entry) = caller.gateway.app_source(id)?;
        let (own, created_at) = (&entry.settings, entry.created_at);
        let signs_in = own.app.as_ref().is_some_and(|app| app.client_id.is_some());
        Ok(AppView { id, source, tenant: own.tenant.clone(), auto_tenants: own.auto_tenants, signs_in, created_at })
    })
}

/// Show the webhooks that an App missed, and what became of each
#[utoipa::path(
    get,
    path = "/v1/apps/{id}/recovery",
    params(("id" = u64, Path), ("state" = Option<Recovery>, Query), Paging),
    responses((status = 200, body = RecoveryView))
)]
async fn get_recovery(caller: Caller, Path(id): Path<u64>, mut parameters: Parameters) -> Answer<Json<RecoveryView>> {
    caller.need(Right::ReadApps)?;
    let (paging, Wanted { state }) = (Paging::take(&mut parameters)?, parameters.rest()?);
    let (source, _) = caller.gateway.app_source(id)?;
    let missed = caller.query(move |gateway| gateway.missed(&source)).await?;
    let count = |state| missed.values().filter(|own| own.state == state).count();
    let [recovered, requested, lost] = [Recovery::Recovered, Recovery::Requested, Recovery::Lost].map(count);
    let wanted = missed.into_iter().filter(|(_, own)| state.is_none_or(|state| own.state == state));
    let Json(missed) = paging.by_name(wanted, |_, own| Ok(own))?;
    Ok(Json(RecoveryView { round: caller.gateway.recovery_round(id), recovered, requested, lost, missed }))
}

/// Look for missed webhooks now
#[utoipa::path(post, path = "/v1/apps/{id}/recovery", params(("id" = u64, Path)), responses((status = 202)))]
async fn recover_now(caller: Caller, Path(id): Path<u64>) -> Answer<StatusCode> {
    caller.need(Right::Operate)?;
    caller.gateway.app_source(id)?;
    caller.gateway.recover_now(id);
    Ok(StatusCode::ACCEPTED)
}

/// List the installations that a webhook or a claim has bound; a tenant's own `installations` are not among them
#[utoipa::path(get, path = "/v1/installations", params(("tenant" = Option<String>, Query), Paging), responses((status = 200, body = List<InstallationView>)))]
async fn list_installations(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<InstallationView>>> {
    let (scope, registry) = (caller.take_scope(Right::Read, &mut parameters)?, caller.gateway.registry());
    let own = registry.installations.all().filter(|own| scope.as_ref().is_none_or(|scope| own.tenant == *scope));
    let mut named: Vec<_> = own.map(|own| (format!("{}.{}", padded(own.installation), own.source), own)).collect();
    named.sort_by(|one, other| one.0.cmp(&other.0));
    Paging::only(parameters)?.by_name(named.into_iter(), |_, own| {
        let Binding { installation: id, tenant, source, cause, .. } = own.clone();
        Ok(InstallationView { id, tenant, source, cause })
    })
}

/// Unbind an installation, so that it can be claimed again
#[utoipa::path(delete, path = "/v1/installations/{id}", params(("id" = u64, Path)), responses((status = 204)))]
async fn unbind_installation(caller: Caller, Path(id): Path<u64>) -> Answer<StatusCode> {
    caller.need(Right::Operate)?;
    let bindings = caller.gateway.registry().installations.with_id(id).to_vec();
    if bindings.is_empty() {
        return Err(Problem::not_found("installation"));
    }
    for Binding { installation, tenant, source, .. } in bindings {
        let unbound = InstallationUnbound { installation, source, deleted: false };
        caller.gateway.record(Some(tenant), Data::InstallationUnbound(unbound), &caller.by).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
