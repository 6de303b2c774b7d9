//! Each checker can fail: the evidence of a sound run is spoiled in one way at a time.

use std::sync::{Arc, LazyLock};

use hookledger_schemas::DeliveryId;
use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::{Data, ErasureCause, Status};
use hookledger_schemas::tally::Movement;

use super::check;
use super::receiving::MOST_REJECTION_EVENTS;
use crate::evidence::{Answer, Evidence, Logged, Post};
use crate::setup::{NOT_IDEMPOTENT, PRIVATE};
use crate::stage::Stage;
use crate::{scratch_folder, world};

/// The first run that has something of everything to spoil.
static SOUND: LazyLock<Evidence> = LazyLock::new(|| {
    let has_everything = |evidence: &Evidence| {
        let has = |name: &str| evidence.log.iter().any(|logged| logged.event.data.name() == name);
        evidence.is_shared
            && ["DeliveryRejected", "SendStarted", "PayloadErased", "DeliveryProcessed"].into_iter().all(has)
            && !(evidence.seen.views.is_empty() || evidence.payloads.is_empty())
            && check(evidence).iter().all(|(_, findings)| findings.breach.is_none())
    };
    let mut runs = (0..100).filter_map(|seed| world::run(&Arc::new(Stage::new(seed)), scratch_folder().path()).ok());
    runs.find(has_everything).expect("a sound run")
});

#[track_caller]
fn is_caught(promise: &str, words: &str, spoil: impl FnOnce(&mut Evidence)) {
    let mut evidence = SOUND.clone();
    spoil(&mut evidence);
    let breach = check(&evidence).into_iter().find(|(name, _)| *name == promise).and_then(|(_, found)| found.breach);
    assert!(breach.as_ref().is_some_and(|breach| breach.contains(words)), "{breach:?}");
}

fn first<'a>(evidence: &'a mut Evidence, name: &str) -> &'a mut Logged {
    evidence.log.iter_mut().find(|logged| logged.event.data.name() == name).unwrap()
}

fn acknowledged(evidence: &mut Evidence) -> &mut Post {
    let is_new = |post: &&mut Post| matches!(post.answer, Some(Answer::Stored { is_duplicate: false, .. }));
    evidence.seen.posts.iter_mut().find(is_new).unwrap()
}

#[test]
fn a_loss_is_caught() {
    let promise = "acknowledged_means_durable";
    is_caught(promise, "not in the log", |evidence| {
        acknowledged(evidence).answer = Some(Answer::Stored { id: DeliveryId::default(), is_duplicate: false });
    });
    is_caught(promise, "is lost", |evidence| evidence.payloads.clear());
    is_caught(promise, "without cause", |evidence| {
        evidence.seen.asked_to_erase.clear();
        let Data::PayloadErased(erased) = &mut first(evidence, "PayloadErased").event.data else { unreachable!() };
        (erased.cause, erased.erasure) = (ErasureCause::Request, None);
    });
}

#[test]
fn doing_something_twice_is_caught() {
    let promise = "one_delivery_per_id";
    is_caught(promise, "two deliveries", |evidence| {
        let again = first(evidence, "DeliveryReceived").clone();
        evidence.log.push(again);
    });
    is_caught(promise, "more often", |evidence| {
        let sent = evidence.seen.forwarded.iter().find(|own| own.target == NOT_IDEMPOTENT).unwrap().clone();
        evidence.seen.forwarded.extend(vec![sent; evidence.log.len()]);
    });
    is_caught(promise, "without the lease", |evidence| first(evidence, "SendStarted").process += 1);
}

#[test]
fn a_stall_is_caught() {
    let promise = "nothing_stalls_unseen";
    is_caught(promise, "work is left", |evidence| evidence.has_settled = false);
    is_caught(promise, "the count of", |evidence| {
        let stray = Movement::Moved { from: None, to: Status::Failed, bytes: 1 };
        evidence.refolded.counts.get_mut(WHOLE_LEDGER).unwrap().apply(stray);
    });
    is_caught(promise, "queued: true", |evidence| {
        let view = &mut evidence.refolded;
        let queue = hookledger_schemas::queue::Queue::routing(&"acme".into());
        view.queued.push((queue, Default::default(), view.deliveries[0].position()));
    });
    is_caught(promise, "lacks it", |evidence| evidence.seen.forwarded.clear());
}

#[test]
fn overstated_trust_is_caught() {
    let promise = "trust_is_never_overstated";
    is_caught(promise, "no right", |evidence| acknowledged(evidence).is_unentitled = true);
    is_caught(promise, "is logged", |evidence| {
        let Data::DeliveryReceived(received) = &mut first(evidence, "DeliveryReceived").event.data else {
            unreachable!()
        };
        received.verified ^= true;
    });
    is_caught(promise, "was sent", |evidence| _ = evidence.seen.forwarded[0].headers.remove("hookledger-trust"));
}

#[test]
fn keeping_what_was_refused_is_caught() {
    let promise = "refused_input_leaves_no_payload";
    is_caught(promise, "keeps", |evidence| first(evidence, "DeliveryRejected").parts.push(vec![1]));
    is_caught(promise, "keeps", |evidence| {
        evidence.seen.posts.iter_mut().for_each(|post| post.answer = Some(Answer::Refused));
    });
    is_caught(promise, "rejections", |evidence| {
        let rejection = first(evidence, "DeliveryRejected").clone();
        evidence.log.extend(vec![rejection; MOST_REJECTION_EVENTS]);
    });
}

#[test]
fn a_changed_byte_is_caught() {
    let promise = "bytes_are_kept_exactly";
    is_caught(promise, "is stored", |evidence| evidence.payloads.values_mut().next().unwrap().body[0] ^= 1);
    is_caught(promise, "was forwarded", |evidence| _ = evidence.seen.forwarded[0].body.split_to(1));
}

#[test]
fn state_that_is_not_from_the_log_is_caught() {
    let promise = "the_log_is_the_only_truth";
    is_caught(promise, "a new fold", |evidence| evidence.last_views[0].deliveries[0].failure = Some("unlogged".into()));
    is_caught(promise, "another log", |evidence| evidence.log[0].line.push(b' '));
    is_caught(promise, "counted", |evidence| {
        evidence.seen.views[0].counts.get_mut(WHOLE_LEDGER).unwrap().apply(Movement::Rejections(1));
    });
}

#[test]
fn a_leak_is_caught() {
    let promise = "nothing_private_is_in_the_log";
    is_caught(promise, "event 1 has", |evidence| evidence.log[0].line.extend(PRIVATE.bytes()));
    is_caught(promise, "has private", |evidence| evidence.projection_files[0].1.extend(PRIVATE.bytes()));
    is_caught(promise, "its credential", |evidence| {
        evidence.seen.posts.iter_mut().for_each(|post| post.credential = Some("x-note".into()));
    });
    is_caught(promise, "the erased part", |evidence| {
        let (position, _) = first(evidence, "PayloadErased").event.data.erases()[0];
        evidence.log_files.push(("a copy".into(), evidence.log[position as usize - 1].parts.concat()));
    });
    is_caught(promise, "outlived", |evidence| {
        evidence.refolded.deliveries.iter_mut().for_each(|own| own.erased = None)
    });
}

#[test]
fn crossing_between_tenants_is_caught() {
    let promise = "a_tenant_has_only_its_own";
    is_caught(promise, "filed under", |evidence| first(evidence, "SendStarted").event.tenant = Some("beta".into()));
    is_caught(promise, "went to", |evidence| evidence.seen.forwarded[0].tenant = "default".into());
    is_caught(promise, "the list of", |evidence| evidence.refolded.by_tenant.get_mut("beta").unwrap().push(1));
}
