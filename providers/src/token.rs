//! The `token` provider: the secret itself is in the request.

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::secret::{Proof, first_proven, token_digest};
use crate::{Refusal, Request, Secret, Verified, body};

pub(crate) const DETAIL: &str = "token";

pub(crate) fn verify(request: &Request, secrets: &[Secret]) -> Result<Verified, Refusal> {
    // One value from each place, so that a request cannot carry thousands of guesses.
    let in_query =
        request.query.split('&').filter_map(|pair| pair.split_once('=')).find_map(|(name, value)| {
            body::form_decode(name.as_bytes()).eq_ignore_ascii_case(b"token").then_some(value)
        });
    // A `+` is a space to a form encoder, and itself to someone who pastes a base64 token into a URL.
    let as_form = in_query.map(|value| body::form_decode(value.as_bytes()));
    let as_pasted = in_query.map(|value| percent_decode_str(value).collect::<Vec<u8>>());
    let tokens = [bearer(request), request.header("x-switchboard-token"), as_form.as_deref(), as_pasted.as_deref()];

    let proofs: Vec<_> =
        tokens.into_iter().flatten().filter(|token| !token.is_empty()).map(Proof::from_token).collect();
    if proofs.is_empty() {
        return Err(Refusal::MissingToken);
    }
    let index =
        first_proven(secrets, &proofs, |secret| token_digest(secret.expose().as_bytes())).ok_or(Refusal::WrongToken)?;
    Ok(Verified { secret_index: Some(index), verify_detail: DETAIL, ..Verified::default() })
}

fn bearer<'a>(request: &Request<'a>) -> Option<&'a [u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) = request.header(AUTHORIZATION)?.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim_ascii())
}

/// None when the secret holds a control character, which no header can carry.
pub(crate) fn authorization(secret: &Secret) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", secret.expose())).ok()?;
    value.set_sensitive(true);
    Some((AUTHORIZATION, value))
}
