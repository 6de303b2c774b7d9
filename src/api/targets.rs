//! A tenant's targets, their health, and pausing, resuming and resetting them.

use std::sync::Arc;

use axum::Json;
use hookledger_actors::configuration::{Prepared, Resolver};
use hookledger_actors::sealed::unless_damaged;
use hookledger_actors::sending::{Act, Health};
use hookledger_actors::{Error, Gateway};
use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::event::{Data, Kind};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Invalid, Target};
use hookledger_schemas::{Position, Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::views::{AsOf, Heading, Moment, Stored, stored};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_targets))
        .routes(routes!(get_target, put_target, delete_target))
        .routes(routes!(pause_target))
        .routes(routes!(resume_target))
        .routes(routes!(reset_target))
        .routes(routes!(probe_target))
        .routes(routes!(list_interventions))
}

/// Names a target or a route.
#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Within {
    pub tenant: Text,
    pub id: Text,
}

impl Within {
    /// The path decides the tenant, and the body may only agree.
    pub fn claim(&self, tenant: &mut Option<Text>) -> Result<(), Invalid> {
        Invalid::unless(
            *tenant.get_or_insert_with(|| self.tenant.clone()) == self.tenant,
            "tenant",
            "it differs from the path's",
        )
    }
}

#[derive(Serialize, ToSchema)]
pub struct TargetView {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    settings: Target,
    /// The URL's scheme, host and port. The rest is never shown, since it often holds a token.
    host: Option<String>,
    /// With `as_of`, this and `host` are null once the credentials of that time have been erased.
    has_secret: Option<bool>,
    /// Null with `as_of`.
    health: Option<Health>,
}

fn view(
    gateway: &Gateway,
    moment: &Moment,
    tenant: &Text,
    id: &Text,
    entry: &Entry<Target>,
) -> Result<TargetView, Error> {
    let credentials = match gateway.kept_credentials(entry) {
        Err(Error::Declined(_)) | Ok(None) if moment.is_past => None,
        kept => Some(kept?.unwrap_or_default()),
    };
    Ok(TargetView {
        heading: Heading::new(id, entry, moment.registry.hold_on(tenant, id, entry)),
        settings: Target { enabled: entry.settings.enabled && entry.withdrawn.is_none(), ..entry.settings.clone() },
        host: credentials.as_ref().and_then(|own| own.origin()),
        has_secret: credentials.map(|own| own.has_secret()),
        health: (!moment.is_past).then(|| gateway.health(tenant, id, entry)).transpose()?,
    })
}

impl Caller {
    pub fn reach_target(&self, right: Right, Within { tenant, id }: &Within) -> Answer<Arc<Entry<Target>>> {
        self.reach_tenant(right, tenant)?.targets.get(id).cloned().ok_or_else(|| Problem::not_found("target"))
    }
}

/// List a tenant's targets
#[utoipa::path(get, path = "/v1/tenants/{tenant}/targets", params(("tenant" = String, Path), AsOf, Paging), responses((status = 200, body = List<TargetView>)))]
async fn list_targets(
    caller: Caller,
    Path(tenant): Path<Text>,
    mut parameters: Parameters,
) -> Answer<Json<List<TargetView>>> {
    let moment = caller.moment(&mut parameters).await?;
    let (state, paging) = (caller.read_tenant(&moment, &tenant)?, Paging::only(parameters)?);
    let list = move |gateway: &Gateway| {
        Ok(paging.by_name(state.targets.iter(), |id, entry| Ok(view(gateway, &moment, &tenant, id, entry)?)))
    };
    caller.query(list).await?
}

async fn show(caller: &Caller, moment: Moment, Within { tenant, id }: Within) -> Answer<Json<TargetView>> {
    let entry = caller.read_tenant(&moment, &tenant)?.targets.get(&id).cloned();
    let entry = entry.ok_or_else(|| Problem::not_found("target"))?;
    Ok(Json(caller.query(move |gateway| view(gateway, &moment, &tenant, &id, &entry)).await?))
}

/// Show a target and its health
#[utoipa::path(get, path = "/v1/tenants/{tenant}/targets/{id}", params(Within, AsOf), responses((status = 200, body = TargetView)))]
async fn get_target(caller: Caller, Path(within): Path<Within>, parameters: Parameters) -> Answer<Json<TargetView>> {
    show(&caller, caller.only_moment(parameters).await?, within).await
}

/// Create or replace a target; a `secret` or `url` that is left out stays, and with the URL its `auth`, `ca` and `probe`
#[utoipa::path(
    put,
    path = "/v1/tenants/{tenant}/targets/{id}",
    params(Within),
    request_body = Target,
    responses((status = 200, body = TargetView), (status = 201, body = TargetView))
)]
async fn put_target(caller: Caller, Path(within): Path<Within>, input: Input) -> Answer<Stored<TargetView>> {
    let existing = caller.reach_tenant(Right::Steer, &within.tenant)?.targets.get(&within.id).cloned();
    let (replaces, id) = (existing.as_ref().map(|target| target.version), within.id.clone());
    let mut settings: Target = input.replacement(&id, replaces)?;
    within.claim(&mut settings.tenant)?;
    caller.need_operator_for(settings.allow_private, "set allow_private")?;
    caller.need_operator_for(settings.api_base.is_some(), "set api_base")?;
    let prepared = caller.query(move |gateway| {
        let kept = existing.map(|target| gateway.kept_credentials(&target)).transpose()?.flatten();
        Ok(Prepared::target(&id, settings, &Resolver::NONE, kept.as_deref())?)
    });
    caller.gateway.save(prepared.await?, replaces, &caller.by).await?;
    Ok(stored(replaces, show(&caller, caller.now(), within).await?))
}

/// Delete a target; what was pending for it fails as `target_deleted`
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/targets/{id}", params(Within), responses((status = 204)))]
async fn delete_target(caller: Caller, Path(within): Path<Within>) -> Answer<StatusCode> {
    caller.reach_target(Right::Steer, &within)?;
    caller.gateway.delete(Kind::Target, Some(within.tenant), within.id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    reason: Option<String>,
}

async fn intervene(caller: Caller, within: Within, act: Act, input: Input) -> Answer<Json<TargetView>> {
    caller.reach_target(Right::Steer, &within)?;
    let Reason { reason } = input.parse()?;
    caller.gateway.intervene(&within.tenant, &within.id, act, reason, &caller.by).await?;
    show(&caller, caller.now(), within).await
}

/// Hold a target's deliveries
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/pause", params(Within), request_body = Option<Reason>, responses((status = 200, body = TargetView)))]
async fn pause_target(caller: Caller, Path(within): Path<Within>, input: Input) -> Answer<Json<TargetView>> {
    intervene(caller, within, Act::Pause, input).await
}

/// Let a paused target's deliveries go
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/resume", params(Within), request_body = Option<Reason>, responses((status = 200, body = TargetView)))]
async fn resume_target(caller: Caller, Path(within): Path<Within>, input: Input) -> Answer<Json<TargetView>> {
    intervene(caller, within, Act::Resume, input).await
}

/// Close a target's circuits; a reason is required
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/reset", params(Within), request_body = Reason, responses((status = 200, body = TargetView)))]
async fn reset_target(caller: Caller, Path(within): Path<Within>, input: Input) -> Answer<Json<TargetView>> {
    intervene(caller, within, Act::Reset, input).await
}

/// Read the target's `probe` URL once, and show its health
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/probe", params(Within), responses((status = 200, body = TargetView)))]
async fn probe_target(caller: Caller, Path(within): Path<Within>) -> Answer<Json<TargetView>> {
    let entry = caller.reach_target(Right::Steer, &within)?;
    caller.gateway.probe(&within.tenant, &within.id, &entry).await?;
    show(&caller, caller.now(), within).await
}

#[derive(Serialize, ToSchema)]
pub struct InterventionView {
    position: Position,
    at: Time,
    by: Text,
    /// `TargetPaused`, `TargetResumed` or `CircuitReset`.
    r#type: &'static str,
    reason: Option<String>,
}

/// List who paused, resumed or reset a target and why, newest first
#[utoipa::path(get, path = "/v1/tenants/{tenant}/targets/{id}/interventions", params(Within, Paging), responses((status = 200, body = List<InterventionView>)))]
async fn list_interventions(
    caller: Caller,
    Path(within): Path<Within>,
    parameters: Parameters,
) -> Answer<Json<List<InterventionView>>> {
    let (created, paging) = (caller.reach_target(Right::Read, &within)?.created, Paging::only(parameters)?);
    let range = created..=*paging.older()?.end();
    let page = caller.query(move |gateway| {
        let types = ["TargetPaused", "TargetResumed", "CircuitReset"].map(|name| Term::new(Field::Type, name));
        let groups = vec![types.into(), vec![Term::new(Field::EventTenant, &within.tenant)]];
        let mut items = Vec::<InterventionView>::new();
        for position in gateway.ledger.projections.positions(groups, range, Order::NewestFirst)? {
            let event = gateway.ledger.event(position?)?;
            let (Data::TargetPaused(act) | Data::TargetResumed(act) | Data::CircuitReset(act)) = &event.data else {
                continue;
            };
            if act.target == within.id {
                if let Some(cursor) = items.get(paging.limit - 1).map(|last| last.position) {
                    return Ok(List::new(items, Some(cursor)));
                }
                let reason = act.sealed.map(|name| unless_damaged(gateway.ledger.note(event.position, name)));
                let reason = reason.transpose()?.flatten();
                items.push(InterventionView {
                    position: event.position,
                    at: event.at,
                    r#type: event.data.name(),
                    by: event.by,
                    reason,
                });
            }
        }
        Ok(List::new(items, None::<Position>))
    });
    Ok(page.await?)
}
