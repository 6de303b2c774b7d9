//! A target's OAuth connection. Only an active one releases a token, and its deliveries wait meanwhile.

mod link;
mod renewal;

use std::sync::Arc;

use hookledger_identity::oauth::Tokens;
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::connections::Connection;
use hookledger_schemas::event::{ConnectionSaved, ConnectionState, Data};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::Target;
use hookledger_schemas::{Position, Text, Time};
use link::Kept;
pub use link::Link;
pub(super) use renewal::Keepers;
use serde::Serialize;
use utoipa::ToSchema;

use crate::sealed::unless_damaged;
use crate::{Error, Gateway, Result};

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
        let state = if revokes { ConnectionState::Revoked } else { ConnectionState::Disconnected };
        self.publish(link, state, None, None, by).await?;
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
        let command = Command::Record { tenant: Some(link.tenant.clone()), data: Data::ConnectionSaved(saved) };
        self.journal.command(command, parts, by).await.map(drop)
    }
}
