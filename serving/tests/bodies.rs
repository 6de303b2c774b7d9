//! The budget for bodies, on a paused clock, with bodies fed by hand.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hookledger_serving::{BodyBudget, BodyError, BodyLimits, Room};
use http_body_util::Full;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::sleep;

// The default limits, with a KiB standing for each MiB.
const KIB: usize = 1024;
const MEMORY: usize = 256 * KIB;
const LARGE_SHARE: usize = 160 * KIB;
const MAX: usize = 32 * KIB;

type Reading = JoinHandle<Result<(Bytes, Room), BodyError>>;

struct Fed {
    chunks: UnboundedReceiver<Bytes>,
    declared: Option<usize>,
}

impl Body for Fed {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(ready!(self.chunks.poll_recv(context)).map(|chunk| Ok(Frame::data(chunk))))
    }

    fn size_hint(&self) -> SizeHint {
        self.declared.map_or_else(SizeHint::new, |length| SizeHint::with_exact(length as u64))
    }
}

fn budget() -> BodyBudget {
    BodyBudget::new(BodyLimits { memory: MEMORY, ..BodyLimits::default() })
}

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

fn content(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

/// Sends the first `sent` bytes. The body ends when the sender is dropped.
fn begin(budget: &BodyBudget, declared: Option<usize>, sent: usize, max: usize) -> (UnboundedSender<Bytes>, Reading) {
    let (sender, chunks) = unbounded_channel();
    for chunk in content(sent).chunks(100) {
        sender.send(Bytes::copy_from_slice(chunk)).unwrap();
    }
    let budget = budget.clone();
    (sender, tokio::spawn(async move { budget.read(Fed { chunks, declared }, max).await }))
}

fn whole(budget: &BodyBudget, length: usize, declared: bool, max: usize) -> Reading {
    begin(budget, declared.then_some(length), length, max).1
}

async fn length_of(reading: Reading) -> Result<usize, BodyError> {
    let (bytes, _) = reading.await.unwrap()?;
    assert_eq!(bytes, content(bytes.len()));
    Ok(bytes.len())
}

async fn fill_large_share(budget: &BodyBudget) -> Room {
    whole(budget, LARGE_SHARE, true, LARGE_SHARE).await.unwrap().unwrap().1
}

/// Sends `length` bytes in 25 even steps over `time`.
fn paced(budget: &BodyBudget, length: usize, declared: bool, time: Duration) -> Reading {
    let (sender, reading) = begin(budget, declared.then_some(length), 0, MAX);
    tokio::spawn(async move {
        for chunk in content(length).chunks(length.div_ceil(25)) {
            let _ = sender.send(Bytes::copy_from_slice(chunk));
            sleep(time / 25).await;
        }
    });
    reading
}

#[test]
fn a_body_of_one_frame_needs_no_copy_and_no_timer() {
    let (budget, sent) = (budget(), Bytes::from(content(KIB)));
    let without_timers = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (bytes, room) = without_timers.block_on(budget.read(Full::new(sent.clone()), MAX)).unwrap();
    assert_eq!((bytes.as_ptr(), budget.in_use()), (sent.as_ptr(), KIB));
    drop(room);
    assert_eq!(budget.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn max_is_the_most_whether_declared_or_not() {
    let budget = budget();
    for declared in [true, false] {
        for max in [0, 1, 150, KIB, KIB + 1, MAX, 2 * MEMORY] {
            let (bytes, room) = whole(&budget, max, declared, max).await.unwrap().unwrap();
            assert_eq!((bytes, budget.in_use()), (content(max).into(), max));
            drop(room);
            assert_eq!(length_of(whole(&budget, max + 1, declared, max)).await, Err(BodyError::TooLarge));
        }
    }
    let (_silent, reading) = begin(&budget, Some(MAX + 1), 0, MAX);
    assert_eq!(length_of(reading).await, Err(BodyError::TooLarge));
    assert_eq!(length_of(whole(&budget, MAX, false, usize::MAX)).await, Ok(MAX));
    let cut_short = begin(&budget, Some(500), 499, MAX).1;
    assert_eq!(length_of(cut_short).await, Err(BodyError::Broken));
    assert_eq!(budget.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_body_has_its_time_and_may_stall_while_nobody_waits() {
    for sent in [0, 100, 5 * KIB] {
        for (pause, expected) in [(59.9, Ok(MAX)), (60.1, Err(BodyError::TooSlow))] {
            let (sender, reading) = begin(&budget(), Some(MAX), sent, MAX);
            sleep(seconds(pause)).await;
            let _ = sender.send(Bytes::from(content(MAX)).slice(sent..));
            drop(sender);
            assert_eq!(length_of(reading).await, expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_body_waits_a_while_and_small_ones_do_not() {
    for (held, expected) in [(7.9, Ok(MAX)), (8.1, Err(BodyError::NoRoom))] {
        let budget = budget();
        let room = fill_large_share(&budget).await;
        let waiting = whole(&budget, MAX, true, MAX);
        for declared in [true, false] {
            assert_eq!(length_of(whole(&budget, KIB, declared, MAX)).await, Ok(KIB));
        }
        sleep(seconds(held)).await;
        drop(room);
        assert_eq!(length_of(waiting).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_most_waiters_the_refusal_is_immediate() {
    let budget = budget();
    let room = fill_large_share(&budget).await;
    let readings: Vec<_> = (0..1025).map(|_| whole(&budget, 2 * KIB, true, MAX)).collect();
    sleep(seconds(0.1)).await;
    drop(room);
    let mut refused = 0;
    for reading in readings {
        refused += usize::from(length_of(reading).await == Err(BodyError::NoRoom));
    }
    assert_eq!(refused, 1);
}

/// Each body is held for `held` once it is whole, as it is while it is stored.
async fn all_get_through(budget: &BodyBudget, readings: Vec<(usize, Reading)>, held: Duration) {
    let mut stored = tokio::task::JoinSet::new();
    for (length, reading) in readings {
        let budget = budget.clone();
        stored.spawn(async move {
            let (bytes, _room) = reading.await.unwrap().unwrap();
            assert!(bytes == content(length) && budget.in_use() <= MEMORY);
            sleep(held).await;
        });
    }
    stored.join_all().await;
    assert_eq!(budget.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn twenty_large_uploads_wait_their_turn_however_slow_the_disk() {
    for declared in [true, false] {
        for (sending, held) in [(0.1, 0.1), (5.0, 1.0), (0.1, 5.0)] {
            let budget = budget();
            let uploads = (0..20).map(|_| (25 * KIB, paced(&budget, 25 * KIB, declared, seconds(sending))));
            all_get_through(&budget, uploads.collect(), seconds(held)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn half_read_bodies_never_deadlock() {
    for seed in 0..10 {
        let (budget, mut random) = (budget(), fastrand::Rng::with_seed(seed));
        let uploads = (0..60).map(|_| {
            let length = random.usize(1..=MAX) >> random.u8(0..6) | 1;
            (length, paced(&budget, length, random.bool(), seconds(random.f64())))
        });
        all_get_through(&budget, uploads.collect(), seconds(0.05)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn declaring_much_holds_little() {
    let budget = budget();
    let idlers: Vec<_> = (0..500).map(|index| begin(&budget, Some(MAX), index % 2, MAX)).collect();
    idlers.iter().for_each(|(sender, _)| sender.send(Bytes::from("x")).unwrap());
    sleep(seconds(0.1)).await;
    assert!(budget.in_use() <= 250 * 2 * 8);
    assert_eq!(length_of(whole(&budget, MAX, true, MAX)).await, Ok(MAX));
    assert!(idlers.iter().all(|(_, reading)| !reading.is_finished()));
}

#[tokio::test(start_paused = true)]
async fn stalled_and_trickling_uploads_make_way_and_steady_ones_do_not() {
    for (length, count) in [(MAX, 4), (KIB, 63)] {
        let budget = budget();
        let steady = paced(&budget, length, true, seconds(20.0));
        let stalled: Vec<_> = (0..count).map(|_| begin(&budget, Some(length), length / 2, MAX)).collect();
        let trickle = stalled[0].0.clone();
        tokio::spawn(async move {
            while trickle.send(Bytes::from("x")).is_ok() {
                sleep(seconds(0.5)).await;
            }
        });
        sleep(seconds(5.0)).await;
        assert!(budget.read(Full::new(Bytes::from(content(KIB))), MAX).await.is_ok());
        assert!(stalled.iter().all(|(_, reading)| !reading.is_finished()));
        let waiting = whole(&budget, length, true, MAX);
        assert_eq!(length_of(waiting).await, Ok(length));
        assert!(stalled.iter().any(|(_, reading)| reading.is_finished()));
        for (_sender, reading) in stalled {
            assert_eq!(reading.await.unwrap().unwrap_err(), BodyError::TooSlow);
        }
        assert_eq!(length_of(steady).await, Ok(length));
    }
}

#[tokio::test(start_paused = true)]
async fn chunked_bodies_waiting_to_grow_large_do_not_shut_small_ones_out() {
    let budget = budget();
    let _room = fill_large_share(&budget).await;
    let _waiting: Vec<_> = (0..64).map(|_| whole(&budget, MAX, false, MAX)).collect();
    sleep(seconds(0.1)).await;
    let small = whole(&budget, KIB, false, MAX);
    sleep(seconds(3.0)).await;
    assert!(small.is_finished());
    assert_eq!(length_of(small).await, Ok(KIB));
}
