//! Who the caller is, as they are shown it.

use axum::Json;
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Text, Time};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::access::{Caller, Right};
use crate::auth::session::Subject;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_session))
}

#[derive(Serialize, ToSchema)]
pub struct SessionView {
    /// The `by` of what the caller does.
    by: String,
    /// A person's.
    name: Option<String>,
    /// The role and the tenant that this request was made in.
    role: Role,
    tenant: Option<Text>,
    /// What that role may do.
    rights: Vec<Right>,
    /// All that a person has; the header `Hookledger-Tenant` picks one.
    roles: Vec<RoleView>,
    /// With a cookie, every change must bring this as `Hookledger-Csrf`.
    csrf: Option<String>,
    expires: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub struct RoleView {
    role: Role,
    tenant: Option<Text>,
}

/// Show who is calling, and in which role
#[utoipa::path(get, path = "/v1/session", responses((status = 200, body = SessionView)))]
async fn get_session(caller: Caller) -> Json<SessionView> {
    let (registry, session) = (caller.gateway.registry(), caller.session());
    let (name, roles) = match session.map(|session| &session.subject) {
        Some(Subject::Person(key, person)) => (
            Some(person.name.clone()),
            registry.access.roles(*key).map(|(tenant, role)| RoleView { role, tenant: tenant.cloned() }).collect(),
        ),
        _ => (None, vec![RoleView { role: caller.role, tenant: caller.tenant.clone() }]),
    };
    let (csrf, expires) = session.map(|session| (session.csrf.clone(), session.expires)).unzip();
    let rights = caller.rights();
    Json(SessionView { by: caller.by, name, role: caller.role, tenant: caller.tenant, rights, roles, csrf, expires })
}
