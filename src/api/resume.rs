//! Going on after a restore or a repair.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::Parameters;
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(resume_work))
}

#[derive(Serialize, ToSchema)]
pub struct Resumed {
    was_paused: bool,
}

/// Let sending and retention go on, which a restore or a repair has paused
#[utoipa::path(post, path = "/v1/resume", responses((status = 200, body = Resumed)))]
async fn resume_work(caller: Caller, parameters: Parameters) -> Answer<Json<Resumed>> {
    caller.need(Right::Operate)?;
    parameters.finish()?;
    Ok(Json(Resumed { was_paused: caller.gateway.resume(&caller.by).await? }))
}
