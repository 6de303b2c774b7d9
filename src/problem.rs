//! Errors as RFC 9457 problems, each with a stable `code`.

use axum::response::{IntoResponse, Response};
use hookledger_actors::Error;
use hookledger_schemas::command::Declined;
use hookledger_schemas::settings::Invalid;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

const RETRY_AFTER_SECONDS: u32 = 5;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    code: &'static str,
    detail: String,
}

impl Problem {
    pub fn new(status: u16, code: &'static str, detail: impl ToString) -> Self {
        let title = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default();
        Self { r#type: "about:blank", title, status, code, detail: detail.to_string() }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn code(&self) -> &'static str {
        self.code
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }

    pub fn not_found(what: &'static str) -> Self {
        Declined::NotFound(what).into()
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(403, "forbidden", detail)
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(422, "invalid_value", detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(503, "unavailable", detail)
    }

    pub fn wrong_method() -> Self {
        Self::new(405, "method_not_allowed", "this path does not take that method")
    }
}

impl From<Declined> for Problem {
    fn from(declined: Declined) -> Self {
        let (status, code) = match &declined {
            Declined::Stale => (409, "changed_meanwhile"),
            Declined::NotOnDuty => (503, "not_on_duty"),
            Declined::Erased => (410, "erased"),
            Declined::UsedNonce => (401, "used_nonce"),
            Declined::OverQuota { .. } => (503, "quota_exceeded"),
            Declined::NotFound(_) => (404, "not_found"),
            Declined::Conflict { code, .. } => (409, *code),
            Declined::Invalid(_) | Declined::BadDeclaration { .. } => return Self::invalid(declined),
        };
        Self::new(status, code, declined)
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Declined(declined) => declined.into(),
            Error::Unreadable(_) => Self::new(500, "sealed_part_unreadable", error),
            Error::Erased => Self::new(410, "erased", error),
            Error::Unavailable(_) => Self::unavailable(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let content_type = [(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"))];
        let mut response = (status, content_type, axum::Json(&self)).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
        } else if self.code == "unauthenticated" {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
