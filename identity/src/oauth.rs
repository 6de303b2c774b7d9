//! The one OAuth 2 client, for sign-in and for targets alike (RFC 6749, with 7636 and 7009).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hookledger_outbound::Client;
use hookledger_schemas::{Span, Time};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::endpoint::{authorization, call, json};
use crate::{Failure, Flow};

pub struct OAuth {
    pub http: Client,
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
    /// Some providers take the secret only in the form, and not as `Basic`.
    pub has_secret_in_form: bool,
    pub scopes: Vec<String>,
    /// What else the provider asks for, such as `audience`.
    pub parameters: Vec<(String, String)>,
}

pub enum Grant<'a> {
    ClientCredentials,
    Refresh(&'a str),
}

pub struct Tokens {
    pub access: SecretString,
    pub refresh: Option<SecretString>,
    pub id_token: Option<SecretString>,
    pub expires: Option<Time>,
    /// None when the provider granted just what was asked for.
    pub scopes: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Answer {
    access_token: SecretString,
    token_type: Option<String>,
    refresh_token: Option<SecretString>,
    id_token: Option<SecretString>,
    /// Some providers send it as text.
    #[serde(default)]
    expires_in: Value,
    scope: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl OAuth {
    /// Where to send the browser.
    pub fn authorization_url<T>(&self, mut url: Url, redirect: &str, flow: &Flow<T>, state: &str) -> Url {
        let mut query = url.query_pairs_mut();
        query.extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", redirect),
            ("state", state),
            ("code_challenge", &flow.challenge()),
            ("code_challenge_method", "S256"),
        ]);
        query.extend_pairs(self.wishes());
        if self.scopes.iter().any(|scope| scope == "openid") {
            query.append_pair("nonce", &flow.nonce);
        }
        drop(query);
        url
    }

    pub async fn redeem<T>(&self, code: &str, redirect: &str, flow: &Flow<T>, now: Time) -> Result<Tokens, Failure> {
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", redirect),
            ("code_verifier", &flow.verifier),
        ];
        tokens(&self.post(&self.token_url, &form).await?, now)
    }

    pub async fn ask(&self, grant: Grant<'_>, now: Time) -> Result<Tokens, Failure> {
        let wishes = self.wishes();
        let form: Vec<_> = match grant {
            Grant::Refresh(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token)],
            Grant::ClientCredentials => {
                let wishes = wishes.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                [("grant_type", "client_credentials")].into_iter().chain(wishes).collect()
            }
        };
        tokens(&self.post(&self.token_url, &form).await?, now)
    }

    pub async fn revoke(&self, url: &Url, token: &str) -> Result<(), Failure> {
        let status = self.post(url, &[("token", token)]).await?.status();
        if status.is_success() { Ok(()) } else { Err(Failure::Status(status.as_u16())) }
    }

    fn wishes(&self) -> Vec<(String, String)> {
        let scope = (!self.scopes.is_empty()).then(|| ("scope".into(), self.scopes.join(" ")));
        scope.into_iter().chain(self.parameters.iter().cloned()).collect()
    }

    async fn post(&self, url: &Url, form: &[(&str, &str)]) -> Result<Response<Bytes>, Failure> {
        let mut request = Request::post(url.as_str())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let mut form = form.to_vec();
        match self.client_secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if !self.has_secret_in_form => {
                let pair = [&self.client_id, secret]
                    .map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
                let basic = format!("Basic {}", BASE64_STANDARD.encode(pair.join(":")));
                request = request.header(AUTHORIZATION, authorization(&basic)?);
            }
            secret => form
                .extend([("client_id", &*self.client_id)].into_iter().chain(secret.map(|own| ("client_secret", own)))),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let response = call(&self.http, request, body.into()).await?;
        // GitHub refuses with a 200.
        match serde_json::from_slice(response.body()) {
            Ok(Refusal { error }) if !response.status().is_server_error() => Err(Failure::refused(&error)),
            _ => Ok(response),
        }
    }
}

fn tokens(response: &Response<Bytes>, now: Time) -> Result<Tokens, Failure> {
    let answer: Answer = json(response)?;
    if answer.token_type.is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
        return Err(Failure::Unusable("the token is not a bearer token"));
    }
    authorization(answer.access_token.expose_secret())?;
    let seconds = answer.expires_in.as_f64().or_else(|| answer.expires_in.as_str()?.parse().ok());
    let split = |scope: String| scope.split([' ', ',']).filter(|scope| !scope.is_empty()).map(Into::into).collect();
    Ok(Tokens {
        access: answer.access_token,
        refresh: answer.refresh_token,
        id_token: answer.id_token,
        expires: seconds.filter(|seconds| *seconds > 0.0).map(|seconds| now + Span((seconds * 1000.0) as u64)),
        scopes: answer.scope.map(split),
    })
}
