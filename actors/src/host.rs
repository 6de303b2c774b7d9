//! What the actors take from their machine that differs from run to run: threads, ids and the network. [`crate::clock`]
//! has the time of day, and the steady clock is tokio's.
//!
//! Only a build with the `simulation` feature can put anything else in the machine's place.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hookledger_outbound::{Client, Failure};
use hookledger_schemas::Time;
use http::{Request, Response};
use tokio::task::JoinHandle;
use uuid::Uuid;

const SIMULATED_CORES: usize = 2;

/// Stands in for the machine. Everything then runs on the caller's thread.
pub trait Simulated: Send + Sync {
    fn now(&self) -> Time;
    /// How long the next piece of blocking work waits for its thread.
    fn thread_delay(&self) -> Duration;
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<Bytes>, Failure>>;
}

#[cfg(feature = "simulation")]
thread_local! {
    /// The machine that this thread is running as.
    pub static SIMULATED: std::cell::RefCell<Option<Arc<dyn Simulated>>> = const { std::cell::RefCell::new(None) };
}

#[cfg(feature = "simulation")]
pub(crate) fn simulated() -> Option<Arc<dyn Simulated>> {
    SIMULATED.with_borrow(Clone::clone)
}

#[cfg(not(feature = "simulation"))]
pub(crate) fn simulated() -> Option<Arc<dyn Simulated>> {
    None
}

pub(crate) fn cores() -> usize {
    simulated().map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), |_| SIMULATED_CORES)
}

/// The work goes ahead even if nobody waits for it.
pub(crate) fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let Some(delay) = simulated().map(|host| host.thread_delay()) else { return tokio::task::spawn_blocking(work) };
    tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        work()
    })
}

/// For blocking work, within which simulated time stands still.
pub(crate) fn pause_thread(duration: Duration) {
    if simulated().is_none() {
        std::thread::sleep(duration);
    }
}

pub(crate) fn fresh_id() -> Uuid {
    simulated().map_or_else(Uuid::now_v7, |host| {
        uuid::Builder::from_unix_timestamp_millis(host.now().0, &hookledger_store::random()).into_uuid()
    })
}

pub(crate) async fn send(client: &Client, request: Request<Bytes>) -> Result<Response<Bytes>, Failure> {
    match simulated() {
        Some(host) => host.send(request).await,
        None => client.send(request).await,
    }
}
