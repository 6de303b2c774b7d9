//! Whether a verified request is a new delivery, and whose.

use super::{Decided, Decision, Stop, existing, install};
use crate::command::{Answer, Arrival, Declined, Sameness};
use crate::draft::{Draft, Occasion, Sighting};
use crate::event::{Data, Duplicated, Received, Status, Variant};
use crate::limits::{CLOCK_SKEW, NONCE_WINDOW, VARIANTS};
use crate::registry::{Account, Registry};
use crate::settings::{Quota, Source};
use crate::{DeliveryId, Key, Span, Text, Time};

/// The tenant that a delivery on this source belongs to; none means that it is ignored.
pub fn destination<'a>(registry: &'a Registry, id: &str, source: &'a Source, account: &Account) -> Option<&'a Text> {
    let own = source.tenant.as_ref().filter(|tenant| registry.tenants.contains_key(*tenant));
    if !source.shared {
        return own;
    }
    let by_installation = || registry.tenant_of(id, account.installation?);
    // A tenant that has installations gets an App's deliveries only through them: an account name can change hands.
    let by_owner = || {
        let tenant = registry.bound(&format!("{id}:{}", account.owner.as_ref()?))?;
        let has_installations = !registry.tenants.get(tenant)?.entry.settings.installations.0.is_empty()
            || registry.installations.has_any(tenant, id);
        (!has_installations || source.provider == "gitea").then_some(tenant)
    };
    by_installation().or_else(by_owner).or(own)
}

pub(super) fn receive(state: &Draft, arrival: &Arrival, occasion: &Occasion) -> Decided {
    let (registry, received) = (state.registry(), &arrival.received);
    let current = registry.sources.get(&received.source).filter(|source| source.version == arrival.source_version);
    let source = &current.filter(|source| registry.is_receiving(source)).ok_or(Declined::Stale)?.settings;
    let earlier = received.dedup_key.map(|key| state.sighting(key)).transpose()?.flatten();
    let is_recent = |sighting: &Sighting| occasion.now - sighting.at < source.dedup_window();
    let first = match earlier.filter(is_recent) {
        None => sighting_of_all(state, &received.item_keys, is_recent)?,
        seen => seen,
    };
    let bound = || destination(registry, &received.source, source, &arrival.account);
    // A nonce that does not cover the body only keeps its signature from another delivery, so it may come in a retry.
    if received.verified || first.is_none() {
        check_nonce(state, &received.source, received.nonce, occasion.now)?;
    }
    if let Some(first) = first {
        let is_same = match arrival.sameness {
            Sameness::Certain => true,
            Sameness::Likely => state.delivery_at(first.position)?.is_some_and(|first| first.key_last_used.is_none()),
            Sameness::Never => false,
        };
        if is_same && source.shared && is_anothers(state, first, bound())? {
            return Ok(Decision::nothing().answering(Answer::SeenByAnother(first.position)));
        }
        if is_same {
            return Ok(Decision::nothing().answering(Answer::Seen(first.position)));
        }
    }

    let news = arrival.installation.as_deref();
    let binding = news.map_or_else(Decision::nothing, |news| install::before(registry, &received.source, news));
    let newly_bound = binding.events.last().and_then(|(tenant, _)| tenant.clone());
    let tenant = newly_bound.as_ref().or_else(bound);
    let status = match tenant {
        None => Status::Ignored,
        Some(_) if !arrival.is_known_type => Status::Unknown,
        Some(tenant) => {
            let room = registry.quotas(tenant).pending_bytes;
            if room.is_some_and(|room| state.counts(tenant).pending_bytes() + received.payload_size > room.0) {
                return Err(Declined::OverQuota { tenant: tenant.clone(), quota: Quota::PendingBytes }.into());
            }
            Status::Pending
        }
    };
    let delivery = DeliveryId::new(occasion.now, state.head() + binding.events.len() as u64 + 1, occasion.random);
    let key_last_used = earlier.map(|first| first.position);
    let event = Box::new(Received { delivery, status, key_last_used, ..received.clone() });
    let mut decision = binding.and(tenant, Data::DeliveryReceived(event)).answering(Answer::Accepted(delivery));
    if let Some(data) = news.and_then(|news| install::after(&received.source, source.app.is_some(), news)) {
        decision = decision.and(tenant, data);
    }
    Ok(decision)
}

/// Signed items can be put together in any way, so a batch is a repeat when each of them has come before.
fn sighting_of_all(
    state: &Draft,
    items: &[Key],
    is_recent: impl Fn(&Sighting) -> bool,
) -> Result<Option<Sighting>, Stop> {
    let mut first = None;
    for item in items {
        let Some(seen) = state.sighting(*item)?.filter(&is_recent) else { return Ok(None) };
        first.get_or_insert(seen);
    }
    Ok(first)
}

fn is_anothers(state: &Draft, first: Sighting, tenant: Option<&Text>) -> Result<bool, Stop> {
    Ok(state
        .delivery_at(first.position)?
        .is_some_and(|first| first.tenant.is_some() && first.tenant.as_ref() != tenant))
}

pub(super) fn repeat(
    state: &Draft,
    id: DeliveryId,
    variant: Option<Variant>,
    nonce: Option<Key>,
    now: Time,
) -> Decided {
    let delivery = existing(state, id)?;
    check_nonce(state, &delivery.source, nonce, now)?;
    let tenant = delivery.tenant.as_ref();
    let has_tenant = tenant.is_some_and(|tenant| state.registry().tenants.contains_key(tenant));
    let is_stored = delivery.erased.is_none();
    let duplicated = Duplicated {
        delivery: Some(id),
        count: 1,
        requeued: delivery.status() == Status::Failed && has_tenant && is_stored,
        variant: variant.filter(|_| is_stored && delivery.variants.len() < VARIANTS),
        nonce,
    };
    Ok(Decision::event(tenant, Data::DeliveryDuplicated(duplicated)))
}

fn check_nonce(state: &Draft, source: &str, nonce: Option<Key>, now: Time) -> Result<(), Stop> {
    let Some(used) = nonce.map(|nonce| state.sighting(nonce)).transpose()?.flatten() else { return Ok(()) };
    // A nonce is remembered for as long as its timestamp can be good: twice the tolerance, by any node's clock.
    let tolerance = state.registry().sources.get(source).and_then(|source| source.settings.tolerance);
    let window = NONCE_WINDOW.max(Span(2 * tolerance.unwrap_or_default().0));
    if now <= used.at + window + CLOCK_SKEW { Err(Declined::UsedNonce.into()) } else { Ok(()) }
}
