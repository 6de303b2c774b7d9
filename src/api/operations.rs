//! Statistics, actors, metrics and the OpenAPI document.

use axum::Json;
use axum::response::{IntoResponse, Response};
use hookledger_actors::supervisor::ActorReport;
use hookledger_schemas::Position;
use hookledger_schemas::event::Status;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::document::DOCUMENT;
use super::input::{Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_stats))
        .routes(routes!(list_actors))
        .routes(routes!(restart_actor))
        .routes(routes!(get_metrics))
        .routes(routes!(get_openapi))
}

#[derive(Serialize, ToSchema)]
pub struct Stats {
    head: Position,
    /// The position that the counts are for.
    projected: Position,
    deliveries: DeliveryCounts,
    duplicates: u64,
    rejections: u64,
    pending_bytes: u64,
}

#[derive(Serialize, ToSchema)]
pub struct DeliveryCounts {
    total: u64,
    pending: u64,
    processed: u64,
    failed: u64,
    ignored: u64,
    unknown: u64,
}

/// Count deliveries, duplicates and rejections
#[utoipa::path(
    get,
    path = "/v1/stats",
    params(("tenant" = Option<String>, Query), ("as_of" = Option<String>, Query, description = "A log position or a time")),
    responses((status = 200, body = Stats))
)]
async fn get_stats(caller: Caller, mut parameters: Parameters) -> Answer<Json<Stats>> {
    let scope = caller.take_scope(Right::Read, &mut parameters)?;
    let (as_of, registry) = (parameters.take::<String>("as_of")?, caller.gateway.registry());
    parameters.finish()?;
    if scope.as_ref().is_some_and(|id| !registry.tenants.contains_key(id) && !registry.deleted_tenants.contains(id)) {
        return Err(Problem::not_found("tenant"));
    }
    let scope = scope.unwrap_or(hookledger_schemas::draft::WHOLE_LEDGER.into());
    let is_past = as_of.is_some();
    let (projected, counts) = match as_of {
        None => caller.gateway.ledger.projections.counts(&scope),
        Some(as_of) => {
            let then = caller.query(move |gateway| {
                let position = gateway.ledger.position_of(&as_of)?;
                Ok((position, gateway.ledger.projections.counts_as_of(&scope, position)?))
            });
            then.await?
        }
    };
    let deliveries = DeliveryCounts {
        total: counts.total(),
        pending: counts.with_status(Status::Pending),
        processed: counts.with_status(Status::Processed),
        failed: counts.with_status(Status::Failed),
        ignored: counts.with_status(Status::Ignored),
        unknown: counts.with_status(Status::Unknown),
    };
    let (duplicates, rejections, pending_bytes) = (counts.duplicates(), counts.rejections(), counts.pending_bytes());
    let head = if is_past { caller.gateway.ledger.projections.head() } else { projected };
    Ok(Json(Stats { head, projected, deliveries, duplicates, rejections, pending_bytes }))
}

/// List the actors
#[utoipa::path(get, path = "/v1/actors", params(Paging), responses((status = 200, body = List<ActorReport>)))]
async fn list_actors(caller: Caller, parameters: Parameters) -> Answer<Json<List<ActorReport>>> {
    caller.need(Right::ReadActors)?;
    let actors = caller.gateway.actors().into_iter().map(|actor| (actor.name.clone(), actor));
    Paging::only(parameters)?.by_name(actors, |_, actor| Ok(actor))
}

/// Kill an actor as a crash would; its supervisor restarts it
#[utoipa::path(post, path = "/v1/actors/{name}/restart", params(("name" = String, Path)), responses((status = 202)))]
async fn restart_actor(caller: Caller, Path(name): Path<String>) -> Answer<StatusCode> {
    caller.need(Right::Operate)?;
    if caller.gateway.kill_actor(&name).await { Ok(StatusCode::ACCEPTED) } else { Err(Problem::not_found("actor")) }
}

/// Metrics, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain")))]
async fn get_metrics(caller: Caller) -> Answer<Response> {
    caller.need(Right::ReadMetrics)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], caller.gateway.metrics_text()).into_response())
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, content_type = "application/json")))]
async fn get_openapi(_: Caller) -> Response {
    Json(&*DOCUMENT).into_response()
}
