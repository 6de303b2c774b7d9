use std::fmt;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::fields::{Fields, IDEMPOTENCY_HEADER};
use crate::sample::Sample;
use crate::scheme::Scheme;
use crate::{Refusal, Request, Secret, Settings, body, custom, slack, token};

/// What a request has shown about its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The body is signed with a shared secret.
    Signed,
    /// The sender knows a token; nothing covers the body.
    Token,
    Open,
}

pub struct Provider {
    pub name: &'static str,
    pub trust: Trust,
    /// Whether a known id with other bytes is the sender's mistake, rather than the provider's retry.
    pub sender_chooses_ids: bool,
    /// Whether a delivery must be answered with an empty 200.
    pub acknowledges_empty: bool,
    /// The weakest check that passes; [`Verified::verify_detail`] says what one request passed.
    pub verify_detail: &'static str,
    pub event_header: Option<&'static str>,
    /// The provider's own headers that a handler needs, in lower case. Never a signature.
    pub forwarded_headers: &'static [&'static str],
    pub(crate) check: Check,
    pub(crate) fields: Fields,
    pub(crate) sample: Sample,
}

pub(crate) enum Check {
    Hmac(Scheme),
    Custom,
    Token,
    Open,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivery(Verified),
    /// To be answered with 200 and this body, and not stored.
    Handshake {
        content_type: &'static str,
        body: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    /// Which of the settings' secrets the request proved.
    pub secret_index: Option<usize>,
    pub verify_detail: &'static str,
    pub signed_timestamp: Option<i64>,
    /// A signed nonce, which the caller must accept only once.
    pub nonce: Option<String>,
    /// Never empty, and of any length.
    pub external_id: Option<String>,
    pub event_type: Option<String>,
    pub action: Option<String>,
    pub installation: Option<u64>,
    /// In lower case.
    pub owner: Option<String>,
}

impl Provider {
    /// A row of the catalog, with all that follows from its check and its fields filled in.
    pub(crate) const fn new(name: &'static str, check: Check, fields: Fields, sample: Sample) -> Provider {
        let (trust, verify_detail) = match &check {
            Check::Hmac(scheme) => (Trust::Signed, scheme.detail()),
            Check::Custom => (Trust::Signed, custom::PLAIN.detail()),
            Check::Token => (Trust::Token, token::DETAIL),
            Check::Open => (Trust::Open, "none"),
        };
        Provider {
            name,
            trust,
            sender_chooses_ids: !matches!(check, Check::Hmac(_)),
            acknowledges_empty: false,
            verify_detail,
            event_header: if let Fields::Forge { event_header, .. } = fields { Some(event_header) } else { None },
            forwarded_headers: &[],
            check,
            fields,
            sample,
        }
    }

    /// Checks the request and only then reads its body.
    pub fn verify(&self, request: &Request, settings: &Settings, now_seconds: i64) -> Result<Verdict, Refusal> {
        if let Fields::Slack = self.fields
            && let Some(handshake) = slack::ssl_check(request)
        {
            return Ok(handshake);
        }
        let verified = match &self.check {
            Check::Hmac(scheme) => scheme.verify(request, b"", settings, now_seconds)?,
            Check::Custom => custom::verify(request, settings, now_seconds)?,
            Check::Token => token::verify(request, settings.secrets)?,
            Check::Open => Verified { verify_detail: self.verify_detail, ..Verified::default() },
        };
        let mut text = body::unpack(request.content_encoding(), request.body, settings.max_inflated)?;
        match self.check {
            // Never read as a form: any text at all is one.
            Check::Custom => custom::require_json(&text)?,
            _ => text = body::unwrap_form(request.content_type(), text),
        }
        Ok(self.fields.read(request, &text, settings, verified))
    }

    /// Headers that sign `body` as this provider would: with every secret where the format has room, else the first.
    pub fn sign(
        &self,
        secrets: &[Secret],
        content_type: Option<&str>,
        body: &[u8],
        now_seconds: i64,
    ) -> Vec<(HeaderName, HeaderValue)> {
        match &self.check {
            Check::Hmac(scheme) => scheme.sign(secrets, content_type, body, now_seconds),
            Check::Custom => custom::PLAIN.sign(secrets, content_type, body, now_seconds),
            Check::Token => secrets.first().and_then(token::authorization).into_iter().collect(),
            Check::Open => Vec::new(),
        }
    }

    /// An unsigned request with a made-up body, or with the given one. An event or an id that no header can carry is
    /// left out of the headers.
    pub fn sample(&self, event: Option<&str>, id: &str, body: Option<Vec<u8>>) -> (HeaderMap, Vec<u8>) {
        let event = event.unwrap_or(self.sample.event);
        let body = body.unwrap_or_else(|| (self.sample.body)(event, id).into_bytes());
        let (named, is_form) = match self.fields {
            Fields::Forge { id_header, event_header } => {
                (vec![(id_header, id), (event_header, event)], body.starts_with(b"payload="))
            }
            Fields::Configured => (vec![(IDEMPOTENCY_HEADER, id)], false),
            Fields::Slack => (Vec::new(), !body::opens_as_json(&body)),
            Fields::Body { .. } | Fields::OneEvent { .. } => (Vec::new(), false),
        };
        let mut headers: HeaderMap = named
            .into_iter()
            .filter_map(|(name, value)| Some((HeaderName::from_static(name), value.parse().ok()?)))
            .collect();
        let content_type = if is_form { body::FORM_TYPE } else { "application/json" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        (headers, body)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
