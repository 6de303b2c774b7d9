//! How signatures and keys are written as text.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig};
use secrecy::zeroize::Zeroizing;

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
const BASE64_URL: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, ANY_PADDING.with_encode_padding(false));
/// As forgiving as the providers' own libraries are with a key.
const BASE64_OF_KEYS: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, ANY_PADDING.with_decode_allow_trailing_bits(true));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Hex,
    Base64,
    /// Written without padding.
    Base64Url,
}

impl Encoding {
    pub const NAMED: [(&str, Self); 3] = [("hex", Self::Hex), ("base64", Self::Base64), ("base64url", Self::Base64Url)];

    pub fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Hex => {
                let mut bytes = vec![0; text.len() / 2];
                hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
            }
            Self::Base64 => BASE64.decode(text).ok(),
            Self::Base64Url => BASE64_URL.decode(text).ok(),
        }
    }

    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => BASE64.encode(bytes),
            Self::Base64Url => BASE64_URL.encode(bytes),
        }
    }
}

/// How a key is got from the secret that the operator pasted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyEncoding {
    Text,
    Hex,
    /// After an optional `whsec_` or `whpk_`, or as PEM.
    Base64,
    Other(fn(&str) -> String),
}

impl KeyEncoding {
    pub const NAMED: [(&str, Self); 3] = [("text", Self::Text), ("hex", Self::Hex), ("base64", Self::Base64)];

    /// `prefix` is what may stand before base64. An empty key is none, since it would prove nothing.
    pub fn decode(self, secret: &str, prefix: &str) -> Option<Zeroizing<Vec<u8>>> {
        let key = match self {
            Self::Text => secret.into(),
            Self::Other(decode) => decode(secret).into(),
            Self::Hex => Encoding::Hex.decode(secret.trim().as_bytes())?,
            Self::Base64 => {
                let secret = secret.trim();
                // Between PEM's dashes come in turn a label and the digits.
                let digits = secret.split("-----").nth(2).or(secret.strip_prefix(prefix)).unwrap_or(secret);
                BASE64_OF_KEYS.decode(&*Zeroizing::new(digits.lines().map(str::trim).collect::<String>())).ok()?
            }
        };
        Some(Zeroizing::new(key)).filter(|key| !key.is_empty())
    }
}
