//! What is in the database, and how it is read and given back.

use hookledger_contract::samples::*;
use hookledger_store::*;
use hookledger_throwaway_postgres::{SHARED, Server};

use crate::{fresh, open};

#[test]
#[ignore = "needs PostgreSQL"]
fn events_can_be_read_with_sql() {
    let (database, store) = fresh();
    append(&*store, 5);
    let sql = "SELECT line FROM hookledger.events WHERE line::jsonb ->> 'type' = 'Sample' AND position = 4";
    assert_eq!(SHARED.sql(&database, sql).into_bytes(), entry(4).line);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_schema_or_a_lossy_encoding_is_refused() {
    let (database, _store) = fresh();
    SHARED.sql(&database, "UPDATE hookledger.format SET version = 2");
    let newer = hookledger_postgres::open(&SHARED.url(&database));
    assert!(matches!(newer, Err(StoreError::NewerFormat { found: 2, supported: 1, .. })));

    SHARED.sql("postgres", "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'");
    assert!(hookledger_postgres::open(&SHARED.url("latin")).err().unwrap().to_string().contains("LATIN1"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_gap_in_the_log_is_damage() {
    let (database, store) = fresh();
    append(&*store, 5);
    SHARED.sql(&database, "SET session_replication_role = replica; DELETE FROM hookledger.events WHERE position = 3");
    assert_eq!(store.read(0, 5).unwrap().len(), 2);
    assert!(store.read(2, 1).unwrap_err().to_string().contains("event 3 is missing"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commits_are_never_weaker_than_on() {
    for (set, used) in [("off", "on"), ("local", "on"), ("remote_write", "on"), ("remote_apply", "remote_apply")] {
        let (database, _) = fresh();
        let spy = format!(
            "ALTER DATABASE {database} SET synchronous_commit = {set};
             ALTER TABLE hookledger.events ADD setting text DEFAULT current_setting('synchronous_commit')"
        );
        SHARED.sql(&database, &spy);
        append(&*open(&SHARED.url(&database)), 1);
        assert_eq!(SHARED.sql(&database, "SELECT setting FROM hookledger.events"), used);
    }
}

/// Statistics from when the tables were tiny make a scan look cheapest, and a prepared plan is kept.
#[test]
#[ignore = "needs PostgreSQL"]
fn no_statement_reads_a_whole_table() {
    let (database, store) = fresh();
    append(&*store, 2);
    SHARED.sql(&database, "ANALYZE");
    for round in 0..2 {
        append(&*store, if round == 0 { 1 } else { 9000 });
        append(&*store, 1);
        store.erase(&[id(1, round), id(2, round)]).unwrap();
        store.parts(&[id(1, 0), id(2, 1)]);
        store.read(1, 2).unwrap();
    }
    assert_eq!(store.read(0, usize::MAX).unwrap().len(), 8192);
    drop(store);
    let sessions =
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'hookledger' AND datname = current_database()";
    wait_until("the sessions have reported", || SHARED.sql(&database, sessions) == "0");
    let read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname IN ('events', 'parts') ORDER BY relname";
    let read: Vec<u64> = SHARED.sql(&database, read).lines().map(|count| count.parse().unwrap()).collect();
    assert!((8192..9000).contains(&read[0]) && read[1] < 100, "{read:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn erasure_gives_space_back_by_itself() {
    let server = Server::running();
    server.sql("postgres", "ALTER SYSTEM SET autovacuum_naptime = 1");
    server.sql("postgres", "SELECT pg_reload_conf()");
    let store = open(&server.url("postgres"));
    let entry = Entry { line: b"{}".to_vec(), parts: vec![random::<3000>().to_vec(), random::<3000>().repeat(5)] };
    store.append(0, &vec![entry; 600], Space::Ordinary).unwrap();
    let bytes = || server.sql("postgres", "SELECT pg_table_size('hookledger.parts')").parse::<u64>().unwrap();
    let full = bytes();
    assert!(full > 600 * 18_000);
    store.erase(&(1..=600).flat_map(|position| [id(position, 0), id(position, 1)]).collect::<Vec<_>>()).unwrap();
    drop(store);
    wait_until("the table shrinks", || bytes() < full / 10);
}
