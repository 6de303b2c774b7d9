//! API tokens.

use axum::Json;
use hookledger_actors::configuration::Hidden;
use hookledger_actors::sealed::unless_damaged;
use hookledger_actors::{Error, Ledger, clock};
use hookledger_schemas::event::Kind;
use hookledger_schemas::registry::{Change, IssuedToken};
use hookledger_schemas::settings::{Invalid, Role, TargetKind, Token};
use hookledger_schemas::{Span, Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::views::AsOf;
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tokens, issue_token)).routes(routes!(get_token, revoke_token))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    name: String,
    role: Role,
    tenant: Option<Text>,
    /// For a consumer. It may be left out when the tenant has just one pull target.
    target: Option<Text>,
    /// A time, or a length of time from now such as `90d`. Never, if left out.
    expires: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct NewToken {
    id: Text,
    #[schema(value_type = String)]
    token: Hidden,
}

#[derive(Serialize, ToSchema)]
pub struct TokenView {
    id: Text,
    /// Null once the token has been revoked, which erases it.
    name: Option<String>,
    #[serde(flatten)]
    token: Token,
    /// The event that issued it.
    changed: Change,
}

fn views(ledger: &Ledger, tokens: &[&IssuedToken]) -> Result<Vec<TokenView>, Error> {
    let names = ledger.notes(tokens.iter().map(|issued| (issued.change.position, issued.sealed)));
    let view = |(issued, name): (&&IssuedToken, _)| {
        let IssuedToken { id, token, change, .. } = (*issued).clone();
        Ok(TokenView { id, name: unless_damaged(name)?, token, changed: change })
    };
    tokens.iter().zip(names).map(view).collect()
}

pub fn expiry(text: &str) -> Result<Time, Invalid> {
    let now = clock::now();
    let time = text.parse::<Time>().or_else(|cause| text.parse::<Span>().map(|span| now + span).map_err(|_| cause));
    let time = time.map_err(|cause| Invalid::new("expires", format_args!("{cause}, nor a length of time")))?;
    Invalid::unless(time > now, "expires", "it is in the past").map(|()| time)
}

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", params(("tenant" = Option<String>, Query), AsOf, Paging), responses((status = 200, body = List<TokenView>)))]
async fn list_tokens(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<TokenView>>> {
    let scope = caller.take_scope(Right::ReadTokens, &mut parameters)?;
    let (registry, paging) = (caller.moment(&mut parameters).await?.registry, Paging::only(parameters)?);
    let list = caller.query(move |gateway| {
        let mut tokens: Vec<_> =
            registry.tokens.values().filter(|issued| scope.is_none() || issued.token.tenant == scope).collect();
        tokens.sort_by_key(|issued| &issued.id);
        let (page, cursor) = paging.named(tokens.into_iter().map(|issued| (&issued.id, &**issued)));
        let page: Vec<_> = page.into_iter().map(|(_, issued)| issued).collect();
        Ok(List::new(views(&gateway.ledger, &page)?, cursor))
    });
    Ok(list.await?)
}

/// Show a token
#[utoipa::path(get, path = "/v1/tokens/{id}", params(("id" = String, Path), AsOf), responses((status = 200, body = TokenView)))]
async fn get_token(caller: Caller, Path(id): Path<Text>, parameters: Parameters) -> Answer<Json<TokenView>> {
    let found = caller.only_moment(parameters).await?.registry.token(&id).cloned();
    let issued = caller.reach(Right::ReadTokens, "token", found, |issued| issued.token.tenant.as_ref())?;
    Ok(Json(caller.query(move |gateway| views(&gateway.ledger, &[&issued])).await?.remove(0)))
}

/// Issue a token, shown once
#[utoipa::path(post, path = "/v1/tokens", request_body = TokenRequest, responses((status = 201, body = NewToken)))]
async fn issue_token(caller: Caller, input: Input) -> Answer<(StatusCode, Json<NewToken>)> {
    caller.need(Right::Own)?;
    let TokenRequest { name, role, tenant, mut target, expires } = input.parse()?;
    let tenant = caller.scope(Right::Own, tenant)?;
    caller.need_operator_for(!role.is_within_a_tenant(), "issue a token for the whole deployment")?;
    if let (Role::Consumer, None, Some(state)) =
        (role, &target, tenant.as_ref().and_then(|id| caller.gateway.registry().tenants.get(id).cloned()))
    {
        let mut pulls = state.targets.iter().filter(|(_, target)| target.settings.kind == TargetKind::Pull);
        target = pulls.next().filter(|_| pulls.next().is_none()).map(|(id, _)| id.clone());
    }
    let token = Token { role, tenant, target, expires: expires.as_deref().map(expiry).transpose()? };
    let (id, token) = caller.gateway.issue_token(name, token, &caller.by).await?;
    Ok((StatusCode::CREATED, Json(NewToken { id, token })))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn revoke_token(caller: Caller, Path(id): Path<Text>) -> Answer<StatusCode> {
    let found = caller.gateway.registry().token(&id).cloned();
    let issued = caller.reach(Right::Own, "token", found, |issued| issued.token.tenant.as_ref())?;
    caller.gateway.delete(Kind::Token, issued.token.tenant.clone(), id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}
