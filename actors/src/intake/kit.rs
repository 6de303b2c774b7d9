//! A source made ready for use: its secrets opened and its patterns compiled, once for each version.

use std::sync::Arc;

use foldhash::HashMap;
use hookledger_providers::{Secret, Settings};
use hookledger_schemas::registry::{Entry, Registry};
use hookledger_schemas::settings::Source;
use hookledger_schemas::{Position, Text, Time};
use parking_lot::RwLock;

use super::Door;
use super::hints::FormerSecrets;
use crate::configuration::{KnownEvents, known_events, provider_settings};
use crate::{Gateway, Result, clock};

/// So that a source that has fallen idle costs no memory here.
const CACHED_KITS: usize = 1024;

pub(crate) struct Kit {
    version: Position,
    /// When the first of its secrets' graces ends.
    good_until: Time,
    secrets: Vec<Secret>,
    verify_token: Option<Secret>,
    pub secret_versions: Vec<Text>,
    pub known_events: KnownEvents,
    pub by: Text,
}

impl Kit {
    pub fn settings<'a>(&'a self, door: &'a Door) -> Result<Settings<'a>> {
        let settings = provider_settings(door.provider, &door.source.settings)?;
        Ok(Settings { secrets: &self.secrets, verify_token: self.verify_token.as_ref(), ..settings })
    }
}

#[derive(Default)]
pub(crate) struct Kits {
    ready: RwLock<HashMap<Text, Arc<Kit>>>,
    pub(super) former: FormerSecrets,
}

impl Kits {
    pub fn cached(&self, id: &Text, source: &Entry<Source>, now: Time) -> Option<Arc<Kit>> {
        self.ready.read().get(id).filter(|kit| kit.version == source.version && now < kit.good_until).cloned()
    }

    /// May read the store.
    pub fn get(&self, gateway: &Gateway, id: &Text, source: &Entry<Source>, now: Time) -> Result<Arc<Kit>> {
        if let Some(kit) = self.cached(id, source, now) {
            return Ok(kit);
        }
        let credentials = gateway.credentials(source)?;
        let live = || credentials.secrets.iter().filter(|secret| secret.until.is_none_or(|until| now < until));
        let version_of =
            |text: &str| gateway.ledger.key("secret", &[id.as_bytes(), text.as_bytes()]).to_string()[..8].into();
        let kit = Arc::new(Kit {
            version: source.version,
            good_until: live().filter_map(|secret| secret.until).min().unwrap_or(Time(u64::MAX)),
            secrets: live().map(|secret| Secret::new(secret.text.expose())).collect(),
            verify_token: credentials.verify_token.as_ref().map(|token| Secret::new(token.expose())),
            secret_versions: live().map(|secret| version_of(secret.text.expose())).collect(),
            known_events: known_events(&source.settings)?,
            by: Text::of(format_args!("source:{id}")),
        });
        let mut kits = self.ready.write();
        if kits.len() >= CACHED_KITS {
            kits.retain(|_, _| fastrand::bool());
        }
        if let Some(replaced) = kits.insert(id.clone(), kit.clone()) {
            self.former.remember(id, &replaced.secrets, now);
        }
        Ok(kit)
    }

    /// Drops the kits of sources that have changed or gone.
    pub fn prune(&self, registry: &Registry) {
        let is_current = |id: &Text, kit: &Kit| registry.sources.get(id).is_some_and(|own| own.version == kit.version);
        for (id, kit) in self.ready.write().extract_if(|id, kit| !is_current(id, kit)) {
            self.former.remember(&id, &kit.secrets, clock::now());
        }
    }
}
