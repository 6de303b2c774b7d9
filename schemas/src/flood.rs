//! Keeps a flood from filling the log: things are recorded one by one within a budget, and past it as counts.

use std::hash::Hash;

use foldhash::fast::FixedState;

use crate::{Rate, Span, Time};

/// No sender chooses a key, and with a fixed state the same flood gives the same events in the same order.
type HashMap<K, V> = std::collections::HashMap<K, V, FixedState>;

/// Lets things through at a rate, with a burst (the generic cell rate algorithm).
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// When, in microseconds, everything let through so far has been paid for.
    paid_at: u64,
}

impl Pace {
    /// Whether it is as good as new.
    pub fn is_rested(&self, now: Time) -> bool {
        self.paid_at <= now.0 * 1000
    }

    /// Takes one, or says when there will be one to take.
    pub fn take(&mut self, rate: Rate, burst: Span, now: Time) -> Result<(), Time> {
        let (now, interval) = (now.0 * 1000, rate.interval_micros());
        let allowance = (burst.0 * 1000).saturating_sub(interval);
        // The upper bound forgives a debt that only a step of the clock, or a higher rate, can have left.
        let paid_at = self.paid_at.clamp(now, now + allowance + interval);
        if paid_at > now + allowance {
            self.paid_at = paid_at;
            return Err(Time((paid_at - allowance).div_ceil(1000)));
        }
        self.paid_at = paid_at + interval;
        Ok(())
    }
}

const NARROWEST_WINDOW: Span = Span::seconds(1);
const WIDEST_WINDOW: Span = Span::minutes(10);

pub struct Meter<K> {
    rate: Rate,
    burst: Span,
    pace: Pace,
    counts: HashMap<K, u64>,
    opened: Time,
    last: Time,
    width: Span,
}

/// The counts of a window that has closed.
pub struct Window<K> {
    pub since: Time,
    pub counts: HashMap<K, u64>,
}

impl<K: Eq + Hash> Meter<K> {
    /// A budget of `burst` at once, which grows back by one each `interval`.
    pub fn new(burst: u64, interval: Span) -> Self {
        Self {
            rate: Rate::new(1, interval),
            burst: Span(interval.0 * burst),
            pace: Pace::default(),
            counts: HashMap::default(),
            opened: Time(0),
            last: Time(0),
            width: NARROWEST_WINDOW,
        }
    }

    /// Whether one more may be recorded by itself.
    pub fn has_budget(&mut self, now: Time) -> bool {
        self.pace.take(self.rate, self.burst, now).is_ok()
    }

    pub fn count(&mut self, key: K, count: u64, now: Time) {
        if self.counts.is_empty() {
            self.opened = now;
            if now - self.last > self.width.max(self.rate_interval()) {
                self.width = NARROWEST_WINDOW;
            }
        }
        self.last = now;
        *self.counts.entry(key).or_default() += count;
    }

    fn rate_interval(&self) -> Span {
        Span(self.rate.interval_micros() / 1000)
    }

    /// How many things the open window tells apart.
    pub fn keys(&self) -> usize {
        self.counts.len()
    }

    /// Closes the open window once it is full, or once the flood has paused. The next one is twice as wide.
    pub fn close_if_due(&mut self, now: Time) -> Option<Window<K>> {
        let has_paused = now - self.last >= Span(self.width.0 / 8).max(NARROWEST_WINDOW);
        if now - self.opened >= self.width || has_paused || self.opened.is_ahead_of(now) { self.close() } else { None }
    }

    fn close(&mut self) -> Option<Window<K>> {
        if self.counts.is_empty() {
            return None;
        }
        self.width = Span(self.width.0 * 2).min(WIDEST_WINDOW);
        Some(Window { since: self.opened, counts: std::mem::take(&mut self.counts) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_798_876_800_000;

    #[test]
    fn a_pace_allows_its_burst_and_then_its_rate() {
        let (mut pace, rate) = (Pace::default(), Rate::per_second(10));
        let taken = (0..100).filter(|_| pace.take(rate, Span::seconds(2), Time(START)).is_ok()).count();
        assert_eq!(taken, 20);
        assert_eq!(pace.take(rate, Span::seconds(2), Time(START + 99)), Err(Time(START + 100)));
        assert_eq!(pace.take(rate, Span::seconds(2), Time(START + 100)), Ok(()));
    }

    #[test]
    fn a_pace_recovers_from_a_clock_that_steps_back() {
        let (mut pace, rate) = (Pace::default(), Rate::per_second(1));
        assert_eq!(pace.take(rate, Span(0), Time(START + 3_600_000)), Ok(()));
        assert_eq!(pace.take(rate, Span(0), Time(START)), Err(Time(START + 1000)));
        assert_eq!(pace.take(rate, Span(0), Time(START + 1000)), Ok(()));
    }

    #[test]
    fn a_days_flood_is_counted_exactly_in_few_records() {
        for gap in [100, 1_500, 7_000] {
            let mut meter = Meter::new(100, Span::minutes(1));
            let (mut sent, mut counted, mut records) = (0, 0, 0);
            for elapsed in (0..86_400_000 + 600_000).step_by(100) {
                let now = Time(START + elapsed);
                if elapsed < 86_400_000 && elapsed % gap == 0 {
                    sent += 1;
                    match meter.has_budget(now) {
                        true => (counted, records) = (counted + 1, records + 1),
                        false => meter.count((), 1, now),
                    }
                }
                if let Some(window) = meter.close_if_due(now) {
                    (counted, records) = (counted + window.counts[&()], records + 1);
                }
            }
            assert_eq!(counted, sent);
            assert!(records < 1_800, "{records} records at one request each {gap} ms");
        }
    }
}
