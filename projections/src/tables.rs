//! The saved projections, in SQLite. One transaction holds a layer and its mark, so they agree after any crash.

use std::collections::BTreeSet;
use std::io::{BufWriter, IntoInnerError, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use hookledger_proof::{Frontier, Hash, Node};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::Tally;
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Position, Text, Time};
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use rusqlite::{Connection, OpenFlags, Params, Row, params};

use crate::damage::DamageNote;
use crate::format::FORMAT_VERSION;
use crate::layer::Layer;
use crate::postings::{Field, Patch, Term};
use crate::zones::Zone;
use crate::{Error, Mark, Memory, Result};

const IDLE_READERS: usize = 4;
/// SQLite holds two copies of a value while it writes it.
const REGISTRY_PIECE_BYTES: usize = 64 << 10;
const TREE_IS_DAMAGED: Error = Error::Unusable("have lost part of their tree");

const SCHEMA: &str = "
    CREATE TABLE mark (one INTEGER PRIMARY KEY, mark BLOB NOT NULL);
    CREATE TABLE registry (piece INTEGER PRIMARY KEY, json BLOB NOT NULL);
    CREATE TABLE deliveries (position INTEGER PRIMARY KEY, delivery BLOB NOT NULL);
    CREATE TABLE postings (field INTEGER, value TEXT, chunk INTEGER, bitmap BLOB NOT NULL, UNIQUE (field, value, chunk));
    CREATE TABLE slots (queue TEXT, due INTEGER, since INTEGER, position INTEGER NOT NULL,
        PRIMARY KEY (queue, due, since)) WITHOUT ROWID;
    CREATE TABLE lengths (queue BLOB PRIMARY KEY, length INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE counts (scope TEXT PRIMARY KEY, counts BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE tallies (scope TEXT, through INTEGER, tally BLOB NOT NULL, UNIQUE (scope, through));
    CREATE TABLE zones (zone INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL);
    CREATE TABLE frontier (one INTEGER PRIMARY KEY, peaks BLOB NOT NULL);
    CREATE TABLE nodes (number INTEGER PRIMARY KEY, hash BLOB NOT NULL);
";

pub(crate) struct Tables {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    damage: DamageNote,
}

impl Tables {
    pub fn open(path: &Path, damage: DamageNote) -> Result<Self> {
        let writer = connect(path)?;
        writer.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -1024;",
        )?;
        match writer.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => writer.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"))?,
            FORMAT_VERSION => {}
            _ => return Err(Error::Unusable("are from another version of hookledger")),
        }
        Ok(Self { path: path.to_owned(), readers: Mutex::default(), writer: Mutex::new(writer), damage })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader = match idle {
            Some(reader) => reader,
            None => {
                let reader = connect(&self.path)?;
                reader.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -256;")?;
                reader
            }
        };
        let found = self.damage.watch(query(&reader));
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(reader);
        }
        found
    }

    /// What is kept in memory whole.
    pub fn load(&self) -> Result<(Memory, Mark, Registry)> {
        self.read(|database| {
            let mark: Mark = blob(database, "SELECT mark FROM mark", [], unpack)?.unwrap_or_default();
            let registry = load_registry(database)?;
            let mut memory = Memory { head: mark.position, ..Memory::default() };
            memory.counts = all(database, "SELECT scope, counts FROM counts", [], |row| {
                Ok((row.get::<_, String>(0)?.into(), unpack(&row.get::<_, Vec<u8>>(1)?)?))
            })?;
            memory.lengths = all(database, "SELECT queue, length FROM lengths", [], |row| {
                Ok((unpack(&row.get::<_, Vec<u8>>(0)?)?, row.get(1)?))
            })?;
            memory.zones.0 = all(database, "SELECT earliest, latest FROM zones ORDER BY zone", [], |row| {
                Ok(Zone { earliest: Time(row.get(0)?), latest: Time(row.get(1)?) })
            })?;
            let peaks = blob(database, "SELECT peaks FROM frontier", [], |bytes| Ok(bytes.to_vec()))?;
            memory.tree = Frontier::from_bytes(mark.position, &peaks.unwrap_or_default()).ok_or(TREE_IS_DAMAGED)?;
            Ok((memory, mark, registry))
        })
    }

    pub fn delivery(&self, position: Position) -> Result<Option<Delivery>> {
        self.read(|database| blob(database, "SELECT delivery FROM deliveries WHERE position = ?", [position], unpack))
    }

    pub fn tree_node(&self, node: Node) -> Result<Hash> {
        let hash = |bytes: &[u8]| bytes.try_into().map(Hash).map_err(|_| TREE_IS_DAMAGED);
        let sql = "SELECT hash FROM nodes WHERE number = ?";
        self.read(|database| blob(database, sql, [node.number()], hash)?.ok_or(TREE_IS_DAMAGED))
    }

    pub fn first_tally_after(&self, scope: &str, position: Position) -> Result<Option<Tally>> {
        let sql = "SELECT tally FROM tallies WHERE scope = ? AND through > ? ORDER BY through LIMIT 1";
        self.read(|database| blob(database, sql, params![scope, position], unpack))
    }

    pub fn chunks(&self, term: &Term, range: &RangeInclusive<u64>) -> Result<BTreeSet<u64>> {
        let sql = "SELECT chunk FROM postings WHERE field = ? AND value = ? AND chunk BETWEEN ? AND ?";
        let values = params![term.field as u8, term.value.as_str(), range.start(), range.end()];
        self.read(|database| all(database, sql, values, |row| Ok(row.get::<_, u64>(0)?)))
    }

    /// One step through the index for each value, however many chunks it has.
    pub fn values(&self, field: Field) -> Result<Vec<Text>> {
        let sql = "WITH RECURSIVE found (value) AS (VALUES ('') UNION ALL
                SELECT (SELECT min(value) FROM postings WHERE field = ? AND value > found.value) FROM found
                WHERE value NOT NULL)
            SELECT value FROM found WHERE value > ''";
        self.read(|database| all(database, sql, [field as u8], |row| Ok(Text::from(row.get::<_, String>(0)?))))
    }

    pub fn bitmap(&self, term: &Term, chunk: u64) -> Result<RoaringBitmap> {
        self.read(|database| bitmap(database, term, chunk))
    }

    pub fn queued(
        &self,
        queue: &Queue,
        from: Slot,
        limit: usize,
        is_left: impl Fn(&Slot) -> bool,
    ) -> Result<Vec<(Slot, Position)>> {
        self.read(|database| {
            let mut select = database.prepare_cached(
                "SELECT due, since, position FROM slots WHERE queue = ? AND (due, since) >= (?, ?) ORDER BY due, since",
            )?;
            let rows = select.query_map(params![queue.to_string(), from.due.0, from.since], |row| {
                Ok((Slot { due: Time(row.get(0)?), since: row.get(1)? }, row.get(2)?))
            })?;
            let taken = rows.filter(|row| !row.as_ref().is_ok_and(|(slot, _)| is_left(slot)));
            Ok(taken.take(limit).collect::<rusqlite::Result<_>>()?)
        })
    }

    pub fn save(&self, layer: &Layer) -> Result<()> {
        let mut writer = self.writer.lock();
        let transaction = writer.transaction()?;
        let steps = [save_deliveries, save_postings, save_queues, save_tree, save_summaries];
        self.damage.watch(steps.iter().try_for_each(|step| step(&transaction, layer)))?;
        self.damage.watch(transaction.commit().map_err(Into::into))
    }
}

/// Only this process uses the file, and saying so spares every query two system calls for locks.
fn connect(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags_and_vfs(path, OpenFlags::default(), "unix-excl")
}

fn unpack<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(postcard::from_bytes(bytes)?)
}

fn blob<T>(
    database: &Connection,
    sql: &str,
    values: impl Params,
    decode: impl Fn(&[u8]) -> Result<T>,
) -> Result<Option<T>> {
    let mut select = database.prepare_cached(sql)?;
    let mut rows = select.query(values)?;
    rows.next()?.map(|row| decode(row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?)).transpose()
}

fn all<T, C: FromIterator<T>>(
    database: &Connection,
    sql: &str,
    values: impl Params,
    decode: impl FnMut(&Row) -> Result<T>,
) -> Result<C> {
    database.prepare_cached(sql)?.query_and_then(values, decode)?.collect()
}

fn run(database: &Connection, sql: &str, values: impl Params) -> Result<()> {
    database.prepare_cached(sql)?.execute(values)?;
    Ok(())
}

fn bitmap(database: &Connection, term: &Term, chunk: u64) -> Result<RoaringBitmap> {
    let sql = "SELECT bitmap FROM postings WHERE field = ? AND value = ? AND chunk = ?";
    let values = params![term.field as u8, term.value.as_str(), chunk];
    Ok(blob(database, sql, values, |bytes| RoaringBitmap::deserialize_from(bytes).map_err(Error::Bitmap))?
        .unwrap_or_default())
}

fn save_deliveries(database: &Connection, layer: &Layer) -> Result<()> {
    let mut sorted: Vec<_> = layer.deliveries.iter().map(|(position, delivery)| (*position, delivery)).collect();
    sorted.sort_unstable_by_key(|(position, _)| *position);
    let mut replace = database.prepare_cached("REPLACE INTO deliveries VALUES (?, ?)")?;
    let mut packed = Vec::new();
    for (position, delivery) in sorted {
        packed.clear();
        packed = postcard::to_extend(delivery, packed)?;
        replace.execute(params![position, packed])?;
    }
    Ok(())
}

fn save_postings(database: &Connection, layer: &Layer) -> Result<()> {
    for (term, edits) in &layer.postings {
        let (field, value) = (term.field as u8, term.value.as_str());
        for (chunk, patch) in Patch::by_chunk(edits) {
            let mut bitmap = bitmap(database, term, chunk)?;
            patch.apply_to(&mut bitmap);
            if bitmap.is_empty() {
                run(
                    database,
                    "DELETE FROM postings WHERE field = ? AND value = ? AND chunk = ?",
                    params![field, value, chunk],
                )?;
            } else {
                let mut bytes = Vec::with_capacity(bitmap.serialized_size());
                bitmap.serialize_into(&mut bytes)?;
                run(database, "REPLACE INTO postings VALUES (?, ?, ?, ?)", params![field, value, chunk, bytes])?;
            }
        }
    }
    Ok(())
}

fn save_queues(database: &Connection, layer: &Layer) -> Result<()> {
    let mut take = database.prepare_cached("REPLACE INTO slots VALUES (?, ?, ?, ?)")?;
    let mut leave = database.prepare_cached("DELETE FROM slots WHERE queue = ? AND due = ? AND since = ?")?;
    for (queue, slots) in &layer.queues {
        let name = queue.to_string();
        for (slot, occupant) in slots {
            match occupant {
                Some(position) => take.execute(params![name, slot.due.0, slot.since, position])?,
                None => leave.execute(params![name, slot.due.0, slot.since])?,
            };
        }
    }
    for (queue, length) in &layer.lengths {
        let queue = postcard::to_stdvec(queue)?;
        match length {
            0 => run(database, "DELETE FROM lengths WHERE queue = ?", [queue])?,
            _ => run(database, "REPLACE INTO lengths VALUES (?, ?)", params![queue, length])?,
        }
    }
    Ok(())
}

fn save_tree(database: &Connection, layer: &Layer) -> Result<()> {
    for (node, hash) in &layer.nodes {
        run(database, "REPLACE INTO nodes VALUES (?, ?)", params![node.number(), hash.0])?;
    }
    run(database, "REPLACE INTO frontier VALUES (1, ?)", [layer.tree.to_bytes()])
}

fn save_summaries(database: &Connection, layer: &Layer) -> Result<()> {
    for (scope, tally) in &layer.tallies {
        let (scope, through) = (scope.as_str(), layer.mark.position);
        run(database, "REPLACE INTO counts VALUES (?, ?)", params![scope, postcard::to_stdvec(&tally.counts)?])?;
        run(database, "REPLACE INTO tallies VALUES (?, ?, ?)", params![scope, through, postcard::to_stdvec(tally)?])?;
    }
    for (index, zone) in &layer.zones {
        run(database, "REPLACE INTO zones VALUES (?, ?, ?)", params![index, zone.earliest.0, zone.latest.0])?;
    }
    if let Some(registry) = &layer.registry {
        save_registry(database, registry)?;
    }
    run(database, "REPLACE INTO mark VALUES (1, ?)", [postcard::to_stdvec(&layer.mark)?])
}

/// Piece by piece, since with many tenants the whole is tens of megabytes.
fn save_registry(database: &Connection, registry: &Registry) -> Result<()> {
    struct Pieces<'a> {
        database: &'a Connection,
        /// Kept apart from the writer's error, which would not say whether it is damage.
        outcome: Result<()>,
    }

    impl Write for Pieces<'_> {
        fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
            if self.outcome.is_ok() {
                self.outcome = run(self.database, "INSERT INTO registry (json) VALUES (?)", [piece]);
            }
            Ok(piece.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    run(database, "DELETE FROM registry", [])?;
    let mut pieces = BufWriter::with_capacity(REGISTRY_PIECE_BYTES, Pieces { database, outcome: Ok(()) });
    serde_json::to_writer(&mut pieces, registry)?;
    pieces.into_inner().map_err(IntoInnerError::into_error)?.outcome
}

fn load_registry(database: &Connection) -> Result<Registry> {
    let length = database.query_row("SELECT coalesce(sum(length(json)), 0) FROM registry", [], |row| row.get(0))?;
    let mut json = Vec::with_capacity(length);
    all::<_, ()>(database, "SELECT json FROM registry ORDER BY piece", [], |row| {
        json.extend_from_slice(row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?);
        Ok(())
    })?;
    Ok(if json.is_empty() { Registry::default() } else { serde_json::from_slice(&json)? })
}
