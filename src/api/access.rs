//! Who is calling, and what they may do. What belongs to another tenant is a 404 before any question of role.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use hookledger_actors::configuration::token_hash;
use hookledger_actors::{Error, Gateway, StreamPermit, clock};
use hookledger_schemas::access::person_by;
use hookledger_schemas::registry::TenantState;
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Digest, Text};
use http::request::Parts;
use serde::Serialize;
use utoipa::ToSchema;

use super::Answer;
use super::input::Parameters;
use crate::auth::session::{CSRF_HEADER, Session, Subject};
use crate::problem::Problem;
use crate::serve::Node;

/// Says which of a person's tenants a request is made in, where its path and query do not.
pub const TENANT_HEADER: &str = "hookledger-tenant";
/// These answer while the store is away, which is when they are needed.
const ABOUT_THIS_NODE: [&str; 3] = ["/metrics", "/v1/actors", "/v1/nodes"];

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Deliveries' summaries, events, statistics and configuration.
    Read,
    /// Bodies, headers, queries and addresses.
    ReadPayloads,
    /// Routes, targets and replays.
    Steer,
    /// Sources, secrets, tokens, members and erasure.
    Own,
    ReadTokens,
    Pull,
    ReadActors,
    ReadHolds,
    ReadApps,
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
            Self::ReadActors | Self::ReadHolds | Self::ReadApps | Self::ReadWholeLog => &[Operator, Auditor],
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
    credential: Credential,
}

#[derive(Clone)]
enum Credential {
    Token(Digest),
    Session(Box<Session>),
}

impl FromRequestParts<Arc<Node>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Node>) -> Answer<Self> {
        let caller = Self::of(parts, node).await?;
        Parameters::refuse_unheeded(parts).await.map(|()| caller)
    }
}

impl Caller {
    async fn of(parts: &Parts, node: &Arc<Node>) -> Answer<Self> {
        let header = parts.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let missing = || unauthenticated("send a token as `Authorization: Bearer`, or sign in");
        if bearer.is_none() && !parts.headers.contains_key(http::header::COOKIE) {
            return Err(missing());
        }
        let gateway = node.gateway().await?;
        if !ABOUT_THIS_NODE.contains(&parts.uri.path()) {
            gateway.sync().await?;
        }
        if let Some((_, token)) = bearer {
            return Self::identify(node, gateway, Credential::Token(token_hash(token.trim())), None);
        }
        let session = Session::of(node, gateway, &parts.headers).ok_or_else(missing)?;
        if !parts.method.is_safe() {
            session.check_csrf(parts.headers.get(CSRF_HEADER).and_then(|value| value.to_str().ok()))?;
        }
        Self::in_session(node, gateway, session, tenant_in_question(parts))
    }
}

fn tenant_in_question(parts: &Parts) -> Option<Text> {
    let in_path = parts.uri.path().strip_prefix("/v1/tenants/").and_then(|rest| rest.split('/').next());
    let named = parts.headers.get(TENANT_HEADER).and_then(|value| value.to_str().ok()).or(in_path).map(Into::into);
    let in_query = || Some(form_urlencoded::parse(parts.uri.query()?.as_bytes()).find(|(name, _)| name == "tenant")?.1);
    named.or_else(in_query).map(|tenant| tenant.to_ascii_lowercase().into())
}

fn unauthenticated(detail: &str) -> Problem {
    Problem::new(401, "unauthenticated", detail)
}

impl Caller {
    /// `wanted` is the tenant that a person with several roles is to act in.
    pub fn in_session(
        node: &Arc<Node>,
        gateway: &Arc<Gateway>,
        session: Session,
        wanted: Option<Text>,
    ) -> Answer<Self> {
        Self::identify(node, gateway, Credential::Session(Box::new(session)), wanted.as_deref())
    }

    /// Hashes are compared, so the time taken says nothing about a token.
    fn identify(
        node: &Arc<Node>,
        gateway: &Arc<Gateway>,
        credential: Credential,
        wanted: Option<&str>,
    ) -> Answer<Self> {
        let subject = match &credential {
            Credential::Token(hash) => &Subject::Token(*hash),
            Credential::Session(session) if session.is_good(node, gateway) => &session.subject,
            Credential::Session(_) => return Err(unauthenticated("the session has ended")),
        };
        let registry = gateway.registry();
        let (role, tenant, target, by) = match subject {
            Subject::Token(hash) if node.admin_token.get() == Some(hash) => {
                (Role::Operator, None, None, "token:admin".into())
            }
            Subject::Token(hash) => {
                let issued = registry.tokens.get(hash).ok_or_else(|| unauthenticated("the token is not known"))?;
                let token = &issued.token;
                if token.expires.is_some_and(|expires| expires <= clock::now()) {
                    return Err(unauthenticated("the token has expired"));
                }
                (token.role, token.tenant.clone(), token.target.clone(), format!("token:{}", issued.id))
            }
            Subject::Setup(link) => (Role::Operator, None, None, format!("setup:{link}")),
            Subject::Person(person, _) => {
                let no_role = || {
                    Problem::new(403, "no_role", "you are signed in, but a member of nothing; ask for an invitation")
                };
                let (tenant, role) = registry.access.role_for(*person, wanted).ok_or_else(no_role)?;
                (role, tenant.cloned(), None, person_by(*person).to_string())
            }
        };
        Ok(Self { node: node.clone(), gateway: gateway.clone(), role, tenant, target, by, credential })
    }

    pub fn session(&self) -> Option<&Session> {
        if let Credential::Session(session) = &self.credential { Some(session) } else { None }
    }

    /// For requests that last: a token, session or role that has ended meanwhile gets nothing more.
    pub fn check_again(&self) -> Answer<()> {
        Self::identify(&self.node, &self.gateway, self.credential.clone(), self.tenant.as_deref()).map(drop)
    }

    /// Resolves when a request that lasts is to end: the caller has lost their access, or the gateway is stopping.
    pub async fn until_over(&self) {
        let mut reconfigured = self.gateway.reconfigurations();
        let revoked = async { while self.check_again().is_ok() && reconfigured.changed().await.is_ok() {} };
        self.node.stopping.run_until_cancelled(revoked).await;
    }

    pub fn may(&self, right: Right) -> bool {
        right.holders().contains(&self.role)
    }

    pub fn rights(&self) -> Vec<Right> {
        use Right::*;
        let within_a_tenant = [Read, ReadPayloads, Steer, Own, ReadTokens, Pull];
        let beyond = [ReadActors, ReadHolds, ReadApps, ReadWholeLog, ReadMetrics, Operate];
        within_a_tenant.into_iter().chain(beyond).filter(|right| self.may(*right)).collect()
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
