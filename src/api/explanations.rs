//! Why each route takes a delivery or does not.

use axum::Json;
use hookledger_actors::sending::Explanation;
use hookledger_schemas::event::{Data, PayloadRead, ReadPurpose};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Parameters, Path};
use super::views::AsOf;
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(explain_routes))
}

#[derive(Serialize, ToSchema)]
struct Explanations {
    /// In the order in which they are tried.
    routes: Vec<Explanation>,
}

/// Say why each route matches a delivery or not; a payload that this has to open is a read on record
#[utoipa::path(get, path = "/v1/deliveries/{id}/routes", params(("id" = String, Path), AsOf), responses((status = 200, body = Explanations)))]
async fn explain_routes(
    caller: Caller,
    Path(id): Path<String>,
    mut parameters: Parameters,
) -> Answer<Json<Explanations>> {
    let (delivery, may_read) = (caller.reach_delivery(Right::Read, &id).await?, caller.may(Right::ReadPayloads));
    let (as_of, asked) = (AsOf::take(&mut parameters)?.as_of, delivery.clone());
    parameters.finish()?;
    let explained = caller.query(move |gateway| {
        let as_of = as_of.map(|as_of| gateway.ledger.position_of(&as_of)).transpose()?;
        gateway.ledger.explain(&asked, as_of, may_read)
    });
    let (routes, has_read) = explained.await?;
    if has_read {
        let read = PayloadRead { delivery: Some(delivery.id), count: 1, purpose: ReadPurpose::RouteTest };
        caller.gateway.record(delivery.tenant.clone(), Data::PayloadRead(read), &caller.by).await?;
    }
    Ok(Json(Explanations { routes }))
}
