//! Pull targets: long-poll, lease, ack and nack.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use hookledger_actors::sending::{Leased, Settlement};
use hookledger_schemas::event::ReadPurpose;
use hookledger_schemas::settings::{Invalid, Several};
use hookledger_schemas::{DeliveryId, Span, Time};
use hookledger_serving::holding;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{HIGHEST_LIMIT, List};
use super::targets::Within;
use super::{Answer, Routes};
use crate::problem::Problem;

const DEFAULT_LIMIT: usize = 10;
const LONGEST_WAIT: Span = Span::seconds(60);
const LONGEST_LEASE: Span = Span::hours(1);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(pull)).routes(routes!(ack)).routes(routes!(nack))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PullRequest {
    /// 10 unless given; at most 1000.
    #[schema(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// How long to wait for the first; up to 60s. Not at all, unless given.
    wait: Option<Span>,
    /// How long the consumer has to answer; the target's `timeout` unless given, and up to 1h.
    lease: Option<Span>,
}

#[derive(Serialize, ToSchema)]
pub struct LeasedView {
    id: DeliveryId,
    /// For `ack` or `nack`.
    receipt: String,
    attempt: u32,
    lease_expires_at: Time,
    /// What an HTTP target would get.
    headers: BTreeMap<String, String>,
    body_base64: String,
}

impl From<Leased> for LeasedView {
    fn from(Leased { id, receipt, attempt, expires, headers, body }: Leased) -> Self {
        let headers =
            headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let body_base64 = base64::prelude::BASE64_STANDARD.encode(body);
        Self { id, receipt, attempt, lease_expires_at: expires, headers: headers.collect(), body_base64 }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ack {
    #[schema(value_type = Vec<String>)]
    receipts: Several<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nack {
    #[schema(value_type = Vec<String>)]
    receipts: Several<String>,
    /// The HTTP status that the consumer's handler gave, for the record.
    #[schema(maximum = 65535)]
    status: Option<u16>,
    /// Wait at least this long, up to 1h.
    delay: Option<Span>,
}

#[derive(Serialize, ToSchema)]
pub struct Settled {
    /// Receipts whose try had already ended are not counted.
    settled: usize,
}

fn admit(caller: &Caller, within: &Within, parameters: Parameters) -> Answer<()> {
    caller.reach_tenant(Right::Pull, &within.tenant)?;
    if caller.target.as_ref().is_some_and(|own| *own != within.id) {
        return Err(Problem::forbidden("this consumer pulls from another target"));
    }
    parameters.finish()
}

/// Lease deliveries from a pull target
#[utoipa::path(
    post,
    path = "/v1/tenants/{tenant}/targets/{id}/pull",
    params(Within),
    request_body = Option<PullRequest>,
    responses((status = 200, body = List<LeasedView>))
)]
async fn pull(caller: Caller, Path(within): Path<Within>, parameters: Parameters, input: Input) -> Answer<Response> {
    admit(&caller, &within, parameters)?;
    let PullRequest { limit, wait, lease } = input.parse()?;
    let (limit, wait) = (limit.unwrap_or(DEFAULT_LIMIT), wait.unwrap_or_default());
    Invalid::unless((1..=HIGHEST_LIMIT).contains(&limit), "limit", format_args!("must be from 1 to {HIGHEST_LIMIT}"))?;
    Invalid::unless(wait <= LONGEST_WAIT, "wait", format_args!("must be {LONGEST_WAIT} or less"))?;
    let lease_fits = lease.is_none_or(|lease| (Span(1)..=LONGEST_LEASE).contains(&lease));
    Invalid::unless(lease_fits, "lease", format_args!("must be above zero and {LONGEST_LEASE} or less"))?;

    let _permit = caller.open_stream()?;
    let give_up = async { drop(tokio::time::timeout(wait.duration(), caller.until_over()).await) };
    let leased = caller.gateway.pull(&within.tenant, &within.id, limit, lease, give_up).await;
    caller.check_again()?;
    let ((leased, turn), tenant) = (leased?, Some(within.tenant));
    caller.gateway.record_reads(tenant, leased.len() as u64, ReadPurpose::Pull, &caller.by).await?;
    let list = List { items: leased.into_iter().map(LeasedView::from).collect(), next_cursor: None };
    let json = serde_json::to_vec(&list).expect("its keys are text");
    Ok(([(CONTENT_TYPE, "application/json")], holding(json.into(), turn)).into_response())
}

async fn settle(
    caller: &Caller,
    within: &Within,
    Several(receipts): Several<String>,
    settlement: Settlement,
) -> Answer<Json<Settled>> {
    Invalid::unless(receipts.len() <= HIGHEST_LIMIT, "receipts", format_args!("may list {HIGHEST_LIMIT} at most"))?;
    Ok(Json(Settled {
        settled: caller.gateway.settle(&within.tenant, &within.id, &receipts, settlement, &caller.by).await?,
    }))
}

/// Say that leased deliveries have been taken
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/ack", params(Within), request_body = Ack, responses((status = 200, body = Settled)))]
async fn ack(
    caller: Caller,
    Path(within): Path<Within>,
    parameters: Parameters,
    input: Input,
) -> Answer<Json<Settled>> {
    admit(&caller, &within, parameters)?;
    settle(&caller, &within, input.parse::<Ack>()?.receipts, Settlement::Ack).await
}

/// Return leased deliveries, to be tried again by the target's schedule
#[utoipa::path(post, path = "/v1/tenants/{tenant}/targets/{id}/nack", params(Within), request_body = Nack, responses((status = 200, body = Settled)))]
async fn nack(
    caller: Caller,
    Path(within): Path<Within>,
    parameters: Parameters,
    input: Input,
) -> Answer<Json<Settled>> {
    admit(&caller, &within, parameters)?;
    let Nack { receipts, status, delay } = input.parse()?;
    settle(&caller, &within, receipts, Settlement::Nack { status, delay }).await
}
