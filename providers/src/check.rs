//! The ways in which a request can prove its sender.

use crate::attempt::Attempt;
use crate::encoding::KeyEncoding;
use crate::scheme::Scheme;
use crate::{CannotSign, Message, Options, Refusal, Secret, Settings, Trust, Verified, token};

pub(crate) type Verify = fn(&Scheme, &Attempt) -> Result<Verified, Refusal>;
pub(crate) type Sign = fn(&Scheme, &mut Message, &Settings, i64) -> Result<(), CannotSign>;

#[derive(Clone, Copy)]
pub(crate) enum Check {
    Signature(Scheme<'static>),
    /// A scheme with code round it. Its trust, its keys and what is redacted still follow from the scheme.
    Odd(Scheme<'static>, Verify, Sign),
    /// The secret itself, in one of these places.
    Token(&'static str),
    Open,
}

/// For an odd check that signs as its scheme says.
pub(crate) const PLAINLY: Sign = |scheme, message, settings, now| scheme.sign(message, settings, now);

impl Check {
    pub fn scheme<'a>(&self, options: &Options<'a>) -> Option<Scheme<'a>> {
        match *self {
            Self::Signature(scheme) | Self::Odd(scheme, ..) => Some(Scheme::configured(scheme, options)),
            Self::Token(_) | Self::Open => None,
        }
    }

    pub fn trust_and_detail(&self, options: &Options) -> (Trust, &'static str) {
        match (self.scheme(options), self) {
            (Some(scheme), _) => scheme.trust_and_detail(),
            (None, Self::Token(_)) => (Trust::Token, token::DETAIL),
            (None, _) => (Trust::Open, "none"),
        }
    }

    /// The places of the signature or the token.
    pub fn proof<'a>(&self, options: &Options<'a>) -> &'a str {
        match self {
            Self::Signature(scheme) | Self::Odd(scheme, ..) => options.header.unwrap_or(scheme.signature),
            Self::Token(places) => places,
            Self::Open => "",
        }
    }

    pub fn verify(&self, attempt: &Attempt) -> Result<Verified, Refusal> {
        let options = &attempt.settings.options;
        match *self {
            Self::Signature(scheme) => Scheme::configured(scheme, options).verify(attempt),
            Self::Odd(scheme, verify, _) => verify(&Scheme::configured(scheme, options), attempt),
            Self::Token(places) => token::verify(places, attempt, attempt.settings.secrets),
            Self::Open => Ok(Verified { verify_detail: self.trust_and_detail(options).1, ..Verified::default() }),
        }
    }

    pub fn sign(&self, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
        match (self, self.scheme(&settings.options)) {
            (_, Some(scheme)) if !scheme.algorithm.is_symmetric() => Err(CannotSign::NoPrivateKey),
            (Self::Odd(.., sign), Some(scheme)) => sign(&scheme, message, settings, now),
            (_, Some(scheme)) => scheme.sign(message, settings, now),
            (Self::Token(places), None) => {
                message.set(places, settings.secrets.first().ok_or(CannotSign::BadSecret)?.expose())
            }
            (_, None) => Ok(()),
        }
    }

    /// Says what a secret must be, if this one could never verify anything.
    pub fn check_secret(&self, options: &Options, secret: &Secret) -> Result<(), &'static str> {
        let is_unfit = |scheme: &Scheme| scheme.algorithm.key(scheme.key, secret).is_none();
        match self.scheme(options).filter(is_unfit) {
            None => Ok(()),
            Some(scheme) if !scheme.algorithm.is_symmetric() => {
                Err("must be the provider's public key, as it shows it")
            }
            Some(Scheme { key: KeyEncoding::Hex, .. }) => Err("must be hex digits for this provider"),
            Some(_) => Err("must be base64 for this provider, with or without `whsec_` before it"),
        }
    }
}
