//! The admin address: the API, its OpenAPI document, the metrics and the probes.

mod access;
mod apps;
mod bundles;
mod connections;
mod deliveries;
mod document;
mod download;
mod erasures;
mod events;
mod explanations;
mod holds;
mod input;
mod invitations;
mod keys;
mod members;
mod nodes;
mod operations;
mod overview;
mod paging;
mod proofs;
mod providers;
mod pull;
mod replays;
mod resume;
mod routes;
mod session;
mod sources;
mod spreadsheet;
mod targets;
mod tenants;
mod tokens;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use tower_service::Service as _;
use utoipa_axum::router::OpenApiRouter;

pub use self::access::{Caller, Right};
pub use self::input::Input;
pub use self::providers::catalog;
use crate::problem::Problem;
use crate::serve::Node;

type Answer<T> = Result<T, Problem>;
type Routes = OpenApiRouter<Arc<Node>>;

fn routes() -> Routes {
    Routes::new()
        .merge(deliveries::routes())
        .merge(events::routes())
        .merge(replays::routes())
        .merge(sources::routes())
        .merge(tenants::routes())
        .merge(targets::routes())
        .merge(pull::routes())
        .merge(routes::routes())
        .merge(tokens::routes())
        .merge(operations::routes())
        .merge(proofs::routes())
        .merge(bundles::routes())
        .merge(resume::routes())
        .merge(keys::routes())
        .merge(spreadsheet::routes())
        .merge(erasures::routes())
        .merge(holds::routes())
        .merge(session::routes())
        .merge(members::routes())
        .merge(invitations::routes())
        .merge(apps::routes())
        .merge(connections::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(explanations::routes())
        .merge(providers::routes())
}

#[derive(Clone)]
pub struct Service {
    node: Arc<Node>,
    router: Router,
}

impl Service {
    pub fn new(node: Arc<Node>) -> Self {
        let router = Router::from(routes())
            .merge(crate::auth::routes())
            .merge(crate::console::routes())
            .fallback(async || Problem::not_found("path"))
            .method_not_allowed_fallback(async || Problem::wrong_method())
            .layer(axum::middleware::from_fn_with_state(node.clone(), nodes::forward_to_duty));
        Self { router: crate::mcp::mount(router.with_state(node.clone()), node.clone()), node }
    }

    pub async fn handle(mut self, mut request: Request<Incoming>, peer: std::net::SocketAddr) -> Response {
        if let Some(probe) = self.node.probe(&request) {
            return probe;
        }
        request.extensions_mut().insert(peer);
        let Ok(mut response) = self.router.call(request).await;
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}
