//! What a verifier does with one request: checks it, seals it and describes it for the log.

use std::borrow::Cow;
use std::sync::Arc;

use hookledger_providers::{self as providers, Options, Settings, Trust, Verdict, Verified};
use hookledger_schemas::command::Arrival;
use hookledger_schemas::event::TrustMode;
use hookledger_schemas::registry::Account;
use hookledger_schemas::{Key, Text, Time, destination};

use super::kit::Kit;
use super::{Admitted, Door, Inbound, Reception, Sealed};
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
) -> Result<Sealed> {
    let (source, provider) = (&door.source.settings, door.provider);
    let (registry, account) =
        (gateway.registry(), Account { installation: verified.installation, owner: verified.owner.take() });
    if let Some(tenant) = destination(&registry, &inbound.source, source, &account) {
        gateway.take_from_rate(&registry, tenant, now)?;
    }

    let (dedup_key, item_keys) = dedup_keys(&gateway.ledger, door, inbound, &verified, &account);
    let redact = provider.redactor(options);
    let headers = inbound.headers.iter().map(|(name, value)| {
        let redacted = redact(name.as_str(), value.as_bytes());
        (name.as_str().into(), redacted.map_or_else(|| String::from_utf8_lossy(value.as_bytes()), Cow::Borrowed))
    });
    let admitted = Admitted {
        source: &inbound.source,
        source_version: door.source.version,
        provider: provider.name,
        trust_mode: trust_mode(verified.trust),
        external_id: verified.external_id.as_deref(),
        is_id_private: provider.sender_chooses_ids,
        dedup_key,
        verify_detail: verified.verify_detail.into(),
        event_type: verified.event_type.as_deref(),
        account,
        address: Some(inbound.address),
        headers: headers.collect(),
        query: providers::redact_query(inbound.request().query()),
        body: &inbound.body,
    };
    let (mut arrival, parts) = admitted.seal(&gateway.ledger, kit)?;
    if source.shared && provider.name == "github" && verified.event_type.as_deref() == Some("installation") {
        let header = |name| inbound.headers.get(name)?.to_str().ok();
        let text =
            providers::json_text(header("content-type"), header("content-encoding"), &inbound.body, source.max_body());
        arrival.installation = text.ok().and_then(|text| crate::apps::news_in(&text));
    }
    let received = &mut arrival.received;
    received.item_keys = item_keys;
    received.action = verified.action.as_deref().map(Into::into);
    received.nonce =
        verified.nonce.map(|nonce| gateway.ledger.key("nonce", &[inbound.source.as_bytes(), nonce.as_bytes()]));
    received.signed_at = verified.signed_timestamp;
    received.secret_version = verified.secret_index.and_then(|index| kit.secret_versions.get(index)).cloned();
    received.traceparent = inbound.traceparent.clone();
    Ok((arrival, parts))
}

fn trust_mode(trust: Trust) -> TrustMode {
    match trust {
        Trust::Signed => TrustMode::Signed,
        Trust::Token => TrustMode::Token,
        Trust::Open => TrustMode::Open,
    }
}

/// The request's own key, and those of its items.
fn dedup_keys(
    ledger: &Ledger,
    door: &Door,
    inbound: &Inbound,
    verified: &Verified,
    account: &Account,
) -> (Option<Key>, Vec<Key>) {
    // GitHub gives one id to every hook that an event goes to, so on a shared source the account is part of the key.
    let holder = match account.installation {
        Some(installation) => Text::of(format_args!("#{installation}")),
        None => account.owner.as_ref().map(|owner| Text::of(format_args!("@{owner}"))).unwrap_or_default(),
    };
    let (source, provider, holder) = (inbound.source.as_bytes(), door.provider.name.as_bytes(), holder.as_bytes());
    // A source may pass to another tenant, whose deliveries must not meet the first one's.
    let owner = door.source.settings.owner().map_or("", |owner| owner.as_str()).as_bytes();
    // A fingerprint covers only what is signed, and two events of one second may share all of that.
    let unsigned: &[u8] = if verified.trust == Trust::Signed { &[] } else { &inbound.body };
    let key_of =
        |fingerprint: &[u8; 32]| ledger.key("signed body", &[source, owner, provider, holder, fingerprint, unsigned]);
    let own = match &verified.external_id {
        Some(id) => Some(ledger.dedup_key(&[source, owner, provider, holder], id)),
        None => verified.fingerprint.as_ref().map(key_of),
    };
    (own, verified.item_fingerprints.iter().map(key_of).collect())
}
