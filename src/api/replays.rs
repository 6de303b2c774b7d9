//! Replaying one delivery, or all that a filter finds.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use hookledger_actors::search::Search;
use hookledger_schemas::event::Reach;
use hookledger_schemas::jobs::{Job, JobState};
use hookledger_schemas::limits::TARGETS_PER_ROUTE;
use hookledger_schemas::settings::{Invalid, Several};
use hookledger_schemas::{Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::deliveries::Summary;
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(replay_delivery))
        .routes(routes!(list_replays, start_replay))
        .routes(routes!(get_replay, cancel_replay))
}

/// By default a failed delivery goes to the targets that did not get it, and any other to all that its routes now name.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayOne {
    /// To these targets, whatever the routes say.
    #[schema(value_type = Option<Vec<String>>)]
    targets: Option<Several<Text>>,
    /// A failed delivery too goes to all that its routes name.
    #[serde(default)]
    all_targets: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayMany {
    filter: Search,
    /// Only count.
    #[serde(default)]
    dry_run: bool,
    #[schema(value_type = Option<Vec<String>>)]
    targets: Option<Several<Text>>,
    #[serde(default)]
    all_targets: bool,
}

impl ReplayOne {
    fn reach(self) -> Result<Option<Reach>, Invalid> {
        let Some(Several(targets)) = self.targets else { return Ok(self.all_targets.then_some(Reach::All)) };
        Invalid::unless(!self.all_targets, "targets", "give it or all_targets, not both")?;
        let fits = (1..=TARGETS_PER_ROUTE).contains(&targets.len());
        Invalid::unless(fits, "targets", format_args!("must list 1 to {TARGETS_PER_ROUTE}"))?;
        Ok(Some(Reach::Targets(targets)))
    }
}

#[derive(Serialize, ToSchema)]
pub struct DryRun {
    dry_run: bool,
    /// How many deliveries match.
    total: u64,
    /// Payloads that could not be searched for `contains`, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    unreadable: Option<std::num::NonZeroU64>,
}

#[derive(Serialize, ToSchema)]
pub struct ReplayView {
    id: Text,
    tenant: Option<Text>,
    state: JobState,
    by: Text,
    started_at: Time,
    /// How many matched when it began.
    total: u64,
    replayed: u64,
    /// Those that could not be: still pending, erased, with no binding, of an unknown type, or of a deleted tenant.
    skipped: u64,
}

fn view(id: &Text, replay: &Job) -> ReplayView {
    let Job { tenant, state, by, started_at, total, done: replayed, skipped, .. } = replay.clone();
    ReplayView { id: id.clone(), tenant, state, by, started_at, total, replayed, skipped }
}

impl Caller {
    fn reach_replay(&self, right: Right, id: &Text) -> Answer<Arc<Job>> {
        self.reach(right, "replay", self.gateway.registry().replays.0.get(id).cloned(), |replay| replay.tenant.as_ref())
    }
}

/// Replay a delivery that is not pending
#[utoipa::path(
    post,
    path = "/v1/deliveries/{id}/replay",
    params(("id" = String, Path)),
    request_body = Option<ReplayOne>,
    responses((status = 202, body = Summary))
)]
async fn replay_delivery(
    caller: Caller,
    Path(id): Path<String>,
    parameters: Parameters,
    input: Input,
) -> Answer<(StatusCode, Json<Summary>)> {
    let delivery = caller.reach_delivery(Right::Steer, &id).await?;
    parameters.finish()?;
    caller.gateway.replay(delivery, input.parse::<ReplayOne>()?.reach()?, &caller.by).await?;
    let delivery = caller.reach_delivery(Right::Steer, &id).await?;
    Ok((StatusCode::ACCEPTED, Json(caller.query(move |gateway| Summary::new(&gateway.ledger, &delivery, None)).await?)))
}

/// Replay what a filter finds, oldest first, in the background
#[utoipa::path(
    post,
    path = "/v1/replays",
    request_body = ReplayMany,
    responses((status = 202, body = ReplayView), (status = 200, body = DryRun))
)]
async fn start_replay(caller: Caller, parameters: Parameters, input: Input) -> Answer<Response> {
    caller.need(Right::Steer)?;
    parameters.finish()?;
    let ReplayMany { filter, dry_run, targets, all_targets } = input.parse()?;
    let (search, to) = (caller.scoped(Right::Steer, filter)?, ReplayOne { targets, all_targets }.reach()?);
    caller.check_names(&search)?;
    if dry_run {
        let count = caller.gateway.count_matches(search, &caller.by).await?;
        let unreadable = count.unreadable.try_into().ok();
        return Ok(Json(DryRun { dry_run, total: count.matching, unreadable }).into_response());
    }
    let id = caller.gateway.start_replay(search, to, &caller.by).await?;
    Ok((StatusCode::ACCEPTED, get_replay(caller, Path(id)).await?).into_response())
}

/// List replays, oldest first
#[utoipa::path(get, path = "/v1/replays", params(Paging), responses((status = 200, body = List<ReplayView>)))]
async fn list_replays(caller: Caller, parameters: Parameters) -> Answer<Json<List<ReplayView>>> {
    caller.need(Right::Read)?;
    let registry = caller.gateway.registry();
    let replays = registry.replays.0.iter().filter(|(_, replay)| caller.sees(replay.tenant.as_ref()));
    Paging::only(parameters)?.by_name(replays, |id, replay| Ok(view(id, replay)))
}

/// Show a replay's progress
#[utoipa::path(get, path = "/v1/replays/{id}", params(("id" = String, Path)), responses((status = 200, body = ReplayView)))]
async fn get_replay(caller: Caller, Path(id): Path<Text>) -> Answer<Json<ReplayView>> {
    Ok(Json(view(&id, &*caller.reach_replay(Right::Read, &id)?)))
}

/// Cancel a replay; what it has queued already still goes
#[utoipa::path(delete, path = "/v1/replays/{id}", params(("id" = String, Path)), responses((status = 200, body = ReplayView)))]
async fn cancel_replay(caller: Caller, Path(id): Path<Text>) -> Answer<Json<ReplayView>> {
    caller.reach_replay(Right::Steer, &id)?;
    caller.gateway.cancel_replay(id.clone(), &caller.by).await?;
    get_replay(caller, Path(id)).await
}
