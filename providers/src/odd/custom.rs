//! The `custom` provider: a JSON body, signed alone or with a timestamp and a nonce.

use serde::de::IgnoredAny;

use crate::attempt::Attempt;
use crate::scheme::Scheme;
use crate::{Refusal, Verified, body};

const TIMESTAMP_HEADER: &str = "x-webhooker-timestamp";
const NONCE_HEADER: &str = "x-webhooker-nonce";

pub(crate) fn verify(plain: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    let request = &attempt.request;
    let Some((_, nonce)) = request.header(TIMESTAMP_HEADER).zip(request.header(NONCE_HEADER)) else {
        return plain.verify(attempt);
    };
    let timestamped = Scheme {
        timestamp: TIMESTAMP_HEADER,
        signed: "{timestamp}.{header:x-webhooker-nonce}.{body}",
        detail: Some("hmac-sha256+timestamp+nonce"),
        ..*plain
    };
    let verified = timestamped.verify(attempt)?;
    if !splits_one_way(nonce, request.body) {
        return Err(Refusal::AmbiguousNonce);
    }
    // With a nonce, the same signed request cannot come twice anyway.
    Ok(Verified { nonce: Some(body::to_text(nonce)), fingerprint: None, ..verified })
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

/// Whether a text begins as `{timestamp}.{nonce}.{body}` does. A timestamp may have a sign and leading zeros.
pub(crate) fn opens_as_timed(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"+").or_else(|| text.strip_prefix(b"-")).unwrap_or(text);
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 0 && unsigned.get(digits) == Some(&b'.')
}
