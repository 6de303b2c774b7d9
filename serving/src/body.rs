//! Reads bodies into memory that all connections share.
//!
//! The memory is in three shares, so that no kind of body can crowd out another: bodies that arrived at once and so
//! cannot stall, other small ones, and large ones. A body is given room as it arrives, not for what it declares.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Body;
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::BodyLimits;
use crate::share::{Room, Share};

/// A body is small up to this fraction of the memory.
const SMALL_BODY_DIVISOR: usize = 256;
/// A buffer grows by this factor, so a client never holds more than this many times what it has sent.
const GROWTH: usize = 8;
/// The part of `stall_time` that is counted only once the room is wanted.
const LAST_CHANCE_DIVISOR: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is too large")]
    TooLarge,
    #[error("the body was sent too slowly")]
    TooSlow,
    #[error("there is no room for the body at present")]
    NoRoom,
    #[error("the body was cut off or badly framed")]
    Broken,
}

/// Clones share the memory.
#[derive(Clone, Debug)]
pub struct BodyBudget {
    limits: BodyLimits,
    arrived: Arc<Share>,
    small: Arc<Share>,
    large: Arc<Share>,
}

impl BodyBudget {
    pub fn new(limits: BodyLimits) -> BodyBudget {
        let eighths = |count: usize| Share::new(limits.memory / 8 * count);
        BodyBudget { limits, arrived: eighths(1), small: eighths(2), large: eighths(5) }
    }

    pub fn in_use(&self) -> usize {
        self.arrived.used() + self.small.used() + self.large.used()
    }

    pub async fn read<B>(&self, body: B, max: usize) -> Result<(Bytes, Room), BodyError>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let mut upload = Upload::begin(body, max, self.limits.body_time)?;
        // hyper often splits a body that has wholly arrived in two.
        let first = upload.next().await?.unwrap_or_default();
        let second = upload.next().await?.unwrap_or_default();
        let length = upload.received;
        let mut room = Room::empty(&self.arrived);
        if upload.ended && length <= self.small_body() && room.try_grow(length, length) {
            let bytes = if second.is_empty() { first } else { [first, second].concat().into() };
            return Ok((bytes, room.finish(length)));
        }
        // Boxed, to keep the future of the usual case small.
        Box::pin(self.collect(upload, [first, second])).await
    }

    fn small_body(&self) -> usize {
        self.limits.memory / SMALL_BODY_DIVISOR
    }

    async fn collect<B>(&self, mut upload: Upload<B>, opening: [Bytes; 2]) -> Result<(Bytes, Room), BodyError>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let mut buffer = Vec::new();
        let mut room = Room::empty(&self.small);
        let mut patience = Patience::default();
        let mut opening = opening.into_iter();
        let mut stall = pin!(self.outstay(Arc::clone(&self.small)));
        let mut on_pace_at = 0;
        loop {
            let chunk = match opening.next() {
                Some(chunk) => chunk,
                None => tokio::select! {
                    biased;
                    chunk = upload.next() => if let Some(chunk) = chunk? { chunk } else { break },
                    () = &mut stall => return Err(BodyError::TooSlow),
                },
            };
            let cramped = upload.received > room.bytes();
            if cramped {
                let began = Instant::now();
                self.enlarge(&mut room, upload.received, upload.length(), upload.max, &mut patience).await?;
                upload.excuse(began.elapsed());
                buffer.try_reserve_exact(room.bytes() - buffer.len()).map_err(|_| BodyError::NoRoom)?;
            }
            buffer.extend_from_slice(&chunk);
            if cramped || upload.received >= on_pace_at {
                let pace = self.limits.stall_time.div_duration_f64(self.limits.body_time);
                on_pace_at = upload.received.saturating_add((room.bytes() as f64 * pace) as usize);
                stall.set(self.outstay(Arc::clone(room.share())));
            }
        }
        buffer.shrink_to_fit();
        let room = room.finish(buffer.len());
        Ok((buffer.into(), room))
    }

    async fn enlarge(
        &self,
        room: &mut Room,
        needed: usize,
        length: Option<usize>,
        max: usize,
        patience: &mut Patience,
    ) -> Result<(), BodyError> {
        // A body of unknown length is taken to be small until it proves otherwise.
        let claim = length.unwrap_or(if needed <= self.small_body() { self.small_body().min(max) } else { max });
        // Steps are counted down from the claim, so that the last one fits it exactly.
        let mut bytes = claim;
        while bytes / GROWTH >= needed {
            bytes /= GROWTH;
        }
        if claim <= self.small_body() || Arc::ptr_eq(room.share(), &self.large) {
            return patience.grow(room, bytes, claim, &self.limits).await;
        }
        let mut larger = Room::empty(&self.large);
        *patience = Patience::default();
        tokio::select! {
            biased;
            grown = patience.grow(&mut larger, bytes, claim, &self.limits) => grown?,
            () = self.outstay(Arc::clone(&self.small)), if room.bytes() > 0 => return Err(BodyError::NoRoom),
        }
        *room = larger;
        Ok(())
    }

    /// Ends once `stall_time` has passed and someone is waiting for room in the share.
    async fn outstay(&self, share: Arc<Share>) {
        // Two sleeps, so that a pause of our own, which ends only the first, is not blamed on the client.
        let last_chance = self.limits.stall_time / LAST_CHANCE_DIVISOR;
        sleep(self.limits.stall_time - last_chance).await;
        loop {
            share.wanted().await;
            sleep(last_chance).await;
            if share.is_wanted() {
                return;
            }
        }
    }
}

/// The same bytes, which keep `held` until their last copy has gone: a room, or a place in a queue.
pub fn holding<T: Send + 'static>(bytes: Bytes, held: T) -> Bytes {
    struct Holding<T>(Bytes, T);
    impl<T> AsRef<[u8]> for Holding<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Holding(bytes, held))
}

/// One body's waits for room, added up.
#[derive(Default)]
struct Patience {
    waited: Duration,
    allowed: Duration,
    /// What had passed through the share when the wait was last renewed.
    passed: Option<usize>,
}

impl Patience {
    async fn grow(
        &mut self,
        room: &mut Room,
        bytes: usize,
        claim: usize,
        limits: &BodyLimits,
    ) -> Result<(), BodyError> {
        if room.try_grow(bytes, claim) {
            return Ok(());
        }
        let share = Arc::clone(room.share());
        let mut growing = pin!(room.grow(bytes, claim));
        loop {
            if self.waited >= self.allowed {
                let passed = share.passed();
                let moving =
                    |before| passed.wrapping_sub(before) >= claim.div_ceil(2) && self.allowed < limits.body_time;
                if !self.passed.is_none_or(moving) {
                    return Err(BodyError::NoRoom);
                }
                self.passed = Some(passed);
                self.allowed =
                    self.allowed.saturating_add(limits.room_wait).min(limits.body_time.max(limits.room_wait));
            }
            let began = Instant::now();
            let grown = timeout(self.allowed.saturating_sub(self.waited), &mut growing).await;
            self.waited += began.elapsed();
            if let Ok(grown) = grown {
                return if grown { Ok(()) } else { Err(BodyError::NoRoom) };
            }
        }
    }
}

/// A body's chunks, within its limits of size and time.
struct Upload<B> {
    body: B,
    declared: Option<usize>,
    max: usize,
    received: usize,
    ended: bool,
    time: Duration,
    yielded: bool,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<B: Body<Data = Bytes> + Unpin> Upload<B> {
    fn begin(body: B, max: usize, time: Duration) -> Result<Upload<B>, BodyError> {
        let hint = body.size_hint();
        if hint.lower() > max as u64 {
            return Err(BodyError::TooLarge);
        }
        let (declared, ended) = (hint.exact().map(|length| length as usize), body.is_end_stream());
        Ok(Upload { body, declared, max, received: 0, ended, time, yielded: false, deadline: None })
    }

    fn length(&self) -> Option<usize> {
        if self.ended { Some(self.received) } else { self.declared }
    }

    /// Takes a wait that was not the client's fault off its time.
    fn excuse(&mut self, wait: Duration) {
        if let Some(deadline) = &mut self.deadline {
            let later = deadline.deadline() + wait;
            deadline.as_mut().reset(later);
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, BodyError> {
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BodyError>> {
        if self.ended {
            return Poll::Ready(Ok(None));
        }
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            ready!(self.poll_deadline(context));
            return Poll::Ready(Err(BodyError::TooSlow));
        };
        // Trailers come last, so they end the body.
        let chunk = frame.transpose().map_err(|_| BodyError::Broken)?.and_then(|frame| frame.into_data().ok());
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        self.ended = chunk.is_none() || self.body.is_end_stream();
        Poll::Ready(match self.declared {
            _ if self.received > self.max => Err(BodyError::TooLarge),
            Some(declared) if self.received > declared || (self.ended && self.received < declared) => {
                Err(BodyError::Broken)
            }
            _ => Ok(chunk),
        })
    }

    fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<()> {
        // hyper hands over one frame a turn, so the first wait is seldom for the client and needs no timer.
        if !std::mem::replace(&mut self.yielded, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.deadline.get_or_insert_with(|| Box::pin(sleep(self.time))).as_mut().poll(context)
    }
}
