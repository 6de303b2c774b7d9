//! `/mcp`: streamable HTTP without sessions, so that any node can answer any request.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::response::Response;
use axum::routing::any;
use bytes::Bytes;
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderValue, Method, StatusCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tower_service::Service as _;
use url::Url;

use super::{Api, Failure, Server};
use crate::api::{Caller, Input};
use crate::problem::Problem;
use crate::serve::Node;

const REQUEST_BYTES: usize = 64 << 10;
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// Adds `/mcp` to the router whose API it calls.
pub fn mount(api: Router, node: Arc<Node>) -> Router {
    let endpoint = any(answer).with_state((node, api.clone()));
    api.route("/mcp", endpoint)
}

async fn answer(State((node, router)): State<(Arc<Node>, Router)>, request: Request) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    // A browser sends its session's cookie unasked, so only a token counts.
    head.headers.remove(COOKIE);
    let missing = || Problem::new(401, "unauthenticated", "send a token as `Authorization: Bearer`");
    let authorization = head.headers.get(AUTHORIZATION).cloned().ok_or_else(missing)?;
    Caller::from_request_parts(&mut head, &node).await?;
    let body = Input::read(body, REQUEST_BYTES).await?.into_bytes();

    let server = Server(Arc::new(InProcess { router, authorization }));
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, settings(&node));
    let response = service.handle(Request::from_parts(head, Body::from(body))).await;
    if response.status() == StatusCode::FORBIDDEN {
        let detail = "the request's Host or Origin is not this gateway's; set `admin_url` to the address that you use";
        return Err(Problem::new(403, "foreign_host", detail));
    }
    Ok(response.map(Body::new))
}

/// Made for each request, since `admin_url` can change with the file.
fn settings(node: &Node) -> StreamableHttpServerConfig {
    let mut hosts = LOOPBACK.map(String::from).to_vec();
    let mut origins = Vec::new();
    if let Ok(url) = Url::parse(&node.admin_url())
        && let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default())
    {
        hosts.push(host.into());
        origins.push(format!("{}://{host}:{port}", url.scheme()));
    }
    StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(hosts)
        .with_allowed_origins(origins)
        .enforce_origin_validation()
}

struct InProcess {
    router: Router,
    authorization: HeaderValue,
}

#[async_trait::async_trait]
impl Api for InProcess {
    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Bytes, Failure> {
        let request = Request::builder().method(method).uri(path).header(AUTHORIZATION, &self.authorization);
        let request = request.body(Body::from(body.map(Value::to_string).unwrap_or_default())).map_err(Failure::new)?;
        let Ok(response) = self.router.clone().call(request).await;
        let status = response.status();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Failure::new)?;
        if status.is_success() {
            return Ok(body);
        }
        let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
        Err(Failure { status: Some(status), cause: problem["detail"].as_str().unwrap_or(status.as_str()).into() })
    }
}
