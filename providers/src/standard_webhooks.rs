//! The Standard Webhooks signature, with which deliveries are sent on.

use crate::Secret;
use crate::algorithm::Algorithm;
use crate::encoding::{Encoding, KeyEncoding};

const PREFIX: &str = "whsec_";

/// The value of `webhook-signature`: one `v1,` entry per secret. A secret that is not base64 is the key as it is.
pub fn standard_webhooks_signature(secrets: &[Secret], id: &str, timestamp: i64, body: &[u8]) -> String {
    let parts = [format!("{id}.{timestamp}.").into_bytes().into(), body.into()];
    let entry = |secret: &Secret| {
        let mac = |encoding| Algorithm::Sha256.mac(encoding, secret, &parts);
        let mac = mac(KeyEncoding::Base64).or_else(|| mac(KeyEncoding::Text))?;
        Some(format!("v1,{}", Encoding::Base64.encode(&mac)))
    };
    secrets.iter().filter_map(entry).collect::<Vec<_>>().join(" ")
}

/// Refuses a secret that no Standard Webhooks library could load.
pub fn check_standard_webhooks_secret(text: &str) -> Result<(), &'static str> {
    if text.is_empty() || text == PREFIX {
        Err("the secret is empty")
    } else if text.starts_with(PREFIX) && KeyEncoding::Base64.decode(text, PREFIX).is_none() {
        Err("what follows `whsec_` must be base64")
    } else {
        Ok(())
    }
}
