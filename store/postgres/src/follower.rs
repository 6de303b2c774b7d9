//! Learns of other nodes' appends: by notification, and by asking in case one is lost.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hookledger_store::StoreError;
use tokio::time::{sleep, timeout};

use crate::connection::{CALL_TIME, Connection};
use crate::failure::{explain, timed_out};
use crate::pool::Pool;

const IDLE_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// While appends come faster than this, asking costs the server less than waking every node for each of them.
const BUSY_INTERVAL: Duration = Duration::from_millis(10);

const LISTEN: &str = "LISTEN hookledger";
const UNLISTEN: &str = "UNLISTEN hookledger";

pub async fn run(pool: Arc<Pool>) {
    loop {
        let Err(cause) = follow(&pool).await;
        tracing::debug!(%cause, "cannot follow the log");
        pool.drop_idle();
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn follow(pool: &Pool) -> Result<Infallible, StoreError> {
    let mut connection = in_time(Connection::open(&pool.address)).await?;
    execute(&connection, LISTEN).await?;
    loop {
        // Any role may notify, so a notification is only a reason to ask.
        connection.notified.mark_unchanged();
        let mut head = in_time(pool.head_on(&mut connection)).await?;
        sleep(BUSY_INTERVAL).await;
        if connection.notified.has_changed().unwrap_or(false) {
            execute(&connection, UNLISTEN).await?;
            while head < in_time(pool.head_on(&mut connection)).await? {
                head = *pool.seen.head.borrow();
                sleep(BUSY_INTERVAL).await;
            }
            execute(&connection, LISTEN).await?;
        } else {
            drop(timeout(IDLE_INTERVAL, connection.notified.changed()).await);
        }
    }
}

async fn execute(connection: &Connection, sql: &str) -> Result<(), StoreError> {
    in_time(async { connection.client.batch_execute(sql).await.map_err(explain) }).await
}

async fn in_time<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    timeout(CALL_TIME, call).await.map_err(|_| timed_out())?
}
