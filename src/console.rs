//! The console's files, from inside the binary. They hold no data, so they are served to anyone: the script signs in
//! and calls the API like any other client.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};

use crate::problem::Problem;
use crate::serve::Node;

/// With Trusted Types required and no policy allowed, the browser refuses to make markup or script of any string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embedded {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("../console/assets/", $name)))),+] };
}

const ASSETS: &[(&str, &str)] = embedded![
    "icon.svg",
    "lib/address.js",
    "lib/api.js",
    "lib/badges.js",
    "lib/chart.js",
    "lib/curl.js",
    "lib/dialog.js",
    "lib/dom.js",
    "lib/editor.js",
    "lib/fields.js",
    "lib/form.js",
    "lib/format.js",
    "lib/list.js",
    "lib/live.js",
    "lib/pages.js",
    "lib/parts.js",
    "lib/people.js",
    "main.js",
    "sections.js",
    "shell.js",
    "styles/base.css",
    "styles/forms.css",
    "styles/parts.css",
    "styles/shell.css",
    "styles/tables.css",
    "styles/views.css",
    "views/apps.js",
    "views/bulk.js",
    "views/deliveries.js",
    "views/delivery.js",
    "views/endpoint.js",
    "views/evidence.js",
    "views/explanations.js",
    "views/jobs.js",
    "views/log.js",
    "views/members.js",
    "views/overview.js",
    "views/payload.js",
    "views/rejections.js",
    "views/retention.js",
    "views/routes.js",
    "views/sources.js",
    "views/system.js",
    "views/target-fields.js",
    "views/targets.js",
    "views/tenants.js",
    "views/timeline.js",
    "views/tokens.js",
    "views/welcome.js",
];

/// The page asks for its files under this folder, which changes with them, so that a browser can keep them.
static EDITION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    ASSETS.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
});
static PAGE: LazyLock<String> =
    LazyLock::new(|| include_str!("../console/index.html").replace("/assets/", &format!("/assets/v-{}/", *EDITION)));

pub fn routes() -> Router<Arc<Node>> {
    let to_console = get(async || Redirect::to("/console/"));
    Router::new()
        .route("/", to_console.clone())
        .route("/console", to_console)
        .route("/console/", get(page))
        .route("/console/{*view}", get(page))
        .route("/console/assets/{*name}", get(asset))
}

/// Every view is the same page, whose script reads the address.
async fn page() -> Response {
    served("text/html; charset=utf-8", &PAGE)
}

/// During an upgrade a page may ask another node for its files. It gets that node's, and does not keep them.
async fn asset(Path(path): Path<String>) -> Result<Response, Problem> {
    let (edition, name) = path.strip_prefix("v-").and_then(|rest| rest.split_once('/')).unwrap_or(("", &path));
    let (_, text) = ASSETS.iter().find(|(own, _)| *own == name).ok_or_else(|| Problem::not_found("path"))?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let keeping = (edition == *EDITION).then_some([(CACHE_CONTROL, "max-age=31536000, immutable")]);
    Ok((keeping, served(content_type, text)).into_response())
}

fn served(content_type: &'static str, text: &'static str) -> Response {
    ([(CONTENT_TYPE, content_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")], text)
        .into_response()
}
