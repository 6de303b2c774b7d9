//! A target's OAuth connection. No route gives out its tokens.

use std::sync::Arc;

use axum::Json;
use hookledger_actors::sending::{ConnectionView, Link};
use hookledger_schemas::Text;
use hookledger_schemas::event::ConnectionState;
use http::HeaderMap;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::Path;
use super::targets::Within;
use super::{Answer, Routes};
use crate::auth::base_url;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_connection, disconnect)).routes(routes!(refresh)).routes(routes!(revoke))
}

#[derive(Serialize, ToSchema)]
pub struct Connection {
    #[serde(flatten)]
    view: ConnectionView,
    /// The page at which a person connects an account.
    connect_url: Option<String>,
}

impl Caller {
    pub async fn reach_link(&self, right: Right, tenant: &Text, id: &Text) -> Answer<Arc<Link>> {
        let entry = self.reach_target(right, &Within { tenant: tenant.clone(), id: id.clone() })?;
        Ok(self.gateway.link(&entry).await?)
    }
}

/// Show a target's OAuth connection
#[utoipa::path(
    get,
    path = "/v1/tenants/{tenant}/targets/{id}/connection",
    params(("tenant" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = Connection))
)]
async fn get_connection(
    caller: Caller,
    Path((tenant, id)): Path<(Text, Text)>,
    headers: HeaderMap,
) -> Answer<Json<Connection>> {
    let link = caller.reach_link(Right::Read, &tenant, &id).await?;
    let connect_url =
        link.authorize_url.as_ref().map(|_| format!("{}/auth/connect/{tenant}/{id}", base_url(&caller.node, &headers)));
    Ok(Json(Connection { view: caller.gateway.connection(&link), connect_url }))
}

/// Erase the connection's tokens; deliveries wait until it is connected again
#[utoipa::path(
    delete,
    path = "/v1/tenants/{tenant}/targets/{id}/connection",
    params(("tenant" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = ConnectionView))
)]
async fn disconnect(caller: Caller, Path(names): Path<(Text, Text)>) -> Answer<Json<ConnectionView>> {
    end(caller, names, false).await
}

/// The same, once the provider has been told to end the tokens
#[utoipa::path(
    post,
    path = "/v1/tenants/{tenant}/targets/{id}/connection/revoke",
    params(("tenant" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = ConnectionView))
)]
async fn revoke(caller: Caller, Path(names): Path<(Text, Text)>) -> Answer<Json<ConnectionView>> {
    end(caller, names, true).await
}

async fn end(caller: Caller, (tenant, id): (Text, Text), revokes: bool) -> Answer<Json<ConnectionView>> {
    let link = caller.reach_link(Right::Steer, &tenant, &id).await?;
    caller.gateway.disconnect(&link, revokes, &caller.by).await?;
    Ok(Json(caller.gateway.connection(&link)))
}

/// Get a token unless there is a good one; this also connects client credentials again
#[utoipa::path(
    post,
    path = "/v1/tenants/{tenant}/targets/{id}/connection/refresh",
    params(("tenant" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = ConnectionView))
)]
async fn refresh(caller: Caller, Path((tenant, id)): Path<(Text, Text)>) -> Answer<Json<ConnectionView>> {
    let link = caller.reach_link(Right::Steer, &tenant, &id).await?;
    if link.authorize_url.is_none() && caller.gateway.connection(&link).state != ConnectionState::Active {
        caller.gateway.connect(&link, None, &caller.by).await?;
    }
    caller.gateway.refresh(&link).await?;
    Ok(Json(caller.gateway.connection(&link)))
}
