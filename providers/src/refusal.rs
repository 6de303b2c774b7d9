/// Why a request is not a delivery. It holds nothing that the sender wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{}", self.code())]
pub enum Refusal {
    MissingSignature,
    MalformedSignature,
    WrongSignature,
    StaleTimestamp,
    AmbiguousNonce,
    AmbiguousBody,
    MissingToken,
    WrongToken,
    NotJson,
    InflatedTooLarge,
    TooManyItems,
    WrongTopic,
    UntrustedUrl,
}

impl Refusal {
    pub fn code(self) -> &'static str {
        match self {
            Self::MissingSignature => "missing_signature",
            Self::MalformedSignature => "malformed_signature",
            Self::WrongSignature => "wrong_signature",
            Self::StaleTimestamp => "stale_timestamp",
            Self::AmbiguousNonce => "ambiguous_nonce",
            Self::AmbiguousBody => "ambiguous_body",
            Self::MissingToken => "missing_token",
            Self::WrongToken => "wrong_token",
            Self::NotJson => "not_json",
            Self::InflatedTooLarge => "inflated_too_large",
            Self::TooManyItems => "too_many_items",
            Self::WrongTopic => "wrong_topic",
            Self::UntrustedUrl => "untrusted_url",
        }
    }

    /// What the operator should check, when nothing more is known.
    pub fn hint(self) -> &'static str {
        match self {
            Self::MissingSignature => "Set the secret at the sender, and check that the source names its provider.",
            Self::MalformedSignature => {
                "The signature, timestamp or nonce is not in this provider's format. Check the source's provider."
            }
            Self::WrongSignature => "Check that both sides have the same secret and that no proxy changes the body.",
            Self::StaleTimestamp => "The signature is right but its time is not. Check both clocks.",
            Self::AmbiguousNonce => "Use a nonce without dots, such as a UUID.",
            Self::AmbiguousBody => "The body begins as a timestamped `custom` request's signed text does. Send JSON.",
            Self::MissingToken => "Set the token at the sender, and check that the source names its provider.",
            Self::WrongToken => "Check that the sender's token is the source's secret.",
            Self::NotJson => "The body of a `custom` webhook must be JSON.",
            Self::InflatedTooLarge => "The body inflates past the limit. Send less, or raise the source's `max_body`.",
            Self::TooManyItems => "Adyen sends one item at a time. Check who else posts to this source.",
            Self::WrongTopic => "The message is from another topic than the source's `topic`.",
            Self::UntrustedUrl => "The message names a URL that is not Amazon SNS's own in the topic's region.",
        }
    }

    pub(crate) fn is_absence(self) -> bool {
        matches!(self, Self::MissingSignature | Self::MissingToken)
    }

    pub fn status(self) -> u16 {
        match self {
            Self::MissingSignature
            | Self::MalformedSignature
            | Self::WrongSignature
            | Self::StaleTimestamp
            | Self::AmbiguousNonce
            | Self::AmbiguousBody
            | Self::UntrustedUrl => 401,
            Self::MissingToken | Self::WrongToken | Self::WrongTopic => 403,
            Self::NotJson => 400,
            Self::InflatedTooLarge | Self::TooManyItems => 413,
        }
    }
}
