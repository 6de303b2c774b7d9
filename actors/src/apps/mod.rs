//! GitHub Apps. An App is a shared `github` source that has the App's credentials too.

mod installations;
mod missed;
mod recovery;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use hookledger_identity::github::{AppKey, GitHub, Registration};
use hookledger_schemas::command::Declined;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{self, Confidential, Several, Source, Tenant};
use hookledger_schemas::{Span, Text};
pub(crate) use installations::{news_in, run as check_installations};
pub use missed::{Missed, Recovery};
use parking_lot::Mutex;
pub use recovery::Round;
pub(crate) use recovery::run as recover;
use tokio::sync::Notify;

use crate::configuration::{Hidden, Prepared, Resolver, random_secret};
use crate::{Error, Gateway, Result, clock};

/// GitHub gives an App's credentials only once, so saving them waits this many seconds for the store.
const SAVE_ATTEMPTS: usize = 300;

/// The file's `[github]`.
pub struct Settings {
    pub github: GitHub,
    pub recover_every: Span,
    /// The pause between two requests to send a webhook again.
    pub redelivery_pause: Span,
}

#[derive(Default)]
pub(crate) struct Apps {
    settings: ArcSwapOption<Settings>,
    scans: Mutex<HashMap<u64, recovery::Scan>>,
    rounds: Mutex<HashMap<u64, Round>>,
    bell: Notify,
}

/// An App with its credentials opened.
pub struct App {
    pub id: u64,
    pub source: Text,
    pub key: AppKey,
    /// The id and the secret with which it signs people in.
    pub client: Option<(String, Hidden)>,
}

impl Gateway {
    pub fn use_github(&self, settings: Settings) {
        self.apps.settings.store(Some(Arc::new(settings)));
    }

    pub fn github(&self) -> Result<Arc<Settings>> {
        self.apps.settings.load_full().ok_or_else(|| Error::unavailable("the configuration has not been read yet"))
    }

    /// The source that `POST /webhook` means. These headers are not signed, so they choose only whose secret is tried.
    pub async fn source_for(&self, headers: &http::HeaderMap) -> Result<Text> {
        let header = |name| headers.get(name)?.to_str().ok();
        let is_app = header("x-github-hook-installation-target-type")
            .is_some_and(|kind| kind.eq_ignore_ascii_case("integration"));
        if let Some(id) =
            header("x-github-hook-installation-target-id").filter(|_| is_app).and_then(|id| id.parse().ok())
        {
            if !self.registry().apps.contains_key(&id) {
                self.sync().await?;
            }
            if let Ok((source, _)) = self.app_source(id) {
                return Ok(source);
            }
        }
        Ok(hookledger_providers::detect(headers).name.into())
    }

    /// The Apps whose sources are open, by id.
    pub fn app_ids(&self) -> Vec<u64> {
        let registry = self.registry();
        let is_open = |source: &Text| registry.sources.get(source).is_some_and(|source| registry.is_receiving(source));
        registry.apps.iter().filter(|(_, source)| is_open(source)).map(|(id, _)| *id).collect()
    }

    pub async fn app(self: &Arc<Self>, id: u64) -> Result<App> {
        let (source, entry) = self.app_source(id)?;
        self.blocking(move |gateway| {
            let credentials = gateway.credentials(&entry)?;
            let own = credentials.app.as_ref().filter(|own| own.id == id);
            let key = own.and_then(|own| AppKey::new(id, own.private_key.expose()));
            let key =
                key.ok_or_else(|| Error::Unreadable(format!("this node lacks the private key of the App {id}")))?;
            let client_id = entry.settings.app.as_ref().and_then(|app| app.client_id.clone());
            Ok(App { id, source, key, client: client_id.zip(own.and_then(|own| own.client_secret.clone())) })
        })
        .await
    }

    pub fn app_source(&self, id: u64) -> Result<(Text, Arc<Entry<Source>>)> {
        let registry = self.registry();
        let found =
            registry.apps.get(&id).and_then(|source| Some((source.clone(), registry.sources.get(source)?.clone())));
        Ok(found.ok_or(Declined::NotFound("App"))?)
    }

    /// Keeps an App that the manifest flow has just made, as the source `app-{id}`.
    pub async fn register_app(
        self: &Arc<Self>,
        made: Registration,
        tenant: Option<Text>,
        auto_tenants: bool,
        by: &str,
    ) -> Result<()> {
        let secret = made.webhook_secret.clone().unwrap_or_else(|| random_secret().expose().into());
        let app = settings::App {
            id: made.id,
            client_id: Some(made.client_id),
            client_secret: Some(Confidential::Given(made.client_secret)),
            private_key: Some(Confidential::Given(made.pem)),
        };
        let source = Source {
            tenant,
            shared: true,
            auto_tenants,
            app: Some(Box::new(app)),
            secret: Some(Several(vec![Confidential::Given(secret.clone())])),
            ..Source::new("github", "")
        };
        for attempt in 1..=SAVE_ATTEMPTS {
            match self.save_app(made.id, &source, by).await {
                Err(Error::Unavailable(_)) if attempt < SAVE_ATTEMPTS => {
                    tokio::time::sleep(Span::seconds(1).duration()).await
                }
                saved => {
                    saved?;
                    break;
                }
            }
        }
        if made.webhook_secret.is_none() {
            let (settings, app) = (self.github()?, self.app(made.id).await?);
            let secret = secrecy::ExposeSecret::expose_secret(&secret);
            settings.github.set_webhook_secret(&app.key, secret, clock::now()).await.map_err(Error::unavailable)?;
        }
        Ok(())
    }

    async fn save_app(self: &Arc<Self>, id: u64, source: &Source, by: &str) -> Result<()> {
        let (registry, name) = (self.registry(), format!("app-{id}"));
        if let Some(tenant) = source.tenant.as_ref().filter(|tenant| !registry.tenants.contains_key(*tenant)) {
            self.save(Prepared::tenant(tenant, Tenant::default())?, None, by).await?;
        }
        let replaces = registry.sources.get(name.as_str()).map(|earlier| earlier.version);
        self.save(Prepared::source(&name, source.clone(), &Resolver::NONE, None)?, replaces, by).await
    }
}
