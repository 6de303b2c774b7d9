//! The hint of a rejection, and the replaced secrets that it may need.

use std::sync::Arc;

use foldhash::HashMap;
use hookledger_providers::Secret;
use hookledger_schemas::limits::SECRETS;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Span, Text, Time};
use parking_lot::Mutex;

use super::{Door, Inbound, Rejection};
use crate::{Gateway, clock};

const REMEMBERED_FOR: Span = Span::hours(24);
const REMEMBERED_SOURCES: usize = 1024;

/// Secrets that sources had until lately, each with the time at which it is forgotten. They are only in memory, and
/// never let a request in.
#[derive(Default)]
pub(super) struct FormerSecrets(Mutex<HashMap<Text, Vec<(Secret, Time)>>>);

impl FormerSecrets {
    pub fn remember(&self, source: &Text, secrets: &[Secret], now: Time) {
        let mut sources = self.0.lock();
        if sources.len() >= REMEMBERED_SOURCES && !sources.contains_key(source) {
            sources.retain(|_, _| fastrand::bool());
        }
        let former = sources.entry(source.clone()).or_default();
        former.retain(|(old, _)| !secrets.iter().any(|secret| secret.is_same(old)));
        former.splice(..0, secrets.iter().map(|secret| (secret.clone(), now + REMEMBERED_FOR)));
        former.truncate(SECRETS);
    }

    /// Drops those whose time is up or whose source is gone.
    pub fn forget(&self, registry: &Registry, now: Time) {
        self.0.lock().retain(|source, former| {
            former.retain(|(_, until)| now < *until);
            !former.is_empty() && registry.sources.contains_key(source)
        });
    }

    fn of(&self, source: &Text) -> Vec<Secret> {
        self.0.lock().get(source).into_iter().flatten().map(|(secret, _)| secret.clone()).collect()
    }
}

impl Gateway {
    pub(super) async fn hint(self: &Arc<Self>, door: Door, inbound: Arc<Inbound>, rejection: Rejection) -> Text {
        let Some(refusal) = rejection.refusal else { return rejection.hint.into() };
        let explained = self.blocking(move |gateway| {
            let (now, kits) = (clock::now(), &gateway.verifiers.kits);
            let (kit, former) =
                (kits.get(gateway, &inbound.source, &door.source, now)?, kits.former.of(&inbound.source));
            Ok(door.provider.explain(refusal, &inbound.request(), &kit.settings(&door)?, &former, now.seconds()))
        });
        explained.await.map_or(rejection.hint.into(), Into::into)
    }
}
