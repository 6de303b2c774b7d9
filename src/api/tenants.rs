//! Tenants, and the secret of each one's own endpoint.

use axum::Json;
use hookledger_actors::configuration::{Hidden, Prepared};
use hookledger_schemas::event::Kind;
use hookledger_schemas::registry::TenantState;
use hookledger_schemas::settings::{Quotas, Tenant};
use hookledger_schemas::{Span, Text};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::views::{AsOf, Heading, Stored, stored};
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tenants))
        .routes(routes!(get_tenant, put_tenant, delete_tenant))
        .routes(routes!(regenerate_secret))
}

#[derive(Serialize, ToSchema)]
pub struct TenantView {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    settings: Tenant,
    /// Null stands for no limit.
    quotas_in_force: Quotas,
    objects: u32,
}

fn view(id: &Text, state: &TenantState) -> TenantView {
    let (heading, settings) = (Heading::new(id, &state.entry, None), state.entry.settings.clone());
    TenantView { heading, quotas_in_force: settings.quotas_in_force(id), settings, objects: state.objects() }
}

/// List tenants
#[utoipa::path(get, path = "/v1/tenants", params(AsOf, Paging), responses((status = 200, body = List<TenantView>)))]
async fn list_tenants(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<TenantView>>> {
    caller.need(Right::Read)?;
    let registry = caller.moment(&mut parameters).await?.registry;
    let tenants = registry.tenants.iter().filter(|(id, _)| caller.sees(Some(id)));
    Paging::only(parameters)?.by_name(tenants, |id, state| Ok(view(id, state)))
}

/// Show a tenant
#[utoipa::path(get, path = "/v1/tenants/{tenant}", params(("tenant" = String, Path), AsOf), responses((status = 200, body = TenantView)))]
async fn get_tenant(caller: Caller, Path(id): Path<Text>, parameters: Parameters) -> Answer<Json<TenantView>> {
    let moment = caller.only_moment(parameters).await?;
    Ok(Json(view(&id, &*caller.read_tenant(&moment, &id)?)))
}

/// Create a tenant, or replace its bindings and quotas
#[utoipa::path(
    put,
    path = "/v1/tenants/{tenant}",
    params(("tenant" = String, Path)),
    request_body = Tenant,
    responses((status = 200, body = TenantView), (status = 201, body = TenantView))
)]
async fn put_tenant(caller: Caller, Path(id): Path<Text>, input: Input) -> Answer<Stored<TenantView>> {
    caller.scope(Right::Operate, Some(id.clone()))?;
    let replaces = caller.gateway.registry().tenants.get(&id).map(|state| state.entry.version);
    caller.gateway.save(Prepared::tenant(&id, input.replacement(&id, replaces)?)?, replaces, &caller.by).await?;
    Ok(stored(replaces, Json(view(&id, &*caller.reach_tenant(Right::Read, &id)?))))
}

/// Delete a tenant with all its objects; what was pending for it fails as `tenant_deleted`
#[utoipa::path(delete, path = "/v1/tenants/{tenant}", params(("tenant" = String, Path)), responses((status = 204)))]
async fn delete_tenant(caller: Caller, Path(id): Path<Text>) -> Answer<StatusCode> {
    caller.reach_tenant(Right::Operate, &id)?;
    caller.gateway.delete(Kind::Tenant, Some(id.clone()), id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Regeneration {
    /// How long the old secret still works.
    grace: Option<Span>,
}

#[derive(Serialize, ToSchema)]
pub struct NewSecret {
    #[schema(value_type = String)]
    secret: Hidden,
}

/// Give the tenant's own endpoint a new secret, shown once
#[utoipa::path(
    post,
    path = "/v1/tenants/{tenant}/secret",
    params(("tenant" = String, Path)),
    request_body = Option<Regeneration>,
    responses((status = 200, body = NewSecret))
)]
async fn regenerate_secret(
    caller: Caller,
    Path(id): Path<Text>,
    parameters: Parameters,
    input: Input,
) -> Answer<Json<NewSecret>> {
    caller.reach_tenant(Right::Own, &id)?;
    parameters.finish()?;
    let Regeneration { grace } = input.parse()?;
    Ok(Json(NewSecret { secret: caller.gateway.regenerate_secret(&id, grace, &caller.by).await? }))
}
