//! What the file and the API declare. Fields that hold a secret can be read in but are never written out, so the
//! same types serve as input, as event data and as the API's answers.

mod chat;
mod oauth;
mod queue;
mod retention;
mod route;
mod secret;
mod source;
mod target;
mod tenant;
mod token;

pub use chat::{Notices, Place};
pub use oauth::{App, OAuth};
pub use queue::{Broker, End, Feed};
pub use retention::{Lifetime, Retention};
pub use route::{Patterns, Route};
pub use secret::{Confidential, Several};
pub use source::{AUTO_PROVIDER, BUILT_IN_SOURCES, OPEN_PROVIDER, Source};
pub use target::{Auth, RetryOn, SignAs, Target, TargetKind};
pub use tenant::{Quota, Quotas, Tenant};
pub use token::{Role, Token};

use crate::limits::NAME_BYTES;

/// Why a setting cannot be taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    pub field: &'static str,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: &'static str, cause: impl ToString) -> Self {
        Self { field, cause: cause.to_string() }
    }

    pub fn unless(holds: bool, field: &'static str, cause: impl ToString) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(field, cause)) }
    }
}

/// Names go into URLs, headers, metric labels and queue names, so they keep to characters that are safe in all.
pub fn check_name(field: &'static str, name: &str) -> Result<(), Invalid> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let good = name.len() <= NAME_BYTES
        && name.bytes().next().is_some_and(plain)
        && name.bytes().all(|byte| plain(byte) || byte == b'-' || byte == b'_');
    let rule = "lower-case letters, digits, - and _, starting with a letter or digit";
    Invalid::unless(good, field, format_args!("{name:.80} is not a name: use up to {NAME_BYTES} {rule}"))
}

fn yes() -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_to_safe_characters_and_a_length() {
        for name in ["a", "0-a_b", &"a".repeat(NAME_BYTES)] {
            assert_eq!(check_name("id", name), Ok(()));
        }
        for name in ["", "-a", "Acme", "a.b", "a/b", "a b", "é", &"a".repeat(NAME_BYTES + 1)] {
            assert!(check_name("id", name).is_err(), "{name}");
        }
    }
}
