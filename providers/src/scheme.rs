//! An HMAC-SHA256 signature scheme as data, and the one piece of code that verifies and signs by it.

use std::borrow::Cow;

use http::{HeaderName, HeaderValue};

use crate::secret::{Digest, Proof, first_proven};
use crate::{Refusal, Request, Secret, Settings, Verified, body};

pub const DEFAULT_TOLERANCE_SECONDS: u64 = 300;

pub(crate) struct Scheme {
    pub header: &'static str,
    /// What comes before the hex digits.
    pub prefix: &'static str,
    pub timestamp: Timestamp,
    /// The signed text, in order.
    pub signed: &'static [Part],
    /// Other headers and prefixes under which the provider repeats its signature. They are written, never read.
    pub copies: &'static [(&'static str, &'static str)],
}

/// Where the signed time is, in seconds.
pub(crate) enum Timestamp {
    None,
    Header(&'static str),
    /// The signature header is a list with commas: an entry with this prefix, and one signature per secret.
    Entry(&'static str),
}

pub(crate) enum Part {
    Literal(&'static str),
    Timestamp,
    Nonce,
    Body,
    /// The decoded value when the body is a form of `payload` alone; otherwise the body.
    Payload,
}

struct Message<'a> {
    timestamp: &'a [u8],
    nonce: &'a [u8],
    body: Cow<'a, [u8]>,
}

impl Scheme {
    pub const fn of_body(header: &'static str, prefix: &'static str) -> Scheme {
        Scheme { header, prefix, timestamp: Timestamp::None, signed: &[Part::Body], copies: &[] }
    }

    pub const fn detail(&self) -> &'static str {
        match self.timestamp {
            Timestamp::None => "hmac-sha256",
            Timestamp::Header(_) | Timestamp::Entry(_) => "hmac-sha256+timestamp",
        }
    }

    pub fn verify(&self, request: &Request, nonce: &[u8], settings: &Settings, now: i64) -> Result<Verified, Refusal> {
        // Gitea without a secret sends its headers with no digits in them.
        let header = request.header(self.header).filter(|value| !value.is_empty() && *value != self.prefix.as_bytes());
        let header = header.ok_or(Refusal::MissingSignature)?;
        let proofs: Vec<Proof> = entries(header, self.prefix).filter_map(Proof::from_hex).collect();
        if proofs.is_empty() {
            return Err(Refusal::MalformedSignature);
        }
        let timestamp = match self.timestamp {
            Timestamp::None => None,
            Timestamp::Header(name) => Some(request.header(name).unwrap_or_default()),
            Timestamp::Entry(prefix) => Some(entries(header, prefix).next().unwrap_or_default()),
        };
        let signed_timestamp = timestamp.map(|text| seconds(text).ok_or(Refusal::MalformedSignature)).transpose()?;

        let body = self.signed_body(request.content_type(), request.body);
        let message = Message { timestamp: timestamp.unwrap_or_default(), nonce, body };
        let index = first_proven(settings.secrets, &proofs, |secret| self.digest(secret, &message))
            .ok_or(Refusal::WrongSignature)?;

        // The time is judged last, so that `stale_timestamp` tells the operator that the secret is right.
        let tolerance = settings.tolerance_seconds.unwrap_or(DEFAULT_TOLERANCE_SECONDS);
        if signed_timestamp.is_some_and(|signed| signed.abs_diff(now) > tolerance) {
            return Err(Refusal::StaleTimestamp);
        }
        Ok(Verified {
            secret_index: Some(index),
            verify_detail: self.detail(),
            signed_timestamp,
            ..Verified::default()
        })
    }

    pub fn sign(
        &self,
        secrets: &[Secret],
        content_type: Option<&str>,
        body: &[u8],
        now: i64,
    ) -> Vec<(HeaderName, HeaderValue)> {
        let Some((first, others)) = secrets.split_first() else { return Vec::new() };
        let now = now.to_string();
        let message = Message { timestamp: now.as_bytes(), nonce: b"", body: self.signed_body(content_type, body) };
        let digits = |secret| hex::encode(self.digest(secret, &message));
        let first = digits(first);

        let mut headers: Vec<_> =
            self.copies.iter().map(|(name, prefix)| (*name, format!("{prefix}{first}"))).collect();
        let mut value = format!("{}{first}", self.prefix);
        match self.timestamp {
            Timestamp::None => {}
            Timestamp::Header(name) => headers.push((name, now.clone())),
            Timestamp::Entry(prefix) => {
                value = format!("{prefix}{now},{value}");
                value.extend(others.iter().map(|secret| format!(",{}{}", self.prefix, digits(secret))));
            }
        }
        headers.insert(0, (self.header, value));
        headers
            .into_iter()
            .map(|(name, value)| {
                (HeaderName::from_static(name), value.try_into().expect("prefixes and digits are ASCII"))
            })
            .collect()
    }

    fn signed_body<'a>(&self, content_type: Option<&str>, body: &'a [u8]) -> Cow<'a, [u8]> {
        let decodes = self.signed.iter().any(|part| matches!(part, Part::Payload)) && body::is_form(content_type, body);
        match body.strip_prefix(b"payload=") {
            // A field beside `payload` would be stored as verified though nothing signed it.
            Some(encoded) if decodes && !encoded.contains(&b'&') => body::form_decode(encoded),
            _ => Cow::Borrowed(body),
        }
    }

    fn digest(&self, secret: &Secret, message: &Message) -> Digest {
        secret.key().sign(self.signed.iter().map(|part| match part {
            Part::Literal(text) => text.as_bytes(),
            Part::Timestamp => message.timestamp,
            Part::Nonce => message.nonce,
            Part::Body | Part::Payload => &message.body,
        }))
    }
}

/// What follows `prefix` in each entry of the header that has it.
fn entries<'a>(header: &'a [u8], prefix: &'static str) -> impl Iterator<Item = &'a [u8]> {
    header.split(|byte| *byte == b',').filter_map(move |entry| {
        let (start, rest) = entry.trim_ascii().split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
    })
}

fn seconds(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}
