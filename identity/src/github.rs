//! What hookledger asks of GitHub, or of an Enterprise Server: as an App, and as a person who has signed in.

use bytes::Bytes;
use hookledger_outbound::{Client, Hints};
use hookledger_schemas::{Span, Time};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK};
use http::{Method, Request, Response, StatusCode};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use url::Url;

use crate::endpoint::{bearer, call, json};
use crate::oauth::OAuth;
use crate::{Failure, Person};

/// How long GitHub can send a delivery again.
pub const REDELIVERY_WINDOW: Span = Span::days(3);
const PAGE: &str = "100";
const INSTALLATION_PAGES: u32 = 50;
/// GitHub asks for at least this after a secondary limit that names no time.
const LIMITED_WAIT: Span = Span::minutes(1);
/// This part of the App's rate limit is left to whatever else uses the App.
const SPARED_PART: u64 = 10;

#[derive(Clone)]
pub struct GitHub {
    pub http: Client,
    pub url: Url,
    pub api_url: Url,
}

pub struct AppKey {
    id: u64,
    key: EncodingKey,
}

/// What the manifest flow ends in.
#[derive(Deserialize)]
pub struct Registration {
    pub id: u64,
    pub slug: Option<String>,
    pub client_id: String,
    pub client_secret: SecretString,
    pub webhook_secret: Option<SecretString>,
    pub pem: SecretString,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Installation {
    pub id: u64,
    pub account: Option<Account>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Account {
    pub id: u64,
    /// An enterprise has none.
    pub login: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

/// One try of one webhook.
#[derive(Clone, Debug, Deserialize)]
pub struct Attempt {
    pub id: u64,
    pub guid: String,
    pub delivered_at: Time,
    pub status_code: u16,
}

pub struct Attempts {
    /// Newest first.
    pub items: Vec<Attempt>,
    pub next: Option<String>,
    /// Nothing more should be asked before this.
    pub rest_until: Option<Time>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("GitHub does not list that installation among yours")]
    NotListed,
    #[error("only the account itself, or an owner of the organization, may claim its installation")]
    NotOwner,
    #[error("GitHub will not say whether you own the organization; the App needs the permission to read its members")]
    CannotTell,
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl AppKey {
    /// The key is PKCS#1, as GitHub gives it, or PKCS#8. A variable often holds it with `\n` written out.
    pub fn new(id: u64, pem: &str) -> Option<Self> {
        let key = Self { id, key: EncodingKey::from_rsa_pem(pem.replace("\\n", "\n").as_bytes()).ok()? };
        key.token(Time(0)).is_ok().then_some(key)
    }

    /// Dated a minute back and good for under ten, as GitHub asks, to allow for clocks that differ.
    fn token(&self, now: Time) -> Result<String, Failure> {
        let claims = json!({"iat": now.seconds() - 60, "exp": now.seconds() + 8 * 60, "iss": self.id.to_string()});
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)
            .map_err(|_| Failure::Unusable("the App's key does not sign"))
    }
}

fn below(base: &Url, path: &[&str], query: &[(&str, &str)]) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    url
}

fn rest_until(response: &Response<Bytes>, now: Time) -> Option<Time> {
    let hints = Hints::read(response.headers(), now.seconds());
    let is_low = hints.rate_remaining? <= hints.rate_limit? / SPARED_PART;
    hints.rate_reset.filter(|_| is_low).map(|reset| Time(reset.saturating_mul(1000)))
}

/// The cursor of the `Link` header's next page. Only that is taken, so that no token follows a link elsewhere.
fn next_cursor(response: &Response<Bytes>) -> Option<String> {
    let links = response.headers().get_all(LINK).iter().filter_map(|links| links.to_str().ok());
    let (url, _) = links
        .flat_map(|links| links.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, rest)| rest.contains("rel=\"next\""))?;
    Url::parse(url).ok()?.query_pairs().find(|(name, _)| name == "cursor").map(|(_, cursor)| cursor.into_owned())
}

impl GitHub {
    pub fn issuer(&self) -> &str {
        crate::oidc::issuer_name(self.url.as_str())
    }

    /// The client for signing in, and where it sends the browser.
    pub fn oauth(&self, client_id: &str, client_secret: &str) -> (OAuth, Url) {
        let oauth = OAuth {
            http: self.http.clone(),
            token_url: below(&self.url, &["login", "oauth", "access_token"], &[]),
            client_id: client_id.into(),
            client_secret: Some(client_secret.into()),
            has_secret_in_form: true,
            scopes: Vec::new(),
            parameters: Vec::new(),
        };
        (oauth, below(&self.url, &["login", "oauth", "authorize"], &[]))
    }

    /// Where the browser posts a manifest.
    pub fn new_app_url(&self, organization: Option<&str>, state: &str) -> Url {
        let within = organization.into_iter().flat_map(|name| ["organizations", name]);
        below(&self.url, &within.chain(["settings", "apps", "new"]).collect::<Vec<_>>(), &[("state", state)])
    }

    pub async fn register(&self, code: &str, now: Time) -> Result<Registration, Failure> {
        json(&self.call(Method::POST, &["app-manifests", code, "conversions"], &[], None, now).await?)
    }

    pub async fn set_webhook_secret(&self, app: &AppKey, secret: &str, now: Time) -> Result<(), Failure> {
        let request = self.request(Method::PATCH, &["app", "hook", "config"], &[], Some(&app.token(now)?))?;
        let body = json!({"secret": secret, "content_type": "json"}).to_string();
        json::<IgnoredAny>(&call(&self.http, request.header(CONTENT_TYPE, "application/json"), body.into()).await?)
            .map(drop)
    }

    /// Where the App is installed from.
    pub async fn install_url(&self, app: &AppKey, now: Time) -> Result<Url, Failure> {
        #[derive(Deserialize)]
        struct App {
            html_url: String,
        }

        let app: App = json(&self.call(Method::GET, &["app"], &[], Some(&app.token(now)?), now).await?)?;
        let page =
            crate::check_endpoint(&app.html_url, true).map_err(|_| Failure::Unusable("the App's page is not https"))?;
        Ok(below(&page, &["installations", "new"], &[]))
    }

    /// None once it has been deleted, or if it is another App's.
    pub async fn installation(&self, app: &AppKey, id: u64, now: Time) -> Result<Option<Installation>, Failure> {
        let response = self
            .call(Method::GET, &["app", "installations", &id.to_string()], &[], Some(&app.token(now)?), now)
            .await?;
        if response.status() != StatusCode::NOT_FOUND {
            return json(&response).map(Some);
        }
        // A wrong base URL answers 404 to everything, and must not pass for a deletion.
        self.install_url(app, now).await.map(|_| None)
    }

    /// Unfiltered, since a try that timed out has no status and counts as neither a success nor a failure.
    pub async fn attempts(&self, app: &AppKey, cursor: Option<&str>, now: Time) -> Result<Attempts, Failure> {
        let query: Vec<_> = [("per_page", PAGE)].into_iter().chain(cursor.map(|cursor| ("cursor", cursor))).collect();
        let response =
            self.call(Method::GET, &["app", "hook", "deliveries"], &query, Some(&app.token(now)?), now).await?;
        Ok(Attempts { items: json(&response)?, next: next_cursor(&response), rest_until: rest_until(&response, now) })
    }

    /// Says until when nothing more should be asked, if the rate limit is nearly used up.
    pub async fn redeliver(&self, app: &AppKey, attempt: u64, now: Time) -> Result<Option<Time>, Failure> {
        let path = ["app", "hook", "deliveries", &attempt.to_string(), "attempts"];
        let response = self.call(Method::POST, &path, &[], Some(&app.token(now)?), now).await?;
        if response.status().is_success() {
            Ok(rest_until(&response, now))
        } else {
            Err(Failure::Status(response.status().as_u16()))
        }
    }

    pub async fn person(&self, token: &SecretString, now: Time) -> Result<Person, Failure> {
        let user: Account = json(&self.call(Method::GET, &["user"], &[], Some(token.expose_secret()), now).await?)?;
        Ok(Person { issuer: self.issuer().into(), subject: user.id.to_string(), name: user.login.unwrap_or_default() })
    }

    /// The installation's account, if it is the person's own or an organization that they own. Being listed is not
    /// enough: GitHub lists an installation to anyone who can read one of its repositories.
    pub async fn own_account(
        &self,
        token: &SecretString,
        person: &Person,
        id: u64,
        now: Time,
    ) -> Result<String, ClaimError> {
        #[derive(Deserialize)]
        struct Membership {
            state: String,
            role: String,
        }

        let token = Some(token.expose_secret());
        let account = self.listed(token, id, now).await?.account.ok_or(ClaimError::NotOwner)?;
        let login = account.login.ok_or(ClaimError::NotOwner)?;
        let is_owner = if account.kind.as_deref() == Some("Organization") {
            match json(&self.call(Method::GET, &["user", "memberships", "orgs", &login], &[], token, now).await?) {
                Ok(Membership { state, role }) => state == "active" && role == "admin",
                Err(Failure::Status(404)) => false,
                Err(Failure::Status(403)) => return Err(ClaimError::CannotTell),
                Err(failure) => return Err(failure.into()),
            }
        } else {
            account.id.to_string() == person.subject
        };
        if is_owner { Ok(login) } else { Err(ClaimError::NotOwner) }
    }

    async fn listed(&self, token: Option<&str>, id: u64, now: Time) -> Result<Installation, ClaimError> {
        #[derive(Deserialize)]
        struct Page {
            installations: Vec<Installation>,
        }

        for page in 1..=INSTALLATION_PAGES {
            let query = [("per_page", PAGE), ("page", &page.to_string())];
            let Page { installations } =
                json(&self.call(Method::GET, &["user", "installations"], &query, token, now).await?)?;
            if installations.is_empty() {
                break;
            }
            if let Some(found) = installations.into_iter().find(|own| own.id == id) {
                return Ok(found);
            }
        }
        Err(ClaimError::NotListed)
    }

    fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        token: Option<&str>,
    ) -> Result<http::request::Builder, Failure> {
        let request = Request::builder().method(method).uri(below(&self.api_url, path, query).as_str());
        let mut request =
            request.header(ACCEPT, "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, bearer(token)?);
        }
        Ok(request)
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        token: Option<&str>,
        now: Time,
    ) -> Result<Response<Bytes>, Failure> {
        let response = call(&self.http, self.request(method, path, query, token)?, Bytes::new()).await?;
        let (status, hints) = (response.status().as_u16(), Hints::read(response.headers(), now.seconds()));
        let told = hints.retry_after.map(|wait| now + wait.into());
        let spent =
            hints.rate_reset.filter(|_| hints.rate_remaining == Some(0)).map(|reset| Time(reset.saturating_mul(1000)));
        match (status, told.or(spent)) {
            (403 | 429, Some(until)) => Err(Failure::RateLimited(until)),
            (429, None) => Err(Failure::RateLimited(now + LIMITED_WAIT)),
            _ => Ok(response),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_below_an_enterprise_servers_base_and_keep_their_text() {
        let base = Url::parse("https://ghe.example.com/api/v3/").unwrap();
        let url = below(&base, &["app-manifests", "../x?y", "conversions"], &[]);
        assert_eq!(url.as_str(), "https://ghe.example.com/api/v3/app-manifests/..%2Fx%3Fy/conversions");
    }

    #[test]
    fn only_the_next_link_gives_a_cursor() {
        let cursor = |links: &str| next_cursor(&Response::builder().header(LINK, links).body(Bytes::new()).unwrap());
        let previous = r#"<https://api.github.com/app/hook/deliveries?cursor=v1_1>; rel="prev""#;
        let next = r#"<https://api.github.com/app/hook/deliveries?per_page=100&cursor=v1_2%3D>; rel="next""#;
        assert_eq!(cursor(&format!("{previous}, {next}")).as_deref(), Some("v1_2="));
        assert_eq!(cursor(previous), None);
    }
}
