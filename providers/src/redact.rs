//! Keeps credentials out of stored headers and queries. It goes by names, so that it covers unknown senders too.

use std::borrow::Cow;

use memchr::{memchr_iter, memchr2};
use percent_encoding::percent_decode;

pub const REDACTED: &str = "«redacted»";

/// These look like credentials' names and are ids or event types.
const HARMLESS_NAMES: [&str; 4] = ["idempotency-key", "x-idempotency-key", "x-event-key", "i-twilio-idempotency-token"];

/// What to store in place of this header's value, if it must not be stored. That includes the headers in which a
/// proxy repeats a URL that holds a token.
pub fn redact_header(name: &str, value: &[u8]) -> Option<&'static str> {
    (is_credential_name(name.as_bytes()) || holds_credential(value)).then_some(REDACTED)
}

/// The query with each credential's value replaced, and the rest as it was sent.
pub fn redact_query(query: &str) -> Cow<'_, str> {
    if !holds_credential(query.as_bytes()) {
        return Cow::Borrowed(query);
    }
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        _ if !holds_credential(pair.as_bytes()) => pair.to_owned(),
        Some((name, _)) if !holds_credential(name.as_bytes()) => format!("{name}={REDACTED}"),
        _ => REDACTED.to_owned(),
    });
    Cow::Owned(pairs.collect::<Vec<_>>().join("&"))
}

/// Whether the text, once decoded, has `name=` anywhere with a credential's name.
fn holds_credential(text: &[u8]) -> bool {
    if memchr2(b'=', b'%', text).is_none() {
        return false;
    }
    let text = Cow::from(percent_decode(text));
    memchr_iter(b'=', &text)
        .any(|at| text[..at].rsplit(|byte| b"?&;#=/".contains(byte)).next().is_some_and(is_credential_name))
}

/// One pass over the name. Long terms count anywhere in it; short ones only as whole words.
fn is_credential_name(name: &[u8]) -> bool {
    let is_boundary = |byte: Option<&u8>| !byte.is_some_and(u8::is_ascii_alphabetic);
    let has_term = (0..name.len()).any(|at| {
        let (anywhere, words): (&[&str], &[&str]) = match name[at].to_ascii_lowercase() {
            b'a' => (&["authoriz", "authentic", "authkey", "apikey", "accesskey", "assertion"], &["auth"]),
            b'b' => (&["bearer"], &[]),
            b'c' => (&["cookie", "credential"], &[]),
            b'h' => (&["hmac"], &[]),
            b'j' => (&["jwt"], &[]),
            b'k' => (&[], &["key"]),
            b'o' => (&["oidc"], &[]),
            b'p' => (&["passw", "passphrase", "privatekey"], &["pass", "pwd"]),
            b's' => (&["signature", "secret"], &["sig", "sign", "session"]),
            b't' => (&["token"], &[]),
            _ => return false,
        };
        let (before, rest) = name.split_at(at);
        let starts =
            |term: &&str| rest.get(..term.len()).is_some_and(|start| start.eq_ignore_ascii_case(term.as_bytes()));
        anywhere.iter().any(starts)
            || (is_boundary(before.last())
                && words.iter().any(|word| starts(word) && is_boundary(rest.get(word.len()))))
    });
    has_term && !HARMLESS_NAMES.iter().any(|harmless| name.eq_ignore_ascii_case(harmless.as_bytes()))
}
