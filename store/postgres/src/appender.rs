//! Appends, on one connection, since a turn belongs to the session that took it.

use std::cell::Cell;
use std::time::Duration;

use hookledger_store::{AppendError, Bridge, Entry, MAX_PARTS, StoreError, random};
use tokio::sync::Mutex;
use tokio_postgres::Row;

use crate::connection::{BULK_TIME, CALL_TIME, Connection, Parameters, bigint};
use crate::failure::{explain, of_append, timed_out, was_rolled_back};
use crate::pool::Pool;

/// How long a node may sit on its turn before the server ends its session.
const TURN_LAPSE: &str = "1500ms";
/// Each such amount in a batch gives its append one more second.
const BYTES_PER_SECOND: usize = 1 << 20;

const APPEND: &str = "SELECT hookledger.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
const TAKE_TURN: &str = "SELECT hookledger.take_turn($4) WHERE hookledger.remembers($1, $2, $3)";

#[derive(Default)]
pub struct Appender {
    /// Taken out while it is in use, so that a call that fails or runs out of time takes the connection with it.
    connection: Mutex<Option<Connection>>,
}

/// A batch by column, which is how it is sent.
#[derive(Default)]
struct Columns<'a> {
    lines: Vec<&'a str>,
    part_counts: Vec<i16>,
    part_positions: Vec<i64>,
    part_slots: Vec<i16>,
    part_bytes: Vec<&'a [u8]>,
}

impl<'a> Columns<'a> {
    fn of(head: i64, batch: &'a [Entry]) -> Result<Self, AppendError> {
        let mut columns = Self::default();
        for (offset, entry) in (1..).zip(batch) {
            if entry.parts.len() > MAX_PARTS {
                return Err(AppendError::Failed(format!("an event has at most {MAX_PARTS} sealed parts")));
            }
            let line = str::from_utf8(&entry.line).map_err(|_| AppendError::Failed("an event is not UTF-8".into()))?;
            columns.lines.push(line);
            columns.part_counts.push(entry.parts.len() as i16);
            for (slot, bytes) in (0..).zip(&entry.parts).filter(|(_, bytes)| !bytes.is_empty()) {
                columns.part_positions.push(head.saturating_add(offset));
                columns.part_slots.push(slot);
                columns.part_bytes.push(bytes);
            }
        }
        Ok(columns)
    }

    fn time_allowed(&self) -> Duration {
        let bytes: usize = self.part_bytes.iter().map(|bytes| bytes.len()).sum();
        BULK_TIME.min(CALL_TIME + Duration::from_secs((bytes / BYTES_PER_SECOND) as u64))
    }
}

impl Appender {
    pub fn append(&self, bridge: &Bridge, pool: &Pool, head: u64, batch: &[Entry]) -> Result<(), AppendError> {
        let (head, mark) = (bigint(head), i64::from_le_bytes(random()));
        let columns = Columns::of(head, batch)?;
        let Columns { lines, part_counts, part_positions, part_slots, part_bytes } = &columns;
        let parameters: Parameters = &[&head, &mark, lines, part_counts, part_positions, part_slots, part_bytes];
        let in_doubt = Cell::new(false);
        let answer = bridge.wait(columns.time_allowed(), self.call(pool, APPEND, parameters, &in_doubt));
        let rows = answer.unwrap_or_else(|| Err(timed_out())).map_err(|error| of_append(error, in_doubt.get()))?;
        if !rows[0].get::<_, bool>(0) {
            return Err(AppendError::Conflict);
        }
        if !batch.is_empty() {
            pool.seen.note_event(head + bigint(batch.len()), mark);
        }
        Ok(())
    }

    /// A failure here shows in the append that follows.
    pub fn wait_for_turn(&self, bridge: &Bridge, pool: &Pool) {
        bridge.wait(CALL_TIME, self.call(pool, TAKE_TURN, &[&TURN_LAPSE], &Cell::default()));
    }

    /// `in_doubt` is set from when the statement may have been sent until it is known to have been rolled back.
    async fn call(
        &self,
        pool: &Pool,
        sql: &'static str,
        parameters: Parameters<'_>,
        in_doubt: &Cell<bool>,
    ) -> Result<Vec<Row>, StoreError> {
        let mut kept = self.connection.lock().await;
        if pool.is_closed() {
            return Err(StoreError::Closed);
        }
        let mut connection = match kept.take().filter(|connection| !connection.client.is_closed()) {
            Some(connection) => connection,
            None => Connection::open(&pool.address).await?,
        };
        // Now, so that nothing but the append itself is sent while a turn is held or the outcome is in doubt.
        connection.prepare(APPEND).await.map_err(explain)?;
        in_doubt.set(true);
        let rows = connection.query(&pool.seen, sql, parameters).await.map_err(|error| {
            in_doubt.set(!was_rolled_back(&error));
            explain(error)
        })?;
        *kept = Some(connection);
        Ok(rows)
    }

    /// Waits for an append that is under way, and gives up any turn.
    pub async fn close(&self) {
        self.connection.lock().await.take();
    }
}
