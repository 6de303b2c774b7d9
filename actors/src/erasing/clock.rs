//! The time that retention goes by. A jump of the clock is put on record before anything is erased by it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hookledger_schemas::Time;
use hookledger_schemas::event::{ClockConfirmed, Data};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Gateway, Ledger, Result, SYSTEM, clock};

/// An idle ledger does not grow, so its last event does not say until when it ran. This file does.
const FILE: &str = "last-seen";
const SAVE_EVERY: Duration = Duration::from_secs(20);

/// The last reading of the clock that was in order, from which the steady clock says what it should read now.
pub(crate) struct LastSeen {
    seen: Mutex<(Time, Instant)>,
    saved: Mutex<Option<Instant>>,
    file: PathBuf,
}

impl LastSeen {
    pub fn new(ledger: &Ledger) -> Result<Self> {
        let file = ledger.scratch.join(FILE);
        let seen = match std::fs::read_to_string(&file).ok().and_then(|text| text.parse().ok()) {
            Some(seen) => seen,
            None => ledger.event(ledger.projections.head())?.at,
        };
        Ok(Self { seen: Mutex::new((seen, Instant::now())), saved: Mutex::default(), file })
    }

    pub fn saw(&self, time: Time) {
        *self.seen.lock() = (time, Instant::now());
        let mut saved = self.saved.lock();
        if saved.is_none_or(|saved| saved.elapsed() > SAVE_EVERY) {
            *saved = Some(Instant::now());
            // Without it the next start goes by the last event, which errs towards keeping.
            drop(std::fs::write(&self.file, time.to_string()));
        }
    }

    fn expected(&self) -> Time {
        let (time, at) = *self.seen.lock();
        time + at.elapsed().into()
    }
}

impl Ledger {
    /// For whoever appends with no gateway running, by a clock that nothing has checked.
    pub(crate) fn keep_last_seen(&self) -> Result<()> {
        let last = LastSeen::new(self)?;
        let (seen, _) = *last.seen.lock();
        last.saw(seen);
        Ok(())
    }
}

impl Gateway {
    pub(super) async fn checked_time(self: &Arc<Self>) -> Result<Time> {
        let (expected, now) = (self.eraser.clock.expected(), clock::now());
        if let Some(jump) = self.registry().clock_jump(expected, now) {
            self.record(None, Data::ClockJumped(jump), SYSTEM).await?;
            if jump.from < jump.to {
                tracing::warn!(
                    from = %jump.from,
                    to = %jump.to,
                    "the clock has jumped, or the gateway was stopped: retention does not count that time, unless it is confirmed by POST /v1/retention/confirm-clock"
                );
            }
        }
        self.blocking(move |gateway| {
            gateway.eraser.clock.saw(now);
            Ok(now)
        })
        .await
    }

    /// Lets retention count the time of every jump so far.
    pub async fn confirm_clock(&self, by: &str) -> Result<()> {
        if self.registry().keeping.jumps.is_empty() {
            return Ok(());
        }
        self.record(None, Data::ClockConfirmed(ClockConfirmed {}), by).await
    }
}
