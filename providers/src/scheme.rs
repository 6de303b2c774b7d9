//! A signature scheme as data, and the one piece of code that verifies and signs by it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::algorithm::{Algorithm, Parts};
use crate::attempt::Attempt;
use crate::encoding::{Encoding, KeyEncoding};
use crate::odd::custom;
use crate::place::{header_names, places};
use crate::secret::Proof;
use crate::signed_text::{self, Part};
use crate::timestamp::Unit;
use crate::{CannotSign, Message, Options, Refusal, Secret, Settings, Trust, Verified};

pub(crate) const MINUTE: u64 = 60;
pub(crate) const HOUR: u64 = 60 * MINUTE;
pub(crate) const DAY: u64 = 24 * HOUR;

#[derive(Clone, Copy)]
pub(crate) struct Scheme<'a> {
    /// The places that may hold signatures. Any one signature may match; the first place is the one written.
    pub signature: &'a str,
    /// What comes before each signature.
    pub prefix: &'a str,
    /// What is written between the entries of a list; none if there is room for only one signature. Commas,
    /// semicolons and spaces are all read as separators.
    pub separator: &'a str,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub key: KeyEncoding,
    /// The template of the signed text.
    pub signed: &'a str,
    /// The place of a signed time, or its prefix in the signature's list, such as `t=`.
    pub timestamp: &'a str,
    pub unit: Unit,
    /// How many seconds that time may be from now. Where a retry keeps its time, it must cover the last retry.
    pub tolerance: Option<u64>,
    /// Other headers and prefixes under which the provider repeats its signature. They are written, never read.
    pub copies: &'a [(&'a str, &'a str)],
    /// The `verify_detail`, where the one that follows from the rest would say too much.
    pub detail: Option<&'static str>,
}

/// HMAC-SHA256 of the body, keyed by the secret's text.
pub(crate) const HEX: Scheme = Scheme {
    signature: "",
    prefix: "",
    separator: "",
    algorithm: Algorithm::Sha256,
    encoding: Encoding::Hex,
    key: KeyEncoding::Text,
    signed: "{body}",
    timestamp: "",
    unit: Unit::Seconds,
    tolerance: Some(5 * MINUTE),
    copies: &[],
    detail: None,
};
pub(crate) const BASE64: Scheme = Scheme { encoding: Encoding::Base64, ..HEX };
/// `t=<seconds>,v1=<hex>` in one header.
pub(crate) const TIMED: Scheme = Scheme { prefix: "v1=", signed: "{timestamp}.{body}", timestamp: "t=", ..HEX };

impl<'a> Scheme<'a> {
    /// The scheme with whatever a source's configuration says in its place.
    pub fn configured(self, options: &Options<'a>) -> Self {
        Self {
            signature: options.header.unwrap_or(self.signature),
            prefix: options.prefix.unwrap_or(self.prefix),
            separator: options.separator.unwrap_or(self.separator),
            algorithm: options.algorithm.unwrap_or(self.algorithm),
            encoding: options.encoding.unwrap_or(self.encoding),
            key: options.key.unwrap_or(self.key),
            signed: options.signed_text.unwrap_or(self.signed),
            timestamp: options.timestamp.unwrap_or(self.timestamp),
            unit: options.unit.unwrap_or(self.unit),
            ..self
        }
    }

    pub fn signs(&self, wanted: Part) -> bool {
        signed_text::parts(self.signed).any(|part| part == wanted)
    }

    pub fn trust_and_detail(&self) -> (Trust, &'static str) {
        let signs_body = signed_text::parts(self.signed).any(|part| matches!(part, Part::Body | Part::Payload));
        let detail = self.detail.unwrap_or_else(|| self.algorithm.detail(!self.timestamp.is_empty(), signs_body));
        (if signs_body { Trust::Signed } else { Trust::Token }, detail)
    }

    pub fn lists_timestamp(&self) -> bool {
        self.timestamp.ends_with('=')
    }

    pub fn verify(&self, attempt: &Attempt) -> Result<Verified, Refusal> {
        let lists: Vec<_> = places(self.signature).filter_map(|place| attempt.value(place)).collect();
        let proofs = self.proofs(&lists)?;
        let timestamp = match self.lists_timestamp() {
            true => entries(&lists[0], self.timestamp).next().map(Cow::Borrowed),
            false => attempt.find(self.timestamp),
        };
        let timestamp = timestamp.unwrap_or_default();
        let parts = signed_text::fill(self.signed, attempt, &timestamp).ok_or(Refusal::MalformedSignature)?;
        let verified = self.judge(attempt, &proofs, &parts, &timestamp)?;
        if attempt.settings.shares_secret_with_custom && parts.first().is_some_and(|text| custom::opens_as_timed(text))
        {
            return Err(Refusal::AmbiguousBody);
        }
        Ok(verified)
    }

    /// The well-formed signatures in these lists.
    pub fn proofs(&self, lists: &Parts) -> Result<Vec<Proof>, Refusal> {
        // Gitea without a secret sends its headers with no digits in them.
        if lists.iter().all(|list| list.is_empty() || **list == *self.prefix.as_bytes()) {
            return Err(Refusal::MissingSignature);
        }
        let written = lists.iter().flat_map(|list| entries(list, self.prefix));
        let signatures = written.filter_map(|text| self.encoding.decode(text));
        let proofs: Vec<_> = signatures.filter(|signature| self.algorithm.fits(signature)).map(Proof::new).collect();
        if proofs.is_empty() { Err(Refusal::MalformedSignature) } else { Ok(proofs) }
    }

    /// Whether one of the proofs signs this text under one of the secrets, and in time.
    pub fn judge(
        &self,
        attempt: &Attempt,
        proofs: &[Proof],
        text: &Parts,
        timestamp: &[u8],
    ) -> Result<Verified, Refusal> {
        let read_time = || self.unit.to_seconds(timestamp).ok_or(Refusal::MalformedSignature);
        let signed_timestamp = (!self.timestamp.is_empty()).then(read_time).transpose()?;
        let mut secrets = attempt.settings.secrets.iter().enumerate();
        let (index, witness) = secrets
            .find_map(|(index, secret)| Some((index, self.algorithm.prove(self.key, secret, text, proofs)?)))
            .ok_or(Refusal::WrongSignature)?;

        // The time is judged last, so that `stale_timestamp` tells the operator that the secret is right.
        let window = signed_timestamp.zip(attempt.settings.tolerance_seconds.or(self.tolerance));
        if window.is_some_and(|(signed, tolerance)| signed.abs_diff(attempt.now) > tolerance) {
            return Err(Refusal::StaleTimestamp);
        }
        let (trust, verify_detail) = self.trust_and_detail();
        let fingerprint = signed_timestamp.map(|_| Sha256::digest(witness).into());
        Ok(Verified {
            secret_index: Some(index),
            trust,
            verify_detail,
            signed_timestamp,
            fingerprint,
            ..Verified::default()
        })
    }

    /// With every secret where the format has room, and otherwise the first.
    pub fn sign(&self, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
        let time = self.unit.write(now);
        if !self.lists_timestamp() {
            message.set(self.timestamp, &time)?;
        }
        for places in signed_text::values(self.signed) {
            let found = Attempt::new(message.request(), *settings, now).text(places);
            let made_up = || hex::encode(Sha256::new_with_prefix(&time).chain_update(&message.body).finalize());
            let value = found.unwrap_or_else(made_up);
            message.set(places, &value)?;
        }

        let attempt = Attempt::new(message.request(), *settings, now);
        let text = signed_text::fill(self.signed, &attempt, time.as_bytes()).ok_or(CannotSign::BadBody)?;
        let first = self.signature_of(settings.secrets.first(), &text)?;
        let others = settings.secrets.iter().skip(1).filter(|_| !self.separator.is_empty());
        let mut list: Vec<_> =
            self.lists_timestamp().then(|| format!("{}{time}", self.timestamp)).into_iter().collect();
        list.push(format!("{}{first}", self.prefix));
        for secret in others {
            list.push(format!("{}{}", self.prefix, self.signature_of(Some(secret), &text)?));
        }
        message.set(self.signature, &list.join(if self.separator.is_empty() { "," } else { self.separator }))?;
        self.copies.iter().try_for_each(|(name, prefix)| message.set(name, &format!("{prefix}{first}")))
    }

    /// Encoded, without the prefix.
    pub fn signature_of(&self, secret: Option<&Secret>, text: &Parts) -> Result<String, CannotSign> {
        let mac = secret.and_then(|secret| self.algorithm.mac(self.key, secret, text));
        Ok(self.encoding.encode(&mac.ok_or(CannotSign::BadSecret)?))
    }

    /// The headers whose values are part of the signed text.
    pub fn signed_headers(self) -> impl Iterator<Item = &'a str> {
        signed_text::values(self.signed).flat_map(header_names)
    }
}

/// What follows `prefix` in each entry of the list that has it. A prefix may itself end in a separator, as `v1,` does.
pub(crate) fn entries<'a>(list: &'a [u8], prefix: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let is_separator = |byte: &u8| matches!(byte, b',' | b';' | b' ' | b'\t');
    let entries = list.split(is_separator).scan(0, |at, entry| Some(std::mem::replace(at, *at + entry.len() + 1)));
    entries.filter_map(move |at| {
        let (start, rest) = list[at..].split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix.as_bytes()).then(|| rest.split(is_separator).next())?
    })
}
