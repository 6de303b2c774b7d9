//! Learns of other nodes' appends: by notification, and by asking in case one is lost.

use std::sync::Arc;
use std::time::Duration;

use hookledger_store::StoreError;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::connection::{CALL_TIME, Connection};
use crate::failure::{explain, timed_out};
use crate::pool::Pool;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// Under load, this node's own appends and reads get to an announced head meanwhile, and nothing need be asked.
const GATHERING: Duration = Duration::from_millis(5);

pub async fn run(pool: Arc<Pool>) {
    loop {
        let Err(cause) = listen(&pool).await;
        tracing::debug!(%cause, "cannot follow the log");
        pool.drop_idle();
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(pool: &Pool) -> Result<std::convert::Infallible, StoreError> {
    let mut connection = in_time(Connection::open(&pool.address)).await?;
    in_time(async { connection.client.batch_execute("LISTEN hookledger").await.map_err(explain) }).await?;
    loop {
        // Any role may notify, so a notification is only a reason to ask.
        in_time(pool.head_on(&mut connection)).await?;
        let poll = Instant::now() + POLL_INTERVAL;
        while let Ok(Ok(())) = timeout_at(poll, connection.announced.changed()).await {
            sleep(GATHERING).await;
            if *connection.announced.borrow_and_update() > *pool.seen.head.borrow() || Instant::now() > poll {
                break;
            }
        }
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    timeout(CALL_TIME, call).await.map_err(|_| timed_out())?
}
