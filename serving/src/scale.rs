//! What a listener's connections hold in long heads and large reads, outside the budget for bodies.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

/// This much of each connection is not counted, so that ordinary requests never touch the scale.
const FREE_BYTES: usize = 16 * 1024;

pub(crate) struct Scale {
    limit: usize,
    total: AtomicUsize,
    on_exceeded: Notify,
}

impl Scale {
    pub(crate) fn new(limit: usize) -> Arc<Scale> {
        Arc::new(Scale { limit, total: AtomicUsize::new(0), on_exceeded: Notify::new() })
    }

    pub(crate) fn excess(&self) -> usize {
        self.total.load(SeqCst).saturating_sub(self.limit)
    }

    pub(crate) async fn exceeded(&self) {
        while self.excess() == 0 {
            self.on_exceeded.notified().await;
        }
    }
}

/// One connection's part: the most that it has needed at once, since hyper's buffers do not shrink while it lives.
pub(crate) struct Weight {
    scale: Arc<Scale>,
    bytes: usize,
}

impl Weight {
    pub(crate) fn on(scale: &Arc<Scale>) -> Weight {
        Weight { scale: Arc::clone(scale), bytes: 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn raise_to(&mut self, held: usize) {
        let more = held.saturating_sub(FREE_BYTES + self.bytes);
        if more > 0 {
            self.bytes += more;
            if self.scale.total.fetch_add(more, SeqCst) + more > self.scale.limit {
                self.scale.on_exceeded.notify_one();
            }
        }
    }

    /// Long heads can come faster than stalled ones are evicted, so at twice the limit their connections close at once.
    pub(crate) fn has_no_room_for(&self, head_bytes: usize) -> bool {
        head_bytes > FREE_BYTES && self.scale.excess() > self.scale.limit
    }

    pub(crate) fn clear(&mut self) {
        self.scale.total.fetch_sub(std::mem::take(&mut self.bytes), SeqCst);
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        self.clear();
    }
}
