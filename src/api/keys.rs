//! The keyring's versions, and rotation. No key passes through here.

use axum::Json;
use hookledger_actors::keys::{KeyringStatus, Rotation};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters};
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_keys)).routes(routes!(rotate_keys))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RotationRequest {
    /// The newest in the gateway's keyring, unless given.
    version: Option<u32>,
}

/// Show the keyring's versions, and how many data keys each wraps
#[utoipa::path(get, path = "/v1/keys", responses((status = 200, body = KeyringStatus)))]
async fn get_keys(caller: Caller, parameters: Parameters) -> Answer<Json<KeyringStatus>> {
    caller.need(Right::ReadActors)?;
    parameters.finish()?;
    let keeper = caller.node.keeper.clone();
    Ok(Json(caller.query(move |gateway| keeper.status(gateway)).await?))
}

/// Rewrap every data key with a version that every node's keyring has, and retire the older ones
#[utoipa::path(post, path = "/v1/keys/rotate", request_body = Option<RotationRequest>, responses((status = 200, body = Rotation)))]
async fn rotate_keys(caller: Caller, parameters: Parameters, input: Input) -> Answer<Json<Rotation>> {
    caller.need(Right::Operate)?;
    parameters.finish()?;
    let RotationRequest { version } = input.parse()?;
    Ok(Json(caller.node.keeper.rotate(&caller.gateway, version, &caller.by).await?))
}
