//! How many messages to ask for, and when to renew the hold on them.

const BATCH_MESSAGES: usize = 512;
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// Brokers take a count and no size, so the count follows what the last batch was like.
pub(crate) struct Appetite(usize);

impl Appetite {
    pub fn new() -> Self {
        Self(1)
    }

    pub fn count(&self) -> usize {
        self.0
    }

    /// Takes the sizes of the messages just read.
    pub fn fed(&mut self, sizes: impl Iterator<Item = usize>) {
        let (count, largest) = sizes.fold((0, 1), |(count, largest), size| (count + 1, size.max(largest)));
        self.0 = (2 * count).min(BATCH_BYTES / largest).clamp(1, BATCH_MESSAGES);
    }
}

#[cfg(any(feature = "nats", feature = "sqs"))]
pub(crate) struct Renewal {
    every: std::time::Duration,
    last: std::time::Instant,
}

#[cfg(any(feature = "nats", feature = "sqs"))]
impl Renewal {
    /// Two renewals may be late before the broker's timeout passes.
    pub fn within(timeout: std::time::Duration) -> Self {
        Self { every: timeout / 3, last: std::time::Instant::now() }
    }

    /// For when everything that is held has just come, or been renewed.
    pub fn restart(&mut self) {
        self.last = std::time::Instant::now();
    }

    pub fn is_due(&self) -> bool {
        self.last.elapsed() >= self.every
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(count: usize, size: usize) -> usize {
        let mut appetite = Appetite::new();
        appetite.fed(std::iter::repeat_n(size, count));
        appetite.count()
    }

    #[test]
    fn a_batch_grows_with_the_backlog_up_to_a_count_and_a_size() {
        assert_eq!([after(0, 0), after(3, 0), after(BATCH_MESSAGES, 1024)], [1, 6, BATCH_MESSAGES]);
        assert_eq!([after(100, BATCH_BYTES / 4), after(100, BATCH_BYTES + 1)], [4, 1]);
    }
}
