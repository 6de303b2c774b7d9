//! Describes a message as a verifier describes a request.

use std::borrow::Cow;

use hookledger_brokers::Message;
use hookledger_providers::{is_label, json_text, redact_header, text_at};
use hookledger_schemas::event::TrustMode;
use hookledger_schemas::registry::Account;
use hookledger_schemas::settings::Source;
use serde::de::IgnoredAny;

use super::storing::Storer;
use crate::Result;
use crate::intake::{Admitted, Kit, Sealed};

const CONTENT_TYPE: &str = "content-type";

/// None if the body inflates past the source's limit.
pub(super) fn admit(storer: &Storer, kit: &Kit, message: &Message, identity: &str) -> Result<Option<Sealed>> {
    let (ledger, source, id) = (&storer.gateway.ledger, &storer.entry.settings, message.id.as_ref());
    let text = match message.content_encoding() {
        None => Ok(Cow::Borrowed(&message.body[..])),
        encoding => json_text(None, encoding, &message.body, source.max_body()),
    };
    let Ok(text) = text else { return Ok(None) };
    let stored = |name, value: &str| redact_header(name, value.as_bytes());
    let mut headers: Vec<(Cow<str>, Cow<str>)> = (message.headers.iter())
        .map(|(name, value)| (name.as_str().into(), stored(name, value).unwrap_or(value).into()))
        .collect();
    // Most brokers have no content type, and a handler parses no body that comes without one.
    if message.header(CONTENT_TYPE).is_none() && is_json(&text) {
        headers.push((CONTENT_TYPE.into(), "application/json".into()));
    }
    // An id may be used again, so what the message holds is part of its key.
    let dedup_key = id.map(|id| {
        let owner = source.owner().map_or("", |owner| owner.as_str()).as_bytes();
        let mut pieces =
            vec![storer.id.as_bytes(), owner, source.provider.as_bytes(), id.scope.as_bytes(), &message.body];
        pieces.extend(message.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]));
        ledger.dedup_key(&pieces, &id.text)
    });
    let event_type = event_type(source, message, &text);
    let admitted = Admitted {
        source: &storer.id,
        source_version: storer.entry.version,
        provider: &source.provider,
        trust_mode: TrustMode::Queue,
        verify_detail: identity.into(),
        external_id: id.map(|id| id.text.as_str()),
        is_id_private: id.is_some_and(|id| id.is_private),
        dedup_key,
        event_type: event_type.as_deref(),
        account: Account::default(),
        address: None,
        headers,
        query: "".into(),
        body: &message.body,
    };
    let (mut arrival, parts) = admitted.seal(ledger, kit)?;
    arrival.sameness = id.map(|id| id.sameness).unwrap_or_default();
    Ok(Some((arrival, parts)))
}

fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start(), [b'{' | b'[', ..]) && serde_json::from_slice::<IgnoredAny>(body).is_ok()
}

/// It goes into the permanent log, so free text, and a number such as a telephone's, is none.
fn event_type(source: &Source, message: &Message, body: &[u8]) -> Option<String> {
    let in_header = source.event_header.as_deref().and_then(|name| {
        message.header(name).filter(|value| redact_header(name, value.as_bytes()).is_none()).map(str::to_owned)
    });
    let found = in_header.or_else(|| text_at(body, source.event_pointer.as_deref()?));
    found.filter(|text| is_label(text) && text.contains(char::is_alphabetic))
}
