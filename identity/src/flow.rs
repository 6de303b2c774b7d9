//! One round trip of a browser to a provider. The state goes with the browser, and only its digest is kept.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hookledger_schemas::{Digest, Span, Time};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlowError {
    #[error("this browser did not begin this step, or has begun another since")]
    OtherState,
    #[error("it took too long")]
    Expired,
    #[error("the answer is from another provider than was asked")]
    OtherProvider,
    #[error("it was begun in another session")]
    OtherSession,
}

/// It is kept in a sealed cookie, whose key is the ledger's and the environment's own.
#[derive(Serialize, Deserialize)]
pub struct Flow<T> {
    pub state: Digest,
    provider: String,
    session: Option<String>,
    expires: Time,
    pub(crate) verifier: String,
    pub(crate) nonce: String,
    /// What is to be done once the browser is back.
    pub purpose: T,
}

/// 256 random bits, as text that is safe in a URL.
pub fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// Compares in a time that tells nothing.
pub fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

fn digest(text: &str) -> Digest {
    Digest(Sha256::digest(text).into())
}

impl<T> Flow<T> {
    /// Also gives the state.
    pub fn begin(provider: &str, session: Option<&str>, purpose: T, now: Time, lifetime: Span) -> (Self, String) {
        let (state, verifier, nonce) = (random_text(), random_text(), random_text());
        let (provider, session) = (provider.into(), session.map(Into::into));
        (Self { state: digest(&state), provider, session, expires: now + lifetime, verifier, nonce, purpose }, state)
    }

    /// That it has not been used before is for the caller to see to.
    pub fn check(&self, state: &str, provider: &str, session: Option<&str>, now: Time) -> Result<(), FlowError> {
        let checks = [
            (self.state == digest(state), FlowError::OtherState),
            (now < self.expires, FlowError::Expired),
            (self.provider == provider, FlowError::OtherProvider),
            (self.session.as_deref() == session, FlowError::OtherSession),
        ];
        checks.into_iter().try_for_each(|(holds, error)| holds.then_some(()).ok_or(error))
    }

    /// PKCE's S256.
    pub(crate) fn challenge(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(digest(&self.verifier).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mismatch_is_refused() {
        let (flow, state) = Flow::begin("github", Some("mine"), (), Time(1000), Span(10));
        let other = Flow::begin("github", Some("mine"), (), Time(1000), Span(10)).1;
        let cases = [
            (&*state, "github", Some("mine"), 1009, Ok(())),
            (&*other, "github", Some("mine"), 1000, Err(FlowError::OtherState)),
            ("", "github", Some("mine"), 1000, Err(FlowError::OtherState)),
            (&*state, "github", Some("mine"), 1010, Err(FlowError::Expired)),
            (&*state, "gitlab", Some("mine"), 1000, Err(FlowError::OtherProvider)),
            (&*state, "github", Some("theirs"), 1000, Err(FlowError::OtherSession)),
            (&*state, "github", None, 1000, Err(FlowError::OtherSession)),
        ];
        for (state, provider, session, now, expected) in cases {
            assert_eq!(flow.check(state, provider, session, Time(now)), expected);
        }
        assert!(!serde_json::to_string(&flow).unwrap().contains(&state));
    }

    #[test]
    fn the_challenge_is_that_of_rfc_7636() {
        let (mut flow, _) = Flow::begin("", None, (), Time(0), Span(0));
        flow.verifier = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk".into();
        assert_eq!(flow.challenge(), "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");
    }
}
