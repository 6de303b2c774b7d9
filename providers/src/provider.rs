//! A provider as one row of data, and what follows from the row.

use std::borrow::Cow;
use std::{fmt, slice};

use http::Method;

use crate::attempt::Attempt;
use crate::check::Check;
use crate::odd::custom;
use crate::place::header_names;
use crate::scheme::Scheme;
use crate::signed_text::Part;
use crate::{
    CannotSign, Message, Options, REDACTED, Refusal, Reply, Request, Secret, Settings, body, is_label, redact,
};

/// What a request has shown about its sender.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The body is signed.
    Signed,
    /// The sender knows a secret; nothing covers the body.
    Token,
    #[default]
    Open,
}

/// What a row was checked against, each with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Requests that the provider's own library signed or checked.
    Sdk(&'static str),
    /// A signature that the provider published.
    Vector(&'static str),
    /// Only its documentation or its source code was read.
    Docs(&'static str),
    /// hookledger defines the format.
    Own,
}

type Greeting = fn(&Attempt) -> Option<Result<Reply, Refusal>>;
type KeyUrl = fn(&Attempt) -> Result<String, Refusal>;
type Choose = fn(&Options, &str) -> Option<&'static Check>;

#[derive(Clone, Copy)]
pub struct Provider {
    pub name: &'static str,
    pub title: &'static str,
    pub evidence: Evidence,
    /// Where to find the secret, and what to paste where.
    pub setup: &'static str,
    /// The settings that a source may give, besides those of every source.
    pub settings: &'static [&'static str],
    /// Whether a known id with other bytes is the sender's mistake, rather than the provider's retry.
    pub sender_chooses_ids: bool,
    /// For how many seconds an id is unique, where that is not for good.
    pub dedup_seconds: Option<u64>,
    /// Whether every request has a nonce, which must be remembered for as long as its time is good.
    pub has_nonces: bool,
    /// The methods that it uses besides POST.
    pub methods: &'static [&'static str],
    /// Whether a refusal must have no body.
    pub refuses_empty: bool,
    /// The answer to a delivery, from its body. With none it gets hookledger's receipt.
    pub acknowledge: Option<fn(&[u8]) -> Reply>,
    pub(crate) check: Check,
    /// Picks another check by the settings and the secret's text. A request has no say, so it cannot ask for less.
    pub(crate) choose: Option<Choose>,
    /// Where to fetch the key that then stands in for the secrets.
    pub(crate) key_url: Option<KeyUrl>,
    /// A handshake that is answered before the check, which it could not pass.
    pub(crate) greeting: Option<Greeting>,
    /// A handshake that is answered after the check.
    pub(crate) challenge: Option<fn(&Attempt, &Verified) -> Option<Reply>>,
    pub(crate) id: &'static str,
    pub(crate) event: &'static str,
    pub(crate) action: &'static str,
    /// Reads what no place can name.
    pub(crate) describe: Option<fn(&Attempt, &mut Verified)>,
    /// Whether the query of a GET is its payload.
    pub(crate) delivers_in_query: bool,
    pub(crate) needs_json: bool,
    /// The headers that a handler needs, besides those of the id, the event type and the action. Never a signature.
    pub(crate) forwarded: &'static str,
    pub(crate) sample_event: &'static str,
    /// What else the provider's library needs before it takes a request.
    pub(crate) sample_headers: &'static [(&'static str, &'static str)],
    /// A sample's body from its event type and id, where one that has only those two would not do.
    pub(crate) sample_body: Option<fn(&str, &str) -> String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivery(Verified),
    /// To be answered, and not stored.
    Handshake(Reply, Verified),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    /// Which of the settings' secrets the request proved.
    pub secret_index: Option<usize>,
    pub trust: Trust,
    pub verify_detail: &'static str,
    /// In seconds.
    pub signed_timestamp: Option<i64>,
    /// A signed nonce, which the caller must accept only once.
    pub nonce: Option<String>,
    /// Never empty, and of any length.
    pub external_id: Option<String>,
    /// For want of an id: equal for two requests only if what they sign is equal.
    pub fingerprint: Option<[u8; 32]>,
    /// For a batch of several items that are signed one by one, the fingerprint that each would have alone.
    pub item_fingerprints: Vec<[u8; 32]>,
    /// A label, as is the action: other text is left out.
    pub event_type: Option<String>,
    pub action: Option<String>,
    pub installation: Option<u64>,
    /// In lower case.
    pub owner: Option<String>,
}

impl Trust {
    pub fn word(self) -> &'static str {
        match self {
            Self::Signed => "signed",
            Self::Token => "token",
            Self::Open => "open",
        }
    }
}

impl Evidence {
    pub fn word_and_source(self) -> (&'static str, &'static str) {
        match self {
            Self::Sdk(source) => ("sdk", source),
            Self::Vector(source) => ("vector", source),
            Self::Docs(source) => ("docs", source),
            Self::Own => ("own", "hookledger defines the format"),
        }
    }
}

impl Provider {
    /// Those of the usual check; [`Verified`] says what one request passed.
    pub fn trust_and_detail(&self) -> (Trust, &'static str) {
        self.check.trust_and_detail(&Options::default())
    }

    /// A source's own `signed_text` may leave the body out, and so earn less than the usual trust.
    pub fn trust_with(&self, options: &Options) -> Trust {
        self.check.trust_and_detail(options).0
    }

    pub fn takes(&self, method: &Method) -> bool {
        method == Method::POST || self.methods.contains(&method.as_str())
    }

    pub fn takes_secret(&self) -> bool {
        !matches!(self.check, Check::Open) && self.key_url.is_none()
    }

    /// Whether the usual check is by a public key, so that only the provider can sign.
    pub fn is_asymmetric(&self) -> bool {
        self.check.scheme(&Options::default()).is_some_and(|scheme| !scheme.algorithm.is_symmetric())
    }

    pub fn signs_url(&self, options: &Options) -> bool {
        self.check.scheme(options).is_some_and(|scheme| scheme.signs(Part::Url))
    }

    /// The default window in seconds, if a time is signed and has one.
    pub fn tolerance(&self) -> Option<u64> {
        self.check.scheme(&Options::default()).filter(|scheme| !scheme.timestamp.is_empty())?.tolerance
    }

    /// The places of the signature or the token.
    pub fn proof<'a>(&self, options: &Options<'a>) -> &'a str {
        self.check.proof(options)
    }

    /// The places of the id and of the event type.
    pub fn id_and_event<'a>(&self, options: &Options<'a>) -> (&'a str, &'a str) {
        (options.id.unwrap_or(self.id), options.event.unwrap_or(self.event))
    }

    pub fn event_headers(&self) -> impl Iterator<Item = &'static str> {
        header_names(self.event)
    }

    /// The provider's own headers that go on to a handler.
    pub fn forwarded_headers<'a>(&self, options: &Options<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
        let ((id, event), scheme) = (self.id_and_event(options), self.check.scheme(options));
        let named = [id, event, self.action, self.forwarded].into_iter().flat_map(header_names);
        named.chain(scheme.into_iter().flat_map(Scheme::signed_headers))
    }

    /// As [`crate::redact_header`], and whatever holds the proof too, however it is named.
    pub fn redactor<'a>(&self, options: &Options<'a>) -> impl Fn(&str, &[u8]) -> Option<&'static str> + use<'a> {
        let own: Vec<_> = header_names(self.proof(options)).collect();
        move |name, value| match own.iter().any(|own| own.eq_ignore_ascii_case(name)) {
            true => Some(REDACTED),
            false => redact::redact_header(name, value),
        }
    }

    pub fn check_secret(&self, options: &Options, secret: &Secret) -> Result<(), &'static str> {
        self.check_for(options, Some(secret)).check_secret(options, secret)
    }

    /// Where the key for this request is published, if the source has none of its own.
    pub fn key_url(&self, request: &Request, settings: &Settings) -> Option<Result<String, Refusal>> {
        self.key_url.map(|key_url| key_url(&Attempt::new(*request, *settings, 0)))
    }

    /// The form that stands for the body of a delivery by GET.
    pub fn form_in_query(&self, request: &Request) -> Option<String> {
        if !self.delivers_in_query || !request.is_bodiless_get() {
            return None;
        }
        match self.check.scheme(&Options::default())?.signs(Part::Payload) {
            true => Some(format!("payload={}", request.parameter("payload")?)),
            false => Some(redact::redact_query(request.query()).into_owned()),
        }
    }

    /// Checks the request and only then reads its body.
    pub fn verify(&self, request: &Request, settings: &Settings, now_seconds: i64) -> Result<Verdict, Refusal> {
        let mut attempt = Attempt::new(*request, *settings, now_seconds);
        if let Some(reply) = self.greeting.and_then(|greet| greet(&attempt)) {
            return Ok(Verdict::Handshake(reply?, Verified::default()));
        }
        let mut verified = self.prove(&attempt)?;
        if let Some(form) = self.form_in_query(request) {
            attempt.read_from(body::unwrap_form(Some(body::FORM_TYPE), Cow::Owned(form.into_bytes())));
        } else if self.needs_json || request.content_encoding().is_some() {
            let text = body::unpack(request.content_encoding(), request.body, settings.max_inflated)?;
            // Checked before it is read as a form: any text at all is one.
            self.needs_json.then(|| custom::require_json(&text)).transpose()?;
            attempt.read_from(body::unwrap_form(request.content_type(), text));
        }
        self.read_fields(&attempt, &mut verified);
        Ok(match self.challenge.and_then(|answer| answer(&attempt, &verified)) {
            Some(reply) => Verdict::Handshake(reply, verified),
            None => Verdict::Delivery(verified),
        })
    }

    /// Signs as this provider would.
    pub fn sign(&self, message: &mut Message, settings: &Settings, now_seconds: i64) -> Result<(), CannotSign> {
        self.check_for(&settings.options, settings.secrets.first()).sign(message, settings, now_seconds)
    }

    pub(crate) fn check_for(&self, options: &Options, secret: Option<&Secret>) -> &Check {
        self.choose.zip(secret).and_then(|(choose, secret)| choose(options, secret.expose())).unwrap_or(&self.check)
    }

    pub(crate) fn prove(&self, attempt: &Attempt) -> Result<Verified, Refusal> {
        let settings = &attempt.settings;
        if self.choose.is_none() || settings.secrets.len() <= 1 {
            return self.check_for(&settings.options, settings.secrets.first()).verify(attempt);
        }
        let mut refusal = Refusal::MissingSignature;
        for (index, secret) in settings.secrets.iter().enumerate() {
            let alone = Settings { secrets: slice::from_ref(secret), ..*settings };
            match self.prove(&Attempt::new(attempt.request, alone, attempt.now)) {
                Ok(verified) => return Ok(Verified { secret_index: Some(index), ..verified }),
                Err(own) if refusal.is_absence() || own == Refusal::StaleTimestamp => refusal = own,
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    fn read_fields(&self, attempt: &Attempt, verified: &mut Verified) {
        let (id, event) = self.id_and_event(&attempt.settings.options);
        (verified.external_id, verified.event_type) = (attempt.text(id), attempt.text(event));
        verified.action = attempt.text(self.action);
        if let Some(describe) = self.describe {
            describe(attempt, verified);
        }
        for label in [&mut verified.event_type, &mut verified.action] {
            label.take_if(|text| !is_label(text));
        }
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
