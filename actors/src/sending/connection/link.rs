//! A target's OAuth client, and which tokens are good for it.

use hookledger_identity::check_endpoint;
use hookledger_identity::oauth::{OAuth, Tokens};
use hookledger_outbound::{Client, Policy};
use hookledger_schemas::connections::Connection;
use hookledger_schemas::event::ConnectionState;
use hookledger_schemas::registry::{Entry, Registry};
use hookledger_schemas::settings::Target;
use hookledger_schemas::{Key, Position, Span, Text, Time};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::configuration::{Credentials, Hidden};
use crate::{Error, Ledger, Result, clock};

/// A token is renewed this long before it expires, or at half its life if that is later.
const RENEW_EARLY: Span = Span::minutes(1);

pub struct Link {
    pub oauth: OAuth,
    /// None for client credentials.
    pub authorize_url: Option<Url>,
    pub(super) revoke_url: Option<Url>,
    /// The target's scheme, host and port.
    pub origin: Option<String>,
    pub(super) tenant: Text,
    pub(super) generation: Position,
    /// Tokens are good only for this provider, client, scopes and target, and for the hosts that they may be sent to.
    pub binding: Key,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Kept {
    pub access: Hidden,
    pub refresh: Option<Hidden>,
    pub expires: Option<Time>,
    pub renew_at: Option<Time>,
}

pub(super) fn target_made_at<'a>(registry: &'a Registry, tenant: &str, generation: Position) -> Option<&'a Text> {
    registry.tenants.get(tenant)?.targets.iter().find(|(_, own)| own.created == generation).map(|(id, _)| id)
}

impl Link {
    pub(in crate::sending) fn new(
        ledger: &Ledger,
        entry: &Entry<Target>,
        credentials: &Credentials,
    ) -> Result<Option<Self>> {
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
    pub(super) fn target(&self, registry: &Registry) -> Option<Text> {
        target_made_at(registry, &self.tenant, self.generation).cloned()
    }

    /// Also gives the connection, if it is one made with these very settings.
    pub(super) fn standing(&self, registry: &Registry) -> (ConnectionState, Option<Connection>) {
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
    pub(super) fn keep(&self, tokens: Tokens, earlier_refresh: Option<Hidden>) -> Option<Kept> {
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
