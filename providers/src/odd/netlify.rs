//! Netlify signs a JSON Web Token whose claims hold the body's hash.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::attempt::Attempt;
use crate::json::Json;
use crate::scheme::Scheme;
use crate::{CannotSign, Message, Refusal, Settings, Verified};

const ISSUER: &str = "netlify";

/// The token's `alg` is not read: whatever it says, only HS256 passes.
pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    let token = attempt.text(scheme.signature).ok_or(Refusal::MissingSignature)?;
    let (signed, signature) = token.rsplit_once('.').ok_or(Refusal::MalformedSignature)?;
    let proofs = scheme.proofs(&[signature.as_bytes().into()])?;
    let verified = scheme.judge(attempt, &proofs, &[signed.as_bytes().into()], b"")?;

    let claims = signed.split_once('.').and_then(|(_, claims)| scheme.encoding.decode(claims.as_bytes()));
    let claims = claims.ok_or(Refusal::MalformedSignature)?;
    let [issuer, hash] = Json::new(&claims).pick(["iss", "sha256"]).map(Json::text);
    let is_of_body =
        issuer.as_deref() == Some(ISSUER) && hash == Some(hex::encode(Sha256::digest(attempt.request.body)));
    is_of_body.then_some(verified).ok_or(Refusal::WrongSignature)
}

pub(crate) fn sign(scheme: &Scheme, message: &mut Message, settings: &Settings, _: i64) -> Result<(), CannotSign> {
    let claims = json!({"iss": ISSUER, "sha256": hex::encode(Sha256::digest(&message.body))});
    let parts = [json!({"alg": "HS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| scheme.encoding.encode(part.to_string().as_bytes())).join(".");
    let signature = scheme.signature_of(settings.secrets.first(), &[signed.as_bytes().into()])?;
    message.set(scheme.signature, &format!("{signed}.{signature}"))
}
