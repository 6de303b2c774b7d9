//! Changes to configuration, from the file and the API alike.

mod credentials;
mod file;
mod oauth;
mod prepare;

use std::sync::Arc;

pub use credentials::{Credentials, Hidden, Resolver, as_meant};
use credentials::{TimedSecret, fresh_secret};
pub(crate) use file::Vault;
use hookledger_schemas::command::{Command, Declined, Object};
use hookledger_schemas::draft::{Draft, Occasion};
use hookledger_schemas::event::{Data, Kind, Origin, TokenIssued};
use hookledger_schemas::limits::SECRETS;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{AUTO_PROVIDER, Source, Token};
use hookledger_schemas::{Digest, Key, Position, Span, Text};
use hookledger_store::sha256;
pub(crate) use prepare::{KnownEvents, access_of, known_events, rule_of};
pub use prepare::{Prepared, provider_for, provider_settings};

use crate::{Error, Gateway, Result, clock};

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
                Err(Error::Erased) => Err(Declined::Stale.into()),
                opened => opened.map(Arc::new),
            },
            (Some(key), Origin::File) => self.vault.credentials(key).ok_or(Declined::Stale.into()),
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
    pub async fn issue_token(self: &Arc<Self>, name: String, token: Token, by: &str) -> Result<(Text, Hidden)> {
        token.check(&name)?;
        let (id, text, tenant) = (Text::of(uuid::Uuid::now_v7()), fresh_secret("hl_"), token.tenant.clone());
        let (sealed, hash) = (crate::sealed::fresh_name(), token_hash(text.expose()));
        let data = Data::TokenIssued(Box::new(TokenIssued { id: id.clone(), hash, token, sealed }));
        let command = Command::Record { tenant, data };
        let issuing = async {
            self.would_change(&command)?;
            let parts = self.blocking(move |gateway| gateway.ledger.seal_note(sealed, &name)).await?;
            self.journal.command(command, parts, by).await
        };
        issuing.await.map_err(|error| self.noting_quota(error))?;
        Ok((id, text))
    }

    fn name_credentials(&self, object: &mut Object, credentials: &Credentials, origin: Origin) -> Option<Key> {
        let (kind, tenant) = (object.kind().word(), object.tenant().cloned().unwrap_or_default());
        let id =
            credentials.app.as_ref().map_or_else(|| object.id().to_string(), |app| format!("provider_apps:{}", app.id));
        let name = [kind.as_bytes(), tenant.as_bytes(), id.as_bytes()];
        let key = credentials.to_bytes().map(|bytes| {
            let mut key = self.ledger.key("credentials", &[name[0], name[1], name[2], &bytes]);
            key.0[..file::OWNER_BYTES].copy_from_slice(&self.ledger.key("owner", &name).0[..file::OWNER_BYTES]);
            key
        });
        object.set_provenance(origin, key);
        key
    }

    /// What the journal would answer now. Sealing stores a key for good, so it is not done for a change that is none.
    fn would_change(&self, command: &Command) -> Result<bool> {
        let mut draft = Draft::new(&self.ledger.projections, 0);
        draft.execute(
            command,
            &Occasion { by: &Text::default(), now: clock::now(), random: 0, node: self.cluster.node },
        )??;
        Ok(!draft.events().is_empty())
    }

    async fn reconfigure(self: &Arc<Self>, command: Command, parts: Vec<Vec<u8>>, by: &str) -> Result<()> {
        let may_remove = !matches!(command, Command::Save { replaces: None, .. });
        self.prepare_intake_for(&command).await;
        self.journal.command(command, parts, by).await?;
        if may_remove {
            self.forget_removed();
            // The change stands, and the retention actor tries the erasure again.
            drop(self.erase_spent_notes().await);
        }
        Ok(())
    }

    /// Drops what is kept in memory of objects that have changed or gone.
    pub(crate) fn forget_removed(&self) {
        self.verifiers.kits.prune(&self.registry());
        self.dispatch.prune(&self.registry());
    }
}
