//! Legal holds, which stop retention and erasure alike.

use std::sync::Arc;

use axum::Json;
use hookledger_actors::erasing::HoldScope;
use hookledger_actors::sealed::unless_damaged;
use hookledger_actors::search::Search;
use hookledger_actors::{Error, Ledger};
use hookledger_schemas::keeping::Hold;
use hookledger_schemas::settings::Invalid;
use hookledger_schemas::{DeliveryId, Position, Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_holds, place_hold)).routes(routes!(get_hold, release_hold))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHold {
    /// With only `tenant`, all of that tenant's; empty, the whole ledger. It takes neither `status` nor `as_of`.
    filter: Option<Search>,
    /// One delivery, in place of a filter.
    delivery: Option<DeliveryId>,
    reason: String,
}

#[derive(Serialize, ToSchema)]
pub struct HoldView {
    id: Text,
    tenant: Option<Text>,
    /// Null if it is damaged, and the hold then covers all of its tenant.
    filter: Option<Search>,
    delivery: Option<DeliveryId>,
    reason: Option<String>,
    by: Text,
    position: Position,
    placed_at: Time,
}

fn views(ledger: &Ledger, holds: &[(&Text, &Arc<Hold>)]) -> Result<Vec<HoldView>, Error> {
    let places = || holds.iter().map(|(_, hold)| (hold.placed, hold.sealed));
    let sealed = ledger.notes::<HoldScope>(places()).into_iter().zip(ledger.reasons(places()));
    let views = holds.iter().zip(sealed).map(|(&(id, hold), (scope, reason))| {
        let Hold { tenant, by, placed: position, placed_at, .. } = Hold::clone(hold);
        let (filter, delivery) = unless_damaged(scope)?.map(|scope| (scope.filter, scope.delivery)).unzip();
        let (id, delivery, reason) = (id.clone(), delivery.flatten(), unless_damaged(reason)?);
        Ok(HoldView { id, tenant, filter, delivery, reason, by, position, placed_at })
    });
    views.collect()
}

impl Caller {
    /// For a filter that is acted on. Its tenant goes into the log, and a misspelt one would look like success.
    pub fn check_names(&self, filter: &Search) -> Answer<()> {
        let registry = self.gateway.registry();
        if let Some(id) = &filter.tenant {
            let is_known = registry.tenants.contains_key(id) || registry.deleted_tenants.contains(id);
            Invalid::unless(is_known, "tenant", format_args!("there is no tenant {id:.80}"))?;
        }
        Ok(())
    }

    fn reach_hold(&self, right: Right, id: &Text) -> Answer<Arc<Hold>> {
        self.need(right)?;
        self.gateway.registry().keeping.holds.get(id).cloned().ok_or_else(|| Problem::not_found("hold"))
    }
}

/// Place a legal hold on a tenant, a filter or one delivery; it covers those yet to come as well
#[utoipa::path(post, path = "/v1/holds", request_body = NewHold, responses((status = 201, body = HoldView)))]
async fn place_hold(caller: Caller, parameters: Parameters, input: Input) -> Answer<(StatusCode, Json<HoldView>)> {
    caller.need(Right::Operate)?;
    parameters.finish()?;
    let NewHold { filter, delivery, reason } = input.parse()?;
    Invalid::unless(filter.is_some() != delivery.is_some(), "filter", "give it or `delivery`")?;
    let filter = caller.scoped(Right::Operate, filter.unwrap_or_default())?;
    caller.check_names(&filter)?;
    if let Some(id) = delivery {
        caller.reach_delivery(Right::Operate, &id.to_string()).await?;
    }
    let id = caller.gateway.place_hold(HoldScope { filter, delivery }, Some(reason), &caller.by).await?;
    Ok((StatusCode::CREATED, get_hold(caller, Path(id)).await?))
}

/// List the legal holds in force, oldest first
#[utoipa::path(get, path = "/v1/holds", params(Paging), responses((status = 200, body = List<HoldView>)))]
async fn list_holds(caller: Caller, parameters: Parameters) -> Answer<Json<List<HoldView>>> {
    caller.need(Right::ReadHolds)?;
    let (registry, paging) = (caller.gateway.registry(), Paging::only(parameters)?);
    let list = caller.query(move |gateway| {
        let (page, cursor) = paging.named(registry.keeping.holds.iter());
        Ok(List::new(views(&gateway.ledger, &page)?, cursor))
    });
    Ok(list.await?)
}

/// Show a legal hold
#[utoipa::path(get, path = "/v1/holds/{id}", params(("id" = String, Path)), responses((status = 200, body = HoldView)))]
async fn get_hold(caller: Caller, Path(id): Path<Text>) -> Answer<Json<HoldView>> {
    let hold = caller.reach_hold(Right::ReadHolds, &id)?;
    Ok(Json(caller.query(move |gateway| views(&gateway.ledger, &[(&id, &hold)])).await?.remove(0)))
}

/// Release a legal hold; what has expired under it is then erased
#[utoipa::path(delete, path = "/v1/holds/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn release_hold(caller: Caller, Path(id): Path<Text>) -> Answer<StatusCode> {
    caller.reach_hold(Right::Operate, &id)?;
    caller.gateway.release_hold(id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}
