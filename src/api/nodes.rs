//! The nodes that share the log, and the requests that only the one on duty can answer.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hookledger_outbound::{Client, Policy, Truncated};
use hookledger_schemas::{Key, Text, Time};
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, RETRY_AFTER};
use http::{HeaderName, Method};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right, TENANT_HEADER};
use super::input::{Input, Parameters};
use super::paging::{List, Paging};
use super::{Answer, Routes};
use crate::auth::session::CSRF_HEADER;
use crate::problem::Problem;
use crate::serve::Node;

/// Names the node that a forwarded request is meant for, so that it is never forwarded again.
const MEANT_FOR: HeaderName = HeaderName::from_static("hookledger-node");

static CLIENT: LazyLock<Option<Client>> = LazyLock::new(|| {
    Client::new(Policy {
        allow_private: true,
        connect_timeout: Duration::from_secs(2),
        // Longer than any long poll, and room for the largest payload in base64.
        timeout: Duration::from_secs(90),
        max_response: 2 * hookledger_schemas::limits::LARGEST_BODY.0 as usize,
        ..Policy::default()
    })
    .ok()
});

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_nodes))
}

#[derive(Serialize, ToSchema)]
pub struct NodeView {
    id: Text,
    host: Text,
    url: Option<String>,
    version: Text,
    /// What its clock read at its last beat.
    clock: Time,
    /// It is the one that answered.
    is_this: bool,
    /// It sends, erases and makes checkpoints.
    on_duty: bool,
    /// A digest of what its configuration file declares.
    file: Option<Key>,
    /// Its file is not the same as that of the node that answered.
    file_differs: bool,
}

/// List the live nodes
#[utoipa::path(get, path = "/v1/nodes", params(Paging), responses((status = 200, body = List<NodeView>)))]
async fn list_nodes(caller: Caller, parameters: Parameters) -> Answer<Json<List<NodeView>>> {
    caller.need(Right::ReadActors)?;
    let (mut nodes, holder) = (caller.gateway.cluster.nodes(), caller.gateway.registry().lease.node);
    let (this, own_file) = (nodes[0].0, nodes[0].1.file);
    nodes.sort_by_key(|(node, _)| *node);
    Paging::only(parameters)?.by_name(nodes.into_iter().map(|node| (Text::of(node.0), node)), |id, (node, own)| {
        Ok(NodeView {
            id,
            host: own.host,
            url: own.url,
            version: own.version,
            clock: own.clock,
            is_this: node == this,
            on_duty: node == holder,
            file: own.file,
            file_differs: own.file.is_some() && own.file != own_file,
        })
    })
}

/// Leases, circuits and health live in the memory of the node on duty, so requests about them go there.
pub async fn forward_to_duty(State(node): State<std::sync::Arc<Node>>, request: Request, next: Next) -> Response {
    let is_read = request.method() == Method::GET;
    let is_for_duty = match request.uri().path().split('/').collect::<Vec<_>>()[..] {
        ["", "v1", "tenants", _, "targets"] | ["", "v1", "tenants", _, "targets", _] => is_read,
        ["", "v1", "sources" | "overview"] | ["", "v1", "sources", _] => is_read,
        ["", "v1", "tenants", _, "targets", _, "pull" | "ack" | "nack" | "probe" | "reset"] => true,
        ["", "v1", "tenants", _, "targets", _, "connection", ..] | ["", "v1", "apps", _, "recovery"] => true,
        _ => false,
    };
    let Some(gateway) = node.started_gateway().filter(|gateway| is_for_duty && gateway.ledger.is_shared()) else {
        return next.run(request).await;
    };
    let holder = gateway.registry().lease.node;
    match request.headers().get(MEANT_FOR) {
        Some(meant) if *meant != *gateway.cluster.node.to_string() => {
            return Problem::new(421, "wrong_node", "this request was meant for another node").into_response();
        }
        None if holder != gateway.cluster.node => {}
        _ => return next.run(request).await,
    }
    let url = gateway.cluster.nodes().into_iter().find(|(own, _)| *own == holder).and_then(|(_, own)| own.url);
    let (head, body) = request.into_parts();
    let body = match Input::from_request(Request::from_parts(head.clone(), body), &()).await {
        Ok(input) => input.into_bytes(),
        Err(problem) => return problem.into_response(),
    };
    match forward(url.as_deref(), holder, &head, body).await {
        Some(response) => response,
        None if is_read => next.run(Request::from_parts(head, Default::default())).await,
        None => {
            Problem::new(503, "not_on_duty", "the node on duty cannot be reached; if this lasts, check its --node-url")
                .into_response()
        }
    }
}

async fn forward(
    url: Option<&str>,
    holder: uuid::Uuid,
    head: &http::request::Parts,
    body: bytes::Bytes,
) -> Option<Response> {
    let request = http::Request::builder().method(&head.method).uri(format!("{}{}", url?, head.uri.path_and_query()?));
    let mut request = request.header(MEANT_FOR, holder.to_string()).body(body).ok()?;
    for name in [AUTHORIZATION, COOKIE, HeaderName::from_static(CSRF_HEADER), HeaderName::from_static(TENANT_HEADER)] {
        head.headers.get_all(&name).iter().for_each(|value| _ = request.headers_mut().append(&name, value.clone()));
    }
    let (answer, body) = CLIENT.as_ref()?.send(request).await.ok()?.into_parts();
    let kept = [CONTENT_TYPE, RETRY_AFTER]
        .into_iter()
        .filter_map(|name| Some((name.clone(), answer.headers.get(name)?.clone())));
    let is_whole = answer.status != 421 && answer.extensions.get::<Truncated>().is_none();
    is_whole.then(|| (answer.status, kept.collect::<http::HeaderMap>(), body).into_response())
}
