//! The allocator, and giving memory back after a burst.

use std::cell::Cell;
use std::time::{Duration, Instant};

const TRIM_EVERY: Duration = Duration::from_secs(1);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// For a thread that is about to sleep. mimalloc returns memory only while it is allocating, so a gateway that falls
/// idle would otherwise stay at its peak.
pub fn trim() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= TRIM_EVERY {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}
