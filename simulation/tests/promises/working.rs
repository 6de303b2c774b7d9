//! The promises that work is done, and done once.

use std::collections::{BTreeMap, HashSet};

use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::{Data, ErasureCause, Status};

use super::Findings;
use crate::evidence::{Answer, Evidence, View};
use crate::setup::NOT_IDEMPOTENT;

pub fn one_delivery_per_id(evidence: &Evidence, findings: &mut Findings) {
    let mut ids = HashSet::new();
    for (_, received) in evidence.received() {
        let webhook = evidence.webhook_of_size(received.payload_size);
        let is_first = ids.insert((webhook.source, webhook.tenant, &webhook.id));
        findings.expect(is_first, format_args!("{} of {} has two deliveries", webhook.id, webhook.source));
    }
    let mut called_new = HashSet::new();
    for post in &evidence.seen.posts {
        if let Some(Answer::Stored { id, is_duplicate: false }) = post.answer {
            findings.expect(called_new.insert(id), format_args!("{id} was called new twice"));
        }
    }
    for id in evidence.received().map(|(_, received)| received.delivery) {
        let is_start = |data: &Data| matches!(data, Data::SendStarted(started) if started.delivery == id);
        let started = evidence.log.iter().filter(|logged| is_start(&logged.event.data)).count();
        let sent = evidence.seen.forwarded.iter().filter(|own| own.delivery == id && own.target == NOT_IDEMPOTENT);
        findings.expect(sent.count() <= started, format_args!("{id} was sent more often than is on record"));
    }
    if evidence.is_shared {
        one_node_works_at_a_time(evidence, findings);
    }
}

fn one_node_works_at_a_time(evidence: &Evidence, findings: &mut Findings) {
    let mut holder = None;
    for logged in &evidence.log {
        let (data, position) = (&logged.event.data, logged.event.position);
        let is_the_holders = match data {
            Data::LeaseTaken(_) => {
                holder = Some(logged.process);
                true
            }
            Data::DeliveryRouted(_) | Data::SendStarted(_) | Data::SendTried(_) | Data::DeliveryProcessed(_) => true,
            Data::CircuitOpened(_) | Data::CircuitClosed(_) | Data::ClockJumped(_) | Data::ErasureAdvanced(_) => true,
            Data::PayloadErased(erased) => erased.cause == ErasureCause::Retention,
            _ => false,
        };
        let is_allowed = !is_the_holders || holder == Some(logged.process);
        findings.expect(is_allowed, format_args!("{} {position} is from a node without the lease", data.name()));
    }
}

pub fn nothing_stalls_unseen(evidence: &Evidence, findings: &mut Findings) {
    findings.expect(evidence.has_settled, format_args!("work is left long after the last fault"));
    for view in evidence.views() {
        the_counts_add_up(view, findings);
        for delivery in &view.deliveries {
            let has_next_step = view.queued.iter().any(|(.., position)| *position == delivery.position());
            let (id, status) = (delivery.id, delivery.status());
            let is_fitting = has_next_step == (status == Status::Pending);
            findings.expect(is_fitting, format_args!("{id} is {status:?}, and queued: {has_next_step}"));
        }
    }
    for logged in &evidence.log {
        let Data::DeliveryProcessed(processed) = &logged.event.data else { continue };
        let id = processed.delivery;
        for target in &processed.targets {
            let mut tries =
                evidence.seen.forwarded.iter().filter(|own| own.delivery == id && own.target == target.as_str());
            findings.expect(tries.any(|own| own.is_taken), format_args!("{id} is processed, and {target} lacks it"));
        }
    }
    let mut unfinished = BTreeMap::new();
    for logged in &evidence.log {
        match &logged.event.data {
            Data::ErasureStarted(started) => unfinished.insert(&started.id, logged.event.position),
            Data::ErasureFinished(finished) => unfinished.remove(&finished.id),
            _ => None,
        };
    }
    findings.expect(unfinished.is_empty(), format_args!("erasures never finished: {unfinished:?}"));
}

fn the_counts_add_up(view: &View, findings: &mut Findings) {
    for &status in Status::ALL {
        let having = || view.deliveries.iter().filter(|delivery| delivery.status() == status);
        let is_listed = having().map(Delivery::position).eq(view.by_status[status.word()].iter().copied());
        findings.expect(is_listed, format_args!("the list of what is {status:?} is wrong at {}", view.head));
        for (&scope, counts) in &view.counts {
            let count = having().filter(|own| scope == WHOLE_LEDGER || own.tenant.as_deref() == Some(scope)).count();
            let is_counted = counts.with_status(status) == count as u64;
            findings.expect(is_counted, format_args!("the count of {status:?} in {scope:?} is wrong at {}", view.head));
        }
    }
}
