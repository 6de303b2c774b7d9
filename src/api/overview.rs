//! How things stand at a glance: counts over time, and the targets and sources that most need a look.

use std::cmp::Reverse;

use axum::Json;
use hookledger_actors::sending::Health;
use hookledger_actors::{Error, Gateway, Ledger, clock};
use hookledger_projections::{Field, Filter, Order, Term};
use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::Status;
use hookledger_schemas::settings::Invalid;
use hookledger_schemas::{Position, Span, Text, Time};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::Parameters;
use super::views::AsOf;
use super::{Answer, Routes};

const MOST_STEPS: u64 = 100;
/// Of targets, and of sources.
const MOST_SHOWN: usize = 12;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_series)).routes(routes!(get_overview))
}

#[derive(Serialize, ToSchema)]
struct Series {
    steps: Vec<Step>,
}

#[derive(Serialize, ToSchema)]
struct Step {
    since: Time,
    received: u64,
    rejected: u64,
    /// A delivery that fails again after a replay counts again.
    failed: u64,
    /// At the step's end.
    pending: u64,
}

/// The counts are running totals, so a step costs the same however much happened in it.
fn series(ledger: &Ledger, tenant: Option<&Text>, edges: &[Time], last: Position) -> Result<Series, Error> {
    let mut standings = Vec::new();
    for edge in edges {
        // A clock that has stepped back must not count an event twice.
        let earlier = standings.last().map_or(0, |(position, _)| *position);
        let found = if earlier < last { ledger.position_at(Time(edge.0.saturating_sub(1)))? } else { last };
        let position = found.clamp(earlier, last);
        let counts = match standings.last() {
            Some((_, counts)) if position == earlier => *counts,
            _ => ledger.projections.counts_as_of(tenant.map_or(WHOLE_LEDGER, Text::as_str), position)?,
        };
        standings.push((position, counts));
    }
    let pairs = edges.iter().zip(standings.windows(2));
    let steps = pairs.map(|(since, pair)| {
        let ((start, before), (end, after)) = (pair[0], pair[1]);
        Ok(Step {
            since: *since,
            received: after.total().saturating_sub(before.total()),
            rejected: after.rejections().saturating_sub(before.rejections()),
            failed: if start < end { failures(ledger, tenant, start, end)? } else { 0 },
            pending: after.with_status(Status::Pending),
        })
    });
    Ok(Series { steps: steps.collect::<Result<_, Error>>()? })
}

fn failures(ledger: &Ledger, tenant: Option<&Text>, after: Position, through: Position) -> Result<u64, Error> {
    let mut groups = vec![vec![Term::new(Field::Type, "DeliveryFailed")]];
    groups.extend(tenant.map(|tenant| vec![Term::new(Field::EventTenant, tenant)]));
    let mut positions = ledger.projections.positions(groups, after + 1..=through, Order::OldestFirst)?;
    Ok(positions.try_fold(0, |count, position| position.map(|_| count + 1))?)
}

/// Count what was received, rejected and failed in each step of time
#[utoipa::path(
    get,
    path = "/v1/stats/series",
    params(
        ("tenant" = Option<String>, Query),
        ("step" = Option<String>, Query, description = "Each step's length; `1h` unless given"),
        ("steps" = Option<u32>, Query, minimum = 1, maximum = 100, description = "24 unless given"),
        ("as_of" = Option<String>, Query, description = "A log position or a time, at which the last step is cut off")
    ),
    responses((status = 200, body = Series))
)]
async fn get_series(caller: Caller, mut parameters: Parameters) -> Answer<Json<Series>> {
    let tenant = caller.take_scope(Right::Read, &mut parameters)?;
    let (Span(step), steps) = (parameters.take("step")?.unwrap_or(Span::hours(1)), parameters.take("steps")?);
    let (AsOf { as_of }, steps) = (AsOf::take(&mut parameters)?, steps.unwrap_or(24));
    parameters.finish()?;
    Invalid::unless(step > 0, "step", "must be more than zero")?;
    Invalid::unless((1..=MOST_STEPS).contains(&steps), "steps", format_args!("must be from 1 to {MOST_STEPS}"))?;
    let counted = caller.query(move |gateway| {
        let ledger = &gateway.ledger;
        let last = as_of.as_ref().map_or(Ok(ledger.projections.head()), |as_of| ledger.position_of(as_of))?;
        let Time(until) = match as_of.map(|as_of| as_of.parse()) {
            None => clock::now(),
            Some(Ok(time)) => time,
            Some(Err(_)) => ledger.event(last.max(1))?.at,
        };
        // Steps begin at multiples of their length, so that one answer's steps are the next one's too.
        let end = until / step + 1;
        let edges = (end.saturating_sub(steps)..=end).map(|number| Time(number.saturating_mul(step)));
        series(ledger, tenant.as_ref(), &edges.collect::<Vec<_>>(), last)
    });
    Ok(Json(counted.await?))
}

#[derive(Serialize, ToSchema)]
struct Overview {
    /// When the oldest pending delivery was received.
    pending_since: Option<Time>,
    /// Up to twelve, the longest backlog first.
    targets: Vec<TargetGlance>,
    /// Up to twelve of those that are enabled, the quiet ones first.
    sources: Vec<SourceGlance>,
}

#[derive(Serialize, ToSchema)]
struct TargetGlance {
    tenant: Text,
    id: Text,
    health: Health,
}

#[derive(Serialize, ToSchema)]
struct SourceGlance {
    id: Text,
    provider: Text,
    last_received_at: Option<Time>,
    /// Nothing has come for longer than its `expect_every`.
    quiet: bool,
}

fn targets(gateway: &Gateway, scope: Option<&Text>) -> Result<Vec<TargetGlance>, Error> {
    let (registry, mut backlog) = (gateway.registry(), gateway.ledger.projections.backlog());
    backlog.sort_by(|one, other| {
        (other.1, &one.0.tenant, one.0.target()).cmp(&(one.1, &other.0.tenant, other.0.target()))
    });
    let busy = backlog.iter().filter_map(|(queue, _)| Some((&queue.tenant, queue.target()?)));
    let all = registry.tenants.iter().flat_map(|(tenant, state)| state.targets.iter().map(move |(id, _)| (tenant, id)));
    let mut shown = Vec::<TargetGlance>::new();
    for (tenant, id) in busy.chain(all).filter(|(tenant, _)| scope.is_none_or(|scope| scope == *tenant)) {
        let is_new = !shown.iter().any(|earlier| (&earlier.tenant, &earlier.id) == (tenant, id));
        if let Some(entry) = registry.target(tenant, id).filter(|_| is_new) {
            let health = gateway.health(tenant, id, entry)?;
            shown.push(TargetGlance { tenant: tenant.clone(), id: id.clone(), health });
        }
        if shown.len() == MOST_SHOWN {
            break;
        }
    }
    Ok(shown)
}

fn sources(gateway: &Gateway, scope: Option<&Text>) -> Result<Vec<SourceGlance>, Error> {
    let (registry, now, mut shown) = (gateway.registry(), clock::now(), Vec::new());
    for (id, source) in &registry.sources {
        let is_wanted = shown.len() < MOST_SHOWN || source.settings.expect_every.is_some();
        if is_wanted && (scope.is_none() || source.settings.owner() == scope) && registry.is_receiving(source) {
            let last_received_at = gateway.ledger.last_delivery(id, source)?.map(|delivery| delivery.time());
            let silence = now - last_received_at.unwrap_or(source.created_at);
            let quiet = source.settings.expect_every.is_some_and(|expected| silence >= expected);
            shown.push(SourceGlance {
                id: id.clone(),
                provider: source.settings.provider.clone(),
                last_received_at,
                quiet,
            });
        }
    }
    shown.sort_by_key(|source| Reverse(source.quiet));
    shown.truncate(MOST_SHOWN);
    Ok(shown)
}

fn pending_since(ledger: &Ledger, tenant: Option<Text>) -> Result<Option<Time>, Error> {
    let filter = Filter { tenant, status: Some(Status::Pending), ..Filter::default() };
    for examined in ledger.projections.deliveries(&filter, 0..=Position::MAX, Order::OldestFirst)? {
        if let Some(delivery) = examined?.matching {
            return Ok(Some(delivery.id.time()));
        }
    }
    Ok(None)
}

/// Show the backlog's age, and the targets and sources that most need a look
#[utoipa::path(get, path = "/v1/overview", params(("tenant" = Option<String>, Query)), responses((status = 200, body = Overview)))]
async fn get_overview(caller: Caller, mut parameters: Parameters) -> Answer<Json<Overview>> {
    let scope = caller.take_scope(Right::Read, &mut parameters)?;
    parameters.finish()?;
    let overview = caller.query(move |gateway| {
        let (targets, sources) = (targets(gateway, scope.as_ref())?, sources(gateway, scope.as_ref())?);
        Ok(Overview { pending_since: pending_since(&gateway.ledger, scope)?, targets, sources })
    });
    Ok(Json(overview.await?))
}
