//! An App's setup URL, where whoever installed it picks the tenant. Anyone can type an installation's id, so GitHub is
//! asked, with the person's own token, whether it is theirs.

use hookledger_actors::clock;
use hookledger_identity::Person;
use hookledger_schemas::event::BindingCause;
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Key, Span, Text, Time};
use http::HeaderValue;
use maud::html;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::page::{Page, Refusal, Shown, form};
use super::session::{Session, Subject};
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
    user: Person,
    token: String,
    expires: Time,
}

impl Proof {
    pub fn cookie(visit: &Visit, session: &Session, app: u64, user: Person, token: &SecretString) -> HeaderValue {
        let (token, expires) = (token.expose_secret().into(), clock::now() + LIFETIME);
        visit.cookies.set(COOKIE, &Self { session: session.id, app, user, token, expires }, LIFETIME)
    }

    fn of(visit: &Visit) -> Option<Self> {
        let proof = visit.cookies.read::<Self>(&visit.headers, COOKIE)?;
        (proof.session == visit.session.as_ref()?.id && clock::now() < proof.expires).then_some(proof)
    }

    /// Whose tenants are on offer: the person who is signed in, with whichever provider, or else GitHub's user.
    fn claimant<'a>(&'a self, visit: &'a Visit) -> &'a Person {
        visit.person().map_or(&self.user, |(_, person)| person)
    }

    async fn account(&self, visit: &Visit, installation: u64) -> Result<String, Refusal> {
        visit.may_call_provider()?;
        let (settings, token) = (visit.gateway.github()?, self.token.as_str().into());
        Ok(settings.github.own_account(&token, &self.user, installation, clock::now()).await?)
    }
}

fn installation(visit: &Visit) -> Result<u64, Refusal> {
    Ok(visit.required("installation_id")?.parse().map_err(|_| Problem::invalid("installation_id is not a number"))?)
}

/// GitHub does not say which App's setup URL it has sent the browser to.
async fn app_of(visit: &Visit, installation: u64) -> Result<u64, Refusal> {
    let (ids, settings) = (visit.gateway.app_ids(), visit.gateway.github()?);
    let known: Vec<_> =
        visit.gateway.registry().installations.with_id(installation).iter().map(|own| own.app).collect();
    if let Some(id) = ids.iter().find(|id| ids.len() == 1 || known.contains(&Some(**id))) {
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

fn onward(visit: &Visit) -> (&'static str, &'static str) {
    match visit.session.as_ref().map(|session| &session.subject) {
        Some(Subject::Setup(_)) => ("/auth/setup", "Go on with setup"),
        _ => ("/", "Go to the console"),
    }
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
    let Some(proof) = Proof::of(&visit).filter(|proof| proof.app == app) else {
        let next = format!("/auth/github/install?installation_id={installation}");
        return visit.go_to_github(ToGitHub { next, app: Some(app), keeps_token: true }).await;
    };
    let (account, registry) = (proof.account(&visit, installation).await?, visit.gateway.registry());
    let (person, (source, entry)) = (proof.claimant(&visit), visit.gateway.app_source(app)?);
    let roles = registry.access.roles(visit.gateway.ledger.person_key(person));
    let owned: Vec<_> = roles.filter_map(|(tenant, role)| tenant.filter(|_| role == Role::Owner)).collect();
    let is_waiting = registry.binding(&source, installation).is_some_and(|own| own.cause == BindingCause::NewTenant);
    let current = registry.tenant_of(&source, installation).or(entry.settings.tenant.as_ref());
    let is_own = current.is_some_and(|current| owned.contains(&current));
    // Whoever may know where its webhooks go is first offered to leave it so.
    let kept = current.filter(|_| is_own || (!is_waiting && visit.operator().is_ok()));
    let choices = html! {
        input type="hidden" name="installation_id" value=(installation);
        fieldset {
            legend { @if kept.is_some() { "Or send" } @else { "Send" } " its webhooks to" }
            label { input type="radio" name="tenant" value="" checked[!is_own]; " A new tenant, which " (person.name) " will own" }
            @for tenant in &owned { label { input type="radio" name="tenant" value=(tenant) checked[current == Some(tenant)]; " " (tenant) } }
        }
        button.primary[kept.is_none()] { "Connect the installation" }
    };
    let content = html! {
        p { "The App is installed on " strong { (account) } ". GitHub knows you as " strong { (proof.user.name) } "." }
        @if let Some(tenant) = kept {
            p { "Its webhooks go to the tenant " strong { (tenant) } "." }
            a.button.primary href=(onward(&visit).0) { "Keep it there" }
        }
        (form("/auth/github/install/bind", visit.signed_in()?, choices))
    };
    Ok(Page::new("Choose a tenant", content))
}

pub async fn bind(visit: Visit) -> Shown {
    visit.signed_in()?;
    let installation = installation(&visit)?;
    let proof =
        Proof::of(&visit).ok_or_else(|| Problem::forbidden("it took too long; open the App's setup page again"))?;
    let account = proof.account(&visit, installation).await?;
    let ((source, _), tenant) = (visit.gateway.app_source(proof.app)?, visit.field("tenant").map(Text::from));
    visit
        .gateway
        .claim_installation(source.clone(), (installation, account), tenant, proof.claimant(&visit).clone())
        .await?;
    let (path, label) = onward(&visit);
    let content = html! {
        p { "Its webhooks now go to the tenant " strong { @if let Some(tenant) = visit.gateway.registry().tenant_of(&source, installation) { (tenant) } } "." }
        a.button.primary href=(path) { (label) }
    };
    Ok(Page::new("Installation connected", content).with_cookie(visit.cookies.clear(COOKIE)))
}
