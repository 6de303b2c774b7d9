//! Requests that hold the secret itself.

use percent_encoding::percent_decode_str;

use crate::attempt::Attempt;
use crate::place::{Place, places};
use crate::secret::Proof;
use crate::{Refusal, Secret, Trust, Verified};

pub(crate) const DETAIL: &str = "token";

pub(crate) fn verify(alternatives: &str, attempt: &Attempt, secrets: &[Secret]) -> Result<Verified, Refusal> {
    // One value from each place, so that a request cannot carry thousands of guesses.
    let mut proofs = Vec::new();
    for place in places(alternatives) {
        let Some(token) = attempt.value(place) else { continue };
        proofs.push(Proof::from_token(&token));
        // A `+` is a space to a form encoder, and itself to someone who pastes a base64 token into a URL.
        if let Place::Query(name) = place {
            let as_pasted: Vec<u8> = attempt.request.parameter(name).into_iter().flat_map(percent_decode_str).collect();
            proofs.push(Proof::from_token(&as_pasted));
        }
    }
    if proofs.is_empty() {
        return Err(Refusal::MissingToken);
    }
    let index = secrets.iter().position(|secret| proofs.iter().any(|proof| proof.is_token(secret)));
    let secret_index = Some(index.ok_or(Refusal::WrongToken)?);
    Ok(Verified { secret_index, trust: Trust::Token, verify_detail: DETAIL, ..Verified::default() })
}
