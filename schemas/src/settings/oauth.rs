use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::secret::{always, withhold};
use super::{Confidential, Several};

/// A GitHub App, whose webhooks a shared `github` source takes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub id: u64,
    /// For signing people in, and so for claiming installations.
    pub client_id: Option<String>,
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub client_secret: Option<Confidential>,
    #[serde(default, skip_serializing_if = "always", serialize_with = "withhold")]
    #[schema(value_type = Option<String>, write_only)]
    pub private_key: Option<Confidential>,
}

/// A target's `auth.oauth`. With an `authorize_url` a person connects an account; without, it is client credentials.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub token_url: Confidential,
    pub authorize_url: Option<Confidential>,
    pub revoke_url: Option<Confidential>,
    pub client_id: Confidential,
    pub client_secret: Option<Confidential>,
    /// For a provider that does not take the secret as `Basic`.
    #[serde(default)]
    pub secret_in_form: bool,
    #[serde(default)]
    pub scopes: Several<String>,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}
