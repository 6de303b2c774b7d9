/// Why a request is not a delivery. It holds nothing that the sender wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{}", self.code())]
pub enum Refusal {
    MissingSignature,
    MalformedSignature,
    WrongSignature,
    StaleTimestamp,
    AmbiguousNonce,
    MissingToken,
    WrongToken,
    NotJson,
    InflatedTooLarge,
}

impl Refusal {
    pub const ALL: [Refusal; 9] = [
        Self::MissingSignature,
        Self::MalformedSignature,
        Self::WrongSignature,
        Self::StaleTimestamp,
        Self::AmbiguousNonce,
        Self::MissingToken,
        Self::WrongToken,
        Self::NotJson,
        Self::InflatedTooLarge,
    ];

    pub fn code(self) -> &'static str {
        match self {
            Self::MissingSignature => "missing_signature",
            Self::MalformedSignature => "malformed_signature",
            Self::WrongSignature => "wrong_signature",
            Self::StaleTimestamp => "stale_timestamp",
            Self::AmbiguousNonce => "ambiguous_nonce",
            Self::MissingToken => "missing_token",
            Self::WrongToken => "wrong_token",
            Self::NotJson => "not_json",
            Self::InflatedTooLarge => "inflated_too_large",
        }
    }

    /// What the operator should check.
    pub fn hint(self) -> &'static str {
        match self {
            Self::MissingSignature => "Set the secret at the sender, and check that the source names its provider.",
            Self::MalformedSignature => {
                "The signature, timestamp or nonce is not in this provider's format. Check the source's provider."
            }
            Self::WrongSignature => "Check that both sides have the same secret and that no proxy changes the body.",
            Self::StaleTimestamp => {
                "The signature is right but its time is not. Check both clocks, and that the time is in seconds."
            }
            Self::AmbiguousNonce => "Use a nonce without dots, such as a UUID.",
            Self::MissingToken => "Send the token as `Authorization: Bearer`, `X-Switchboard-Token` or `?token=`.",
            Self::WrongToken => "Check that the sender's token is the source's secret.",
            Self::NotJson => "The body of a `custom` webhook must be JSON.",
            Self::InflatedTooLarge => "The body inflates past the limit. Send less, or raise the source's `max_body`.",
        }
    }

    pub fn status(self) -> u16 {
        match self {
            Self::MissingSignature
            | Self::MalformedSignature
            | Self::WrongSignature
            | Self::StaleTimestamp
            | Self::AmbiguousNonce => 401,
            Self::MissingToken | Self::WrongToken => 403,
            Self::NotJson => 400,
            Self::InflatedTooLarge => 413,
        }
    }
}
