//! The promises about who is let in, and as whom.

use std::collections::{BTreeMap, HashSet};

use hookledger_schemas::event::{Data, Family};

use super::Findings;
use crate::evidence::{Answer, Evidence, Webhook};
use crate::operator::ERASING_TENANT;
use crate::setup::{FORGE, NAS};

/// Of one process: its budget of 100, the counts that follow, and what a jump of the clock adds. A flood has more.
pub const MOST_REJECTION_EVENTS: usize = 180;

fn trust_in(webhook: &Webhook) -> (&'static str, bool) {
    match webhook.source {
        FORGE => ("signed", true),
        NAS => ("token", false),
        _ => ("open", false),
    }
}

pub fn trust_is_never_overstated(evidence: &Evidence, findings: &mut Findings) {
    for (post, id) in evidence.seen.acknowledged() {
        findings.expect(!post.is_unentitled, format_args!("a request with no right to it was answered with {id}"));
    }
    for (_, received) in evidence.received() {
        let is_true = (received.trust_mode.word(), received.verified)
            == trust_in(evidence.webhook_of_size(received.payload_size));
        let is_whole = received.family == Family::Webhook && !received.verify_detail.is_empty();
        findings.expect(is_true && is_whole, format_args!("{} is logged with the wrong trust", received.delivery));
    }
    for delivery in evidence.views().flat_map(|view| &view.deliveries) {
        let is_true = (delivery.trust_mode.word(), delivery.is_verified())
            == trust_in(evidence.webhook_of_size(delivery.payload_size));
        findings.expect(is_true, format_args!("{} is shown with the wrong trust", delivery.id));
    }
    for forwarded in &evidence.seen.forwarded {
        let header = |name: &str| forwarded.headers.get(name).and_then(|value| value.to_str().ok());
        let told = header("hookledger-trust").zip(header("hookledger-verified").and_then(|text| text.parse().ok()));
        let is_true = told == evidence.webhook_of(forwarded.delivery).map(trust_in);
        let is_whole = header("hookledger-family").and(header("hookledger-verify-detail")).is_some();
        findings.expect(is_true && is_whole, format_args!("{} was sent with the wrong trust", forwarded.delivery));
    }
}

pub fn refused_input_leaves_no_payload(evidence: &Evidence, findings: &mut Findings) {
    let let_in = evidence.seen.posts.iter().filter(|post| !post.is_unentitled && post.answer != Some(Answer::Refused));
    let sizes: HashSet<_> = let_in.map(|post| evidence.seen.webhooks[post.webhook].body.len() as u64).collect();
    let mut rejections = BTreeMap::<_, usize>::new();
    for logged in &evidence.log {
        let position = logged.event.position;
        let kept = match &logged.event.data {
            Data::DeliveryReceived(received) => Some(received.payload_size),
            Data::DeliveryDuplicated(duplicated) => duplicated.variant.map(|variant| variant.payload_size),
            Data::DeliveryRejected(_) => {
                *rejections.entry(logged.process).or_default() += 1;
                None
            }
            _ => continue,
        };
        let is_clean = kept.map_or(logged.parts.is_empty(), |size| sizes.contains(&size));
        findings.expect(is_clean, format_args!("event {position} keeps what was refused"));
    }
    for (process, count) in rejections {
        findings.expect(count <= MOST_REJECTION_EVENTS, format_args!("process {process} logged {count} rejections"));
    }
}

pub fn a_tenant_has_only_its_own(evidence: &Evidence, findings: &mut Findings) {
    let owner = |id| evidence.webhook_of(id).map(|webhook| webhook.tenant);
    for logged in &evidence.log {
        let (event, Some(id)) = (&logged.event, logged.event.data.delivery()) else { continue };
        let is_own = owner(id) == Some(event.tenant.as_deref());
        findings.expect(is_own, format_args!("event {} is filed under another tenant", event.position));
        if matches!(&event.data, Data::PayloadErased(erased) if erased.erasure.is_some()) {
            findings.expect(owner(id) == Some(Some(ERASING_TENANT)), format_args!("another tenant erased {id}"));
        }
    }
    for (post, id) in evidence.seen.acknowledged() {
        let is_own = owner(id).is_none_or(|owner| owner == evidence.seen.webhooks[post.webhook].tenant);
        findings.expect(is_own, format_args!("another tenant's sender was told of {id}"));
    }
    for forwarded in &evidence.seen.forwarded {
        let is_own = owner(forwarded.delivery).is_none_or(|owner| owner == Some(forwarded.tenant.as_str()));
        findings.expect(is_own, format_args!("{} went to a target of {}", forwarded.delivery, forwarded.tenant));
    }
    for view in evidence.views() {
        for (&tenant, listed) in &view.by_tenant {
            let own =
                view.deliveries.iter().filter(|own| evidence.webhook_of_size(own.payload_size).tenant == Some(tenant));
            let is_exact = own.map(|delivery| delivery.position()).eq(listed.iter().copied());
            findings.expect(is_exact, format_args!("the list of {tenant} is wrong at {}", view.head));
        }
    }
}
