//! How soon an actor that has ended is started again, and when that is given up.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::backoff::Backoff;

/// An actor may end this often within the window.
const RESTARTS: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
/// Short, since requests wait while the journal or a verifier is away.
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(10), longest: Duration::from_millis(500) };
pub(super) const DOWN_RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Budget {
    recent_ends: VecDeque<Instant>,
}

impl Budget {
    /// Counts the end of a run, and gives the wait before the next. None once the budget is spent.
    pub fn spend(&mut self, started: Instant, ended: Instant) -> Option<Duration> {
        // One that was down stays down until it has run for a whole window.
        if self.recent_ends.len() > RESTARTS && ended - started < WINDOW {
            self.recent_ends.pop_front();
        } else {
            self.recent_ends.retain(|earlier| ended - *earlier < WINDOW);
        }
        self.recent_ends.push_back(ended);
        let ends = self.recent_ends.len();
        (ends <= RESTARTS).then(|| BACKOFF.after(ends as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_comes_back_only_by_running_for_a_whole_window() {
        let (mut budget, start) = (Budget::default(), Instant::now());
        assert!((0..RESTARTS).all(|_| budget.spend(start, start).is_some()));
        assert_eq!(budget.spend(start, start), None);
        let retried = start + DOWN_RETRY;
        assert_eq!(budget.spend(retried, retried + WINDOW / 2), None);
        let retried = retried + 2 * DOWN_RETRY;
        assert_eq!(budget.spend(retried, retried + WINDOW), Some(BACKOFF.first));
    }

    #[test]
    fn ends_that_are_far_apart_never_spend_it() {
        let (mut budget, start) = (Budget::default(), Instant::now());
        for run in 0..100 {
            assert_eq!(budget.spend(start + run * WINDOW, start + (run + 1) * WINDOW), Some(BACKOFF.first));
        }
    }
}
