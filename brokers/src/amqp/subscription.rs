//! The deliveries of one queue, in order. RabbitMQ limits what it pushes by a count that is fixed for each consumer,
//! so the consumer is replaced when the messages' sizes call for another count.

use std::collections::VecDeque;

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::types::ShortString;
use lapin::{Channel, Consumer};

use crate::batching::BATCH_BYTES;
use crate::{Failure, Result};

const NARROWEST: usize = 2;
const WIDEST: usize = 256;

pub(super) struct Subscription {
    channel: Channel,
    queue: ShortString,
    consumer: Consumer,
    /// How many messages the consumer may have unsettled.
    pub window: usize,
    /// The size of each message that has come and is not settled, oldest first.
    unsettled: VecDeque<usize>,
    /// How many of those an earlier consumer got.
    inherited: usize,
    /// The newest unsettled messages, which have not been read yet.
    unread: VecDeque<Delivery>,
    last_tag: u64,
}

/// The window for two batches, given the bytes of a full one. A change costs round trips, so it moves in big steps.
fn fitted(window: usize, bytes: usize) -> usize {
    let fitting = (2 * BATCH_BYTES * window / bytes.max(1)).clamp(NARROWEST, WIDEST.min(4 * window));
    if fitting >= 2 * window || fitting <= window / 2 { 1 << fitting.ilog2() } else { window }
}

async fn consume(channel: &Channel, queue: &ShortString, window: usize) -> Result<Consumer> {
    channel.basic_qos(window as u16, Default::default()).await?;
    Ok(channel.basic_consume(queue.clone(), "".into(), Default::default(), Default::default()).await?)
}

impl Subscription {
    pub async fn open(channel: Channel, queue: ShortString) -> Result<Self> {
        let (consumer, (unsettled, unread)) = (consume(&channel, &queue, NARROWEST).await?, Default::default());
        Ok(Self { channel, queue, consumer, window: NARROWEST, unsettled, inherited: 0, unread, last_tag: 0 })
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Delivery> {
        match self.unread.pop_front() {
            Some(delivery) => Ok(delivery),
            None => self.pushed().await,
        }
    }

    async fn pushed(&mut self) -> Result<Delivery> {
        let pushed = self.consumer.next().await;
        let delivery = pushed.ok_or(Failure::new("the broker cancelled the consumer; is the queue gone?"))??;
        self.last_tag += 1;
        // The library drops what comes for a cancelled consumer, and acknowledging a later one would cover it too.
        if delivery.delivery_tag != self.last_tag {
            return Err(Failure::new("the broker sent a message to a consumer that had been cancelled"));
        }
        self.unsettled.push_back(delivery.data.len());
        Ok(delivery)
    }

    /// To be called just before the broker is told that the oldest `count` are settled.
    pub async fn make_room(&mut self, count: usize) -> Result<()> {
        while let Some(delivery) = self.pushed().now_or_never() {
            self.unread.push_back(delivery?);
        }
        // Only a consumer that is full can be replaced without a message of its own being overtaken.
        if self.inherited == 0 && self.unsettled.len() == self.window {
            self.resize(fitted(self.window, self.unsettled.iter().sum())).await?;
        }
        self.unsettled.drain(..count);
        self.inherited = self.inherited.saturating_sub(count);
        Ok(())
    }

    async fn resize(&mut self, window: usize) -> Result<()> {
        if window != self.window {
            // In this order, since an auto-delete queue goes with its last consumer.
            let successor = consume(&self.channel, &self.queue, window).await?;
            self.channel.basic_cancel(self.consumer.tag(), Default::default()).await?;
            (self.consumer, self.window, self.inherited) = (successor, window, self.unsettled.len());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_widens_by_steps_and_narrows_at_once() {
        let after = |window: usize, size: usize| fitted(window, window * size);
        assert_eq!([2, 8, 32, 128, 256].map(|window| after(window, 0)), [8, 32, 128, 256, 256]);
        assert_eq!([after(2, 5 << 20), after(256, 100 << 20), after(256, 1 << 20)], [2, 2, 8]);
        assert_eq!([after(8, 700 << 10), after(8, 1500 << 10)], [8, 8]);
    }
}
