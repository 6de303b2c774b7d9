//! Connecting an account to a target, by the code flow.

use std::sync::Arc;

use axum::extract::Path;
use hookledger_actors::clock;
use hookledger_actors::sending::Link;
use hookledger_schemas::Text;
use maud::html;
use url::Url;

use super::flows::{self, LIFETIME};
use super::page::{Page, Refusal, Shown, form};
use super::visit::Visit;
use crate::api::{Caller, Right};
use crate::problem::Problem;

struct Connecting {
    caller: Caller,
    link: Arc<Link>,
    authorize_url: Url,
    path: String,
    callback: String,
}

impl Connecting {
    /// The role is checked at every step, the callback included.
    async fn of(visit: &Visit, tenant: &Text, target: &Text) -> Result<Self, Refusal> {
        let caller = visit.caller(Some(tenant))?;
        let link = caller.reach_link(Right::Steer, tenant, target).await?;
        let authorize_url = link
            .authorize_url
            .clone()
            .ok_or_else(|| Problem::new(409, "no_account", "the target uses client credentials"))?;
        let path = format!("/auth/connect/{tenant}/{target}");
        Ok(Self { caller, link, authorize_url, callback: format!("{}{path}/callback", visit.base), path })
    }

    /// With the binding in it, a flow does not outlive a change to the target.
    fn provider(&self) -> String {
        format!("connection:{}", self.link.binding)
    }
}

pub async fn show(Path((tenant, target)): Path<(Text, Text)>, visit: Visit) -> Shown {
    let own = Connecting::of(&visit, &tenant, &target).await?;
    let content = html! {
        p { "The target " strong { (tenant) "/" (target) } " will act as the account that you sign in with at " strong { (own.authorize_url.authority()) } ", with these scopes:" }
        ul { @for scope in &own.link.oauth.scopes { li { code { (scope) } } } }
        @if let Some(origin) = &own.link.origin { p { "The account's token is sent to " strong { (origin) } ", and to no other host." } }
        p { "Its connection is now " strong { (visit.gateway.connection(&own.link).state) } "." }
        small { "The provider must allow the redirect URL " code { (own.callback) } }
        (form(&own.path, visit.signed_in()?, html! { button.primary { "Connect an account" } }))
    };
    Ok(Page::new("Connect an account", content))
}

pub async fn to_provider(Path((tenant, target)): Path<(Text, Text)>, visit: Visit) -> Shown {
    let own = Connecting::of(&visit, &tenant, &target).await?;
    let (flow, state, cookie) = visit.begin(&own.provider(), (), LIFETIME);
    Ok(Page::redirect(own.link.oauth.authorization_url(own.authorize_url, &own.callback, &flow, &state).as_str())
        .with_cookie(cookie))
}

pub async fn from_provider(Path((tenant, target)): Path<(Text, Text)>, visit: Visit) -> Shown {
    let own = Connecting::of(&visit, &tenant, &target).await?;
    let (flow, code) = visit.resume::<()>(|()| own.provider()).await?;
    let tokens = own.link.oauth.redeem(code, &own.callback, &flow, clock::now()).await?;
    visit.spend(&flow).await?;
    visit.gateway.connect(&own.link, Some(tokens), &own.caller.by).await?;
    let content = html! {
        p { "Deliveries that were waiting for " strong { (tenant) "/" (target) } " are on their way." }
        a.button.primary href="/" { "Go to the console" }
    };
    Ok(Page::new("Account connected", content).with_cookie(visit.cookies.clear(flows::COOKIE)))
}
