//! The promises about what is kept.

use std::net::Ipv4Addr;

use hookledger_proof::Frontier;
use hookledger_schemas::event::{Data, ErasureCause, PayloadErased};
use hookledger_schemas::{DeliveryId, Position};
use memchr::memmem::Finder;

use super::Findings;
use crate::evidence::Evidence;
use crate::setup::{ADDRESS, NAS, PRIVATE};

/// The end of a sealed part, by which it is looked for.
const TAG_BYTES: usize = 16;

pub fn acknowledged_means_durable(evidence: &Evidence, findings: &mut Findings) {
    for (post, id) in evidence.seen.acknowledged() {
        let delivery = evidence.refolded.deliveries.iter().find(|delivery| delivery.id == id);
        findings.expect(delivery.is_some(), format_args!("{id} was acknowledged, and is not in the log"));
        let (sent, kept) = (&evidence.seen.webhooks[post.webhook], evidence.webhook_of(id));
        let is_its_own = kept.is_some_and(|kept| (kept.source, &kept.id) == (sent.source, &sent.id));
        findings.expect(is_its_own, format_args!("{id} is not the delivery of {}", sent.id));
    }
    for delivery in evidence.refolded.deliveries.iter().filter(|delivery| delivery.erased.is_none()) {
        let is_readable = evidence.payloads.contains_key(&delivery.position());
        findings.expect(is_readable, format_args!("the payload of {} is lost", delivery.id));
    }
    for logged in &evidence.log {
        let Data::PayloadErased(erased) = &logged.event.data else { continue };
        let id = erased.delivery;
        findings.expect(has_cause(evidence, erased), format_args!("{id} was erased without cause"));
        findings.expect(!is_held(evidence, id, logged.event.position), format_args!("{id} was erased under a hold"));
    }
}

/// No lifetime but one is over within a run, however the clocks jump.
fn has_cause(evidence: &Evidence, erased: &PayloadErased) -> bool {
    match erased.cause {
        ErasureCause::Retention => evidence.webhook_of(erased.delivery).is_some_and(|webhook| webhook.source == NAS),
        ErasureCause::Request => erased.erasure.is_some() || evidence.seen.asked_to_erase.contains(&erased.delivery),
    }
}

fn is_held(evidence: &Evidence, id: DeliveryId, at: Position) -> bool {
    evidence.seen.holds.iter().filter(|(_, held)| *held == id).any(|(hold, _)| {
        evidence.log[..at as usize].iter().fold(false, |is_held, logged| match &logged.event.data {
            Data::HoldPlaced(placed) if placed.id == *hold => true,
            Data::HoldReleased(released) if released.id == *hold => false,
            _ => is_held,
        })
    })
}

pub fn bytes_are_kept_exactly(evidence: &Evidence, findings: &mut Findings) {
    for (event, received) in evidence.received() {
        let Some(payload) = evidence.payloads.get(&event.position) else { continue };
        let is_exact = payload.body == evidence.webhook_of_size(received.payload_size).body;
        findings.expect(is_exact, format_args!("{} is stored with other bytes", received.delivery));
    }
    for forwarded in &evidence.seen.forwarded {
        let is_exact = evidence.webhook_of(forwarded.delivery).is_some_and(|webhook| webhook.body == forwarded.body);
        findings.expect(is_exact, format_args!("{} was forwarded with other bytes", forwarded.delivery));
    }
}

pub fn the_log_is_the_only_truth(evidence: &Evidence, findings: &mut Findings) {
    for view in &evidence.last_views {
        let is_same = *view == evidence.refolded || (!evidence.has_settled && view.head < evidence.refolded.head);
        findings.expect(is_same, format_args!("a node at {} answers otherwise than a new fold", view.head));
    }
    let mut tree = Frontier::default();
    let mut views: Vec<_> = evidence.seen.views.iter().zip(&evidence.refolded_counts).collect();
    views.sort_by_key(|(view, _)| view.head);
    for (view, counts) in views {
        let unhashed = evidence.log.iter().take(view.head as usize).skip(tree.size() as usize);
        unhashed.for_each(|logged| tree.push(&logged.line));
        findings.expect(view.tree == tree, format_args!("a node at {} had folded another log", view.head));
        findings.expect(view.counts == *counts, format_args!("a node at {} had counted otherwise", view.head));
    }
}

pub fn nothing_private_is_in_the_log(evidence: &Evidence, findings: &mut Findings) {
    for private in [PRIVATE, &Ipv4Addr::from(ADDRESS).to_string()].map(Finder::new) {
        for logged in &evidence.log {
            let position = logged.event.position;
            findings.expect(private.find(&logged.line).is_none(), format_args!("event {position} has private text"));
        }
        for (name, bytes) in evidence.log_files.iter().chain(&evidence.projection_files) {
            findings.expect(private.find(bytes).is_none(), format_args!("{name} has private text"));
        }
    }
    for (post, id) in evidence.seen.acknowledged() {
        if let Some((credential, payload)) = post.credential.as_ref().zip(evidence.payloads.get(&id.position())) {
            findings.expect(!payload.envelope.contains(credential), format_args!("{id} is stored with its credential"));
        }
    }
    if evidence.has_settled {
        what_is_erased_is_gone(evidence, findings);
    }
}

fn what_is_erased_is_gone(evidence: &Evidence, findings: &mut Findings) {
    for (position, slot) in evidence.log.iter().flat_map(|logged| logged.event.data.erases()) {
        let part = &evidence.log[position as usize - 1].parts[usize::from(slot)];
        let tag = Finder::new(&part[part.len() - TAG_BYTES..]);
        let holder = evidence.log_files.iter().find(|(_, bytes)| tag.find(bytes).is_some()).map(|(name, _)| name);
        findings.expect(holder.is_none(), format_args!("the erased part {slot} of event {position} is in {holder:?}"));
    }
    for delivery in evidence.refolded.deliveries.iter().filter(|delivery| delivery.source == NAS) {
        let is_dealt_with = delivery.erased.is_some() || evidence.seen.asked_to_hold.contains(&delivery.id);
        findings.expect(is_dealt_with, format_args!("{} has outlived its retention", delivery.id));
    }
}
