//! Lets a back end with an async client offer the blocking port.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::JoinHandle;

use crate::StoreError;

/// A runtime on a thread of its own, which drives a client's sockets and timers even while every other thread blocks.
///
/// Dropping it ends its tasks, and is safe on any thread.
pub struct Bridge {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Bridge {
    pub fn new(thread_name: &str) -> Result<Self, StoreError> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name(thread_name).enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Blocks until the work is done, or drops it after `limit` and returns none.
    ///
    /// The work is polled on the calling thread, so it may borrow; what it spawns or opens belongs to the bridge.
    /// Unlike `block_on`, this may be called from a task of another runtime. The bridge's own tasks must not call it.
    pub fn wait<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match Handle::try_current().map(|caller| caller.runtime_flavor()) {
            // Its other tasks move to another thread, or a silent database would stop the probes and the 503s too.
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| self.poll_here(limit, work)),
            _ => self.poll_here(limit, work),
        }
    }

    fn poll_here<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let _entered = self.handle.enter();
        // A calling task's budget is not renewed while its thread blocks here.
        let mut work = pin!(tokio::task::coop::unconstrained(tokio::time::timeout(limit, work)));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome.ok(),
                Poll::Pending => thread::park(),
            }
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.handle.spawn(task)
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_up_on_work_that_never_ends() {
        assert_eq!(Bridge::new("test").unwrap().wait(Duration::from_millis(1), std::future::pending::<()>()), None);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_go_on_while_one_waits() {
        let waiting = tokio::spawn(async {
            let other = tokio::spawn(async { 7 });
            Bridge::new("test").unwrap().wait(Duration::from_secs(60), other).map(Result::unwrap)
        });
        assert_eq!(waiting.await.unwrap(), Some(7));
    }

    #[tokio::test]
    async fn serves_a_task_that_blocks_the_only_thread_of_its_runtime() {
        let bridge = Bridge::new("test").unwrap();
        for number in 0..1000 {
            let work = async { tokio::spawn(async move { number }).await.unwrap() };
            assert_eq!(bridge.wait(Duration::from_secs(60), work), Some(number));
        }
    }
}
