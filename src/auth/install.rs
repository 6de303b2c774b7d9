//! An App's setup URL, where whoever installed it picks the tenant. Anyone can type an installation's id, so GitHub is
//! asked, with the person's own token, whether it is theirs.

use hookledger_actors::clock;
use hookledger_identity::Person;
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Key, Span, Text, Time};
use http::HeaderValue;
use maud::html;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::page::{Page, Refusal, Shown, form};
use super::session::Session;
use super::sign_in::ToGitHub;
use super::visit::Visit;
use crate::problem::Problem;

const COOKIE: &str = "github";
const LIFETIME: Span = Span::minutes(15);

/// The person's GitHub token. It is kept nowhere but in this sealed cookie.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    session: Key,
    app: u64,
    token: String,
    expires: Time,
}

impl Proof {
    pub fn cookie(visit: &Visit, session: &Session, app: u64, token: &SecretString) -> HeaderValue {
        let proof =
            Self { session: session.id, app, token: token.expose_secret().into(), expires: clock::now() + LIFETIME };
        visit.cookies.set(COOKIE, &proof, LIFETIME)
    }

    fn of(visit: &Visit) -> Option<(Self, &Person)> {
        let ((_, person), proof) = (visit.person()?, visit.cookies.read::<Self>(&visit.headers, COOKIE)?);
        (proof.session == visit.session.as_ref()?.id && clock::now() < proof.expires).then_some((proof, person))
    }

    async fn account(&self, visit: &Visit, person: &Person, installation: u64) -> Result<String, Refusal> {
        visit.may_call_provider()?;
        Ok(visit
            .gateway
            .github()?
            .github
            .own_account(&self.token.as_str().into(), person, installation, clock::now())
            .await?)
    }
}

fn installation(visit: &Visit) -> Result<u64, Refusal> {
    Ok(visit.required("installation_id")?.parse().map_err(|_| Problem::invalid("installation_id is not a number"))?)
}

/// GitHub does not say which App's setup URL it has sent the browser to.
async fn app_of(visit: &Visit, installation: u64) -> Result<u64, Refusal> {
    let (ids, settings) = (visit.gateway.app_ids(), visit.gateway.github()?);
    let known = visit.gateway.registry().installations.bound.get(&installation).map(|binding| binding.source.clone());
    let is_its =
        |id: &&u64| ids.len() == 1 || visit.gateway.app_source(**id).is_ok_and(|(source, _)| Some(source) == known);
    if let Some(id) = ids.iter().find(is_its) {
        return Ok(*id);
    }
    for id in ids {
        visit.may_call_provider()?;
        if settings.github.installation(&visit.gateway.app(id).await?.key, installation, clock::now()).await?.is_some()
        {
            return Ok(id);
        }
    }
    Err(Problem::not_found("installation").into())
}

pub async fn show(visit: Visit) -> Shown {
    if visit.field("setup_action") == Some("request") {
        return Ok(Page::new(
            "Installation requested",
            html! { p { "An owner of the organization has been asked, and can choose its tenant on approving." } },
        ));
    }
    let installation = installation(&visit)?;
    let app = app_of(&visit, installation).await?;
    let Some((proof, person)) = Proof::of(&visit).filter(|(proof, _)| proof.app == app) else {
        let next = format!("/auth/github/install?installation_id={installation}");
        return visit.go_to_github(ToGitHub { next, app: Some(app), keeps_token: true }).await;
    };
    let (account, registry) = (proof.account(&visit, person, installation).await?, visit.gateway.registry());
    let roles = registry.access.roles(visit.gateway.ledger.person_key(person));
    let owned: Vec<_> = roles.filter_map(|(tenant, role)| tenant.filter(|_| role == Role::Owner)).collect();
    let current = registry.tenant_of(installation);
    let is_own = current.is_some_and(|current| owned.contains(&current));
    let choices = html! {
        input type="hidden" name="installation_id" value=(installation);
        fieldset {
            legend { "Send its webhooks to" }
            label { input type="radio" name="tenant" value="" checked[!is_own]; " A new tenant, which you will own" }
            @for tenant in &owned { label { input type="radio" name="tenant" value=(tenant) checked[current == Some(tenant)]; " " (tenant) } }
        }
        button { "Connect the installation" }
    };
    let content = html! {
        p { "The App is installed on " strong { (account) } ". You are signed in as " strong { (person.name) } "." }
        @if let Some(current) = current.filter(|_| is_own || visit.operator().is_ok()) {
            p { "Its webhooks go to the tenant " strong { (current) } " now. " a href="/" { "Leave it at that" } ", or choose:" }
        }
        (form("/auth/github/install/bind", visit.signed_in()?, choices))
    };
    Ok(Page::new("Choose a tenant", content))
}

pub async fn bind(visit: Visit) -> Shown {
    visit.signed_in()?;
    let installation = installation(&visit)?;
    let (proof, person) =
        Proof::of(&visit).ok_or_else(|| Problem::forbidden("it took too long; open the App's setup page again"))?;
    proof.account(&visit, person, installation).await?;
    let ((source, _), tenant) = (visit.gateway.app_source(proof.app)?, visit.field("tenant").map(Text::from));
    visit.gateway.claim_installation(source, installation, tenant, person.clone()).await?;
    let content = html! {
        p { "Its webhooks now go to the tenant " strong { @if let Some(tenant) = visit.gateway.registry().tenant_of(installation) { (tenant) } } "." }
        a.button href="/" { "Go to the console" }
    };
    Ok(Page::new("Installation connected", content).with_cookie(visit.cookies.clear(COOKIE)))
}
