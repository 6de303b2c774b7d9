//! A source made ready for use: its secrets opened and its patterns compiled, once for each version.

use std::sync::Arc;

use foldhash::HashMap;
use hookledger_providers::Secret;
use hookledger_schemas::registry::{Entry, Registry};
use hookledger_schemas::settings::Source;
use hookledger_schemas::{Position, Text, Time};
use parking_lot::RwLock;

use crate::configuration::{KnownEvents, known_events};
use crate::{Gateway, Result};

/// So that a source that has fallen idle costs no memory here.
const CACHED_KITS: usize = 1024;

pub(crate) struct Kit {
    version: Position,
    /// When the first of its secrets' graces ends.
    good_until: Time,
    pub secrets: Vec<Secret>,
    pub secret_versions: Vec<Text>,
    pub known_events: KnownEvents,
    pub by: Text,
}

#[derive(Default)]
pub(crate) struct Kits(RwLock<HashMap<Text, Arc<Kit>>>);

impl Kits {
    pub fn get(&self, gateway: &Gateway, id: &Text, source: &Entry<Source>, now: Time) -> Result<Arc<Kit>> {
        if let Some(kit) = self.0.read().get(id).filter(|kit| kit.version == source.version && now < kit.good_until) {
            return Ok(kit.clone());
        }
        let credentials = gateway.credentials(source)?;
        let live = || credentials.secrets.iter().filter(|secret| secret.until.is_none_or(|until| now < until));
        let version_of =
            |text: &str| gateway.ledger.key("secret", &[id.as_bytes(), text.as_bytes()]).to_string()[..8].into();
        let kit = Arc::new(Kit {
            version: source.version,
            good_until: live().filter_map(|secret| secret.until).min().unwrap_or(Time(u64::MAX)),
            secrets: live().map(|secret| Secret::new(secret.text.expose())).collect(),
            secret_versions: live().map(|secret| version_of(secret.text.expose())).collect(),
            known_events: known_events(&source.settings)?,
            by: Text::of(format_args!("source:{id}")),
        });
        let mut kits = self.0.write();
        if kits.len() >= CACHED_KITS {
            kits.retain(|_, _| fastrand::bool());
        }
        kits.insert(id.clone(), kit.clone());
        Ok(kit)
    }

    /// Drops the secrets of sources that have changed or gone.
    pub fn prune(&self, registry: &Registry) {
        self.0.write().retain(|id, kit| registry.sources.get(id).is_some_and(|source| source.version == kit.version));
    }
}
