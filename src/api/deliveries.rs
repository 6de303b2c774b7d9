//! Deliveries and their payloads.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use hookledger_actors::sealed::{Envelope, Stored, unless_damaged};
use hookledger_actors::search::Search;
use hookledger_actors::{Error, Ledger};
use hookledger_projections::Order;
use hookledger_schemas::delivery::{Delivery, Send, Standing};
use hookledger_schemas::event::{Data, Family, PayloadRead, ReadPurpose, SendStatus, Status, TrustMode};
use hookledger_schemas::{DeliveryId, Digest, Position, Text, Time};
use hookledger_serving::holding;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::erasures::ErasureNote;
use super::input::{Parameters, Path};
use super::paging::{List, Paging};
use super::views::AsOf;
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_deliveries)).routes(routes!(get_delivery)).routes(routes!(get_payload))
}

#[derive(Serialize, ToSchema)]
pub struct Summary {
    id: DeliveryId,
    position: Position,
    /// Null when ignored.
    tenant: Option<Text>,
    source: Text,
    provider: Text,
    family: Family,
    trust_mode: TrustMode,
    verified: bool,
    verify_detail: Text,
    external_id: Option<Text>,
    event_type: Option<Text>,
    action: Option<Text>,
    received_at: Time,
    payload_size: u64,
    payload_state: &'static str,
    status: Status,
    attempts: u32,
    duplicates: u64,
}

#[derive(Serialize, ToSchema)]
pub struct Detail {
    #[serde(flatten)]
    summary: Summary,
    /// This and the next four are null for a role that may not read payloads, and once they are erased.
    headers: Option<BTreeMap<String, String>>,
    query: Option<String>,
    content_type: Option<String>,
    #[schema(value_type = Option<String>)]
    source_ip: Option<IpAddr>,
    payload_sha256: Option<Digest>,
    /// Other bodies that came under its id.
    variants: Vec<VariantView>,
    targets: Vec<SendView>,
    erasure: Option<ErasureNote>,
    /// Why it failed.
    failure: Option<Text>,
    /// While it is pending: `route` or `send`.
    next_step: Option<&'static str>,
    next_at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub struct VariantView {
    /// For the payload's `variant` parameter.
    variant: usize,
    position: Position,
    payload_size: u64,
}

#[derive(Serialize, ToSchema)]
pub struct SendView {
    target: Text,
    route: Option<Text>,
    /// The position of its `DeliveryRouted`: the `as_of` that shows the route and the target as they were.
    routed: Position,
    status: SendStatus,
    tries: u32,
    next_at: Option<Time>,
    /// The HTTP status of the last try.
    last_status: Option<u16>,
    last_error: Option<Text>,
}

impl Summary {
    pub fn new(ledger: &Ledger, delivery: &Delivery, as_of: Option<Position>) -> Result<Self, Error> {
        let envelope =
            delivery.id_is_sealed.then(|| unless_damaged(ledger.envelope(delivery.into()))).transpose()?.flatten();
        let standing = as_of.and_then(|position| delivery.as_of(position)).unwrap_or(delivery.now());
        let is_erased = delivery.erased.is_some_and(|erased| as_of.is_none_or(|as_of| erased <= as_of));
        Ok(Self {
            id: delivery.id,
            position: delivery.position(),
            tenant: delivery.tenant_when(standing).cloned(),
            source: delivery.source.clone(),
            provider: delivery.provider.clone(),
            family: delivery.trust_mode.family(),
            trust_mode: delivery.trust_mode,
            verified: delivery.is_verified(),
            verify_detail: delivery.verify_detail.clone(),
            external_id: delivery.external_id.clone().or_else(|| envelope?.external_id.as_deref().map(Text::from)),
            event_type: delivery.event_type.clone(),
            action: delivery.action.clone(),
            received_at: delivery.id.time(),
            payload_size: delivery.payload_size,
            payload_state: if is_erased { "erased" } else { "stored" },
            status: standing.status,
            attempts: standing.attempts,
            duplicates: standing.duplicates,
        })
    }
}

impl Detail {
    /// `delivery` may be an earlier state of `now`, but what has been erased since stays erased.
    fn new(ledger: &Ledger, delivery: &Delivery, now: &Delivery, shows_request: bool) -> Result<Self, Error> {
        let summary = Summary::new(ledger, now, Some(delivery.now().position))?;
        let Standing { status, attempts, duplicates, .. } = delivery.now();
        let mut summary = Summary { status, attempts, duplicates, ..summary };
        let (mut envelope, mut payload_sha256) = (None, None);
        if shows_request && now.erased.is_none() {
            envelope = unless_damaged(ledger.envelope(now.into()))?;
            payload_sha256 = unless_damaged(ledger.body_hash(now.into()))?;
            if envelope.is_none() || payload_sha256.is_none() {
                summary.payload_state = "damaged";
            }
        }
        let targets: Vec<_> = delivery.sends.iter().map(SendView::new).collect();
        let next_send = targets.iter().filter_map(|send| send.next_at).min().map(|at| ("send", at));
        let (next_step, next_at) =
            delivery.unrouted.as_ref().map(|waiting| ("route", waiting.at)).or(next_send).unzip();
        let variants = (1..).zip(&delivery.variants);
        Ok(Self {
            summary,
            headers: envelope.as_ref().map(joined_headers),
            query: envelope.as_ref().map(|envelope| envelope.query.to_string()),
            content_type: envelope.as_ref().and_then(|envelope| envelope.header("content-type")).map(Into::into),
            source_ip: envelope.and_then(|envelope| envelope.source_ip),
            payload_sha256,
            variants: variants
                .map(|(variant, (position, own))| VariantView {
                    variant,
                    position: *position,
                    payload_size: own.payload_size,
                })
                .collect(),
            targets,
            erasure: delivery.erased.map(|erased| ErasureNote::at(ledger, erased, shows_request)).transpose()?,
            failure: delivery.failure.clone(),
            next_step,
            next_at,
        })
    }
}

fn joined_headers(envelope: &Envelope) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in &envelope.headers {
        headers
            .entry(name.to_string())
            .and_modify(|earlier| earlier.extend([", ", value]))
            .or_insert_with(|| value.to_string());
    }
    headers
}

impl SendView {
    fn new(send: &Send) -> Self {
        Self {
            target: send.assignment.target.clone(),
            route: send.assignment.route.clone(),
            routed: send.since,
            status: send.status,
            tries: send.tries,
            next_at: (send.status == SendStatus::Pending).then_some(send.due),
            last_status: send.last_status,
            last_error: send.last_error.clone(),
        }
    }
}

impl Caller {
    pub async fn reach_delivery(&self, right: Right, id: &str) -> Answer<Arc<Delivery>> {
        let id = id.parse::<DeliveryId>().ok();
        let find = move |gateway: &hookledger_actors::Gateway| {
            Ok(id.map(|id| gateway.ledger.projections.delivery(id.position())).transpose()?)
        };
        let found = self.query(find).await?.flatten().filter(|delivery| Some(delivery.id) == id);
        self.reach(right, "delivery", found, |delivery| delivery.tenant.as_ref())
    }

    /// Holds a search to what the caller may see. Searching payloads tells as much as reading them.
    pub fn scoped(&self, right: Right, mut search: Search) -> Answer<Search> {
        search.tenant = self.scope(right, search.tenant)?;
        if search.contains.is_some() {
            self.need(Right::ReadPayloads)?;
        }
        Ok(search)
    }
}

#[derive(Serialize, ToSchema)]
pub struct Found {
    #[serde(flatten)]
    list: List<Summary>,
    /// Deliveries that this page passed over because their payloads could not be searched for `contains`, if any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<DeliveryId>,
}

/// List deliveries, newest first
#[utoipa::path(get, path = "/v1/deliveries", params(Search, Paging), responses((status = 200, body = Found)))]
async fn list_deliveries(caller: Caller, mut parameters: Parameters) -> Answer<Json<Found>> {
    let paging = Paging::take(&mut parameters)?;
    let (search, range) = (caller.scoped(Right::Read, parameters.rest()?)?, paging.older()?);
    let found = caller.gateway.search(search, ReadPurpose::Search, &caller.by, move |gateway, query| {
        let page = gateway.ledger.page(query, range, Order::NewestFirst, paging.limit)?;
        let items = page.deliveries.iter().map(|delivery| Summary::new(&gateway.ledger, delivery, query.filter.as_of));
        let Json(list) = List::new(items.collect::<Result<_, _>>()?, page.stopped_at);
        Ok(Found { list, unreadable: page.unreadable.iter().map(|delivery| delivery.id).collect() })
    });
    Ok(Json(found.await?))
}

/// Show a delivery
#[utoipa::path(get, path = "/v1/deliveries/{id}", params(("id" = String, Path), AsOf), responses((status = 200, body = Detail)))]
async fn get_delivery(caller: Caller, Path(id): Path<String>, mut parameters: Parameters) -> Answer<Json<Detail>> {
    let (now, shows_request) = (caller.reach_delivery(Right::Read, &id).await?, caller.may(Right::ReadPayloads));
    let (as_of, shows_ignored) = (AsOf::take(&mut parameters)?.as_of, caller.sees(None));
    parameters.finish()?;
    let detail = caller.query(move |gateway| {
        let ledger = &gateway.ledger;
        let Some(as_of) = as_of else { return Detail::new(ledger, &now, &now, shows_request).map(Some) };
        let then = ledger.delivery_as_of(&now, ledger.position_of(&as_of)?)?;
        let then = then.filter(|then| shows_ignored || then.tenant.is_some());
        then.map(|then| Detail::new(ledger, &then, &now, shows_request)).transpose()
    });
    Ok(Json(detail.await?.ok_or_else(|| Problem::not_found("delivery"))?))
}

/// Download a delivery's exact bytes
#[utoipa::path(
    get,
    path = "/v1/deliveries/{id}/payload",
    params(("id" = String, Path), ("variant" = Option<u32>, Query, description = "A variant's number, from 1")),
    responses((status = 200, content_type = "application/octet-stream"))
)]
async fn get_payload(caller: Caller, Path(id): Path<String>, mut parameters: Parameters) -> Answer<Response> {
    let delivery = caller.reach_delivery(Right::ReadPayloads, &id).await?;
    let variant = parameters.take("variant")?.unwrap_or(0);
    parameters.finish()?;
    let size = delivery.variants.iter().map(|(_, own)| own.payload_size).fold(delivery.payload_size, u64::max);
    let (wanted, turn) = (delivery.clone(), caller.gateway.download_turn(caller.tenant.as_ref(), size).await);
    let body = caller
        .query(move |gateway| Stored::all_of(&wanted).nth(variant).map(|own| gateway.ledger.body(own)).transpose());
    let body = body.await?.ok_or_else(|| Problem::not_found("variant"))?;
    let body = holding(body.into(), turn);
    let read = PayloadRead { delivery: Some(delivery.id), count: 1, purpose: ReadPurpose::Download };
    caller.gateway.record(delivery.tenant.clone(), Data::PayloadRead(read), &caller.by).await?;
    // Never the sender's content type, with which a browser might run the payload.
    let disposition = format!("attachment; filename=\"{}\"", delivery.id);
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &disposition)], body).into_response())
}
