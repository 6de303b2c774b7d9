//! Keeping a connection's token fresh.
//!
//! Only the node on duty refreshes, one refresh at a time for each target. It reads the connection again under that
//! lock, and the new tokens are published only if the connection is still the one that it read.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use hookledger_identity::oauth::Grant;
use hookledger_identity::{Failure, bearer};
use hookledger_schemas::command::Declined;
use hookledger_schemas::event::ConnectionState;
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Position, Text, Time};
use http::HeaderValue;
use parking_lot::Mutex;

use super::link::{Kept, Link, target_made_at};
use crate::backoff::Backoff;
use crate::{Error, Gateway, Result, SYSTEM, clock};

const RETRYING: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(120) };
/// A refresh token that has been spent cannot be had again, so its successor waits this many tries for the store.
const PUBLISH_ATTEMPTS: u32 = 3600;

/// By tenant, and the position at which the target was made.
#[derive(Default)]
pub(crate) struct Keepers(Mutex<HashMap<(Text, Position), Arc<Keeper>>>);

#[derive(Default)]
pub(super) struct Keeper {
    pub one_refresh: Arc<tokio::sync::Mutex<()>>,
    pub held: Mutex<Held>,
}

#[derive(Default)]
pub(super) struct Held {
    /// With the connection's version.
    pub tokens: Option<(Position, Arc<Kept>)>,
    /// The version whose token the target has refused.
    refused: Option<Position>,
    failures: u32,
    /// The last failure, and when to try again.
    pub failure: Option<(String, Time)>,
}

impl Keepers {
    pub(super) fn of(&self, link: &Link) -> Arc<Keeper> {
        self.0.lock().entry((link.tenant.clone(), link.generation)).or_default().clone()
    }

    /// Drops the tokens that are out of use, and all that is known of deleted targets.
    pub fn prune(&self, registry: &Registry) {
        self.0.lock().retain(|(tenant, generation), keeper| {
            let is_active = registry.connections.0.get(generation).is_some_and(|own| own.saved.has_tokens);
            // One without tokens still knows why it has none, and when to ask again.
            let is_waiting =
                keeper.held.lock().tokens.is_none() && target_made_at(registry, tenant, *generation).is_some();
            Arc::strong_count(keeper) > 1 || is_active || is_waiting
        });
    }
}

impl Gateway {
    /// The `Authorization` to send now, with its version, or why there is none. It sets a refresh going when one is due.
    pub(in crate::sending) fn bearer(
        self: &Arc<Self>,
        link: &Arc<Link>,
    ) -> std::result::Result<(Position, HeaderValue), &'static str> {
        let ((state, own), keeper, now) =
            (link.standing(&self.registry()), self.dispatch.keepers.of(link), clock::now());
        if state != ConnectionState::Active {
            return Err(state.word());
        }
        let held = keeper.held.lock();
        let is_current =
            |version: Position| own.as_ref().is_some_and(|own| own.version == version) && held.refused != Some(version);
        let tokens = held.tokens.as_ref().filter(|(version, _)| is_current(*version));
        let is_due = tokens.is_none_or(|(_, kept)| kept.renew_at.is_some_and(|at| at <= now));
        if is_due
            && held.failure.as_ref().is_none_or(|(_, again_at)| *again_at <= now)
            && let Ok(turn) = keeper.one_refresh.clone().try_lock_owned()
        {
            self.refresh_in_turn(link.clone(), keeper.clone(), turn);
        }
        let good = tokens.filter(|(_, kept)| kept.expires.is_none_or(|expires| now < expires));
        let header = |(version, kept): &(Position, Arc<Kept>)| Some((*version, bearer(kept.access.expose()).ok()?));
        good.and_then(header).ok_or("token_unavailable")
    }

    /// The target has answered 401, so the next try gets a new token.
    pub(in crate::sending) fn distrust_bearer(&self, link: &Link, version: Position) {
        let keeper = self.dispatch.keepers.of(link);
        let refused = &mut keeper.held.lock().refused;
        *refused = (*refused).max(Some(version));
    }

    /// Gets a token, unless there is one that is not due for renewal.
    pub async fn refresh(self: &Arc<Self>, link: &Arc<Link>) -> Result<()> {
        if !self.cluster.is_sure_of_duty() {
            return Err(Declined::NotOnDuty.into());
        }
        let keeper = self.dispatch.keepers.of(link);
        let turn = keeper.one_refresh.clone().lock_owned().await;
        Ok(crate::journal::in_time(self.refresh_in_turn(link.clone(), keeper, turn)).await??)
    }

    /// A task of its own, since a refresh that is dropped halfway loses the connection.
    fn refresh_in_turn(
        self: &Arc<Self>,
        link: Arc<Link>,
        keeper: Arc<Keeper>,
        turn: tokio::sync::OwnedMutexGuard<()>,
    ) -> tokio::task::JoinHandle<()> {
        let gateway = self.clone();
        tokio::spawn(self.dispatch.running_lanes.track_future(async move {
            if keeper.held.lock().failure.as_ref().is_some_and(|(_, again_at)| clock::now() < *again_at) {
                return;
            }
            let renewed = gateway.renew_tokens(&link, &keeper).await;
            let mut held = keeper.held.lock();
            held.failures = if renewed.is_ok() { 0 } else { held.failures + 1 };
            held.failure = renewed.err().map(|error| {
                if held.failures == 1 {
                    tracing::warn!(tenant = link.tenant.as_str(), target = link.target(&gateway.registry()).as_deref(), %error, "no OAuth token can be had yet");
                }
                (error.to_string(), clock::now() + RETRYING.after(held.failures).into())
            });
            drop((held, turn));
            gateway.dispatch.nudge(&link.tenant);
        }))
    }

    async fn renew_tokens(self: &Arc<Self>, link: &Arc<Link>, keeper: &Keeper) -> Result<()> {
        self.sync().await?;
        let registry = self.registry();
        let replaces = Some(registry.connections.0.get(&link.generation).map_or(0, |own| own.version));
        let (ConnectionState::Active, own) = link.standing(&registry) else { return Ok(()) };
        let (now, kept) = (clock::now(), self.kept_tokens(own).await?);
        if let Some((version, kept)) = &kept {
            let mut held = keeper.held.lock();
            held.tokens = Some((*version, kept.clone()));
            if held.refused != Some(*version) && kept.renew_at.is_none_or(|at| now < at) {
                return Ok(());
            }
        }
        let refresh = kept.and_then(|(_, kept)| kept.refresh.clone());
        let answer = match (&link.authorize_url, &refresh) {
            (None, _) => link.oauth.ask(Grant::ClientCredentials, now).await,
            (Some(_), Some(token)) => link.oauth.ask(Grant::Refresh(token.expose()), now).await,
            (Some(_), None) => Err(Failure::refused("invalid_grant")),
        };
        let kept = match answer {
            Ok(tokens) => link.keep(tokens, refresh),
            // The second is GitHub's word for the first.
            Err(Failure::Refused(code))
                if link.authorize_url.is_some() && ["invalid_grant", "bad_refresh_token"].contains(&&*code) =>
            {
                None
            }
            Err(failure) => return Err(Error::unavailable(failure)),
        };
        let (state, kept) = (
            if kept.is_some() { ConnectionState::Active } else { ConnectionState::ReauthorizationRequired },
            kept.map(Arc::new),
        );
        for _ in 0..PUBLISH_ATTEMPTS {
            match self.publish(link, state, kept.clone(), replaces, SYSTEM).await {
                Err(Error::Unavailable(_)) => tokio::time::sleep(RETRYING.first).await,
                Ok(()) => {
                    let published = link.standing(&self.registry()).1.filter(|own| own.saved.replaces == replaces);
                    keeper.held.lock().tokens = published.map(|own| own.version).zip(kept);
                    return Ok(());
                }
                // Whatever stands now, an earlier try of this or a person's decision, is read when a token is next wanted.
                Err(_) => return Ok(()),
            }
        }
        Err(Error::unavailable("the new token could not be stored"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_kept_of_a_deleted_target_that_never_had_a_token() {
        let (keepers, in_use) = (Keepers::default(), Arc::<Keeper>::default());
        keepers.0.lock().extend([(("acme".into(), 7), Arc::default()), (("acme".into(), 8), in_use.clone())]);
        keepers.prune(&Registry::default());
        assert_eq!(keepers.0.lock().keys().map(|(_, generation)| *generation).collect::<Vec<_>>(), [8]);
    }
}
