//! Evidence bundles, and the export of the whole log.

use axum::response::Response;
use hookledger_actors::Error;
use hookledger_actors::evidence::{EXPORT_PIECE_EVENTS, as_export};
use hookledger_actors::search::Search;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::Parameters;
use super::{Answer, Routes, download};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_bundle)).routes(routes!(get_export))
}

/// Download a tenant's events, or those of a filter's deliveries, with their proofs
#[utoipa::path(
    get,
    path = "/v1/bundle",
    params(Search, ("payloads" = Option<bool>, Query, description = "With the bodies; the read is put on record")),
    responses((status = 200, content_type = "application/x-ndjson"))
)]
async fn get_bundle(caller: Caller, mut parameters: Parameters) -> Answer<Response> {
    let has_payloads = parameters.take("payloads")?.unwrap_or(false);
    let search = caller.scoped(if has_payloads { Right::ReadPayloads } else { Right::Read }, parameters.rest()?)?;
    // Any piece may hold the largest payload.
    let turn = caller.gateway.download_turn(caller.tenant.as_ref(), if has_payloads { u64::MAX } else { 0 }).await;
    let mut bundle = caller.gateway.begin_bundle(search, has_payloads, &caller.by).await?;
    download::lines(caller, "bundle.jsonl", move |gateway| {
        let _held_to_the_end = &turn;
        bundle.next_piece(gateway)
    })
}

/// Download the log, one event a line, byte for byte
#[utoipa::path(
    get,
    path = "/v1/export",
    params(("through" = Option<u64>, Query, description = "The last position; the head unless given")),
    responses((status = 200, content_type = "application/x-ndjson"))
)]
async fn get_export(caller: Caller, mut parameters: Parameters) -> Answer<Response> {
    caller.need(Right::ReadWholeLog)?;
    let head = caller.gateway.ledger.projections.head();
    let (mut after, through) = (0, parameters.take("through")?.unwrap_or(head));
    parameters.finish()?;
    if through > head {
        return Err(Problem::invalid(format_args!("through: the log has only {head} events")));
    }
    download::lines(caller, "export.jsonl", move |gateway| {
        if after == through {
            return Ok(None);
        }
        let records = gateway.ledger.records(after, EXPORT_PIECE_EVENTS.min(through - after) as usize)?;
        after = records.last().ok_or_else(|| Error::Unavailable(format!("the log ends after {after}")))?.position;
        Ok(Some(as_export(&records)))
    })
}
