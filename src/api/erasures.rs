//! Erasing payloads, and what retention goes by.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use hookledger_actors::erasing::Survey;
use hookledger_actors::sealed::unless_damaged;
use hookledger_actors::search::Search;
use hookledger_actors::{Error, Ledger};
use hookledger_schemas::event::{ClockJump, Data, ErasureCause};
use hookledger_schemas::jobs::{Job, JobState};
use hookledger_schemas::settings::{Invalid, Retention};
use hookledger_schemas::{Position, Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};

/// An erasure that takes longer is answered while it runs.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(erase_payload))
        .routes(routes!(list_erasures, start_erasure))
        .routes(routes!(get_erasure, cancel_erasure))
        .routes(routes!(get_retention))
        .routes(routes!(confirm_clock))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseOne {
    reason: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseMany {
    /// With only `tenant`, all of that tenant's.
    filter: Search,
    /// Needed unless it is a dry run.
    reason: Option<String>,
    /// Only count.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub struct ErasureDryRun {
    dry_run: bool,
    #[serde(flatten)]
    survey: Survey,
}

#[derive(Serialize, ToSchema)]
pub struct ErasureView {
    id: Text,
    tenant: Option<Text>,
    /// Once it is `finished`, the bytes are gone.
    state: JobState,
    by: Text,
    started_at: Time,
    /// Null for a role that may not read payloads.
    reason: Option<String>,
    /// How many matched when it began.
    total: u64,
    erased: u64,
    /// Those that a legal hold kept.
    held: u64,
    /// Payloads that could not be searched for `contains`, and were left.
    unreadable: u64,
}

/// When and why a delivery's payload was erased.
#[derive(Serialize, ToSchema)]
pub struct ErasureNote {
    position: Position,
    at: Time,
    by: Text,
    cause: Option<ErasureCause>,
    /// The erasure of a filter that it was part of.
    erasure: Option<Text>,
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct RetentionView {
    #[serde(flatten)]
    deployment: Retention,
    /// A ledger that has been restored, or has lost its end, erases nothing by age until it is resumed.
    paused: bool,
    /// Time that is not counted until it is confirmed.
    clock_jumps: Vec<ClockJump>,
}

impl ErasureNote {
    pub fn at(ledger: &Ledger, position: Position, shows_reason: bool) -> Result<Self, Error> {
        let event = ledger.event(position)?;
        let mut note = Self { position, at: event.at, by: event.by, cause: None, erasure: None, reason: None };
        if let Data::PayloadErased(erased) = event.data {
            let job = erased.erasure.as_ref().map(|id| ledger.erasure_start(id, position)).transpose()?.flatten();
            note.reason = match (erased.sealed, job) {
                (Some(name), _) if shows_reason => unless_damaged(ledger.note(position, name))?,
                (_, Some((started, name))) if shows_reason => unless_damaged(ledger.reason(started, name))?,
                _ => None,
            };
            (note.cause, note.erasure) = (Some(erased.cause), erased.erasure);
        }
        Ok(note)
    }
}

fn views(ledger: &Ledger, jobs: Vec<(Text, Arc<Job>)>, shows_reason: bool) -> Result<Vec<ErasureView>, Error> {
    let places = jobs.iter().filter(|_| shows_reason).map(|(_, job)| (job.started, job.sealed));
    let mut reasons = ledger.reasons(places).into_iter().map(unless_damaged);
    let view = |(id, job): (Text, Arc<Job>)| {
        let reason = reasons.next().transpose()?.flatten();
        let Job { tenant, state, by, started_at, total, done: erased, skipped: held, unreadable, .. } =
            Job::clone(&job);
        Ok(ErasureView { id, tenant, state, by, started_at, reason, total, erased, held, unreadable })
    };
    jobs.into_iter().map(view).collect()
}

/// Whether a filter leaves anything out. One that does not is more likely a mistake than meant.
fn is_narrowing(filter: &Search) -> bool {
    let fields = serde_json::to_value(filter).unwrap_or_default();
    fields.as_object().is_some_and(|fields| fields.values().any(|value| !value.is_null()))
}

impl Caller {
    fn reach_erasure(&self, right: Right, id: &Text) -> Answer<Arc<Job>> {
        self.reach(right, "erasure", self.gateway.registry().erasures.0.get(id).cloned(), |job| job.tenant.as_ref())
    }
}

/// Erase a delivery's body, headers, query, address and variants; answers once they are gone
#[utoipa::path(
    delete,
    path = "/v1/deliveries/{id}/payload",
    params(("id" = String, Path), ("reason" = Option<String>, Query, description = "Or in the body")),
    request_body = Option<EraseOne>,
    responses((status = 204))
)]
async fn erase_payload(
    caller: Caller,
    Path(id): Path<String>,
    mut parameters: Parameters,
    input: Input,
) -> Answer<StatusCode> {
    let delivery = caller.reach_delivery(Right::Own, &id).await?;
    let reason = input.parse::<EraseOne>()?.reason.or(parameters.take("reason")?);
    parameters.finish()?;
    caller.gateway.erase(delivery, reason, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase the payloads that a filter finds; 200 once they are gone, or 202 if that takes longer than ten seconds
#[utoipa::path(
    post,
    path = "/v1/erasures",
    request_body = EraseMany,
    responses((status = 202, body = ErasureView), (status = 200, body = ErasureOutcome))
)]
async fn start_erasure(caller: Caller, parameters: Parameters, input: Input) -> Answer<Response> {
    caller.need(Right::Own)?;
    parameters.finish()?;
    let EraseMany { filter, reason, dry_run } = input.parse()?;
    Invalid::unless(is_narrowing(&filter), "filter", "it is empty; name a tenant, or narrow it another way")?;
    let search = caller.scoped(Right::Own, filter)?;
    caller.check_names(&search)?;
    if dry_run {
        let survey = caller.gateway.survey(search, &caller.by).await?;
        return Ok(Json(ErasureOutcome::Counted(ErasureDryRun { dry_run, survey })).into_response());
    }
    let id = caller.gateway.start_erasure(search, reason, &caller.by).await?;
    drop(tokio::time::timeout(CONFIRMATION_WAIT, caller.gateway.erasure_ended(&id)).await);
    let Json(erasure) = get_erasure(caller, Path(id)).await?;
    let status = if erasure.state == JobState::Running { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(ErasureOutcome::Made(erasure))).into_response())
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ErasureOutcome {
    Made(ErasureView),
    Counted(ErasureDryRun),
}

/// List erasures of filters, oldest first
#[utoipa::path(get, path = "/v1/erasures", params(Paging), responses((status = 200, body = List<ErasureView>)))]
async fn list_erasures(caller: Caller, parameters: Parameters) -> Answer<Json<List<ErasureView>>> {
    caller.need(Right::Read)?;
    let (registry, paging, shows_reason) =
        (caller.gateway.registry(), Paging::only(parameters)?, caller.may(Right::ReadPayloads));
    let own = registry.erasures.0.iter().filter(|(_, job)| caller.sees(job.tenant.as_ref()));
    let (page, cursor) = paging.named(own.map(|(id, job)| (id.clone(), job.clone())));
    Ok(List::new(caller.query(move |gateway| views(&gateway.ledger, page, shows_reason)).await?, cursor))
}

/// Show an erasure's progress
#[utoipa::path(get, path = "/v1/erasures/{id}", params(("id" = String, Path)), responses((status = 200, body = ErasureView)))]
async fn get_erasure(caller: Caller, Path(id): Path<Text>) -> Answer<Json<ErasureView>> {
    let (job, shows_reason) = (caller.reach_erasure(Right::Read, &id)?, caller.may(Right::ReadPayloads));
    Ok(Json(caller.query(move |gateway| views(&gateway.ledger, vec![(id, job)], shows_reason)).await?.remove(0)))
}

/// Stop an erasure; what it has erased stays erased
#[utoipa::path(delete, path = "/v1/erasures/{id}", params(("id" = String, Path)), responses((status = 200, body = ErasureView)))]
async fn cancel_erasure(caller: Caller, Path(id): Path<Text>) -> Answer<Json<ErasureView>> {
    let job = caller.reach_erasure(Right::Own, &id)?;
    caller.gateway.cancel_erasure(id.clone(), &job, &caller.by).await?;
    get_erasure(caller, Path(id)).await
}

/// Show the deployment's lifetimes, and what holds retention up
#[utoipa::path(get, path = "/v1/retention", responses((status = 200, body = RetentionView)))]
async fn get_retention(caller: Caller) -> Answer<Json<RetentionView>> {
    caller.need(Right::Read)?;
    let registry = caller.gateway.registry();
    let (deployment, clock_jumps) = (registry.keeping.deployment, registry.keeping.jumps.clone());
    Ok(Json(RetentionView { deployment, paused: registry.is_expiry_paused(), clock_jumps }))
}

/// Confirm that the time of every jump of the clock has really passed, so that retention counts it
#[utoipa::path(post, path = "/v1/retention/confirm-clock", responses((status = 200, body = RetentionView)))]
async fn confirm_clock(caller: Caller) -> Answer<Json<RetentionView>> {
    caller.need(Right::Operate)?;
    caller.gateway.confirm_clock(&caller.by).await?;
    get_retention(caller).await
}
