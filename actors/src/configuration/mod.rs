//! Changes to configuration, from the file and the API alike.

mod credentials;
mod prepare;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub use credentials::{Credentials, Hidden, Resolver, as_meant};
use credentials::{TimedSecret, fresh_secret};
use foldhash::HashMap;
use hookledger_schemas::command::{Command, Declined, Object};
use hookledger_schemas::draft::{Draft, Occasion};
use hookledger_schemas::event::{CredentialsErased, Data, Kind, Origin, TokenIssued};
use hookledger_schemas::limits::SECRETS;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{AUTO_PROVIDER, Source, Token};
use hookledger_schemas::{Digest, Key, Position, Span, Text};
use hookledger_store::sha256;
pub use prepare::Prepared;
pub(crate) use prepare::{KnownEvents, known_events, rule_of};

use crate::{Error, Gateway, Result, SYSTEM, clock};

/// The `by` of what the file declares.
const FILE: &str = "file";

#[derive(Default)]
pub(crate) struct Vault {
    /// The file's credentials, which exist only in memory.
    declared: ArcSwap<HashMap<Key, Arc<Credentials>>>,
    one_eraser: tokio::sync::Mutex<()>,
}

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
                // They were replaced, and erased, since the caller looked.
                Err(Error::Unreadable(_)) if self.ledger.is_note_erased(entry.version) => Err(Declined::Stale.into()),
                opened => opened.map(Arc::new),
            },
            (Some(key), Origin::File) => self.vault.declared.load().get(&key).cloned().ok_or(Declined::Stale.into()),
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
        let mut both = HashMap::clone(&self.vault.declared.load());
        both.extend(fresh.clone());
        self.vault.declared.store(Arc::new(both));
        self.reconfigure(Command::Declare(objects), Vec::new(), FILE).await?;
        self.vault.declared.store(Arc::new(fresh));
        Ok(())
    }

    /// `replaces` is the version of the object that the caller looked at, or none for a new one.
    pub async fn save(self: &Arc<Self>, prepared: Prepared, replaces: Option<Position>, by: &str) -> Result<()> {
        let Prepared { mut object, credentials } = prepared;
        let key = self.name_credentials(&mut object, &credentials, Origin::Api);
        let command = Command::Save { object, replaces };
        let saving = async {
            if !self.would_change(&command)? {
                return Ok(());
            }
            let seal =
                move |gateway: &Self| key.map_or(Ok(Vec::new()), |key| gateway.ledger.seal_note(key, &credentials));
            self.reconfigure(command, self.blocking(seal).await?, by).await
        };
        saving.await.map_err(|error| self.noting_quota(error))
    }

    pub async fn delete(self: &Arc<Self>, kind: Kind, tenant: Option<Text>, id: Text, by: &str) -> Result<()> {
        self.reconfigure(Command::Delete { kind, tenant, id }, Vec::new(), by).await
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

    /// What the journal would answer now. Sealing stores a key for good, so it is not done for a change that is none.
    fn would_change(&self, command: &Command) -> Result<bool> {
        let mut draft = Draft::new(&self.ledger.projections, 0);
        draft.execute(command, &Occasion { by: &Text::default(), now: clock::now(), random: 0 })??;
        Ok(!draft.events().is_empty())
    }

    async fn reconfigure(self: &Arc<Self>, command: Command, parts: Vec<Vec<u8>>, by: &str) -> Result<()> {
        let may_remove = !matches!(command, Command::Save { replaces: None, .. });
        self.journal.command(command, parts, by).await?;
        if may_remove {
            self.verifiers.kits.prune(&self.registry());
            self.dispatch.prune(&self.registry());
            // The change stands, and the watchdog tries the erasure again.
            drop(self.erase_spent_credentials().await);
        }
        Ok(())
    }

    pub(crate) async fn erase_spent_credentials(self: &Arc<Self>) -> Result<()> {
        let _turn = self.vault.one_eraser.lock().await;
        let positions: Vec<_> = self.registry().spent_credentials.iter().copied().collect();
        if positions.is_empty() {
            return Ok(());
        }
        let erased = self.blocking(move |gateway| gateway.ledger.erase_notes(&positions).map(|()| positions));
        self.record(None, Data::CredentialsErased(CredentialsErased { positions: erased.await? }), SYSTEM).await
    }
}
