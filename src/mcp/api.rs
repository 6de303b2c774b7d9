//! The API as the tools see it, whether it is in this process or across the network.

use bytes::Bytes;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const DEFAULT_LIMIT: u32 = 50;
pub const HIGHEST_LIMIT: u32 = 200;

#[async_trait::async_trait]
pub trait Api: Send + Sync {
    /// The body of a successful answer.
    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Bytes, Failure>;
}

pub struct Failure {
    /// Given if it was the API that refused.
    pub status: Option<StatusCode>,
    pub cause: String,
}

impl Failure {
    pub fn new(cause: impl ToString) -> Self {
        Self { status: None, cause: cause.to_string() }
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

pub async fn call<T: DeserializeOwned>(
    api: &dyn Api,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<T, Failure> {
    serde_json::from_slice(&api.send(method, path, body).await?)
        .map_err(|error| Failure::new(format_args!("the answer is not that of this version of hookledger: {error}")))
}

pub async fn get<T: DeserializeOwned>(api: &dyn Api, path: &str) -> Result<T, Failure> {
    call(api, Method::GET, path, None).await
}

/// One page of a list that the caller pages through.
pub async fn page<T: DeserializeOwned>(
    api: &dyn Api,
    path: &str,
    limit: Option<u32>,
    parameters: &[(&str, Option<String>)],
) -> Result<Page<T>, Failure> {
    let limit @ 1..=HIGHEST_LIMIT = limit.unwrap_or(DEFAULT_LIMIT) else {
        return Err(Failure::new(format_args!("limit: must be from 1 to {HIGHEST_LIMIT}")));
    };
    let query = crate::arguments::query(parameters.iter().map(|(name, value)| (*name, value.as_deref())));
    get(api, &format!("{path}?limit={limit}&{query}")).await
}
