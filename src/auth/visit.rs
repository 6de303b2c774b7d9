//! A browser's request for one of these pages: its session, and its query or form.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use hookledger_actors::Gateway;
use hookledger_identity::{Cookies, Person};
use hookledger_schemas::{Key, Text};
use hookledger_serving::client_address;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Method, Uri};

use super::page::{Page, Refusal};
use super::session::{self, Session, Subject};
use crate::api::{Caller, Input, Right};
use crate::problem::Problem;
use crate::serve::Node;

/// A cookie carries it through a sign-in.
const LONGEST_RETURN: usize = 1024;

pub struct Visit {
    pub node: Arc<Node>,
    pub gateway: Arc<Gateway>,
    pub cookies: Cookies,
    pub headers: HeaderMap,
    /// The browser's.
    pub address: IpAddr,
    pub session: Option<Session>,
    /// The admin address as this browser reaches it.
    pub base: String,
    uri: Uri,
    is_post: bool,
    fields: BTreeMap<String, String>,
}

/// Without `admin_url` it is the host that was asked for. A forged one misleads only its own sender.
pub fn base_url(node: &Node, headers: &HeaderMap) -> String {
    let asked = || Some(format!("http://{}", Authority::try_from(headers.get(HOST)?.as_bytes()).ok()?));
    node.site.load().admin_url.clone().or_else(asked).unwrap_or_else(|| node.admin_url())
}

impl FromRequest<Arc<Node>> for Visit {
    type Rejection = Refusal;

    async fn from_request(request: Request, node: &Arc<Node>) -> Result<Self, Refusal> {
        let gateway = node.gateway().await?.clone();
        let (headers, uri, is_post) =
            (request.headers().clone(), request.uri().clone(), request.method() == Method::POST);
        let peer = request.extensions().get::<SocketAddr>().expect("the listener notes the peer");
        let address = client_address(peer.ip(), &headers, &node.site.load().trusted_proxies);
        let base = base_url(node, &headers);
        // This is what keeps another site from signing a browser in, where there is no session to check against yet.
        if let Some(origin) = headers.get(ORIGIN).filter(|_| is_post) {
            let host = |url: &[u8]| Uri::try_from(url).ok()?.authority().cloned();
            let own = [host(base.as_bytes()), headers.get(HOST).and_then(|own| host(own.as_bytes()))];
            if !host(origin.as_bytes()).is_some_and(|origin| own.contains(&Some(origin))) {
                return Err(
                    Problem::new(403, "csrf", "the form came from another site; if not, check `admin_url`").into()
                );
            }
        }
        let given = if is_post {
            Input::from_request(request, &()).await?.into_bytes()
        } else {
            uri.query().unwrap_or_default().to_owned().into()
        };
        gateway.sync().await?;
        Ok(Self {
            cookies: session::cookies(node, &gateway),
            session: Session::of(node, &gateway, &headers),
            fields: form_urlencoded::parse(&given).into_owned().collect(),
            node: node.clone(),
            gateway,
            headers,
            address,
            base,
            uri,
            is_post,
        })
    }
}

impl Visit {
    /// None if it is blank.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str, Refusal> {
        Ok(self.field(name).ok_or_else(|| Problem::invalid(format_args!("{name} is missing")))?)
    }

    /// Where to go once signed in. Only a path of our own will do.
    pub fn next(&self) -> &str {
        let is_own = |path: &&str| {
            let is_plain =
                path.len() <= LONGEST_RETURN && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
            is_plain && path.starts_with('/') && !path.starts_with("//")
        };
        self.field("next").filter(is_own).unwrap_or("/")
    }

    pub fn here(&self) -> &str {
        self.uri.path_and_query().map_or("/", |own| own.as_str())
    }

    /// The session, which for a form must be the one that the form was made for.
    pub fn signed_in(&self) -> Result<&Session, Refusal> {
        match &self.session {
            Some(session) if self.is_post => Ok(session.check_csrf(self.field("csrf")).map(|()| session)?),
            Some(session) => Ok(session),
            None if self.is_post => {
                Err(Problem::new(401, "unauthenticated", "your session has ended; sign in again").into())
            }
            None => Err(Page::redirect(&with_query("/auth/sign-in", &[("next", self.here())])).into()),
        }
    }

    pub fn person(&self) -> Option<(Key, &Person)> {
        if let Subject::Person(key, person) = &self.session.as_ref()?.subject { Some((*key, person)) } else { None }
    }

    /// The session's caller, in its role for `tenant`.
    pub fn caller(&self, tenant: Option<&Text>) -> Result<Caller, Refusal> {
        Ok(Caller::in_session(&self.node, &self.gateway, self.signed_in()?.clone(), tenant.cloned())?)
    }

    pub fn operator(&self) -> Result<Caller, Refusal> {
        let caller = self.caller(None)?;
        Ok(caller.need(Right::Operate).map(|()| caller)?)
    }
}

pub fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}
