//! Members: the people who have a role.

use std::sync::Arc;

use axum::Json;
use hookledger_actors::{Error, Ledger};
use hookledger_identity::Person;
use hookledger_identity::oidc::issuer_name;
use hookledger_schemas::access::{Member, member_id, person_by};
use hookledger_schemas::settings::{Invalid, Role};
use hookledger_schemas::{Text, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::{Answer, Routes};

const LONGEST_FIELD: usize = 255;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_members, add_member)).routes(routes!(change_member, remove_member))
}

#[derive(Serialize, ToSchema)]
pub struct MemberView {
    id: Text,
    /// The `by` of what they do.
    person: Text,
    tenant: Option<Text>,
    /// Null once they have been removed.
    role: Option<Role>,
    name: Option<String>,
    issuer: Option<String>,
    subject: Option<String>,
    /// Who last changed the role, and when.
    by: Text,
    at: Time,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    /// `github`, or the name of one of the file's `[oidc.*]`.
    provider: String,
    /// Their id there: GitHub's number, not the login; OpenID's `sub`.
    #[schema(value_type = String)]
    subject: serde_json::Value,
    name: Option<String>,
    role: Role,
    tenant: Option<Text>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRole {
    role: Role,
}

fn views(ledger: &Ledger, members: &[Arc<Member>]) -> Result<Vec<MemberView>, Error> {
    Ok(members.iter().zip(ledger.people(members)?).map(|(member, person)| view(member, person)).collect())
}

fn view(member: &Member, person: Option<Person>) -> MemberView {
    let [name, issuer, subject] =
        person.map_or([None, None, None], |own| [own.name, own.issuer, own.subject].map(Some));
    let Member { person, tenant, role, by, at, .. } = member.clone();
    MemberView {
        id: member_id(person, tenant.as_deref()),
        person: person_by(person),
        tenant,
        role,
        name,
        issuer,
        subject,
        by,
        at,
    }
}

impl Caller {
    fn reach_member(&self, id: &Text) -> Answer<Arc<Member>> {
        self.reach(Right::Own, "member", self.gateway.registry().access.members.get(id).cloned(), |member| {
            member.tenant.as_ref()
        })
    }

    /// The tenant in which the caller may give out this role.
    pub fn may_grant(&self, role: Role, tenant: Option<Text>) -> Answer<Option<Text>> {
        let tenant = self.scope(Right::Own, tenant)?;
        self.need_operator_for(!role.is_within_a_tenant(), "give a role for the whole deployment").map(|()| tenant)
    }

    async fn show_member(&self, id: &Text) -> Answer<Json<MemberView>> {
        let member = self.reach_member(id)?;
        Ok(Json(self.query(move |gateway| views(&gateway.ledger, &[member])).await?.remove(0)))
    }

    fn person(&self, NewMember { provider, subject, name, .. }: NewMember) -> Answer<Person> {
        let subject = subject.as_str().map_or_else(|| subject.to_string(), |text| text.trim().to_owned());
        let issuer = match self.node.site.load().sign_in.oidc.get(&provider) {
            Some((_, settings)) => issuer_name(&settings.issuer).to_owned(),
            None => {
                Invalid::unless(
                    provider == "github",
                    "provider",
                    "it is neither `github` nor one of the file's `[oidc.*]`",
                )?;
                Invalid::unless(
                    subject.parse::<u64>().is_ok_and(|id| id.to_string() == subject),
                    "subject",
                    "give GitHub's number for the user: a login can change hands",
                )?;
                self.gateway.github()?.github.issuer().to_owned()
            }
        };
        let name = name.unwrap_or_else(|| subject.clone());
        for (field, text) in [("subject", &subject), ("name", &name)] {
            Invalid::unless(
                (1..=LONGEST_FIELD).contains(&text.len()),
                field,
                format_args!("must be 1 to {LONGEST_FIELD} bytes"),
            )?;
        }
        Ok(Person { issuer, subject, name })
    }
}

/// List members, those who have been removed included
#[utoipa::path(get, path = "/v1/members", params(("tenant" = Option<String>, Query), Paging), responses((status = 200, body = List<MemberView>)))]
async fn list_members(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<MemberView>>> {
    let (scope, registry) = (caller.take_scope(Right::ReadTokens, &mut parameters)?, caller.gateway.registry());
    let members = registry.access.members.iter().filter(|(_, member)| scope.is_none() || member.tenant == scope);
    let (page, cursor) = Paging::only(parameters)?.named(members);
    let page: Vec<_> = page.into_iter().map(|(_, member)| member.clone()).collect();
    Ok(List::new(caller.query(move |gateway| views(&gateway.ledger, &page)).await?, cursor))
}

/// Give a role to a person, by their id at a provider
#[utoipa::path(post, path = "/v1/members", request_body = NewMember, responses((status = 201, body = MemberView)))]
async fn add_member(caller: Caller, input: Input) -> Answer<(StatusCode, Json<MemberView>)> {
    caller.need(Right::Own)?;
    let new: NewMember = input.parse()?;
    let (role, tenant) = (new.role, caller.may_grant(new.role, new.tenant.clone())?);
    let person = caller.gateway.add_member(tenant.clone(), caller.person(new)?, role, &caller.by).await?;
    Ok((StatusCode::CREATED, caller.show_member(&member_id(person, tenant.as_deref())).await?))
}

/// Change a member's role; a lower one ends their sessions
#[utoipa::path(put, path = "/v1/members/{id}", params(("id" = String, Path)), request_body = NewRole, responses((status = 200, body = MemberView)))]
async fn change_member(caller: Caller, Path(id): Path<Text>, input: Input) -> Answer<Json<MemberView>> {
    let (member, NewRole { role }) = (caller.reach_member(&id)?, input.parse()?);
    caller.may_grant(role, member.tenant.clone())?;
    caller.gateway.change_role(&member, role, &caller.by).await?;
    caller.show_member(&id).await
}

/// Remove a member, which ends their sessions; a tenant's last owner cannot be removed
#[utoipa::path(
    delete,
    path = "/v1/members/{id}",
    params(("id" = String, Path), ("erase" = Option<bool>, Query, description = "Erase their name too")),
    responses((status = 204))
)]
async fn remove_member(caller: Caller, Path(id): Path<Text>, mut parameters: Parameters) -> Answer<StatusCode> {
    let (member, erases) = (caller.reach_member(&id)?, parameters.take("erase")?.unwrap_or(false));
    parameters.finish()?;
    caller.gateway.remove_member(&member, erases, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}
