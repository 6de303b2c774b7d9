//! Signing in with a token, with GitHub or with an OpenID provider, and signing out.

use axum::extract::Path;
use hookledger_actors::clock;
use hookledger_actors::configuration::{Hidden, token_hash};
use hookledger_identity::{Failure, Person};
use hookledger_schemas::event::{self, Data};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::flows::{self, LIFETIME};
use super::install::Proof;
use super::page::{Page, Refusal, Shown, form};
use super::session::{self, Session, Subject};
use super::visit::{Visit, with_query};
use crate::api::Caller;
use crate::problem::Problem;

#[derive(Serialize, Deserialize)]
pub struct ToGitHub {
    pub next: String,
    /// The App to sign in through; none for the file's OAuth app.
    pub app: Option<u64>,
    /// The person's token is kept for a while, to claim an installation with.
    pub keeps_token: bool,
}

fn github_provider(purpose: &ToGitHub) -> String {
    format!("github:{}", purpose.app.unwrap_or_default())
}

impl Visit {
    /// None if there is no way to sign in with GitHub.
    fn github_app(&self) -> Option<Option<u64>> {
        let signs_in = |id: &u64| {
            self.gateway
                .app_source(*id)
                .is_ok_and(|(_, own)| own.settings.app.as_ref().is_some_and(|app| app.client_id.is_some()))
        };
        match self.node.site.load().sign_in.github_client {
            Some(_) => Some(None),
            None => self.gateway.app_ids().into_iter().find(signs_in).map(Some),
        }
    }

    async fn github_client(&self, app: Option<u64>) -> Result<(String, Hidden), Refusal> {
        let client = match app {
            Some(id) => self.gateway.app(id).await?.client,
            None => self.node.site.load().sign_in.github_client.clone(),
        };
        Ok(client.ok_or_else(|| {
            Problem::new(409, "no_client", "signing in with GitHub needs a `client_id` and a `client_secret`")
        })?)
    }

    pub async fn go_to_github(&self, purpose: ToGitHub) -> Shown {
        let (id, secret) = self.github_client(purpose.app).await?;
        let (oauth, url) = self.gateway.github()?.github.oauth(&id, secret.expose());
        let (flow, state, cookie) = self.begin(&github_provider(&purpose), purpose, LIFETIME);
        let url = oauth.authorization_url(url, &format!("{}/auth/github/callback", self.base), &flow, &state);
        Ok(Page::redirect(url.as_str()).with_cookie(cookie))
    }

    /// A link for each provider.
    pub fn providers(&self, next: &str) -> Vec<Markup> {
        let github = self.github_app().map(|_| ("/auth/github/sign-in".to_owned(), "GitHub".to_owned()));
        let site = self.node.site.load();
        let others =
            site.sign_in.oidc.iter().map(|(name, (title, _))| (format!("/auth/oidc/{name}/sign-in"), title.clone()));
        let link = |(path, title): (String, String)| html! { a.button.primary href=(with_query(&path, &[("next", next)])) { "Sign in with " (title) } };
        github.into_iter().chain(others).map(link).collect()
    }

    /// Gives the browser a new session, and ends the one that it had. It is put on record if it has any role.
    pub async fn sign_in(&self, subject: Subject, next: &str) -> Result<(Page, Session), Refusal> {
        let session = Session::begin(&self.gateway, subject);
        self.end_session().await?;
        if let Ok(caller) = Caller::in_session(&self.node, &self.gateway, session.clone(), None) {
            let begun = event::Session { session: session.id, expires: session.expires };
            self.gateway.record(None, Data::SignedIn(begun), &caller.by).await?;
        }
        Ok((
            Page::redirect(next)
                .with_cookie(session.cookie(&self.cookies))
                .with_cookie(self.cookies.clear(flows::COOKIE)),
            session,
        ))
    }

    async fn sign_in_person(&self, person: Person, next: &str) -> Result<(Page, Session), Refusal> {
        self.sign_in(Subject::Person(self.gateway.ledger.person_key(&person), person), next).await
    }

    async fn end_session(&self) -> Result<(), Refusal> {
        let Some(session) = &self.session else { return Ok(()) };
        let by = match (Caller::in_session(&self.node, &self.gateway, session.clone(), None), self.person()) {
            (Ok(caller), _) => caller.by,
            (_, person) => {
                person.map(|(key, _)| hookledger_schemas::access::person_by(key).to_string()).unwrap_or_default()
            }
        };
        Ok(self
            .gateway
            .record(None, Data::SignedOut(event::Session { session: session.id, expires: session.expires }), &by)
            .await?)
    }
}

fn sign_in_page(visit: &Visit, problem: Option<&str>) -> Page {
    let is_roleless =
        visit.person().is_some_and(|(key, _)| visit.gateway.registry().access.roles(key).next().is_none());
    let providers = visit.providers(visit.next());
    let content = html! {
        @if let Some(problem) = problem { p.problem role="alert" { (problem) } }
        @if let Some((session, (_, person))) = visit.session.as_ref().zip(visit.person()).filter(|_| is_roleless) {
            p { "You are signed in as " strong { (person.name) } ", who is not a member of anything here. Ask for an invitation." }
            small { "To be added without one, give your id, " code { (person.subject) } ", at " (person.issuer) "." }
            (form("/auth/sign-out", session, html! { button { "Sign out" } }))
            hr;
        }
        @for link in &providers { (link) }
        @if !providers.is_empty() { hr; }
        form method="post" action="/auth/sign-in" {
            input type="hidden" name="next" value=(visit.next());
            label { "API token" input type="password" name="token" required autocomplete="off"; }
            small { "The operator's is the file admin.token, in the keys folder." }
            button { "Sign in with the token" }
        }
    };
    Page::new("Sign in", content)
}

pub async fn show(visit: Visit) -> Page {
    sign_in_page(&visit, None)
}

pub async fn with_token(visit: Visit) -> Shown {
    let subject = Subject::Token(token_hash(visit.required("token")?));
    if !Session::begin(&visit.gateway, subject.clone()).is_good(&visit.node, &visit.gateway) {
        return Ok(sign_in_page(&visit, Some("That token is not known, or has expired."))
            .with_status(http::StatusCode::UNAUTHORIZED));
    }
    Ok(visit.sign_in(subject, visit.next()).await?.0)
}

pub async fn sign_out(visit: Visit) -> Shown {
    if visit.session.is_some() {
        visit.signed_in()?;
        visit.end_session().await?;
    }
    let next = if visit.field("next").is_some() { visit.next() } else { "/auth/sign-in" };
    Ok(Page::redirect(next).with_cookie(visit.cookies.clear(session::COOKIE)))
}

pub async fn to_github(visit: Visit) -> Shown {
    let app = visit.github_app().ok_or_else(|| Problem::not_found("way to sign in with GitHub"))?;
    visit.go_to_github(ToGitHub { next: visit.next().into(), app, keeps_token: false }).await
}

pub async fn from_github(visit: Visit) -> Shown {
    let (flow, code) = visit.resume(github_provider).await?;
    let ((id, secret), settings) = (visit.github_client(flow.purpose.app).await?, visit.gateway.github()?);
    let (oauth, _) = settings.github.oauth(&id, secret.expose());
    let token = oauth.redeem(code, &format!("{}/auth/github/callback", visit.base), &flow, clock::now()).await?.access;
    let person = settings.github.person(&token, clock::now()).await?;
    visit.spend(&flow).await?;
    let ToGitHub { next, app, keeps_token } = &flow.purpose;
    let Some(app) = app.filter(|_| *keeps_token) else { return Ok(visit.sign_in_person(person, next).await?.0) };
    // Showing that an installation is theirs costs nobody the session that they came with.
    let is_someone_else =
        visit.person().is_some_and(|(_, own)| own.issuer == person.issuer && own.subject != person.subject);
    let (page, session) = match visit.session.clone().filter(|_| !is_someone_else) {
        Some(session) => (Page::redirect(next).with_cookie(visit.cookies.clear(flows::COOKIE)), session),
        None => visit.sign_in_person(person.clone(), next).await?,
    };
    Ok(page.with_cookie(Proof::cookie(&visit, &session, app, person, &token)))
}

async fn discover(visit: &Visit, name: &str) -> Result<(hookledger_identity::oidc::Provider, String), Refusal> {
    let site = visit.node.site.load_full();
    let (_, settings) = site.sign_in.oidc.get(name).ok_or_else(|| Problem::not_found("provider"))?;
    Ok((settings.discover().await?, format!("{}/auth/oidc/{name}/callback", visit.base)))
}

pub async fn to_oidc(Path(name): Path<String>, visit: Visit) -> Shown {
    visit.may_call_provider()?;
    let (provider, callback) = discover(&visit, &name).await?;
    let (flow, state, cookie) = visit.begin(&format!("oidc:{name}"), visit.next(), LIFETIME);
    Ok(Page::redirect(
        provider.oauth.authorization_url(provider.authorize_url.clone(), &callback, &flow, &state).as_str(),
    )
    .with_cookie(cookie))
}

pub async fn from_oidc(Path(name): Path<String>, visit: Visit) -> Shown {
    let (flow, code) = visit.resume::<String>(|_| format!("oidc:{name}")).await?;
    let (provider, callback) = discover(&visit, &name).await?;
    if visit.field("iss").is_some_and(|issuer| issuer != provider.issuer) {
        return Err(Failure::Unusable("it is from another issuer").into());
    }
    let person = provider.identify(code, &callback, &flow, clock::now()).await?;
    visit.spend(&flow).await?;
    Ok(visit.sign_in_person(person, &flow.purpose).await?.0)
}
