//! A tenant's routes, and trying one out.

use axum::Json;
use hookledger_actors::configuration::Prepared;
use hookledger_actors::search::Search;
use hookledger_actors::sending::Rehearsed;
use hookledger_schemas::Text;
use hookledger_schemas::event::{Kind, ReadPurpose};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Route;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::targets::Within;
use super::views::{AsOf, Heading, Moment, Stored, stored};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_routes))
        .routes(routes!(get_route, put_route, delete_route))
        .routes(routes!(test_route))
}

#[derive(Serialize, ToSchema)]
pub struct RouteView {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    settings: Route,
}

fn view(id: &Text, entry: &Entry<Route>) -> RouteView {
    let enabled = entry.settings.enabled && entry.withdrawn.is_none();
    RouteView {
        heading: Heading::new(id, entry, (!enabled).then_some("disabled")),
        settings: Route { enabled, ..entry.settings.clone() },
    }
}

/// List a tenant's routes
#[utoipa::path(get, path = "/v1/tenants/{tenant}/routes", params(("tenant" = String, Path), AsOf, Paging), responses((status = 200, body = List<RouteView>)))]
async fn list_routes(
    caller: Caller,
    Path(tenant): Path<Text>,
    mut parameters: Parameters,
) -> Answer<Json<List<RouteView>>> {
    let state = caller.read_tenant(&caller.moment(&mut parameters).await?, &tenant)?;
    Paging::only(parameters)?.by_name(state.routes.iter(), |id, entry| Ok(view(id, entry)))
}

fn show(caller: &Caller, moment: &Moment, Within { tenant, id }: &Within) -> Answer<Json<RouteView>> {
    let state = caller.read_tenant(moment, tenant)?;
    Ok(Json(view(id, state.routes.get(id).ok_or_else(|| Problem::not_found("route"))?)))
}

/// Show a route
#[utoipa::path(get, path = "/v1/tenants/{tenant}/routes/{id}", params(Within, AsOf), responses((status = 200, body = RouteView)))]
async fn get_route(caller: Caller, Path(within): Path<Within>, parameters: Parameters) -> Answer<Json<RouteView>> {
    show(&caller, &caller.only_moment(parameters).await?, &within)
}

/// Create or replace a route
#[utoipa::path(
    put,
    path = "/v1/tenants/{tenant}/routes/{id}",
    params(Within),
    request_body = Route,
    responses((status = 200, body = RouteView), (status = 201, body = RouteView))
)]
async fn put_route(caller: Caller, Path(within): Path<Within>, input: Input) -> Answer<Stored<RouteView>> {
    let replaces = caller.reach_tenant(Right::Steer, &within.tenant)?.routes.get(&within.id).map(|route| route.version);
    let (mut settings, id): (Route, _) = (input.replacement(&within.id, replaces)?, within.id.clone());
    within.claim(&mut settings.tenant)?;
    let prepared = caller.query(move |_| Ok(Prepared::route(&id, settings)?)).await?;
    caller.gateway.save(prepared, replaces, &caller.by).await?;
    Ok(stored(replaces, show(&caller, &caller.now(), &within)?))
}

/// Delete a route; what it has routed still goes
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/routes/{id}", params(Within), responses((status = 204)))]
async fn delete_route(caller: Caller, Path(Within { tenant, id }): Path<Within>) -> Answer<StatusCode> {
    caller.reach_tenant(Right::Steer, &tenant)?;
    caller.gateway.delete(Kind::Route, Some(tenant), id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub struct RouteTest {
    scanned: usize,
    items: Vec<Rehearsed>,
    next_cursor: Option<String>,
}

/// Show what a route would match and send among stored deliveries; nothing is saved or sent
#[utoipa::path(
    post,
    path = "/v1/tenants/{tenant}/routes/{id}/test",
    params(Within, Search, Paging),
    request_body = Route,
    responses((status = 200, body = RouteTest))
)]
async fn test_route(
    caller: Caller,
    Path(within): Path<Within>,
    mut parameters: Parameters,
    input: Input,
) -> Answer<Json<RouteTest>> {
    let (state, paging) = (caller.reach_tenant(Right::Steer, &within.tenant)?, Paging::take(&mut parameters)?);
    let (mut search, mut route, range): (Search, Route, _) = (parameters.rest()?, input.settings()?, paging.older()?);
    within.claim(&mut route.tenant)?;
    within.claim(&mut search.tenant)?;
    let rehearsal = caller.gateway.search(search, ReadPurpose::RouteTest, &caller.by, move |gateway, query| {
        route.check()?;
        gateway.ledger.rehearse(&state, route, query, range, paging.limit)
    });
    let rehearsal = rehearsal.await?;
    let next_cursor = rehearsal.stopped_at.map(|position| position.to_string());
    Ok(Json(RouteTest { scanned: rehearsal.items.len(), items: rehearsal.items, next_cursor }))
}
