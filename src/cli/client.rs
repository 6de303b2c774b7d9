//! The gateway's API, as the commands see it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use hookledger_outbound::{Category, Client, Policy, Streaming, Truncated, check_url};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::output::{printable, remark};
use crate::arguments::query;
use crate::folders;

pub const PAGE: usize = 1000;
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Room for the largest payload, in base64.
const MAX_RESPONSE: usize = 2 * hookledger_schemas::limits::LARGEST_BODY.0 as usize;
/// Looking at targets takes a request for each tenant.
const SURVEYED_TENANTS: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway (the token is HOOKLEDGER_ADMIN_TOKEN, or else admin.token in --keys)")]
pub struct Connection {
    /// The gateway's admin address [default: HOOKLEDGER_ADMIN, or 127.0.0.1:8081]
    #[arg(long, env = "HOOKLEDGER_URL", value_name = "URL", value_parser = address)]
    pub url: Option<Uri>,
    /// The folder of admin.token
    #[arg(long, env = "HOOKLEDGER_KEYS", default_value = folders::DEFAULT_KEYS, value_name = "DIR")]
    keys: PathBuf,
}

/// A URL, or a host and port as `serve` takes them. A server that listens everywhere is reached on loopback, and so is
/// a port alone, which a URL's parser would take for another machine's address.
pub fn address(text: &str) -> anyhow::Result<Uri> {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
    let is_port = rest.split(['/', '?']).next().is_some_and(|host| host.parse::<u32>().is_ok());
    let rest = &format!("{}{rest}", if is_port { ":" } else { "" });
    let everywhere = [("0.0.0.0:", "127.0.0.1:"), ("[::]:", "[::1]:"), (":", "127.0.0.1:")];
    let local = everywhere.iter().find_map(|(any, loopback)| Some(format!("{loopback}{}", rest.strip_prefix(any)?)));
    Ok(check_url(&format!("{scheme}://{}", local.as_deref().unwrap_or(rest)), true)?)
}

pub fn http_client(timeout: Duration) -> anyhow::Result<Client> {
    Ok(Client::new(Policy { allow_private: true, timeout, max_response: MAX_RESPONSE, ..Policy::default() })?)
}

pub fn post(url: Uri, headers: http::HeaderMap, body: Bytes) -> Request<Bytes> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (Method::POST, url, headers);
    request
}

/// The path of a target or a route. Both names have been checked, or came from the gateway.
pub fn within(tenant: &str, collection: &str, id: &str) -> String {
    format!("/v1/tenants/{tenant}/{collection}/{id}")
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the gateway at {base}: {cause}. {}", what_to_check(*cause))]
    Unreachable { base: String, cause: Category },
    #[error("{explanation}")]
    Refused { status: StatusCode, explanation: String },
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

fn what_to_check(cause: Category) -> &'static str {
    match cause {
        Category::Tls => "The gateway itself speaks plain HTTP, so https:// needs a proxy in front of it",
        _ => "Is `hookledger serve` running, and HOOKLEDGER_URL right?",
    }
}

impl ApiError {
    pub fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    /// The cause, if asking again later may work.
    fn passing_cause(&self) -> Option<String> {
        match self {
            Self::Unreachable { cause, .. } => Some(cause.to_string()),
            Self::Refused { status, explanation } => {
                Category::of_status(status.as_u16())?.is_transient().then(|| explanation.clone())
            }
            Self::Other(_) => None,
        }
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
    /// Only in a search of deliveries.
    #[serde(default)]
    pub unreadable: Vec<String>,
}

pub struct Api {
    client: Client,
    pub base: String,
    authorization: HeaderValue,
    token_place: String,
}

impl Connection {
    /// For a command that has its own `--keys`.
    pub fn at(url: Option<Uri>, keys: PathBuf) -> Self {
        Self { url, keys }
    }

    pub fn open(&self, timeout: Duration) -> anyhow::Result<Api> {
        let local = || address(&std::env::var("HOOKLEDGER_ADMIN").unwrap_or("127.0.0.1:8081".into()));
        let url = self.url.clone().map_or_else(local, Ok).context("HOOKLEDGER_ADMIN")?;
        let token = folders::admin_token(&self.keys).map_err(|error| {
            anyhow!("{error:#}. `hookledger serve` makes one; run this in its folder, or give --keys")
        })?;
        Api::new(&url, &token, folders::admin_token_place(&self.keys), timeout)
    }
}

impl Api {
    pub fn new(url: &Uri, token: &SecretString, token_place: String, timeout: Duration) -> anyhow::Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
            .map_err(|_| anyhow!("{token_place} must hold one token on one line"))?;
        authorization.set_sensitive(true);
        let base = url.to_string().trim_end_matches('/').to_owned();
        Ok(Self { client: http_client(timeout)?, base, authorization, token_place })
    }

    fn request(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<Request<Bytes>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.base));
        let request = request.header(AUTHORIZATION, &self.authorization).header(CONTENT_TYPE, "application/json");
        request.body(body.map(Value::to_string).unwrap_or_default().into()).context("the request cannot be written")
    }

    pub fn unreachable(&self, cause: Category) -> ApiError {
        ApiError::Unreachable { base: self.base.clone(), cause }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> ApiError {
        let problem: Value = serde_json::from_slice(body).unwrap_or_default();
        let explanation = match problem["detail"].as_str().map(printable) {
            Some(detail) if status == StatusCode::UNAUTHORIZED => {
                format!("the gateway at {} refused the token in {}: {detail}", self.base, self.token_place)
            }
            Some(detail) if !detail.starts_with("webhooks go to") => detail,
            Some(_) => format!("{} is the address for webhooks; set HOOKLEDGER_URL to the admin address", self.base),
            None => format!("{} answered {status}; is HOOKLEDGER_URL the gateway's admin address?", self.base),
        };
        ApiError::Refused { status, explanation }
    }

    pub async fn bytes(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Bytes, ApiError> {
        let sent = self.client.send(self.request(method, path, body)?).await;
        let (head, body) = sent.map_err(|failure| self.unreachable(failure.category))?.into_parts();
        match head.status {
            status if !status.is_success() => Err(self.refusal(status, &body)),
            _ if head.extensions.get::<Truncated>().is_some() => Err(self.unreachable(Category::Malformed)),
            _ => Ok(body),
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, ApiError> {
        let answer = serde_json::from_slice(&self.bytes(method, path, body).await?);
        Ok(answer.with_context(|| format!("{} does not answer as hookledger does; check HOOKLEDGER_URL", self.base))?)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.call(Method::GET, path, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ApiError> {
        self.call(Method::POST, path, Some(body)).await
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page: Page<T> =
                self.get(&format!("{path}?limit={PAGE}&{}", query([("cursor", cursor.as_deref())]))).await?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// The targets of one tenant, or of all that the token can see. None when those are too many.
    pub async fn targets(&self, tenant: Option<&str>) -> Result<Option<Vec<Value>>, ApiError> {
        let tenants = match tenant {
            Some(tenant) => vec![tenant.to_owned()],
            None => match self.tenants().await? {
                Some(tenants) => tenants,
                None => return Ok(None),
            },
        };
        let mut targets = Vec::new();
        for tenant in tenants {
            targets.extend(self.list::<Value>(&format!("/v1/tenants/{tenant}/targets")).await?);
        }
        Ok(Some(targets))
    }

    /// None when they are too many to look through.
    pub async fn tenants(&self) -> Result<Option<Vec<String>>, ApiError> {
        let page: Page<Value> = self.get(&format!("/v1/tenants?limit={SURVEYED_TENANTS}")).await?;
        let ids = page.items.iter().filter_map(|tenant| tenant["id"].as_str().map(str::to_owned));
        Ok(page.next_cursor.is_none().then(|| ids.collect()))
    }

    pub async fn stream(&self, path: &str, last_event_id: u64) -> Result<Streaming, ApiError> {
        let mut request = self.request(Method::GET, path, None)?;
        request.headers_mut().insert("last-event-id", last_event_id.into());
        let opened: Response<_> =
            self.client.stream(request).await.map_err(|failure| self.unreachable(failure.category))?;
        let (head, mut body) = opened.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let (mut problem, deadline) = (Vec::new(), tokio::time::Instant::now() + TIMEOUT);
        while let Ok(Some(Ok(chunk))) = tokio::time::timeout_at(deadline, body.next()).await
            && problem.len() < MAX_RESPONSE
        {
            problem.extend(chunk);
        }
        Err(self.refusal(head.status, &problem))
    }
}

/// Outlasts an outage of the gateway, and says when it began and ended. An error that will not pass is returned.
pub async fn reconnect<T>(mut error: ApiError, attempt: impl AsyncFn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    if let Some(cause) = error.passing_cause() {
        remark(format_args!("Cut off from the gateway: {cause}. Trying again until it is back."));
    }
    while error.passing_cause().is_some() {
        tokio::time::sleep(RETRY_PAUSE).await;
        match attempt().await {
            Ok(answer) => {
                remark("The gateway is back.");
                return Ok(answer);
            }
            Err(next) => error = next,
        }
    }
    Err(error)
}

/// For a request that is safe to repeat.
pub async fn insist<T>(attempt: impl AsyncFn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    match attempt().await {
        Err(error) => reconnect(error, attempt).await,
        answered => answered,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_port_alone_is_on_this_machine() {
        for text in ["8081", ":8081", "8081/", "http://8081", "0.0.0.0:8081"] {
            assert_eq!(super::address(text).unwrap(), "http://127.0.0.1:8081/", "{text}");
        }
        assert!(super::address("80810").is_err());
    }
}
