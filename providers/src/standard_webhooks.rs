//! The Standard Webhooks signature, with which deliveries are sent on.

use base64::Engine;
use base64::alphabet::STANDARD as ALPHABET;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};
use secrecy::zeroize::Zeroizing;

use crate::Secret;
use crate::secret::Key;

const PREFIX: &str = "whsec_";

/// As forgiving as the official libraries' decoders.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &ALPHABET,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// The value of `webhook-signature`: one `v1,` entry per secret.
pub fn standard_webhooks_signature(secrets: &[Secret], id: &str, timestamp: i64, body: &[u8]) -> String {
    let head = format!("{id}.{timestamp}.");
    let entry = |secret: &Secret| {
        let decoded = decode(secret.expose());
        let key = Key::new(decoded.as_deref().map_or(secret.expose().as_bytes(), Vec::as_slice));
        format!("v1,{}", STANDARD.encode(key.sign([head.as_bytes(), body])))
    };
    secrets.iter().map(entry).collect::<Vec<_>>().join(" ")
}

/// Refuses a secret that no Standard Webhooks library could load.
pub fn check_standard_webhooks_secret(text: &str) -> Result<(), &'static str> {
    if text.is_empty() || text == PREFIX {
        Err("the secret is empty")
    } else if text.starts_with(PREFIX) && decode(text).is_none() {
        Err("what follows `whsec_` must be base64")
    } else {
        Ok(())
    }
}

fn decode(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    LENIENT.decode(text.strip_prefix(PREFIX).unwrap_or(text)).ok().map(Zeroizing::new)
}
