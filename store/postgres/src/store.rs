//! The port, as statements.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hookledger_store::{
    AppendError, Bridge, Entry, KeyId, Part, PartId, Record, Sharing, Space, Store, StoreError, StoredCheckpoint,
};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::address::Address;
use crate::appender::Appender;
use crate::connection::{BULK_TIME, CALL_TIME, Parameters, bigint};
use crate::failure::timed_out;
use crate::follower;
use crate::pool::Pool;

const EVENTS_PER_READ: usize = 8192;
/// Keeps each transaction of a large erasure short.
const PARTS_PER_ERASURE: usize = 1024;

pub struct PostgresStore {
    pool: Arc<Pool>,
    appender: Appender,
    follower: JoinHandle<()>,
    bridge: Bridge,
}

impl PostgresStore {
    pub fn start(address: Address, bridge: Bridge) -> Result<Self, StoreError> {
        let pool = Arc::new(Pool::new(address));
        let follower = bridge.spawn(follower::run(pool.clone()));
        let store = Self { pool, appender: Appender::default(), follower, bridge };
        store.head()?;
        Ok(store)
    }

    fn wait<T>(&self, limit: Duration, call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        self.bridge.wait(limit, call).unwrap_or_else(|| {
            self.pool.drop_idle();
            Err(timed_out())
        })
    }

    fn query(&self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, StoreError> {
        self.wait(CALL_TIME, self.pool.query(sql, parameters))
    }

    fn query_about(&self, sql: &'static str, ids: &[PartId]) -> Result<Vec<Row>, StoreError> {
        let (positions, slots): (Vec<_>, Vec<_>) =
            ids.iter().map(|id| (bigint(id.position), i16::from(id.slot))).unzip();
        self.wait(BULK_TIME, self.pool.query(sql, &[&positions, &slots]))
    }
}

fn damaged(table: &str, detail: String) -> StoreError {
    StoreError::Damaged { file: format!("hookledger.{table}").into(), detail }
}

impl Store for PostgresStore {
    fn head(&self) -> Result<u64, StoreError> {
        self.wait(CALL_TIME, self.pool.head())
    }

    /// The database's disk is not ours to keep a reserve on.
    fn append(&self, expected_head: u64, batch: &[Entry], _: Space) -> Result<(), AppendError> {
        self.appender.append(&self.bridge, &self.pool, expected_head, batch)
    }

    fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let sql = "SELECT position, batch, line FROM hookledger.events
                   WHERE hookledger.remembers($1, $2, $3) AND position > $4 ORDER BY position LIMIT $5";
        let rows = self.query(sql, &[&bigint(after), &bigint(limit.min(EVENTS_PER_READ))])?;
        self.pool.note_head(&rows);
        let record = |(row, position): (&Row, u64)| {
            let line = Bytes::copy_from_slice(row.get::<_, &str>(2).as_bytes());
            (row.get::<_, i64>(0) == bigint(position)).then_some(Record { position, line })
        };
        let records: Vec<_> = rows.iter().zip(after.saturating_add(1)..=u64::MAX).map_while(record).collect();
        if records.is_empty() && !rows.is_empty() {
            return Err(damaged("events", format!("event {} is missing", after + 1)));
        }
        Ok(records)
    }

    fn follow(&self) -> watch::Receiver<u64> {
        self.pool.seen.head.subscribe()
    }

    fn part(&self, id: PartId) -> Result<Part, StoreError> {
        self.parts(&[id]).remove(0)
    }

    fn parts(&self, ids: &[PartId]) -> Vec<Result<Part, StoreError>> {
        let sql =
            "SELECT (SELECT sealed FROM hookledger.parts WHERE position = wanted.position AND slot = wanted.slot),
                          (SELECT wanted.slot < parts FROM hookledger.events WHERE position = wanted.position)
                   FROM unnest($4::bigint[], $5::smallint[]) WITH ORDINALITY wanted (position, slot, place)
                   WHERE hookledger.remembers($1, $2, $3) ORDER BY place";
        let part = |row: Row| match (row.get(0), row.get(1)) {
            (Some(sealed), _) => Ok(Part::Stored(sealed)),
            (None, Some(true)) => Ok(Part::Erased),
            (None, Some(false) | None) => Ok(Part::Missing),
        };
        match self.query_about(sql, ids) {
            Ok(rows) => rows.into_iter().map(part).collect(),
            Err(error) => vec![Err(error); ids.len()],
        }
    }

    fn erase(&self, ids: &[PartId]) -> Result<(), StoreError> {
        // The first condition on the position is what keeps any plan from reading the whole table.
        let sql = "DELETE FROM hookledger.parts WHERE hookledger.remembers($1, $2, $3) AND position = ANY ($4)
                   AND ((position, slot) IN (SELECT * FROM unnest($4::bigint[], $5::smallint[]))) IS TRUE";
        ids.chunks(PARTS_PER_ERASURE).try_for_each(|ids| self.query_about(sql, ids).map(drop))
    }

    fn add_key(&self, id: KeyId, wrapped: &[u8]) -> Result<Vec<u8>, StoreError> {
        // DO NOTHING would not return a row that a rival has only just committed.
        let sql = "INSERT INTO hookledger.keys SELECT $4::bytea, $5::bytea WHERE hookledger.remembers($1, $2, $3)
                   ON CONFLICT (id) DO UPDATE SET wrapped = keys.wrapped RETURNING wrapped";
        let rows = self.query(sql, &[&&id.0[..], &wrapped])?;
        self.pool.seen.note_key(id);
        Ok(rows[0].get(0))
    }

    fn put_keys(&self, keys: &[(KeyId, Vec<u8>)]) -> Result<(), StoreError> {
        let sql = "INSERT INTO hookledger.keys SELECT unnest($4::bytea[]), unnest($5::bytea[])
                   WHERE hookledger.remembers($1, $2, $3) ON CONFLICT (id) DO UPDATE SET wrapped = excluded.wrapped";
        // In one order and once each, so that two callers cannot deadlock.
        let sorted: BTreeMap<_, _> = keys.iter().map(|(id, wrapped)| (&id.0[..], &wrapped[..])).collect();
        let (ids, wrappings): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        self.wait(BULK_TIME, self.pool.query(sql, &[&ids, &wrappings]))?;
        if let Some((id, _)) = keys.last() {
            self.pool.seen.note_key(*id);
        }
        Ok(())
    }

    fn key(&self, id: KeyId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.keys(&[id])?.remove(0))
    }

    fn keys(&self, ids: &[KeyId]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let sql = "SELECT (SELECT wrapped FROM hookledger.keys WHERE id = wanted.id)
                   FROM unnest($4::bytea[]) WITH ORDINALITY wanted (id, place)
                   WHERE hookledger.remembers($1, $2, $3) ORDER BY place";
        let ids: Vec<_> = ids.iter().map(|id| &id.0[..]).collect();
        Ok(self.query(sql, &[&ids])?.iter().map(|row| row.get(0)).collect())
    }

    fn key_ids(&self) -> Result<Vec<KeyId>, StoreError> {
        let sql = "SELECT id FROM hookledger.keys WHERE hookledger.remembers($1, $2, $3) ORDER BY id";
        let id = |row: &Row| row.get::<_, &[u8]>(0).try_into().map(KeyId).ok();
        let ids = self.query(sql, &[])?.iter().map(id).collect::<Option<_>>();
        ids.ok_or_else(|| damaged("keys", "an id is not 16 bytes long".into()))
    }

    fn add_checkpoint(&self, checkpoint: &StoredCheckpoint) -> Result<(), StoreError> {
        let sql = "INSERT INTO hookledger.checkpoints SELECT $4::bigint, $5::bytea
                   WHERE hookledger.remembers($1, $2, $3)
                   AND NOT EXISTS (SELECT FROM hookledger.checkpoints WHERE size >= $4) ON CONFLICT DO NOTHING";
        self.query(sql, &[&bigint(checkpoint.size), &checkpoint.note]).map(drop)
    }

    fn checkpoints(&self, below: u64, limit: usize) -> Result<Vec<StoredCheckpoint>, StoreError> {
        let sql = "SELECT size, note FROM hookledger.checkpoints
                   WHERE hookledger.remembers($1, $2, $3) AND size < $4 ORDER BY size DESC LIMIT $5";
        let checkpoint = |row: &Row| StoredCheckpoint { size: row.get::<_, i64>(0).cast_unsigned(), note: row.get(1) };
        Ok(self.query(sql, &[&bigint(below), &bigint(limit)])?.iter().map(checkpoint).collect())
    }

    fn close(&self) -> Result<(), StoreError> {
        self.follower.abort();
        self.pool.close();
        self.bridge.wait(BULK_TIME, self.appender.close()).ok_or_else(timed_out)
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}

impl Sharing for PostgresStore {
    fn wait_for_turn(&self) {
        self.appender.wait_for_turn(&self.bridge, &self.pool);
    }

    fn set_presence(&self, node: Uuid, presence: Option<&[u8]>) -> Result<(), StoreError> {
        let set = "INSERT INTO hookledger.presences SELECT $4::text::uuid, $5::bytea
                   WHERE hookledger.remembers($1, $2, $3) ON CONFLICT (node) DO UPDATE SET presence = excluded.presence";
        let remove =
            "DELETE FROM hookledger.presences WHERE hookledger.remembers($1, $2, $3) AND node = $4::text::uuid";
        let node = node.to_string();
        match presence {
            Some(presence) => self.query(set, &[&node, &presence]).map(drop),
            None => self.query(remove, &[&node]).map(drop),
        }
    }

    fn set_moved(&self, is_moved: bool) -> Result<(), StoreError> {
        self.query("UPDATE hookledger.format SET moved = $4 WHERE hookledger.remembers($1, $2, $3)", &[&is_moved])
            .map(drop)
    }

    fn moved_mark(&self) -> Result<Option<String>, StoreError> {
        let marks =
            self.query("SELECT FROM hookledger.format WHERE hookledger.remembers($1, $2, $3) AND moved", &[])?;
        Ok(marks.first().map(|_| "run `UPDATE hookledger.format SET moved = false` there".into()))
    }

    fn presences(&self) -> Result<Vec<(Uuid, Vec<u8>)>, StoreError> {
        let sql = "SELECT uuid_send(node), presence FROM hookledger.presences WHERE hookledger.remembers($1, $2, $3)";
        let presence = |row: &Row| (Uuid::from_slice(row.get(0)).expect("a uuid has 16 bytes"), row.get(1));
        Ok(self.query(sql, &[])?.iter().map(presence).collect())
    }
}
