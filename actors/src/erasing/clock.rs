//! The time that retention goes by. A jump of the clock is put on record before anything is erased by it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hookledger_schemas::event::{ClockConfirmed, ClockJump, Data};
use hookledger_schemas::limits::CLOCK_SKEW;
use hookledger_schemas::{Position, Span, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{Error, Gateway, Ledger, Result, SYSTEM, clock};

/// An idle ledger does not grow, so its last event does not say until when it ran. This file does.
const FILE: &str = "last-seen";
const SAVE_EVERY: Duration = Duration::from_secs(20);
/// How long events may be appended by a clock that has jumped before a node on duty has checked it.
const UNCHECKED_FOR: Span = Span::minutes(5);

/// A reading of the clock that was in order, and how far the log went then.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    time: Time,
    head: Position,
}

/// The last such reading, from which the steady clock says what the clock should read now.
pub(crate) struct LastSeen {
    seen: Mutex<(Reading, Instant)>,
    saved: Mutex<Option<Instant>>,
    file: PathBuf,
}

impl LastSeen {
    pub fn new(ledger: &Ledger) -> Result<Self> {
        let file = ledger.scratch.join(FILE);
        let seen = match std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(seen) => seen,
            None => Reading { time: last_credible_time(ledger)?, head: ledger.projections.head() },
        };
        Ok(Self { seen: Mutex::new((seen, Instant::now())), saved: Mutex::default(), file })
    }

    pub fn reading(&self) -> Reading {
        self.seen.lock().0
    }

    pub fn saw(&self, reading: Reading) {
        *self.seen.lock() = (reading, Instant::now());
        let mut saved = self.saved.lock();
        if saved.is_none_or(|saved| saved.elapsed() > SAVE_EVERY) {
            *saved = Some(Instant::now());
            // Without it the next start goes by the last events, which errs towards keeping.
            drop(std::fs::write(&self.file, serde_json::to_vec(&reading).expect("plain data")));
        }
    }

    /// The jump to put on record. One that was undone between two readings shows only in the times of events.
    fn jump(&self, ledger: &Ledger, now: Time) -> Result<Option<ClockJump>> {
        let (Reading { time, head }, at) = *self.seen.lock();
        let (steady, registry) = (time + at.elapsed().into(), ledger.projections.registry());
        let check = registry.clock_check();
        let then = |times, after| Ok::<_, Error>(ledger.last_event_during(times, after)?.map(|event| event.at));
        let behind = then(Time(0)..=Time(time.min(now).0.saturating_sub(CLOCK_SKEW.0)), head)?;
        let future = now + check.most..=Time(u64::MAX);
        // A setback must not hide that the clock has jumped forward too.
        let ahead = then(future, registry.keeping.last_setback())?.filter(|_| !now.is_ahead_of(steady));
        let from_behind = behind.and_then(|then| check.jump_forward(then, now));
        Ok(from_behind.or_else(|| check.jump(ahead.unwrap_or(steady), now)))
    }
}

/// The time of the last event, less the pause before the last few: that may have been a jump which is not on record.
fn last_credible_time(ledger: &Ledger) -> Result<Time> {
    let last = ledger.event(ledger.projections.head())?.at;
    let earlier = ledger.position_at(Time(last.0.saturating_sub(UNCHECKED_FOR.0)))?;
    if earlier == 0 || earlier == ledger.projections.head() {
        return Ok(last);
    }
    Ok(ledger.event(earlier)?.at + (last - ledger.event(earlier + 1)?.at))
}

impl Ledger {
    /// For whoever appends with no gateway running, by a clock that nothing has checked.
    pub(crate) fn keep_last_seen(&self) -> Result<()> {
        let last = LastSeen::new(self)?;
        last.saw(last.reading());
        Ok(())
    }
}

impl Gateway {
    pub(super) async fn checked_time(self: &Arc<Self>) -> Result<Time> {
        let look = |gateway: &Self| {
            let ledger = &gateway.ledger;
            let reading = Reading { time: clock::now(), head: ledger.projections.head() };
            Ok((reading, gateway.eraser.clock.jump(ledger, reading.time)?))
        };
        let (reading, jump) = self.blocking(look).await?;
        let now = reading.time;
        if let Some(jump) = jump {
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
            gateway.eraser.clock.saw(reading);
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
