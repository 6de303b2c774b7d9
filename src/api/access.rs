//! Who is calling, and what they may do. What belongs to another tenant is a 404 before any question of role.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use hookledger_actors::configuration::token_hash;
use hookledger_actors::{Error, Gateway, StreamPermit, clock};
use hookledger_schemas::registry::TenantState;
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Digest, Text};
use http::request::Parts;

use super::Answer;
use super::input::Parameters;
use crate::problem::Problem;
use crate::serve::Node;

/// These answer while the store is away, which is when they are needed.
const ABOUT_THIS_NODE: [&str; 3] = ["/metrics", "/v1/actors", "/v1/nodes"];

#[derive(Clone, Copy)]
pub enum Right {
    /// Deliveries' summaries, events, statistics and configuration.
    Read,
    /// Bodies, headers, queries and addresses.
    ReadPayloads,
    /// Routes, targets and replays.
    Steer,
    /// Sources, secrets, tokens and erasure.
    Own,
    ReadTokens,
    Pull,
    ReadActors,
    ReadHolds,
    /// The export, stored checkpoints, and proofs between any two sizes.
    ReadWholeLog,
    ReadMetrics,
    /// Tenants, bindings, quotas, actors, and whatever else reaches beyond one tenant.
    Operate,
}

impl Right {
    fn holders(self) -> &'static [Role] {
        use Role::*;
        match self {
            Self::Read => &[Operator, Auditor, Owner, Admin, Viewer],
            Self::ReadPayloads => &[Operator, Auditor, Owner, Admin],
            Self::Steer => &[Operator, Owner, Admin],
            Self::Own => &[Operator, Owner],
            Self::ReadTokens => &[Operator, Auditor, Owner],
            Self::Pull => &[Operator, Owner, Admin, Consumer],
            Self::ReadActors | Self::ReadHolds | Self::ReadWholeLog => &[Operator, Auditor],
            Self::ReadMetrics => &[Operator, Auditor, Metrics],
            Self::Operate => &[Operator],
        }
    }
}

pub struct Caller {
    pub node: Arc<Node>,
    pub gateway: Arc<Gateway>,
    pub role: Role,
    /// None for the deployment's roles.
    pub tenant: Option<Text>,
    /// The one target that a consumer may pull from.
    pub target: Option<Text>,
    /// The `by` of the events that the caller causes.
    pub by: String,
    hash: Digest,
}

impl FromRequestParts<Arc<Node>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Answer<Self> {
        let header = parts.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) = bearer.ok_or_else(|| unauthenticated("send a token as `Authorization: Bearer`"))?;
        let gateway = node.gateway().await?;
        if !ABOUT_THIS_NODE.contains(&parts.uri.path()) {
            gateway.sync().await?;
        }
        Self::identify(node, gateway, token_hash(token.trim()))
    }
}

fn unauthenticated(detail: &str) -> Problem {
    Problem::new(401, "unauthenticated", detail)
}

impl Caller {
    /// Hashes are compared, so the time taken says nothing about a token.
    fn identify(node: &Arc<Node>, gateway: &Arc<Gateway>, hash: Digest) -> Answer<Self> {
        let (node, gateway) = (node.clone(), gateway.clone());
        if node.admin_token.get() == Some(&hash) {
            return Ok(Self {
                node,
                gateway,
                role: Role::Operator,
                tenant: None,
                target: None,
                by: "token:admin".into(),
                hash,
            });
        }
        let issued =
            gateway.registry().tokens.get(&hash).cloned().ok_or_else(|| unauthenticated("the token is not known"))?;
        let token = issued.token.clone();
        if token.expires.is_some_and(|expires| expires <= clock::now()) {
            return Err(unauthenticated("the token has expired"));
        }
        Ok(Self {
            node,
            gateway,
            role: token.role,
            tenant: token.tenant,
            target: token.target,
            by: format!("token:{}", issued.id),
            hash,
        })
    }

    /// For requests that last: a token that is revoked or expires meanwhile gets nothing more.
    pub fn check_again(&self) -> Answer<()> {
        Self::identify(&self.node, &self.gateway, self.hash).map(drop)
    }

    pub fn may(&self, right: Right) -> bool {
        right.holders().contains(&self.role)
    }

    pub fn need(&self, right: Right) -> Answer<()> {
        if self.may(right) {
            Ok(())
        } else {
            Err(Problem::forbidden(format_args!("the role {} may not do this", self.role)))
        }
    }

    /// Refuses a setting that only an operator may choose.
    pub fn need_operator_for(&self, is_chosen: bool, setting: &str) -> Answer<()> {
        if is_chosen && !self.may(Right::Operate) {
            Err(Problem::forbidden(format_args!("only an operator may {setting}")))
        } else {
            Ok(())
        }
    }

    /// Whether the caller can see what belongs to `owner`. What has no owner is the deployment's.
    pub fn sees(&self, owner: Option<&Text>) -> bool {
        self.tenant.is_none() || self.tenant.as_ref() == owner
    }

    /// An object that the caller can see and has the right to.
    pub fn reach<T>(
        &self,
        right: Right,
        what: &'static str,
        found: Option<T>,
        owner: impl Fn(&T) -> Option<&Text>,
    ) -> Answer<T> {
        if self.tenant.is_none() {
            self.need(right)?;
        }
        let object = found.filter(|object| self.sees(owner(object))).ok_or_else(|| Problem::not_found(what))?;
        self.need(right).map(|()| object)
    }

    pub fn reach_tenant(&self, right: Right, id: &Text) -> Answer<Arc<TenantState>> {
        let found = self.gateway.registry().tenants.get(id).map(|state| (id.clone(), state.clone()));
        Ok(self.reach(right, "tenant", found, |(id, _)| Some(id))?.1)
    }

    /// The tenant that a query is to be held to, given the one it asks for.
    pub fn scope(&self, right: Right, asked: Option<Text>) -> Answer<Option<Text>> {
        let asked = asked.map(|asked| Text::from(asked.to_ascii_lowercase()));
        self.reach(right, "tenant", Some(asked.or_else(|| self.tenant.clone())), Option::as_ref)
    }

    /// The same, for the tenant that the `tenant` parameter asks for.
    pub fn take_scope(&self, right: Right, parameters: &mut Parameters) -> Answer<Option<Text>> {
        self.scope(right, parameters.take::<String>("tenant")?.map(Text::from))
    }

    /// Runs work that reads the disk, in the caller's turn.
    pub async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Gateway) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.gateway.query(self.tenant.as_ref(), work).await
    }

    /// Counts a stream or a long poll against the caller's tenant.
    pub fn open_stream(&self) -> Answer<Option<StreamPermit>> {
        Ok(self.tenant.as_ref().map(|tenant| self.gateway.open_stream(tenant)).transpose()?)
    }
}
