//! The admin address: the API, its OpenAPI document, the metrics and the probes.

mod access;
mod apps;
mod backups;
mod bundles;
mod connections;
mod deliveries;
mod download;
mod erasures;
mod events;
mod explanations;
mod holds;
mod input;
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
mod routes;
mod sources;
mod spreadsheet;
mod targets;
mod tenants;
mod tokens;
mod views;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use tower_service::Service as _;
use utoipa::OpenApi;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::access::{Caller, Right};
pub use self::input::Input;
pub use self::providers::catalog;
use crate::problem::Problem;
use crate::serve::Node;

const BODY_BYTES: usize = 1 << 20;

type Answer<T> = Result<T, Problem>;
type Routes = OpenApiRouter<Arc<Node>>;

#[derive(OpenApi)]
#[openapi(info(title = "hookledger", license(name = "Apache-2.0")), security(("token" = [])), components(schemas(Problem)))]
struct Document;

fn routes() -> Routes {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(deliveries::list_deliveries))
        .routes(routes!(deliveries::get_delivery))
        .routes(routes!(deliveries::get_payload))
        .routes(routes!(events::list_delivery_events))
        .routes(routes!(events::list_events))
        .routes(routes!(events::list_recent_events))
        .routes(routes!(events::stream_events))
        .routes(routes!(events::list_rejections))
        .routes(routes!(replays::replay_delivery))
        .routes(routes!(replays::list_replays, replays::start_replay))
        .routes(routes!(replays::get_replay, replays::cancel_replay))
        .routes(routes!(sources::list_sources))
        .routes(routes!(sources::get_source, sources::put_source, sources::delete_source))
        .routes(routes!(tenants::list_tenants))
        .routes(routes!(tenants::get_tenant, tenants::put_tenant, tenants::delete_tenant))
        .routes(routes!(tenants::regenerate_secret))
        .routes(routes!(targets::list_targets))
        .routes(routes!(targets::get_target, targets::put_target, targets::delete_target))
        .routes(routes!(targets::pause_target))
        .routes(routes!(targets::resume_target))
        .routes(routes!(targets::reset_target))
        .routes(routes!(targets::probe_target))
        .routes(routes!(targets::list_interventions))
        .routes(routes!(pull::pull))
        .routes(routes!(pull::ack))
        .routes(routes!(pull::nack))
        .routes(routes!(routes::list_routes))
        .routes(routes!(routes::get_route, routes::put_route, routes::delete_route))
        .routes(routes!(routes::test_route))
        .routes(routes!(tokens::list_tokens, tokens::issue_token))
        .routes(routes!(tokens::get_token, tokens::revoke_token))
        .routes(routes!(operations::get_stats))
        .routes(routes!(operations::list_actors))
        .routes(routes!(operations::restart_actor))
        .routes(routes!(operations::get_metrics))
        .routes(routes!(operations::get_openapi))
        .merge(proofs::routes())
        .merge(bundles::routes())
        .merge(backups::routes())
        .merge(keys::routes())
        .merge(spreadsheet::routes())
        .merge(erasures::routes())
        .merge(holds::routes())
        .merge(members::routes())
        .merge(apps::routes())
        .merge(connections::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(explanations::routes())
        .merge(providers::routes())
}

static OPENAPI: LazyLock<utoipa::openapi::OpenApi> = LazyLock::new(|| {
    let mut document = routes().into_openapi();
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem = ResponseBuilder::new().description("A problem").content("application/problem+json", content).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
});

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
            .layer(axum::middleware::from_fn_with_state(node.clone(), nodes::forward_to_duty))
            .layer(DefaultBodyLimit::max(BODY_BYTES));
        Self { router: crate::mcp::mount(router.with_state(node.clone()), node.clone()), node }
    }

    pub async fn handle(mut self, mut request: Request<Incoming>, peer: std::net::SocketAddr) -> Response {
        if let Some(probe) = self.node.probe(&request) {
            return probe;
        }
        request.extensions_mut().insert(peer);
        let Ok(mut response) = self.router.call(request).await;
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}
