//! One share of the memory for bodies. While nobody waits, taking and giving back are atomic operations and no more.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

/// Each waiter holds a read or two outside the budget, so past this many the refusal is immediate.
const MAX_WAITERS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Share {
    capacity: usize,
    used: AtomicUsize,
    waiters: AtomicUsize,
    /// The bytes that whole bodies have given back while someone waited: the sign of a queue that moves.
    passed: AtomicUsize,
    on_freed: Notify,
    on_wanted: Notify,
}

impl Share {
    pub(crate) fn new(capacity: usize) -> Arc<Share> {
        Arc::new(Share { capacity, ..Share::default() })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    pub(crate) fn passed(&self) -> usize {
        self.passed.load(SeqCst)
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    pub(crate) async fn wanted(&self) {
        let wanted = self.on_wanted.notified();
        if !self.is_wanted() {
            wanted.await;
        }
    }
}

/// A body's memory, given back when this is dropped.
#[derive(Debug)]
pub struct Room {
    share: Arc<Share>,
    bytes: usize,
    whole: bool,
}

impl Room {
    pub(crate) fn empty(share: &Arc<Share>) -> Room {
        Room { share: Arc::clone(share), bytes: 0, whole: false }
    }

    pub(crate) fn share(&self) -> &Arc<Share> {
        &self.share
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows to `bytes`, but only if there is room to grow on to `claim`, the most that the body may need. So the
    /// last body to have grown can always finish, and half-read ones never wait for each other in a circle. A claim
    /// above the share's capacity is met when nobody else is in it.
    pub(crate) fn try_grow(&mut self, bytes: usize, claim: usize) -> bool {
        let grown = self.share.used.fetch_update(SeqCst, SeqCst, |used| {
            let others = used - self.bytes;
            (others == 0 || others.saturating_add(claim) <= self.share.capacity).then(|| others + bytes)
        });
        if grown.is_ok() {
            self.bytes = bytes;
        }
        grown.is_ok()
    }

    /// Waits to grow. False when too many are waiting already.
    pub(crate) async fn grow(&mut self, bytes: usize, claim: usize) -> bool {
        let share = Arc::clone(&self.share);
        let ahead = share.waiters.fetch_add(1, SeqCst);
        let _waiting = Waiting(&share);
        if ahead >= MAX_WAITERS {
            return false;
        }
        share.on_wanted.notify_waiters();
        loop {
            let freed = share.on_freed.notified();
            if self.try_grow(bytes, claim) {
                return true;
            }
            freed.await;
        }
    }

    /// The body is whole, and needs only this much.
    pub(crate) fn finish(mut self, bytes: usize) -> Room {
        self.give_back(self.bytes - bytes);
        self.whole = true;
        self
    }

    fn give_back(&mut self, bytes: usize) {
        if bytes == 0 {
            return;
        }
        self.bytes -= bytes;
        self.share.used.fetch_sub(bytes, SeqCst);
        if self.share.is_wanted() {
            if self.whole {
                self.share.passed.fetch_add(bytes, SeqCst);
            }
            self.share.on_freed.notify_waiters();
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.give_back(self.bytes);
    }
}

struct Waiting<'share>(&'share Share);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, SeqCst);
    }
}
