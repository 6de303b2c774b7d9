//! The log itself: as pages, as a stream, for one delivery, and its rejections.

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hookledger_actors::{Error, Ledger};
use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::event::{Data, Rejected};
use hookledger_schemas::{Position, Text, Time};
use hookledger_store::Record;
use http::HeaderMap;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Parameters, Path};
use super::paging::{HIGHEST_LIMIT, List, Paging};
use super::views::AsOf;
use super::{Answer, Routes};
use crate::problem::Problem;

/// Keeps proxies from closing a quiet stream, and finds a client that has gone.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_delivery_events))
        .routes(routes!(list_events))
        .routes(routes!(list_recent_events))
        .routes(routes!(stream_events))
        .routes(routes!(list_rejections))
}

/// An event, byte for byte as the log has it.
#[derive(Serialize, ToSchema)]
#[schema(as = Event, value_type = EventShape)]
pub struct Line(Box<RawValue>);

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a line in the OpenAPI document")]
pub struct EventShape {
    position: Position,
    r#type: String,
    version: u32,
    at: Time,
    tenant: Option<Text>,
    by: Text,
    data: Data,
    /// Random, so that a line cannot be guessed from its hash. `Received` has none.
    salt: Option<String>,
}

fn lines(records: &[Record]) -> Result<Vec<Line>, Error> {
    let line = |record: &Record| {
        serde_json::from_slice(&record.line).map(Line).map_err(|error| Error::Unavailable(error.to_string()))
    };
    records.iter().map(line).collect()
}

#[derive(Clone, IntoParams)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// Only events past this position.
    #[param(value_type = Option<u64>)]
    after: Position,
    /// Event types, separated by commas.
    #[param(rename = "type", value_type = Option<String>)]
    types: Vec<&'static str>,
    tenant: Option<Text>,
}

impl Selection {
    fn take(caller: &Caller, parameters: &mut Parameters) -> Answer<Self> {
        let tenant = caller.take_scope(Right::Read, parameters)?;
        let known = |name: &str| {
            let found = Data::TYPES.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
            found.copied().ok_or_else(|| {
                Problem::invalid(format_args!("type: no event is called {name}; use {}", Data::TYPES.join(", ")))
            })
        };
        let mut types = parameters
            .take_all("type")
            .iter()
            .flat_map(|names| names.split(','))
            .map(known)
            .collect::<Answer<Vec<_>>>()?;
        types.sort_unstable();
        types.dedup();
        Ok(Self { after: parameters.take("after")?.unwrap_or(0), types, tenant })
    }

    fn groups(&self) -> Vec<Vec<Term>> {
        let types = self.types.iter().map(|name| Term::new(Field::Type, name)).collect();
        let tenant = self.tenant.iter().map(|tenant| Term::new(Field::EventTenant, tenant)).collect();
        [types, tenant].into_iter().filter(|group: &Vec<_>| !group.is_empty()).collect()
    }

    /// Up to `limit` events, and the position up to which the log has been looked through.
    fn read(&self, ledger: &Ledger, limit: usize) -> Result<(Vec<Record>, Position), Error> {
        let head = ledger.projections.head();
        if self.after >= head {
            return Ok((Vec::new(), self.after));
        }
        let groups = self.groups();
        let records = if groups.is_empty() {
            ledger.records(self.after, limit.min((head - self.after) as usize))?
        } else {
            let positions = ledger.projections.positions(groups, self.after + 1..=head, Order::OldestFirst)?;
            positions.take(limit).map(|position| ledger.record(position?)).collect::<Result<_, _>>()?
        };
        let through = records.get(limit - 1).map_or(head, |last| last.position);
        Ok((records, through))
    }
}

/// List the log's events, oldest first
#[utoipa::path(get, path = "/v1/events", params(Selection, Paging), responses((status = 200, body = List<Line>)))]
async fn list_events(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<Line>>> {
    let (mut selection, paging) = (Selection::take(&caller, &mut parameters)?, Paging::only(parameters)?);
    selection.after = selection.after.max(paging.position()?.unwrap_or(0));
    let page = caller.query(move |gateway| {
        let (mut records, _) = selection.read(&gateway.ledger, paging.limit + 1)?;
        let (_, cursor) = paging.by_position(records.iter().map(|record| Ok::<_, Error>(record.position)))?;
        records.truncate(paging.limit);
        Ok(List::new(lines(&records)?, cursor))
    });
    Ok(page.await?)
}

/// List the log's events, newest first
#[utoipa::path(get, path = "/v1/events/recent", params(Selection, AsOf, Paging), responses((status = 200, body = List<Line>)))]
async fn list_recent_events(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<Line>>> {
    let (selection, AsOf { as_of }) = (Selection::take(&caller, &mut parameters)?, AsOf::take(&mut parameters)?);
    let paging = Paging::only(parameters)?;
    let below_cursor = *paging.older()?.end();
    let page = caller.query(move |gateway| {
        let (ledger, groups) = (&gateway.ledger, selection.groups());
        let last = as_of.map_or(Ok(ledger.projections.head()), |as_of| ledger.position_of(&as_of))?;
        let range = selection.after.saturating_add(1)..=last.min(below_cursor);
        let (positions, cursor) = if groups.is_empty() || range.is_empty() {
            paging.by_position(range.rev().map(Ok::<_, Error>))?
        } else {
            paging.by_position(ledger.projections.positions(groups, range, Order::NewestFirst)?)?
        };
        let records = positions.into_iter().map(|position| ledger.record(position)).collect::<Result<Vec<_>, _>>()?;
        Ok(List::new(lines(&records)?, cursor))
    });
    Ok(page.await?)
}

/// Follow the log as server-sent events, resumed by `Last-Event-ID`
#[utoipa::path(get, path = "/v1/events/stream", params(Selection), responses((status = 200, content_type = "text/event-stream")))]
async fn stream_events(caller: Caller, headers: HeaderMap, mut parameters: Parameters) -> Answer<Response> {
    let mut selection = Selection::take(&caller, &mut parameters)?;
    parameters.finish()?;
    if let Some(last) = headers.get("last-event-id").filter(|last| !last.is_empty()) {
        let position = last.to_str().ok().and_then(|last| last.parse().ok());
        selection.after = position.ok_or_else(|| Problem::invalid("Last-Event-ID: it is not a position"))?;
    }
    let permit = caller.open_stream()?;
    let batches = futures_util::stream::unfold((caller, selection, permit), async |(caller, mut selection, permit)| {
        let batch = tokio::time::timeout(HEARTBEAT, next_batch(&caller, &mut selection))
            .await
            .unwrap_or(Some(b":\n\n".into()))?;
        caller.check_again().ok()?;
        Some((Ok::<_, Infallible>(batch), (caller, selection, permit)))
    });
    let opening = futures_util::stream::iter([Ok(b":\n\n".to_vec())]);
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(futures_util::StreamExt::chain(opening, batches))).into_response())
}

/// None ends the stream.
async fn next_batch(caller: &Caller, selection: &mut Selection) -> Option<Vec<u8>> {
    let mut head = caller.gateway.follow();
    loop {
        tokio::select! {
            biased;
            () = caller.until_over() => return None,
            moved = head.wait_for(|head| *head > selection.after) => drop(moved.ok()?),
        }
        let wanted = selection.clone();
        let (records, through) = caller.query(move |gateway| wanted.read(&gateway.ledger, HIGHEST_LIMIT)).await.ok()?;
        selection.after = through;
        let mut batch = Vec::new();
        for Record { position, line } in records {
            write!(batch, "id: {position}\ndata: ").ok()?;
            batch.extend_from_slice(&line);
            batch.extend_from_slice(b"\n\n");
        }
        if !batch.is_empty() {
            return Some(batch);
        }
    }
}

/// List a delivery's events, oldest first
#[utoipa::path(get, path = "/v1/deliveries/{id}/events", params(("id" = String, Path), Paging), responses((status = 200, body = List<Line>)))]
async fn list_delivery_events(
    caller: Caller,
    Path(id): Path<String>,
    parameters: Parameters,
) -> Answer<Json<List<Line>>> {
    let (delivery, paging) = (caller.reach_delivery(Right::Read, &id).await?, Paging::only(parameters)?);
    let after = paging.position()?.unwrap_or(0);
    let page = caller.query(move |gateway| {
        let later = gateway.ledger.projections.history(&delivery, after, paging.limit + 1)?.into_iter();
        let (positions, cursor) = paging.by_position(later.map(Ok::<_, Error>))?;
        let records =
            positions.into_iter().map(|position| gateway.ledger.record(position)).collect::<Result<Vec<_>, _>>()?;
        Ok(List::new(lines(&records)?, cursor))
    });
    Ok(page.await?)
}

#[derive(Serialize, ToSchema)]
pub struct Rejection {
    position: Position,
    at: Time,
    tenant: Option<Text>,
    #[serde(flatten)]
    rejected: Rejected,
}

/// List refused requests, newest first
#[utoipa::path(
    get,
    path = "/v1/rejections",
    params(("tenant" = Option<String>, Query), ("source" = Option<String>, Query), ("reason" = Option<String>, Query), Paging),
    responses((status = 200, body = List<Rejection>))
)]
async fn list_rejections(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<Rejection>>> {
    let tenant = caller.take_scope(Right::Read, &mut parameters)?;
    let mut groups = vec![vec![Term::new(Field::Type, "DeliveryRejected")]];
    groups.extend(tenant.map(|tenant| vec![Term::new(Field::EventTenant, &tenant)]));
    for (name, field) in [("source", Field::RejectedSource), ("reason", Field::RejectedReason)] {
        groups
            .extend(parameters.take::<String>(name)?.map(|value| vec![Term::new(field, &value.to_ascii_lowercase())]));
    }
    let paging = Paging::only(parameters)?;
    let range = paging.older()?;
    let page = caller.query(move |gateway| {
        let (positions, cursor) =
            paging.by_position(gateway.ledger.projections.positions(groups, range, Order::NewestFirst)?)?;
        let mut items = Vec::new();
        for position in positions {
            let event = gateway.ledger.event(position)?;
            if let Data::DeliveryRejected(rejected) = event.data {
                items.push(Rejection { position, at: event.at, tenant: event.tenant, rejected });
            }
        }
        Ok(List::new(items, cursor))
    });
    Ok(page.await?)
}
