//! A browser's session. It is a sealed cookie that says who signed in; what they may do is looked up on each request.

use hookledger_actors::{Gateway, clock};
use hookledger_identity::{Cookies, Person, is_same, random_text};
use hookledger_schemas::{Digest, Key, Position, Span, Text, Time};
use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::serve::Node;

pub const COOKIE: &str = "session";
/// A change that is made with the cookie must bring this too, or a form's field of the same value.
pub const CSRF_HEADER: &str = "hookledger-csrf";
const LIFETIME: Span = Span::hours(12);
/// Long enough for the hour that GitHub allows the manifest flow.
const SETUP_LIFETIME: Span = Span::hours(2);

#[derive(Clone, Serialize, Deserialize)]
pub enum Subject {
    /// By its hash.
    Token(Digest),
    Person(Key, Person),
    /// By the link's id.
    Setup(Text),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub id: Key,
    pub csrf: String,
    pub expires: Time,
    pub subject: Subject,
    epoch: Position,
}

pub fn cookies(node: &Node, gateway: &Gateway) -> Cookies {
    gateway
        .ledger
        .cookies(node.site.load().admin_url.as_ref().is_some_and(|url| url.to_ascii_lowercase().starts_with("https:")))
}

impl Subject {
    fn epoch(&self, gateway: &Gateway) -> Position {
        gateway.registry().access.epoch(if let Self::Person(key, _) = self { Some(*key) } else { None })
    }
}

impl Session {
    pub fn begin(gateway: &Gateway, subject: Subject) -> Self {
        let expires = clock::now() + if matches!(subject, Subject::Setup(_)) { SETUP_LIFETIME } else { LIFETIME };
        Self {
            id: Key(hookledger_store::random()),
            csrf: random_text(),
            expires,
            epoch: subject.epoch(gateway),
            subject,
        }
    }

    pub fn of(node: &Node, gateway: &Gateway, headers: &HeaderMap) -> Option<Self> {
        cookies(node, gateway).read::<Self>(headers, COOKIE).filter(|session| session.is_good(node, gateway))
    }

    pub fn is_good(&self, node: &Node, gateway: &Gateway) -> bool {
        let (registry, now) = (gateway.registry(), clock::now());
        let is_token_good = |hash| {
            let issued =
                registry.tokens.get(hash).filter(|issued| issued.token.expires.is_none_or(|expires| now < expires));
            issued.is_some() || node.admin_token.get() == Some(hash)
        };
        now < self.expires
            && self.epoch == self.subject.epoch(gateway)
            && !registry.access.signed_out.contains(&(self.expires, self.id))
            && if let Subject::Token(hash) = &self.subject { is_token_good(hash) } else { true }
    }

    pub fn check_csrf(&self, given: Option<&str>) -> Result<(), Problem> {
        match given.is_some_and(|given| is_same(given, &self.csrf)) {
            true => Ok(()),
            false => {
                Err(Problem::new(403, "csrf", "the request did not come from this session's own page; load it again"))
            }
        }
    }

    pub fn cookie(&self, cookies: &Cookies) -> HeaderValue {
        cookies.set(COOKIE, self, self.expires - clock::now())
    }
}
