//! The public address: webhooks and the two probes, nothing else. With three paths it needs no router.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hookledger_actors::intake::{Door, Inbound, Reception, Rejection};
use hookledger_actors::trace::Span;
use hookledger_actors::{Error, Gateway};
use hookledger_providers::Provider;
use hookledger_schemas::{DeliveryId, Text};
use hookledger_serving::{BodyError, client_address};
use http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;

use crate::problem::Problem;
use crate::serve::Node;

const ID_HEADER: HeaderName = HeaderName::from_static("hookledger-id");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

pub async fn handle(node: Arc<Node>, request: Request<Incoming>, peer: SocketAddr) -> Response {
    if let Some(probe) = node.probe(&request) {
        return probe;
    }
    let path = request.uri().path();
    let source: Text = match path.strip_suffix('/').unwrap_or(path).strip_prefix("/webhook") {
        Some("") => hookledger_providers::detect(request.headers()).name.into(),
        Some(rest) if rest.starts_with('/') => rest[1..].to_ascii_lowercase().into(),
        _ => return Problem::new(404, "not_found", "webhooks go to /webhook or /webhook/{source}").into_response(),
    };
    if request.method() != Method::POST {
        return ([(ALLOW, "POST")], Problem::wrong_method()).into_response();
    }
    let gateway = match node.gateway().await {
        Ok(gateway) => gateway,
        Err(problem) => return problem.into_response(),
    };

    let began = Instant::now();
    let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
    let mut span = Span::server("POST /webhook/{source}", parent);
    let traceparent = span.traceparent(parent);
    let door = gateway.door(&source, request.headers());
    let provider = door.as_ref().ok().map(|door| door.provider);
    if provider.is_some() {
        span.set("hookledger.source", &source);
    }
    let (outcome, response) = answer(provider, receive(&node, gateway, door, source, request, peer, traceparent).await);
    gateway.metrics.answered(provider.map_or("none", |provider| provider.name), outcome, began.elapsed());
    span.set_http_status(response.status().as_u16());
    response
}

async fn receive(
    node: &Node,
    gateway: &Arc<Gateway>,
    door: Result<Door, Rejection>,
    source: Text,
    request: Request<Incoming>,
    peer: SocketAddr,
    traceparent: Option<Text>,
) -> Result<Reception, Error> {
    let (head, body) = request.into_parts();
    let address = client_address(peer.ip(), &head.headers, &node.site.load().trusted_proxies);
    let rejection = match door {
        Err(rejection) => rejection,
        Ok(door) => match node.bodies.read(body, door.source.settings.max_body()).await {
            Ok((body, room)) => {
                let (query, room) = (head.uri.query().unwrap_or_default().to_owned(), Box::new(room));
                return gateway
                    .receive(door, Inbound { source, headers: head.headers, query, body, address, traceparent, room })
                    .await;
            }
            Err(BodyError::NoRoom) => return Err(Error::Unavailable("no room for the body".into())),
            Err(BodyError::TooLarge) => Rejection::TOO_LARGE,
            Err(BodyError::TooSlow) => Rejection::TOO_SLOW,
            Err(BodyError::Broken) => Rejection::INCOMPLETE,
        },
    };
    gateway.reject(&source, &head.headers, address, rejection).await;
    Ok(Reception::Refused(rejection))
}

/// The response, and its outcome for the metrics.
fn answer(provider: Option<&Provider>, reception: Result<Reception, Error>) -> (&'static str, Response) {
    match reception {
        Ok(Reception::Stored { id, is_duplicate }) => {
            let is_empty = provider.is_some_and(|provider| provider.acknowledges_empty);
            (if is_duplicate { "duplicate" } else { "accepted" }, acknowledge(id, is_duplicate, is_empty))
        }
        Ok(Reception::Handshake { content_type, body }) => {
            ("handshake", ([(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response())
        }
        Ok(Reception::Refused(rejection)) => {
            // A stranger is not told a disabled source from none.
            let Rejection { status, reason, hint } =
                if rejection.status == 404 { Rejection::UNKNOWN_SOURCE } else { rejection };
            ("rejected", Problem::new(status, reason, hint).into_response())
        }
        // Never a 4xx, after which some providers drop the event; and never the cause, which may name a file.
        Err(error) => {
            let problem = match error {
                Error::Declined(hookledger_schemas::command::Declined::OverQuota { quota, .. }) => {
                    Problem::new(503, "quota_exceeded", format_args!("the tenant is over its {quota} quota; try again"))
                }
                _ => Problem::unavailable("the delivery could not be stored; try again"),
            };
            ("unavailable", problem.into_response())
        }
    }
}

fn acknowledge(id: DeliveryId, is_duplicate: bool, is_empty: bool) -> Response {
    let mut digits = uuid::Uuid::encode_buffer();
    let id = &*id.uuid().hyphenated().encode_lower(&mut digits);
    let mut response = Response::new(Body::empty());
    response.headers_mut().insert(ID_HEADER, HeaderValue::from_str(id).expect("a UUID is ASCII"));
    if !is_empty {
        *response.status_mut() = if is_duplicate { StatusCode::OK } else { StatusCode::ACCEPTED };
        *response.body_mut() = format!(r#"{{"id":"{id}","duplicate":{is_duplicate}}}"#).into();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    response
}
