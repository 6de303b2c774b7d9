//! Signing in with an OpenID Connect provider.

use bytes::Bytes;
use hookledger_outbound::Client;
use hookledger_schemas::Time;
use http::Request;
use http::header::{ACCEPT, AUTHORIZATION};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::endpoint::{bearer, call, json};
use crate::oauth::OAuth;
use crate::{Failure, Flow, Person, check_endpoint};

const LONGEST_NAME: usize = 200;

pub struct Settings {
    pub http: Client,
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
}

/// A provider whose endpoints are known.
pub struct Provider {
    pub oauth: OAuth,
    pub authorize_url: Url,
    /// As the provider writes it.
    pub issuer: String,
    keys_url: Url,
    userinfo_url: Option<Url>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    nonce: Option<String>,
    azp: Option<String>,
    name: Option<String>,
    preferred_username: Option<String>,
}

/// An issuer as it names people, whether or not it was written with a final slash.
pub fn issuer_name(issuer: &str) -> &str {
    issuer.trim_end_matches('/')
}

async fn get<T: DeserializeOwned>(http: &Client, url: &str, token: Option<&SecretString>) -> Result<T, Failure> {
    let mut request = Request::get(url).header(ACCEPT, "application/json");
    if let Some(token) = token {
        request = request.header(AUTHORIZATION, bearer(token.expose_secret())?);
    }
    json(&call(http, request, Bytes::new()).await?)
}

impl Settings {
    pub async fn discover(&self) -> Result<Provider, Failure> {
        let url = format!("{}/.well-known/openid-configuration", issuer_name(&self.issuer));
        let metadata: Metadata = get(&self.http, &url, None).await?;
        if issuer_name(&metadata.issuer) != issuer_name(&self.issuer) {
            return Err(Failure::Unusable("it calls itself by another issuer than the one configured"));
        }
        let endpoint = |url: &str| check_endpoint(url, true).map_err(|_| Failure::Unusable("an endpoint is not https"));
        let methods = metadata.token_endpoint_auth_methods_supported;
        let oauth = OAuth {
            http: self.http.clone(),
            token_url: endpoint(&metadata.token_endpoint)?,
            client_id: self.client_id.clone(),
            client_secret: self.client_secret.clone(),
            has_secret_in_form: methods.is_some_and(|methods| !methods.iter().any(|own| own == "client_secret_basic")),
            scopes: vec!["openid".into(), "profile".into()],
            parameters: Vec::new(),
        };
        Ok(Provider {
            oauth,
            authorize_url: endpoint(&metadata.authorization_endpoint)?,
            keys_url: endpoint(&metadata.jwks_uri)?,
            userinfo_url: metadata.userinfo_endpoint.as_deref().map(endpoint).transpose()?,
            issuer: metadata.issuer,
        })
    }
}

impl Provider {
    pub async fn identify<T>(&self, code: &str, redirect: &str, flow: &Flow<T>, now: Time) -> Result<Person, Failure> {
        let (http, tokens) = (&self.oauth.http, self.oauth.redeem(code, redirect, flow, now).await?);
        let id_token = tokens.id_token.ok_or(Failure::Unusable("it has no ID token"))?;
        let claims =
            self.check(id_token.expose_secret(), &get(http, self.keys_url.as_str(), None).await?, &flow.nonce)?;
        let mut name = claims.name.or(claims.preferred_username);
        if let (None, Some(url)) = (&name, &self.userinfo_url) {
            let more = get::<Claims>(http, url.as_str(), Some(&tokens.access)).await.ok();
            name = more.filter(|more| more.sub == claims.sub).and_then(|more| more.name.or(more.preferred_username));
        }
        let name = name.as_ref().unwrap_or(&claims.sub).chars().take(LONGEST_NAME).collect();
        Ok(Person { issuer: issuer_name(&self.issuer).into(), subject: claims.sub, name })
    }

    fn check(&self, id_token: &str, key_set: &Value, nonce: &str) -> Result<Claims, Failure> {
        let header =
            jsonwebtoken::decode_header(id_token).map_err(|_| Failure::Unusable("the ID token is malformed"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.oauth.client_id]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        // One key of a kind that is not known must not hide the others.
        let keys = key_set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
        let named = keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
        let mut public = named
            .filter_map(|key| DecodingKey::from_jwk(&key).ok())
            .filter(|key| key.family() != AlgorithmFamily::Hmac);
        let claims: Claims = public
            .find_map(|key| Some(jsonwebtoken::decode(id_token, &key, &validation).ok()?.claims))
            .ok_or(Failure::Unusable("the ID token's signature, issuer, audience or expiry is wrong"))?;
        let is_ours = claims.nonce.as_deref() == Some(nonce)
            && claims.azp.as_ref().is_none_or(|party| *party == self.oauth.client_id);
        if is_ours && !claims.sub.is_empty() {
            Ok(claims)
        } else {
            Err(Failure::Unusable("the ID token is for another sign-in"))
        }
    }
}
