//! Checkpoints and proofs.

use axum::Json;
use hookledger_actors::Error;
use hookledger_proof::{Consistency, Inclusion};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_checkpoint))
        .routes(routes!(get_checkpoint_key))
        .routes(routes!(list_checkpoints))
        .routes(routes!(get_proof))
        .routes(routes!(get_consistency, prove_consistency))
}

/// Sign the log as it is now
#[utoipa::path(get, path = "/v1/checkpoint", responses((status = 200, body = String, content_type = "text/plain")))]
async fn get_checkpoint(caller: Caller, parameters: Parameters) -> Answer<String> {
    caller.need(Right::Read)?;
    parameters.finish()?;
    Ok(caller.query(|gateway| gateway.checkpoint()).await?)
}

/// Show the key that verifies checkpoints and bundles
#[utoipa::path(get, path = "/v1/checkpoint/key", responses((status = 200, body = String, content_type = "text/plain")))]
async fn get_checkpoint_key(caller: Caller, parameters: Parameters) -> Answer<String> {
    caller.need(Right::Read)?;
    parameters.finish()?;
    Ok(format!("{}\n", caller.gateway.checkpoint_key()))
}

#[derive(Serialize, ToSchema)]
struct CheckpointView {
    /// How many events it covers.
    size: u64,
    /// The signed note.
    checkpoint: String,
}

/// List the stored checkpoints, newest first
#[utoipa::path(get, path = "/v1/checkpoints", params(Paging), responses((status = 200, body = List<CheckpointView>)))]
async fn list_checkpoints(caller: Caller, parameters: Parameters) -> Answer<Json<List<CheckpointView>>> {
    caller.need(Right::ReadWholeLog)?;
    let paging = Paging::only(parameters)?;
    let (below, limit) = (paging.position()?, paging.limit);
    let stored = caller.query(move |gateway| gateway.checkpoints(below, limit + 1)).await?;
    let (_, cursor) = paging.by_position(stored.iter().map(|own| Ok::<_, Error>(own.size)))?;
    let views = stored
        .iter()
        .take(limit)
        .map(|own| CheckpointView { size: own.size, checkpoint: String::from_utf8_lossy(&own.note).into_owned() });
    Ok(List::new(views.collect(), cursor))
}

/// Prove that the log holds a delivery's first event
#[utoipa::path(get, path = "/v1/deliveries/{id}/proof", params(("id" = String, Path)), responses((status = 200, body = Inclusion)))]
async fn get_proof(caller: Caller, Path(id): Path<String>, parameters: Parameters) -> Answer<Json<Inclusion>> {
    let position = caller.reach_delivery(Right::Read, &id).await?.position();
    parameters.finish()?;
    Ok(Json(caller.query(move |gateway| gateway.inclusion(position)).await?))
}

/// Prove that the log of one size begins with that of another
#[utoipa::path(
    get,
    path = "/v1/consistency",
    params(("from" = u64, Query, minimum = 1), ("to" = Option<u64>, Query, minimum = 1, description = "The head unless given")),
    responses((status = 200, body = Consistency))
)]
async fn get_consistency(caller: Caller, mut parameters: Parameters) -> Answer<Json<Consistency>> {
    // With sizes of its own choosing, a tenant could collect the hash of each of the others' events.
    caller.need(Right::ReadWholeLog)?;
    let (from, to) = (parameters.take("from")?, parameters.take("to")?);
    parameters.finish()?;
    let from = from.ok_or_else(|| Problem::invalid("from: give the size of the older checkpoint"))?;
    Ok(Json(caller.query(move |gateway| gateway.consistency(from, to)).await?))
}

/// Prove that a checkpoint leads to a second one, or to the log as it is now
#[utoipa::path(
    post,
    path = "/v1/consistency",
    request_body(content = String, content_type = "text/plain", description = "One checkpoint, or two in a row"),
    responses((status = 200, body = Consistency))
)]
async fn prove_consistency(caller: Caller, parameters: Parameters, Input(notes): Input) -> Answer<Json<Consistency>> {
    caller.need(Right::Read)?;
    parameters.finish()?;
    Ok(Json(caller.query(move |gateway| gateway.consistency_of(&notes)).await?))
}
