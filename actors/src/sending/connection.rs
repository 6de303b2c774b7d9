//! A target's OAuth connection. Only an active one releases a token, and its deliveries wait meanwhile.
//!
//! Only the node on duty refreshes, one refresh at a time for each target. It reads the connection again under that
//! lock, and the new tokens are published only if the connection is still the one that it read.

use std::sync::Arc;

use foldhash::HashMap;
use hookledger_identity::oauth::{Grant, OAuth, Tokens};
use hookledger_identity::{Failure, bearer, check_endpoint};
use hookledger_outbound::{Client, Policy};
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::connections::Connection;
use hookledger_schemas::event::{ConnectionSaved, ConnectionState, Data};
use hookledger_schemas::registry::{Entry, Registry};
use hookledger_schemas::settings::Target;
use hookledger_schemas::{Key, Position, Span, Text, Time};
use http::HeaderValue;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::configuration::{Credentials, Hidden};
use crate::sealed::unless_damaged;
use crate::{Error, Gateway, Ledger, Result, SYSTEM, clock};

/// A token is renewed this long before it expires, or at half its life if that is later.
const RENEW_EARLY: Span = Span::minutes(1);
const FIRST_RETRY: Span = Span::seconds(1);
const LONGEST_RETRY: Span = Span::minutes(2);
/// A refresh token that has been spent cannot be had again, so its successor waits this many tries for the store.
const PUBLISH_ATTEMPTS: u32 = 3600;

/// A target's OAuth client, made ready.
pub struct Link {
    pub oauth: OAuth,
    /// None for client credentials.
    pub authorize_url: Option<Url>,
    revoke_url: Option<Url>,
    /// The target's scheme, host and port.
    pub origin: Option<String>,
    tenant: Text,
    generation: Position,
    /// Tokens are good only for this provider, client, scopes and target, and for the hosts that they may be sent to.
    pub binding: Key,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    access: Hidden,
    refresh: Option<Hidden>,
    expires: Option<Time>,
    renew_at: Option<Time>,
}

#[derive(Default)]
pub(crate) struct Keepers(Mutex<HashMap<Position, Arc<Keeper>>>);

#[derive(Default)]
struct Keeper {
    one_refresh: Arc<tokio::sync::Mutex<()>>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// With the connection's version.
    tokens: Option<(Position, Arc<Kept>)>,
    /// The version whose token the target has refused.
    refused: Option<Position>,
    failures: u32,
    /// The last failure, and when to try again.
    failure: Option<(String, Time)>,
}

#[derive(Serialize, ToSchema)]
pub struct ConnectionView {
    pub state: ConnectionState,
    /// `authorization_code` or `client_credentials`.
    pub grant: &'static str,
    pub scopes: Vec<String>,
    pub changed_at: Option<Time>,
    pub by: Option<Text>,
    /// Why the last request for a token failed, if it did.
    pub error: Option<String>,
}

impl Keepers {
    fn of(&self, link: &Link) -> Arc<Keeper> {
        self.0.lock().entry(link.generation).or_default().clone()
    }

    /// Drops the tokens that are out of use.
    pub fn prune(&self, registry: &Registry) {
        let is_active =
            |generation: &Position| registry.connections.0.get(generation).is_some_and(|own| own.saved.has_tokens);
        self.0.lock().retain(|generation, keeper| {
            Arc::strong_count(keeper) > 1 || keeper.held.lock().tokens.is_none() || is_active(generation)
        });
    }
}

impl Link {
    pub(super) fn new(ledger: &Ledger, entry: &Entry<Target>, credentials: &Credentials) -> Result<Option<Self>> {
        let (Some(client), target) = (&credentials.oauth, &entry.settings) else { return Ok(None) };
        let url = |url: &Hidden| check_endpoint(url.expose(), target.allow_private).map_err(Error::unavailable);
        let ca_pem = credentials.ca.as_ref().map(|ca| ca.expose().to_owned());
        let oauth = OAuth {
            http: Client::new(Policy { allow_private: target.allow_private, ca_pem, ..Policy::default() })
                .map_err(Error::unavailable)?,
            token_url: url(&client.token_url)?,
            client_id: client.client_id.expose().into(),
            client_secret: client.client_secret.as_ref().map(|secret| secret.expose().into()),
            has_secret_in_form: client.secret_in_form,
            scopes: client.scopes.clone(),
            parameters: client.parameters.clone().into_iter().collect(),
        };
        let (tenant, authorize_url) =
            (target.tenant.clone().unwrap_or_default(), client.authorize_url.as_ref().map(url).transpose()?);
        // An account stays connected when the client's secret is rotated.
        let secret = client.client_secret.as_ref().filter(|_| authorize_url.is_none());
        let (origin, revoke_url) = (credentials.origin(), client.revoke_url.as_ref().map(url).transpose()?);
        let revoked_at = revoke_url.as_ref().unwrap_or(&oauth.token_url).origin().ascii_serialization();
        let bound = (
            &client.token_url,
            &client.client_id,
            secret,
            &client.scopes,
            &client.parameters,
            &tenant,
            entry.created,
            [origin.as_ref(), Some(&revoked_at)],
        );
        let binding = ledger.key("connection", &[&serde_json::to_vec(&bound).map_err(Error::unavailable)?]);
        Ok(Some(Self { oauth, authorize_url, revoke_url, origin, tenant, generation: entry.created, binding }))
    }

    /// None once it has been deleted.
    fn target(&self, registry: &Registry) -> Option<Text> {
        registry
            .tenants
            .get(&self.tenant)?
            .targets
            .iter()
            .find(|(_, own)| own.created == self.generation)
            .map(|(id, _)| id.clone())
    }

    /// Also gives the connection, if it is one made with these very settings.
    fn standing(&self, registry: &Registry) -> (ConnectionState, Option<Connection>) {
        let own = registry.connections.0.get(&self.generation).filter(|own| own.saved.binding == self.binding).cloned();
        let is_account = self.authorize_url.is_some();
        let state = match own.as_ref().map(|own| (own.saved.state, own.saved.has_tokens)) {
            // A restore has erased tokens that were out of date.
            Some((ConnectionState::Active, false)) if is_account => ConnectionState::ReauthorizationRequired,
            Some((state, _)) => state,
            None if is_account => ConnectionState::Disconnected,
            None => ConnectionState::Active,
        };
        (state, own)
    }

    /// None unless every scope that was asked for was granted.
    fn keep(&self, tokens: Tokens, earlier_refresh: Option<Hidden>) -> Option<Kept> {
        // Providers do not list the scope that only asks for a refresh token.
        let has = |granted: &Vec<String>| {
            self.oauth.scopes.iter().all(|wanted| wanted == "offline_access" || granted.contains(wanted))
        };
        let early = |expires: Time| Time(expires.0 - RENEW_EARLY.0.min((expires - clock::now()).0 / 2));
        tokens.scopes.as_ref().is_none_or(has).then(|| Kept {
            access: Hidden::new(tokens.access.expose_secret()),
            refresh: tokens.refresh.map(|token| Hidden::new(token.expose_secret())).or(earlier_refresh),
            expires: tokens.expires,
            renew_at: tokens.expires.map(early),
        })
    }
}

impl Gateway {
    pub async fn link(self: &Arc<Self>, entry: &Arc<Entry<Target>>) -> Result<Arc<Link>> {
        let entry = entry.clone();
        let link =
            self.blocking(move |gateway| Link::new(&gateway.ledger, &entry, &*gateway.credentials(&entry)?)).await?;
        Ok(Arc::new(link.ok_or_else(|| Declined::conflict("no_oauth", "the target's `auth` is not `oauth`"))?))
    }

    pub fn connection(&self, link: &Link) -> ConnectionView {
        let ((state, own), keeper) = (link.standing(&self.registry()), self.dispatch.keepers.of(link));
        let (changed_at, by) = own.map(|own| (own.at, own.by)).unzip();
        let grant = if link.authorize_url.is_some() { "authorization_code" } else { "client_credentials" };
        let error = keeper.held.lock().failure.as_ref().map(|(cause, _)| cause.clone());
        ConnectionView { state, grant, scopes: link.oauth.scopes.clone(), changed_at, by, error }
    }

    /// The `Authorization` to send now, with its version, or why there is none. It sets a refresh going when one is due.
    pub(super) fn bearer(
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
    pub(super) fn distrust_bearer(&self, link: &Link, version: Position) {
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
                (error.to_string(), clock::now() + Span(FIRST_RETRY.0 << (held.failures - 1).min(16)).min(LONGEST_RETRY))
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
                Err(Error::Unavailable(_)) => tokio::time::sleep(FIRST_RETRY.duration()).await,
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

    /// With their version. Tokens that are damaged count as none.
    async fn kept_tokens(self: &Arc<Self>, own: Option<Connection>) -> Result<Option<(Position, Arc<Kept>)>> {
        let Some(own) = own.filter(|own| own.saved.has_tokens) else { return Ok(None) };
        let kept =
            self.blocking(move |gateway| unless_damaged(gateway.ledger.note(own.version, own.saved.binding))).await?;
        Ok(kept.map(|kept| (own.version, Arc::new(kept))))
    }

    /// Takes the tokens of an account that a person has connected; for client credentials there are none yet.
    pub async fn connect(self: &Arc<Self>, link: &Link, tokens: Option<Tokens>, by: &str) -> Result<()> {
        let lacking =
            || Declined::conflict("scopes_lacking", "the provider did not grant every scope that the target needs");
        let kept = tokens.map(|tokens| link.keep(tokens, None).map(Arc::new).ok_or_else(lacking)).transpose()?;
        self.dispatch.keepers.of(link).held.lock().failure = None;
        self.publish(link, ConnectionState::Active, kept, None, by).await
    }

    /// Erases the tokens. With `revokes`, the provider is told to end them first, and nothing changes if it will not.
    pub async fn disconnect(self: &Arc<Self>, link: &Link, revokes: bool, by: &str) -> Result<()> {
        let keeper = self.dispatch.keepers.of(link);
        let _turn = keeper.one_refresh.lock().await;
        if revokes {
            let url = link
                .revoke_url
                .as_ref()
                .ok_or_else(|| Declined::conflict("no_revoke_url", "the target has no `revoke_url`"))?;
            if let Some((_, kept)) = self.kept_tokens(link.standing(&self.registry()).1).await? {
                link.oauth
                    .revoke(url, kept.refresh.as_ref().unwrap_or(&kept.access).expose())
                    .await
                    .map_err(Error::unavailable)?;
            }
        }
        keeper.held.lock().tokens = None;
        self.publish(
            link,
            if revokes { ConnectionState::Revoked } else { ConnectionState::Disconnected },
            None,
            None,
            by,
        )
        .await?;
        self.erase_spent_notes().await
    }

    async fn publish(
        self: &Arc<Self>,
        link: &Link,
        state: ConnectionState,
        kept: Option<Arc<Kept>>,
        replaces: Option<Position>,
        by: &str,
    ) -> Result<()> {
        let (binding, has_tokens) = (link.binding, kept.is_some());
        let parts = self
            .blocking(move |gateway| kept.map_or(Ok(Vec::new()), |kept| gateway.ledger.seal_note(binding, &*kept)))
            .await?;
        let target = link.target(&self.registry()).ok_or(Declined::NotFound("target"))?;
        let saved = ConnectionSaved { target, generation: link.generation, state, binding, has_tokens, replaces };
        self.journal
            .command(
                Command::Record { tenant: Some(link.tenant.clone()), data: Data::ConnectionSaved(saved) },
                parts,
                by,
            )
            .await
            .map(drop)
    }
}
