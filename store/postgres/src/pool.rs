//! The connections for everything but appends.

use hookledger_store::StoreError;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Row;

use crate::address::Address;
use crate::connection::{Connection, Parameters};
use crate::failure::{explain, was_rolled_back};
use crate::seen::Seen;

const CONNECTIONS: usize = 8;
const HEAD: &str = "SELECT position, batch FROM hookledger.events WHERE hookledger.remembers($1, $2, $3)
                    ORDER BY position DESC LIMIT 1";

pub struct Pool {
    pub address: Address,
    pub seen: Seen,
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
}

impl Pool {
    pub fn new(address: Address) -> Self {
        Self { address, seen: Seen::default(), idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS) }
    }

    /// The statement must be harmless to run twice: a connection that has been idle may turn out to be broken.
    pub async fn query(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        let _permit = self.permits.acquire().await.map_err(|_| StoreError::Closed)?;
        let mut reused = self.idle.lock().pop();
        loop {
            let (mut connection, is_new) = match reused.take() {
                Some(connection) => (connection, false),
                None => (Connection::open(&self.address).await?, true),
            };
            match connection.query(&self.seen, sql, parameters).await {
                Ok(rows) => {
                    self.idle.lock().push(connection);
                    return Ok(rows);
                }
                Err(error) if is_new || was_rolled_back(&error) => return Err(explain(error)),
                Err(_) => self.drop_idle(),
            }
        }
    }

    pub async fn head(&self) -> Result<u64, StoreError> {
        Ok(self.note_head(&self.query(HEAD, &[]).await?))
    }

    pub async fn head_on(&self, connection: &mut Connection) -> Result<u64, StoreError> {
        Ok(self.note_head(&connection.query(&self.seen, HEAD, &[]).await.map_err(explain)?))
    }

    /// The rows are in the log's order, and begin with a position and a batch.
    pub fn note_head(&self, rows: &[Row]) -> u64 {
        let (position, batch) = rows.last().map_or((0, 0), |row| (row.get(0), row.get(1)));
        self.seen.note_event(position, batch);
        position.cast_unsigned()
    }

    /// What broke one connection has probably broken the rest, and each could take a whole timeout to show it.
    pub fn drop_idle(&self) {
        self.idle.lock().clear();
    }

    pub fn close(&self) {
        self.permits.close();
        self.drop_idle();
    }

    pub fn is_closed(&self) -> bool {
        self.permits.is_closed()
    }
}
