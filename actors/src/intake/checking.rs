//! What a verifier does with one request: checks it, seals it and describes it for the log.

use std::borrow::Cow;
use std::sync::Arc;

use hookledger_providers::{self as providers, Options, Settings, Trust, Verdict, Verified};
use hookledger_schemas::command::Arrival;
use hookledger_schemas::event::{Family, Received, Status, TrustMode};
use hookledger_schemas::limits::CLEAR_ID_BYTES;
use hookledger_schemas::registry::Account;
use hookledger_schemas::{DeliveryId, Key, Text, Time, destination};

use super::kit::Kit;
use super::{Door, Inbound, Reception};
use crate::sealed::Envelope;
use crate::{Gateway, Ledger, Result, clock};

pub(super) enum Checked {
    Settled(Reception),
    Keyless(String),
    Sealed { arrival: Box<Arrival>, parts: Vec<Vec<u8>>, kit: Arc<Kit> },
}

/// `kit` is the source's, if it is at hand.
pub(super) fn check(gateway: &Gateway, door: &Door, inbound: &Inbound, kit: Option<Arc<Kit>>) -> Result<Checked> {
    let (now, provider, request) = (clock::now(), door.provider, inbound.request());
    let kit = kit.map_or_else(|| gateway.verifiers.kits.get(gateway, &inbound.source, &door.source, now), Ok)?;
    let settings = kit.settings(door)?;
    let verdict = match provider.key_url(&request, &settings) {
        None => provider.verify(&request, &settings, now.seconds()),
        Some(Err(refusal)) => Err(refusal),
        Some(Ok(url)) => match gateway.verifiers.amazon.known_certificate(&url) {
            Some(key) => provider.verify(&request, &Settings { secrets: &[key], ..settings }, now.seconds()),
            None => return Ok(Checked::Keyless(url)),
        },
    };
    match verdict {
        Ok(Verdict::Delivery(verified)) => {
            let (arrival, parts) = seal(gateway, door, inbound, &kit, &settings.options, verified, now)?;
            Ok(Checked::Sealed { arrival, parts, kit })
        }
        Ok(Verdict::Handshake(reply, _)) => Ok(Checked::Settled(Reception::Handshake(reply))),
        Err(refusal) => Ok(Checked::Settled(Reception::Refused(refusal.into()))),
    }
}

fn seal(
    gateway: &Gateway,
    door: &Door,
    inbound: &Inbound,
    kit: &Kit,
    options: &Options,
    mut verified: Verified,
    now: Time,
) -> Result<(Box<Arrival>, Vec<Vec<u8>>)> {
    let (source, provider) = (&door.source.settings, door.provider);
    let (registry, account) =
        (gateway.registry(), Account { installation: verified.installation, owner: verified.owner.take() });
    if let Some(tenant) = destination(&registry, &inbound.source, source, &account) {
        gateway.take_from_rate(&registry, tenant, now)?;
    }

    let id = verified.external_id.as_deref();
    let is_sealed = |id: &&str| provider.sender_chooses_ids || id.len() > CLEAR_ID_BYTES || !providers::is_plain_id(id);
    let envelope = envelope(inbound, provider.redactor(options), id.filter(is_sealed), &account);
    let (sealed, parts) = gateway.ledger.seal_request(&envelope, &inbound.body)?;
    let received = Received {
        delivery: DeliveryId::default(),
        source: inbound.source.clone(),
        provider: provider.name.into(),
        family: Family::Webhook,
        trust_mode: trust_mode(verified.trust),
        verified: verified.trust == Trust::Signed,
        verify_detail: verified.verify_detail.into(),
        status: Status::Pending,
        external_id: id.filter(|id| !is_sealed(id)).map(Into::into),
        id_is_sealed: envelope.external_id.is_some(),
        event_type: verified.event_type.as_deref().map(Into::into),
        action: verified.action.as_deref().map(Into::into),
        payload_size: inbound.body.len() as u64,
        sealed,
        dedup_key: dedup_key(&gateway.ledger, door, inbound, &verified, &account),
        key_last_used: None,
        nonce: verified
            .nonce
            .as_ref()
            .map(|nonce| gateway.ledger.key("nonce", &[inbound.source.as_bytes(), nonce.as_bytes()])),
        signed_at: verified.signed_timestamp,
        secret_version: verified.secret_index.and_then(|index| kit.secret_versions.get(index)).cloned(),
        traceparent: inbound.traceparent.clone(),
    };
    let is_known_type = kit.known_events.allows(received.event_type.as_deref());
    let arrival = Box::new(Arrival { received, source_version: door.source.version, account, is_known_type });
    Ok((arrival, parts))
}

fn trust_mode(trust: Trust) -> TrustMode {
    match trust {
        Trust::Signed => TrustMode::Signed,
        Trust::Token => TrustMode::Token,
        Trust::Open => TrustMode::Open,
    }
}

fn envelope<'a>(
    inbound: &'a Inbound,
    redact: impl Fn(&str, &[u8]) -> Option<&'static str>,
    external_id: Option<&'a str>,
    account: &'a Account,
) -> Envelope<'a> {
    let headers = inbound.headers.iter().map(|(name, value)| {
        let redacted = redact(name.as_str(), value.as_bytes());
        (name.as_str().into(), redacted.map_or_else(|| String::from_utf8_lossy(value.as_bytes()), Cow::Borrowed))
    });
    Envelope {
        salt: hookledger_store::random(),
        headers: headers.collect(),
        query: providers::redact_query(inbound.request().query()),
        source_ip: inbound.address,
        external_id: external_id.map(Cow::Borrowed),
        account: Cow::Borrowed(account),
    }
}

fn dedup_key(ledger: &Ledger, door: &Door, inbound: &Inbound, verified: &Verified, account: &Account) -> Option<Key> {
    // GitHub gives one id to every hook that an event goes to, so on a shared source the account is part of the key.
    let holder = match account.installation {
        Some(installation) => Text::of(format_args!("#{installation}")),
        None => account.owner.as_ref().map(|owner| Text::of(format_args!("@{owner}"))).unwrap_or_default(),
    };
    let (source, provider, holder) = (inbound.source.as_bytes(), door.provider.name.as_bytes(), holder.as_bytes());
    match (&verified.external_id, &verified.fingerprint) {
        (Some(id), _) => {
            let mut key = ledger.key("delivery id", &[source, provider, holder, id.as_bytes()]);
            key.0[..8].copy_from_slice(&ledger.id_digest(id));
            Some(key)
        }
        (None, Some(fingerprint)) => Some(ledger.key("signed body", &[source, provider, holder, fingerprint])),
        (None, None) => None,
    }
}
