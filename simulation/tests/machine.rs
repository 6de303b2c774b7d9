//! What one process has in place of a machine: a clock that jumps, threads that are late, and flaky targets.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::BoxFuture;
use hookledger_actors::host::{SIMULATED, Simulated};
use hookledger_outbound::{Category, Failure};
use hookledger_schemas::Time;
use hookledger_store::SIMULATED_RANDOM;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::database::Database;
use crate::evidence::{Forwarded, Witnessed};
use crate::stage::Fault;

/// The first of January 2030.
const EPOCH: u64 = 1_893_456_000_000;
/// Longer than a takeover takes.
const HANG: Duration = Duration::from_secs(15);

thread_local! {
    static KEYS_AND_SALTS: RefCell<Rng> = const { RefCell::new(Rng::with_seed(0)) };
}

/// Has the dice decide every key and salt that is made on this thread.
pub fn seed_keys(dice: Rng) {
    KEYS_AND_SALTS.set(dice);
    SIMULATED_RANDOM.set(Some(|bytes| KEYS_AND_SALTS.with_borrow_mut(|dice| dice.fill(bytes))));
}

pub struct Machine {
    pub database: Arc<Database>,
    pub witnessed: Arc<Mutex<Witnessed>>,
    /// When the process began, by the run's clock and by its own steady one.
    pub began: (u64, Instant),
    pub clock_error: Arc<AtomicI64>,
}

impl Machine {
    pub fn run<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        self.seed_jitter();
        SIMULATED.set(Some(self.clone()));
        let outcome = work();
        SIMULATED.set(None);
        outcome
    }

    /// False from the moment that it dies at its own disk, although its code runs on until the step ends.
    pub fn is_alive(&self) -> bool {
        self.database.is_shared || !self.database.disk.is_halted()
    }

    /// Libraries draw on the same generator, so it is seeded again and again.
    fn seed_jitter(&self) {
        fastrand::seed(self.database.stage.roll(0..u64::MAX));
    }
}

impl Simulated for Machine {
    fn now(&self) -> Time {
        let right = EPOCH + self.began.0 + self.began.1.elapsed().as_millis() as u64;
        Time(right.saturating_add_signed(self.clock_error.load(Ordering::Relaxed)))
    }

    fn thread_delay(&self) -> Duration {
        self.seed_jitter();
        let stage = &self.database.stage;
        Duration::from_millis(stage.roll(0..if stage.one_in(20) { 100 } else { 4 }))
    }

    fn send(&self, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<Bytes>, Failure>> {
        let stage = &self.database.stage;
        let lost = |category, maybe_delivered| Err(Failure { category, maybe_delivered });
        let errors = [Ok(503_u16), Ok(429), Ok(400), lost(Category::Connect, false), lost(Category::Malformed, true)];
        let (took, answer) = if stage.strikes(Fault::TargetHang, 12) {
            (HANG, *stage.pick(&[Ok(200), lost(Category::Timeout, true)]))
        } else {
            let answer = if stage.strikes(Fault::TargetError, 3) { *stage.pick(&errors) } else { Ok(200) };
            (Duration::from_millis(stage.roll(0..80)), answer)
        };
        if self.is_alive() && answer.err().is_none_or(|failure| failure.maybe_delivered) {
            let forwarded = Forwarded::new(request, answer == Ok(200));
            stage.note(format_args!(
                "{}/{} gets {}: {answer:?}",
                forwarded.tenant, forwarded.target, forwarded.delivery
            ));
            self.witnessed.lock().forwarded.push(forwarded);
        }
        Box::pin(async move {
            tokio::time::sleep(took).await;
            answer.map(|status| Response::builder().status(status).body(Bytes::new()).expect("a status"))
        })
    }
}
