//! Waits that double.

use std::time::Duration;

pub(crate) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The wait after so many failures in a row.
    pub fn after(&self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_limit() {
        let backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
        let waits = [1, 2, 6, 7, u32::MAX].map(|failures| backoff.after(failures).as_millis());
        assert_eq!(waits, [100, 200, 3200, 5000, 5000]);
    }
}
