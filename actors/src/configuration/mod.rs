//! Changes to configuration, from the file and the API alike.

mod credentials;
mod prepare;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub use credentials::{Credentials, Hidden, Resolver};
use credentials::{TimedSecret, fresh_secret};
use foldhash::HashMap;
use hookledger_schemas::command::{Command, Declined, Object};
use hookledger_schemas::event::{Data, Kind, Origin, TokenIssued};
use hookledger_schemas::limits::SECRETS;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{AUTO_PROVIDER, Source, Token};
use hookledger_schemas::{Digest, Key, Position, Span, Text};
use hookledger_store::sha256;
pub use prepare::Prepared;
pub(crate) use prepare::{KnownEvents, known_events, rule_of};

use crate::{Error, Gateway, Result, clock};

/// The `by` of what the file declares.
const FILE: &str = "file";

/// The file's credentials, which exist only in memory.
#[derive(Default)]
pub(crate) struct Vault(ArcSwap<HashMap<Key, Arc<Credentials>>>);

/// The hash under which a token is stored and looked up.
pub fn token_hash(token: &str) -> Digest {
    Digest(sha256(token.as_bytes()))
}

/// 64 random hex digits.
pub fn random_secret() -> Hidden {
    fresh_secret("")
}

impl Gateway {
    pub(crate) fn credentials<T>(&self, entry: &Entry<T>) -> Result<Arc<Credentials>> {
        match (entry.credentials, entry.origin) {
            (None, _) => Ok(Arc::default()),
            (Some(key), Origin::Api) => match self.ledger.note(entry.version, key) {
                Err(Error::Unreadable(_)) if self.is_superseded(entry) => Err(Declined::Stale.into()),
                opened => opened.map(Arc::new),
            },
            (Some(key), Origin::File) => self.vault.0.load().get(&key).cloned().ok_or(Declined::Stale.into()),
        }
    }

    /// An object's credentials, unless they have left with the file or are damaged: then new ones must be given.
    pub fn kept_credentials<T>(&self, entry: &Entry<T>) -> Result<Option<Arc<Credentials>>> {
        match self.credentials(entry) {
            Err(Error::Unreadable(_)) => Ok(None),
            Err(Error::Declined(_)) if entry.origin == Origin::File => Ok(None),
            credentials => credentials.map(Some),
        }
    }

    fn is_superseded<T>(&self, entry: &Entry<T>) -> bool {
        !self.registry().sealed_credentials().any(|position| position == entry.version)
    }

    /// Makes the ledger's configuration follow the file's. On an error the one in force stays.
    pub async fn declare(self: &Arc<Self>, declared: Vec<Prepared>) -> Result<()> {
        let (mut objects, mut fresh) = (Vec::new(), HashMap::default());
        for Prepared { mut object, credentials } in declared {
            fresh.extend(
                self.name_credentials(&mut object, &credentials, Origin::File).map(|key| (key, Arc::new(credentials))),
            );
            objects.push(object);
        }
        // Both sets are needed until the change is known to have landed.
        let mut both = HashMap::clone(&self.vault.0.load());
        both.extend(fresh.clone());
        self.vault.0.store(Arc::new(both));
        self.reconfigure(Command::Declare(objects), Vec::new(), FILE, true).await?;
        self.vault.0.store(Arc::new(fresh));
        Ok(())
    }

    /// `replaces` is the version of the object that the caller looked at, or none for a new one.
    pub async fn save(self: &Arc<Self>, prepared: Prepared, replaces: Option<Position>, by: &str) -> Result<()> {
        let Prepared { mut object, credentials } = prepared;
        let parts = match self.name_credentials(&mut object, &credentials, Origin::Api) {
            Some(key) => self.blocking(move |gateway| gateway.ledger.seal_note(key, &credentials)).await?,
            None => Vec::new(),
        };
        let may_supersede = replaces.is_some() && matches!(object.kind(), Kind::Source | Kind::Target);
        self.reconfigure(Command::Save { object, replaces }, parts, by, may_supersede).await
    }

    pub async fn delete(self: &Arc<Self>, kind: Kind, tenant: Option<Text>, id: Text, by: &str) -> Result<()> {
        self.reconfigure(Command::Delete { kind, tenant, id }, Vec::new(), by, true).await
    }

    /// Gives the tenant's own endpoint a new secret. The old ones stop at once, or after `grace`.
    pub async fn regenerate_secret(self: &Arc<Self>, tenant: &Text, grace: Option<Span>, by: &str) -> Result<Hidden> {
        let (now, secret, existing) = (clock::now(), random_secret(), self.registry().sources.get(tenant).cloned());
        let mut credentials = Credentials::default();
        credentials.secrets.push(TimedSecret { text: secret.clone(), until: None });
        if let (Some(grace), Some(existing)) = (grace, existing.as_ref().filter(|source| source.withdrawn.is_none())) {
            let old = self.credentials(existing)?;
            let live = old.secrets.iter().filter(|old| old.until.is_none_or(|until| now < until)).take(SECRETS - 1);
            let until = |old: &TimedSecret| Some(old.until.unwrap_or(now + grace).min(now + grace));
            credentials.secrets.extend(live.map(|old| TimedSecret { text: old.text.clone(), until: until(old) }));
        }
        let settings =
            existing.as_ref().map_or_else(|| Source::new(AUTO_PROVIDER, tenant), |source| source.settings.clone());
        let prepared = Prepared::source(tenant, settings, &Resolver::NONE, Some(&credentials))?;
        self.save(prepared, existing.map(|source| source.version), by).await?;
        Ok(secret)
    }

    /// Returns the token's id and, this once, the token.
    pub async fn issue_token(&self, token: Token, by: &str) -> Result<(Text, Hidden)> {
        token.check()?;
        let (id, text, tenant) = (Text::of(uuid::Uuid::now_v7()), fresh_secret("hl_"), token.tenant.clone());
        let issued = TokenIssued { id: id.clone(), hash: token_hash(text.expose()), token };
        self.record(tenant, Data::TokenIssued(Box::new(issued)), by).await.map_err(|error| self.noting_quota(error))?;
        Ok((id, text))
    }

    fn name_credentials(&self, object: &mut Object, credentials: &Credentials, origin: Origin) -> Option<Key> {
        let (kind, tenant) = (object.kind().word(), object.tenant().cloned().unwrap_or_default());
        let key = credentials.to_bytes().map(|bytes| {
            self.ledger.key("credentials", &[kind.as_bytes(), tenant.as_bytes(), object.id().as_bytes(), &bytes])
        });
        object.set_provenance(origin, key);
        key
    }

    /// Gives the command and then erases the sealed credentials that it has put out of use.
    async fn reconfigure(
        self: &Arc<Self>,
        command: Command,
        parts: Vec<Vec<u8>>,
        by: &str,
        may_supersede: bool,
    ) -> Result<()> {
        let before = self.registry();
        self.journal.command(command, parts, by).await.map_err(|error| self.noting_quota(error))?;
        if !may_supersede {
            return Ok(());
        }
        let erased = self.blocking(move |gateway| {
            let after = gateway.registry();
            gateway.verifiers.kits.prune(&after);
            gateway.dispatch.prune(&after);
            let in_use: foldhash::HashSet<_> = after.sealed_credentials().collect();
            let unused: Vec<_> = before.sealed_credentials().filter(|position| !in_use.contains(position)).collect();
            gateway.ledger.erase_notes(&unused)
        });
        if let Err(error) = erased.await {
            tracing::error!(%error, "credentials that are no longer in use could not be erased");
        }
        Ok(())
    }
}
