//! The public address: webhooks and the two probes, nothing else. With three paths it needs no router.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hookledger_actors::intake::{Door, Inbound, Reception, Rejection};
use hookledger_actors::trace::Span;
use hookledger_actors::{Error, Gateway};
use hookledger_providers::{Provider, Reply};
use hookledger_schemas::settings::Source;
use hookledger_schemas::{DeliveryId, Text};
use hookledger_serving::{BodyError, client_address};
use http::header::{ALLOW, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;

use crate::config::Site;
use crate::problem::Problem;
use crate::serve::Node;

const ID_HEADER: HeaderName = HeaderName::from_static("hookledger-id");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
/// All that a sender is told beyond the reason's code.
const REFUSED: &str = "the request was refused; the gateway's list of rejections says why";

pub async fn handle(node: Arc<Node>, request: Request<Incoming>, peer: SocketAddr) -> Response {
    if let Some(probe) = node.probe(&request) {
        return probe;
    }
    let path = request.uri().path();
    let named: Option<Text> = match path.strip_suffix('/').unwrap_or(path).strip_prefix("/webhook") {
        Some("") => None,
        Some(rest) if rest.starts_with('/') => Some(rest[1..].to_ascii_lowercase().into()),
        _ => return Problem::new(404, "not_found", "webhooks go to /webhook or /webhook/{source}").into_response(),
    };
    let gateway = match node.gateway_for_webhook().await {
        Ok(gateway) => gateway,
        Err(problem) => return problem.into_response(),
    };

    let began = Instant::now();
    let source = match named {
        Some(source) => source,
        None => match gateway.source_for(request.headers()).await {
            Ok(source) => source,
            Err(error) => return answer(None, Err(error)).1,
        },
    };
    let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
    let mut span = Span::server("POST /webhook/{source}", parent);
    let traceparent = span.traceparent(parent);
    let door = gateway.current_door(&source, request.headers()).await;
    let provider = door.as_ref().ok().and_then(|door| door.as_ref().ok()).map(|door| door.provider);
    if door.is_ok() && request.method() != Method::POST && !provider.is_some_and(|own| own.takes(request.method())) {
        let others = provider.map_or(&[][..], |provider| provider.methods);
        return ([(ALLOW, [&["POST"], others].concat().join(", "))], Problem::wrong_method()).into_response();
    }
    if provider.is_some() {
        span.set("hookledger.source", &source);
    }
    let received = match door {
        Ok(door) => receive(&node, gateway, door, source, request, peer, traceparent).await,
        Err(error) => Err(error),
    };
    let (outcome, response) = answer(provider, received);
    gateway.metrics.answered(provider.map_or("none", |provider| provider.name), outcome, began.elapsed());
    span.set_http_status(response.status().as_u16());
    response
}

/// With what became of the request comes the provider's own answer, should it be a delivery.
async fn receive(
    node: &Node,
    gateway: &Arc<Gateway>,
    door: Result<Door, Rejection>,
    source: Text,
    request: Request<Incoming>,
    peer: SocketAddr,
    traceparent: Option<Text>,
) -> Result<(Reception, Option<Reply>), Error> {
    let (head, body) = request.into_parts();
    let address = client_address(peer.ip(), &head.headers, &node.site.load().trusted_proxies);
    let rejection = match door {
        Err(rejection) => rejection,
        Ok(door) => match node.bodies.read(body, door.source.settings.max_body()).await {
            Ok((body, room)) => {
                let url = public_url(&node.site.load(), &door.source.settings, &head, peer.ip());
                let (method, headers, room) = (head.method, head.headers, Box::new(room));
                let own_reply = door.provider.acknowledge.map(|reply| reply(&body));
                let is_body_from_query = false;
                let inbound =
                    Inbound { source, method, url, headers, body, is_body_from_query, address, traceparent, room };
                return Ok((gateway.receive(door, inbound).await?, own_reply));
            }
            Err(BodyError::NoRoom) => return Err(Error::Unavailable("no room for the body".into())),
            Err(BodyError::TooLarge) => Rejection::TOO_LARGE,
            Err(BodyError::TooSlow) => Rejection::TOO_SLOW,
            Err(BodyError::Broken) => Rejection::INCOMPLETE,
        },
    };
    gateway.reject(&source, &head.headers, address, rejection).await;
    Ok((Reception::Refused(rejection), None))
}

/// The URL as the sender knows it, which some providers sign.
fn public_url(site: &Site, source: &Source, head: &Parts, peer: IpAddr) -> String {
    let (mark, query) = head.uri.query().map_or(("", ""), |query| ("?", query));
    match (&source.public_url, &site.public_url) {
        (Some(own), _) => [own, mark, query].concat(),
        (None, Some(base)) => [base, head.uri.path(), mark, query].concat(),
        (None, None) => {
            let is_trusted = site.trusted_proxies.iter().any(|range| range.contains(&peer.to_canonical()));
            let first = |name: HeaderName| head.headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim);
            let forwarded = |name| is_trusted.then(|| first(name))?;
            let host = forwarded(FORWARDED_HOST).or_else(|| first(HOST)).unwrap_or_default();
            // A `?` in either would make the sender's text the query.
            let origin = [forwarded(FORWARDED_PROTO).unwrap_or("http"), "://", host];
            let [scheme, slashes, host] = origin.map(|part| if part.contains('?') { "" } else { part });
            [scheme, slashes, host, head.uri.path(), mark, query].concat()
        }
    }
}

/// The response, and its outcome for the metrics.
fn answer(
    provider: Option<&Provider>,
    received: Result<(Reception, Option<Reply>), Error>,
) -> (&'static str, Response) {
    match received {
        Ok((Reception::Stored { id, is_duplicate }, own)) => {
            (if is_duplicate { "duplicate" } else { "accepted" }, acknowledge(id, is_duplicate, own))
        }
        Ok((Reception::Handshake(reply), _)) => {
            ("handshake", ([(X_CONTENT_TYPE_OPTIONS, "nosniff")], response(reply)).into_response())
        }
        Ok((Reception::Refused(rejection), _)) => {
            // A stranger is not told a disabled source from none.
            let Rejection { status, reason, .. } =
                if rejection.status == 404 { Rejection::UNKNOWN_SOURCE } else { rejection };
            let refusal = match provider.is_some_and(|provider| provider.refuses_empty) {
                true => response(Reply { status, ..Reply::EMPTY }),
                false => Problem::new(status, reason, REFUSED).into_response(),
            };
            ("rejected", refusal)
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

fn acknowledge(id: DeliveryId, is_duplicate: bool, own: Option<Reply>) -> Response {
    let mut digits = uuid::Uuid::encode_buffer();
    let id = &*id.uuid().hyphenated().encode_lower(&mut digits);
    let mut response = own.map(response).unwrap_or_else(|| {
        let mut receipt = Response::new(format!(r#"{{"id":"{id}","duplicate":{is_duplicate}}}"#).into());
        *receipt.status_mut() = if is_duplicate { StatusCode::OK } else { StatusCode::ACCEPTED };
        receipt.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        receipt
    });
    response.headers_mut().insert(ID_HEADER, HeaderValue::from_str(id).expect("a UUID is ASCII"));
    response
}

fn response(reply: Reply) -> Response {
    let mut response = Response::new(Body::from(reply.body));
    *response.status_mut() = StatusCode::from_u16(reply.status).expect("a provider's status is one");
    let headers = reply.headers.into_iter();
    response
        .headers_mut()
        .extend(headers.filter_map(|(name, value)| Some((HeaderName::from_static(name), value.try_into().ok()?))));
    response
}
