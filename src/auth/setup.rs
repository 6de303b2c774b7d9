//! First-run setup: the one-time link, making a GitHub App from a manifest, and becoming its first operator.

use std::collections::BTreeMap;

use axum::extract::Path;
use hookledger_actors::clock;
use hookledger_actors::people::SETUP_LINK_TIME;
use hookledger_schemas::settings::{BUILT_IN_SOURCES, Invalid, Role, check_name};
use hookledger_schemas::{DEFAULT_TENANT, Text};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::flows::{self, LONGEST};
use super::page::{Page, Refusal, Shown, form};
use super::session::{Session, Subject};
use super::visit::{Visit, with_query};

const PROVIDER: &str = "github manifest";

/// What an App can be told of: the permission that it must be able to read, a label, and the events.
const SUBJECTS: [(&str, &str, &[&str]); 6] = [
    ("contents", "Pushes, branches, tags and releases", &["push", "create", "delete", "release"]),
    (
        "pull_requests",
        "Pull requests and reviews",
        &["pull_request", "pull_request_review", "pull_request_review_comment"],
    ),
    ("issues", "Issues and comments", &["issues", "issue_comment"]),
    ("checks", "Checks", &["check_run", "check_suite"]),
    ("actions", "Workflow runs", &["workflow_run", "workflow_job"]),
    ("deployments", "Deployments", &["deployment", "deployment_status"]),
];
const CHOSEN_AT_FIRST: usize = 3;

#[derive(Serialize, Deserialize)]
struct NewApp {
    tenant: Option<Text>,
    auto_tenants: bool,
}

pub async fn show(visit: Visit) -> Shown {
    // Only the button uses the link up, so that a program that previews it does not.
    if visit.field("token").is_some() {
        let ((token, _), next) = (visit.invitation(true)?, visit.field("next"));
        let content = html! {
            p { "This link works once. It signs this browser in as an operator for two hours." }
            form method="post" action="/auth/setup" {
                input type="hidden" name="token" value=(token);
                input type="hidden" name="next" value=[next];
                button.primary { (if next.is_some() { "Sign in" } else { "Begin setup" }) }
            }
        };
        return Ok(Page::new(if next.is_some() { "Welcome" } else { "Set up hookledger" }, content));
    }
    visit.operator()?;
    let (session, apps) = (visit.signed_in()?, visit.gateway.app_ids());
    let content = html! {
        p { "Every step here is optional. " a href="/" { "Go to the console" } " to take webhooks from anywhere else." }
        h2 { "1. Make a GitHub App" }
        @for id in &apps {
            p { "The App " strong { (id) } " is set up." }
            a.button.primary href={ "/auth/github/apps/" (id) "/install" } { "Install App " (id) " on GitHub" }
        }
        details open[apps.is_empty()] { summary { @if apps.is_empty() { "A new App" } @else { "Another App" } } (app_form(&visit, session)) }
        h2 { "2. Become an operator" }
        @if let Some((_, person)) = visit.person() {
            p { "You are an operator, and can sign in as " strong { (person.name) } " from now on." }
        } @else if visit.providers("/").is_empty() {
            p { "Once there is an App, or an OpenID provider in the file, you can sign in with it from then on." }
        } @else {
            p { "Tie the role to your own account, so that you need no token to sign in." }
            (form("/auth/setup/operator", session, html! { button { "Make me an operator" } }))
        }
    };
    Ok(Page::new("Set up hookledger", content))
}

fn app_form(visit: &Visit, session: &Session) -> Markup {
    let fields = html! {
        label { "Name" input name="name" required maxlength="34" value={ "hookledger-" (visit.gateway.ledger.identity.environment) }; small { "It must be free on GitHub, where you can still change it." } }
        label { "Organization" input name="organization"; small { "Leave it empty for your own account." } }
        label {
            "Where GitHub reaches this gateway" input type="url" name="public_url" required placeholder="https://hooks.example.com" value=[visit.node.site.load().public_url.as_ref()];
            small { "The public address of ingress. GitHub posts to /webhook there." }
        }
        fieldset {
            legend { "Webhooks about" }
            @for (index, (permission, label, _)) in SUBJECTS.iter().enumerate() {
                label { input type="checkbox" name=(permission) checked[index < CHOSEN_AT_FIRST]; " " (label) }
            }
            small { "The App only reads. It can also read an organization's members, to tell who may claim an installation." }
        }
        fieldset {
            legend { "New installations go to" }
            label { input type="radio" name="placing" value="tenant" checked; " One tenant, which is made if need be:" }
            input name="tenant" value=(DEFAULT_TENANT) aria-label="The default tenant";
            label { input type="radio" name="placing" value="own"; " A tenant of their own" }
            label { input type="radio" name="placing" value="none"; " Nobody, until their owner claims them" }
        }
        label { input type="checkbox" name="public"; " Anyone on GitHub may install it" }
        button.primary { "Continue" }
    };
    form("/auth/github/manifest", session, fields)
}

pub async fn open(visit: Visit) -> Shown {
    let (token, _) = visit.invitation(true)?;
    let id = visit.gateway.open_setup(token).await?;
    let next = if visit.field("next").is_some() { visit.next() } else { "/auth/setup" };
    Ok(visit.sign_in(Subject::Setup(id), next).await?.0)
}

pub async fn become_operator(visit: Visit) -> Shown {
    let by = visit.operator()?.by;
    let issued = visit.gateway.invite(None, Some(Role::Operator), clock::now() + SETUP_LINK_TIME, &by).await?;
    Ok(Page::redirect(&with_query("/auth/invitation", &[("token", issued.token.expose())])))
}

fn manifest(visit: &Visit) -> Result<Value, Refusal> {
    let public_url = visit.required("public_url")?.trim_end_matches('/').trim_end_matches("/webhook");
    hookledger_outbound::check_url(public_url, true).map_err(|error| Invalid::new("public_url", error))?;
    let chosen = || SUBJECTS.iter().filter(|(permission, ..)| visit.field(permission).is_some());
    let permissions = chosen().map(|(permission, ..)| *permission).chain(["metadata", "members"]);
    let base = &visit.base;
    Ok(json!({
        "name": visit.required("name")?,
        "url": public_url,
        "hook_attributes": {"url": format!("{public_url}/webhook"), "active": true},
        "redirect_url": format!("{base}/auth/github/manifest/callback"),
        "callback_urls": [format!("{base}/auth/github/callback")],
        "setup_url": format!("{base}/auth/github/install"),
        "public": visit.field("public").is_some(),
        "default_permissions": permissions.map(|permission| (permission, "read")).collect::<BTreeMap<_, _>>(),
        "default_events": chosen().flat_map(|(.., events)| *events).collect::<Vec<_>>(),
    }))
}

/// GitHub gives an App's secrets once, so whatever could keep them from being saved is found out before.
fn new_app(visit: &Visit) -> Result<NewApp, Refusal> {
    let (placing, registry) = (visit.required("placing")?, visit.gateway.registry());
    let tenant =
        if placing == "tenant" { Some(Text::from(visit.required("tenant")?.to_ascii_lowercase())) } else { None };
    if let Some(tenant) = tenant.as_ref().filter(|tenant| !registry.tenants.contains_key(*tenant)) {
        check_name("tenant", tenant)?;
        let is_taken = registry.deleted_tenants.contains(tenant)
            || registry.sources.contains_key(tenant)
            || BUILT_IN_SOURCES.contains(&tenant.as_str());
        Invalid::unless(!is_taken, "tenant", format_args!("the name {tenant} is a source's, or a deleted tenant's"))?;
    }
    Ok(NewApp { tenant, auto_tenants: placing != "none" })
}

pub async fn to_github(visit: Visit) -> Shown {
    visit.operator()?;
    let manifest = manifest(&visit)?;
    let (_, state, cookie) = visit.begin(PROVIDER, new_app(&visit)?, LONGEST);
    let url = visit.gateway.github()?.github.new_app_url(visit.field("organization"), &state);
    let content = html! {
        p { "GitHub will ask you to confirm the App, and then send you back here. Its id and secrets come along by themselves." }
        form method="post" action=(url) { input type="hidden" name="manifest" value=(manifest); button.primary { "Create the App on GitHub" } }
    };
    Ok(Page::new("Make a GitHub App", content).with_cookie(cookie))
}

pub async fn from_github(visit: Visit) -> Shown {
    let by = visit.operator()?.by;
    let (flow, code) = visit.resume::<NewApp>(|_| PROVIDER.into()).await?;
    // An operator's own, so it may be spent first: nothing must stand between getting the secrets and saving them.
    visit.spend(&flow).await?;
    let (gateway, code, NewApp { tenant, auto_tenants }) = (visit.gateway.clone(), code.to_owned(), flow.purpose);
    // A task of its own, in case the browser stops waiting.
    let saving = tokio::spawn(async move {
        let made = gateway.github()?.github.register(&code, clock::now()).await?;
        Ok::<_, Refusal>(gateway.register_app(made, tenant, auto_tenants, &by).await?)
    });
    saving.await.map_err(hookledger_actors::Error::from)??;
    Ok(Page::redirect("/auth/setup").with_cookie(visit.cookies.clear(flows::COOKIE)))
}

pub async fn to_installation(Path(id): Path<u64>, visit: Visit) -> Shown {
    visit.signed_in()?;
    visit.may_call_provider()?;
    let app = visit.gateway.app(id).await?;
    Ok(Page::redirect(visit.gateway.github()?.github.install_url(&app.key, clock::now()).await?.as_str()))
}
