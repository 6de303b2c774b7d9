//! The frame of a page, and errors as pages. `maud` escapes whatever is put into one.

use axum::response::{IntoResponse, Response};
use hookledger_identity::Failure;
use hookledger_identity::github::ClaimError;
use hookledger_schemas::command::Declined;
use hookledger_schemas::settings::Invalid;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use maud::{DOCTYPE, Markup, html};

use super::session::Session;
use crate::problem::Problem;

/// There is no `form-action`, which browsers also apply to the redirect to a provider.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

pub struct Page(Response);

/// A page that is shown in place of the one asked for.
pub struct Refusal(Box<Page>);

pub type Shown = Result<Page, Refusal>;

pub async fn style() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))
}

impl Page {
    pub fn new(title: &str, content: Markup) -> Self {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · hookledger" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/console/assets/styles/base.css";
                    link rel="stylesheet" href="/auth/style.css";
                }
                body { main { a.brand href="/" { "hookledger" } h1 { (title) } (content) } }
            }
        };
        Self(
            ([(CONTENT_TYPE, "text/html; charset=utf-8"), (CONTENT_SECURITY_POLICY, POLICY)], page.into_string())
                .into_response(),
        )
    }

    pub fn redirect(url: &str) -> Self {
        Self((StatusCode::SEE_OTHER, [(LOCATION, url)]).into_response())
    }

    pub fn with_cookie(mut self, cookie: HeaderValue) -> Self {
        self.0.headers_mut().append(SET_COOKIE, cookie);
        self
    }

    pub fn with_status(mut self, status: StatusCode) -> Self {
        *self.0.status_mut() = status;
        self
    }
}

/// A form that changes something, made for this session.
pub fn form(action: &str, session: &Session, content: Markup) -> Markup {
    html! { form method="post" action=(action) { input type="hidden" name="csrf" value=(session.csrf); (content) } }
}

impl IntoResponse for Page {
    fn into_response(mut self) -> Response {
        // These pages have tokens and codes in their addresses.
        self.0.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("strict-origin"));
        self.0
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

impl From<Page> for Refusal {
    fn from(page: Page) -> Self {
        Self(Box::new(page))
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        let content = html! {
            p.problem role="alert" data-code=(problem.code()) {
                @for (index, part) in problem.detail().split('`').enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } } "."
            }
            p { a href="/auth/sign-in" { "Sign in" } " · " a href="/" { "Console" } }
        };
        Page::new("That did not work", content).with_status(problem.status()).into()
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Problem::new(if matches!(failure, Failure::Refused(_)) { 400 } else { 502 }, "provider_failed", failure).into()
    }
}

impl From<ClaimError> for Refusal {
    fn from(error: ClaimError) -> Self {
        match error {
            ClaimError::Failed(failure) => failure.into(),
            other => Problem::new(403, "not_your_installation", other).into(),
        }
    }
}

macro_rules! by_way_of_a_problem {
    ($($error:ty),+) => {
        $(impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Problem::from(error).into()
            }
        })+
    };
}

by_way_of_a_problem!(hookledger_actors::Error, Declined, Invalid);
