//! The part of a source's or a target's settings that never enters the log.

use std::borrow::Borrow;

use hookledger_schemas::Time;
use hookledger_schemas::limits::SECRETS;
use hookledger_schemas::settings::{Confidential, Invalid, Several, TargetKind};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use super::oauth::{AppCredentials, ClientCredentials};

/// Text that cannot be printed or compared. It is serialized only to be sealed.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Hidden(SecretString);

impl Hidden {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl Serialize for Hidden {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

/// A secret without the byte order mark and the line ending that an editor adds.
pub fn as_meant(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])
}

pub(super) fn fresh_secret(prefix: &str) -> Hidden {
    Hidden(format!("{prefix}{}", hex::encode(hookledger_store::random::<32>())).into())
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TimedSecret {
    pub text: Hidden,
    /// The end of an old secret's grace.
    pub until: Option<Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub(crate) secrets: Vec<TimedSecret>,
    pub(crate) verify_token: Option<Hidden>,
    pub(crate) url: Option<Hidden>,
    pub(crate) probe: Option<Hidden>,
    pub(crate) ca: Option<Hidden>,
    pub(crate) client_cert: Option<Hidden>,
    /// A header's name and value.
    pub(crate) auth: Option<(String, Hidden)>,
    pub(crate) oauth: Option<ClientCredentials>,
    pub(crate) app: Option<AppCredentials>,
    /// The kind of chat target that they were given for, and are of use to alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) chat: Option<TargetKind>,
}

impl Credentials {
    /// The target's scheme, host and port. Paths and queries often hold tokens.
    pub fn origin(&self) -> Option<String> {
        let url: http::Uri = hookledger_outbound::check_url(self.url.as_ref()?.expose(), true).ok()?;
        Some(format!("{}://{}", url.scheme()?, url.authority()?))
    }

    pub fn has_secret(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// None when there are none.
    pub(super) fn to_bytes(&self) -> Option<Zeroizing<Vec<u8>>> {
        let is_empty = self.secrets.is_empty() && self.url.is_none();
        (!is_empty).then(|| Zeroizing::new(serde_json::to_vec(self).expect("credentials are plain data")))
    }
}

/// Looks up `{ env = … }` and `{ file = … }`, or says why it cannot.
pub struct Resolver<'a>(pub &'a (dyn Fn(&Confidential) -> Result<SecretString, String> + Sync));

impl Resolver<'_> {
    /// For the API, whose callers must not reach the server's variables and files.
    pub const NONE: Resolver<'static> =
        Resolver(&|_| Err("give the text itself; only the file may use `env` or `file`".into()));

    pub(super) fn one(&self, field: &'static str, value: &Confidential) -> Result<Hidden, Invalid> {
        let text = match value {
            Confidential::Given(text) => text.clone(),
            reference => self.0(reference).map_err(|cause| Invalid::new(field, cause))?,
        };
        let text = as_meant(text.expose_secret());
        let place = match value {
            Confidential::Given(_) => "the value".into(),
            Confidential::Env(name) => format!("the variable {name}"),
            Confidential::File(path) => format!("the file {path}"),
        };
        Invalid::unless(!text.trim().is_empty(), field, format_args!("{place} is empty"))?;
        Ok(Hidden::new(text))
    }

    pub fn optional(
        &self,
        field: &'static str,
        value: Option<impl Borrow<Confidential>>,
    ) -> Result<Option<Hidden>, Invalid> {
        value.map(|value| self.one(field, value.borrow())).transpose()
    }

    /// Secrets that were left out stay as they are; an empty list removes them.
    pub(super) fn secrets(
        &self,
        given: Option<Several<Confidential>>,
        kept: Option<&Credentials>,
    ) -> Result<Vec<TimedSecret>, Invalid> {
        let Some(Several(given)) = given else { return Ok(kept.map(|kept| kept.secrets.clone()).unwrap_or_default()) };
        Invalid::unless(given.len() <= SECRETS, "secret", format_args!("may list {SECRETS} at most"))?;
        given.iter().map(|value| Ok(TimedSecret { text: self.one("secret", value)?, until: None })).collect()
    }
}
