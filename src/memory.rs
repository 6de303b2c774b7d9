//! The allocator, and giving memory back after a burst.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::runtime::Builder;

const TRIM_EVERY: Duration = Duration::from_secs(1);
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(250);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc returns a thread's memory only while that thread allocates, or when it ends. So that a gateway that falls
/// idle does not stay at its peak, workers return it before they sleep, and spare blocking threads end soon.
pub fn frugal(runtime: &mut Builder) -> &mut Builder {
    runtime.on_thread_park(trim).thread_keep_alive(SPARE_THREAD_LIFE)
}

fn trim() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= TRIM_EVERY {
        mimalloc::collect(true);
        LAST.set(Instant::now());
    }
}
