//! The pages under `/auth`: signing in, first-run setup, invitations, and the round trips to GitHub and to OAuth
//! providers. They are plain forms, with no script.

mod connect;
mod flows;
mod install;
mod invite;
mod page;
pub mod session;
pub mod settings;
mod setup;
mod sign_in;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
pub use flows::Limits;
pub use visit::base_url;

use crate::serve::Node;

/// Each provider has a callback of its own, so that an answer from one cannot pass for another's.
pub fn routes() -> Router<Arc<Node>> {
    Router::new()
        .route("/auth/style.css", get(page::style))
        .route("/auth/sign-in", get(sign_in::show).post(sign_in::with_token))
        .route("/auth/sign-out", post(sign_in::sign_out))
        .route("/auth/github/sign-in", get(sign_in::to_github))
        .route("/auth/github/callback", get(sign_in::from_github))
        .route("/auth/oidc/{name}/sign-in", get(sign_in::to_oidc))
        .route("/auth/oidc/{name}/callback", get(sign_in::from_oidc))
        .route("/auth/invitation", get(invite::show).post(invite::accept))
        .route("/auth/setup", get(setup::show).post(setup::open))
        .route("/auth/setup/operator", post(setup::become_operator))
        .route("/auth/github/manifest", post(setup::to_github))
        .route("/auth/github/manifest/callback", get(setup::from_github))
        .route("/auth/github/apps/{id}/install", get(setup::to_installation))
        .route("/auth/github/install", get(install::show))
        .route("/auth/github/install/bind", post(install::bind))
        .route("/auth/connect/{tenant}/{target}", get(connect::show).post(connect::to_provider))
        .route("/auth/connect/{tenant}/{target}/callback", get(connect::from_provider))
}
