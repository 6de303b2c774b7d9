//! The `custom` provider: a JSON body, signed alone or with a timestamp and a nonce.

use serde::de::IgnoredAny;

use crate::scheme::{Part, Scheme, Timestamp};
use crate::{Refusal, Request, Settings, Verified, body};

const TIMESTAMP_HEADER: &str = "x-webhooker-timestamp";
const NONCE_HEADER: &str = "x-webhooker-nonce";

pub(crate) const PLAIN: Scheme = Scheme::of_body("x-webhooker-signature", "sha256=");
const TIMESTAMPED: Scheme = Scheme {
    timestamp: Timestamp::Header(TIMESTAMP_HEADER),
    signed: &[Part::Timestamp, Part::Literal("."), Part::Nonce, Part::Literal("."), Part::Body],
    ..PLAIN
};

pub(crate) fn verify(request: &Request, settings: &Settings, now: i64) -> Result<Verified, Refusal> {
    let Some((_, nonce)) = request.header(TIMESTAMP_HEADER).zip(request.header(NONCE_HEADER)) else {
        return PLAIN.verify(request, b"", settings, now);
    };
    if nonce.is_empty() {
        return Err(Refusal::MalformedSignature);
    }
    let verified = TIMESTAMPED.verify(request, nonce, settings, now)?;
    if !splits_one_way(nonce, request.body) {
        return Err(Refusal::AmbiguousNonce);
    }
    Ok(Verified { verify_detail: "hmac-sha256+timestamp+nonce", nonce: Some(body::to_text(nonce)), ..verified })
}

/// Whether `{nonce}.{body}` has no other reading, which would be a fresh nonce under the same signature. A nonce
/// with dots is safe when the body opens with the first bracket or quote in that text.
fn splits_one_way(nonce: &[u8], body: &[u8]) -> bool {
    !nonce.contains(&b'.') || (body::opens_as_json(body) && !nonce.iter().any(|byte| b"{[\"".contains(byte)))
}

/// `{timestamp}.{nonce}.{body}` is never JSON, so this also keeps a timestamped signature from passing as a plain one.
pub(crate) fn require_json(text: &[u8]) -> Result<(), Refusal> {
    serde_json::from_slice::<IgnoredAny>(text).map(drop).map_err(|_| Refusal::NotJson)
}
