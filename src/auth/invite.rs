//! Accepting an invitation. Looking at one uses nothing up, since chat programs fetch the links that are pasted there.

use std::sync::Arc;

use hookledger_actors::clock;
use hookledger_actors::configuration::token_hash;
use hookledger_schemas::access::Invitation;
use maud::html;

use super::page::{Page, Refusal, Shown, form};
use super::visit::Visit;
use crate::problem::Problem;

impl Visit {
    /// The invitation, or with `is_setup` the setup link, that the field `token` opens.
    pub fn invitation(&self, is_setup: bool) -> Result<(&str, Arc<Invitation>), Refusal> {
        let token = self.required("token")?;
        let open = self.gateway.registry().access.open_invitation(token_hash(token), clock::now()).cloned();
        let remedy = if is_setup { "`hookledger setup` issues another" } else { "Ask for another" };
        let gone = || {
            Problem::new(
                410,
                "link_used",
                format_args!("This link has been used, has expired or has been replaced. {remedy}"),
            )
        };
        Ok((token, open.filter(|open| open.issued.role.is_none() == is_setup).ok_or_else(gone)?))
    }
}

pub async fn show(visit: Visit) -> Shown {
    let ((token, invitation), providers) = (visit.invitation(false)?, visit.providers(visit.here()));
    let content = html! {
        p {
            "You are invited to be " strong { @if let Some(role) = invitation.issued.role { (role) } } " of "
            @match &invitation.tenant { Some(tenant) => { "the tenant " strong { (tenant) } } None => { "this whole gateway" } } "."
        }
        @if let Some((session, (_, person))) = visit.session.as_ref().zip(visit.person()) {
            (form("/auth/invitation", session, html! { input type="hidden" name="token" value=(token); button.primary { "Accept as " (person.name) } }))
            (form("/auth/sign-out", session, html! { input type="hidden" name="next" value=(visit.here()); button { "That is not me" } }))
        } @else if providers.is_empty() {
            p.problem { "There is no way for people to sign in yet. An operator must set up a GitHub App or an OpenID provider." }
        } @else {
            @for link in providers { (link) }
        }
    };
    Ok(Page::new("Invitation", content))
}

pub async fn accept(visit: Visit) -> Shown {
    visit.signed_in()?;
    let (token, invitation) = visit.invitation(false)?;
    let (_, person) =
        visit.person().ok_or_else(|| Problem::forbidden("an invitation is for a person, not for a token"))?;
    visit.gateway.accept_invitation(token, person.clone()).await?;
    Ok(Page::redirect(if invitation.by.starts_with("setup:") { "/auth/setup" } else { "/" }))
}
