//! Invitations and setup links.

use axum::Json;
use hookledger_actors::clock;
use hookledger_actors::people::{Issued, SETUP_LINK_TIME};
use hookledger_schemas::event::{Data, Named};
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Span, Text, Time};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::tokens::expiry;
use super::{Answer, Routes};
use crate::auth::base_url;

const INVITATION_TIME: Span = Span::days(7);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_invitations, invite))
        .routes(routes!(revoke_invitation))
        .routes(routes!(issue_setup_link))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewInvitation {
    role: Role,
    tenant: Option<Text>,
    /// A time, or a length of time from now. Seven days, if left out.
    expires: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct InvitationView {
    id: Text,
    role: Option<Role>,
    tenant: Option<Text>,
    expires: Time,
    by: Text,
}

#[derive(Serialize, ToSchema)]
pub struct NewLink {
    id: Text,
    /// It works once, and is shown only now.
    url: String,
    expires: Time,
}

fn link(base: &str, page: &str, issued: Issued) -> (StatusCode, Json<NewLink>) {
    let url = format!("{base}/auth/{page}?token={}", issued.token.expose());
    (StatusCode::CREATED, Json(NewLink { id: issued.id, url, expires: issued.expires }))
}

/// List the invitations that are open
#[utoipa::path(get, path = "/v1/invitations", params(("tenant" = Option<String>, Query), Paging), responses((status = 200, body = List<InvitationView>)))]
async fn list_invitations(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<InvitationView>>> {
    let (scope, registry, now) =
        (caller.take_scope(Right::ReadTokens, &mut parameters)?, caller.gateway.registry(), clock::now());
    let open = registry
        .access
        .invitations
        .iter()
        .filter(|(_, own)| now < own.issued.expires && (scope.is_none() || own.tenant == scope));
    Paging::only(parameters)?.by_name(open, |id, own| {
        Ok(InvitationView {
            id: id.clone(),
            role: own.issued.role,
            tenant: own.tenant.clone(),
            expires: own.issued.expires,
            by: own.by.clone(),
        })
    })
}

/// Invite whoever first opens the link and signs in
#[utoipa::path(post, path = "/v1/invitations", request_body = NewInvitation, responses((status = 201, body = NewLink)))]
async fn invite(caller: Caller, headers: HeaderMap, input: Input) -> Answer<(StatusCode, Json<NewLink>)> {
    caller.need(Right::Own)?;
    let NewInvitation { role, tenant, expires } = input.parse()?;
    let expires = expires.as_deref().map(expiry).transpose()?.unwrap_or(clock::now() + INVITATION_TIME);
    let issued = caller.gateway.invite(caller.may_grant(role, tenant)?, Some(role), expires, &caller.by).await?;
    Ok(link(&base_url(&caller.node, &headers), "invitation", issued))
}

/// Revoke an invitation or a setup link
#[utoipa::path(delete, path = "/v1/invitations/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn revoke_invitation(caller: Caller, Path(id): Path<Text>) -> Answer<StatusCode> {
    let found = caller.gateway.registry().access.invitations.get(&id).cloned();
    let invitation = caller.reach(Right::Own, "invitation", found, |own| own.tenant.as_ref())?;
    caller.gateway.record(invitation.tenant.clone(), Data::InvitationRevoked(Named { id }), &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Issue a setup link, good once and for an hour; any earlier one stops working
#[utoipa::path(post, path = "/v1/setup-links", responses((status = 201, body = NewLink)))]
async fn issue_setup_link(caller: Caller, headers: HeaderMap) -> Answer<(StatusCode, Json<NewLink>)> {
    caller.need(Right::Operate)?;
    let issued = caller.gateway.invite(None, None, clock::now() + SETUP_LINK_TIME, &caller.by).await?;
    Ok(link(&base_url(&caller.node, &headers), "setup", issued))
}
