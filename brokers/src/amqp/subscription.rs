//! The deliveries of one queue, in order. RabbitMQ limits what it pushes by a count that is fixed for each consumer,
//! so the consumer is replaced when the messages' sizes call for another count.

use std::collections::VecDeque;

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::types::ShortString;
use lapin::{Channel, Consumer};

use crate::batching::Window;
use crate::{Failure, Result};

pub(super) struct Subscription {
    channel: Channel,
    queue: ShortString,
    consumer: Consumer,
    window: Window,
    /// What came while the consumer was being replaced.
    arrived: VecDeque<Delivery>,
    last_tag: u64,
}

async fn consume(channel: &Channel, queue: &ShortString, window: &Window) -> Result<Consumer> {
    channel.basic_qos(window.size as u16, Default::default()).await?;
    Ok(channel.basic_consume(queue.clone(), "".into(), Default::default(), Default::default()).await?)
}

impl Subscription {
    pub async fn open(channel: Channel, queue: ShortString) -> Result<Self> {
        let window = Window::of(Window::NARROWEST);
        let consumer = consume(&channel, &queue, &window).await?;
        Ok(Self { channel, queue, consumer, window, arrived: VecDeque::new(), last_tag: 0 })
    }

    /// Returns how many messages may be unacknowledged.
    pub async fn fit_window(&mut self) -> Result<usize> {
        if self.window.adjust() {
            // In this order, since an auto-delete queue goes with its last consumer.
            let successor = consume(&self.channel, &self.queue, &self.window).await?;
            let replaced = std::mem::replace(&mut self.consumer, successor);
            self.channel.basic_cancel(replaced.tag(), Default::default()).await?;
            self.arrived.extend(replaced.try_collect::<Vec<_>>().await?);
            while let Some(delivery) = self.pushed().now_or_never() {
                self.arrived.push_back(delivery?);
            }
            self.arrived.make_contiguous().sort_by_key(|delivery| delivery.delivery_tag);
        }
        Ok(self.window.size)
    }

    async fn pushed(&mut self) -> Result<Delivery> {
        Ok(self
            .consumer
            .next()
            .await
            .ok_or(Failure::new("the broker cancelled the consumer; is the queue gone?"))??)
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Delivery> {
        let delivery = match self.arrived.pop_front() {
            Some(delivery) => delivery,
            None => self.pushed().await?,
        };
        self.last_tag += 1;
        // The library drops what comes for a cancelled consumer, and acknowledging a later one would cover it too.
        if delivery.delivery_tag != self.last_tag {
            return Err(Failure::new("the broker sent a message to a consumer that had been cancelled"));
        }
        self.window.saw(delivery.data.len());
        Ok(delivery)
    }
}
