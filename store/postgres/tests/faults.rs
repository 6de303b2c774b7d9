//! Broken connections, a server that is away or has lost commits, and turns.

use std::thread;

use hookledger_contract::proxy::{Cut, Proxy};
use hookledger_contract::samples::*;
use hookledger_store::*;
use hookledger_throwaway_postgres::{SHARED, Server, run};

use crate::{fresh, open};

fn behind_proxy() -> (Proxy, std::sync::Arc<dyn Store>) {
    let proxy = Proxy::to(SHARED.address);
    let store = open(&format!("postgres://postgres@{}/{}", proxy.address, SHARED.new_database()));
    append(&*store, 2);
    (proxy, store)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cut_append_is_unknown_and_lands_once_when_repeated() {
    for cut in [Cut::BeforeRequest, Cut::BeforeReply, Cut::RequestComesLate] {
        let (proxy, store) = behind_proxy();
        proxy.cut_at("Sample", cut);
        assert!(matches!(try_append(&*store, 2, 3, Space::Ordinary), Err(AppendError::Unknown(_))));
        let repeated = try_append(&*store, 2, 3, Space::Ordinary);
        match cut {
            Cut::BeforeRequest => assert_eq!(repeated, Ok(())),
            Cut::BeforeReply => assert_eq!(repeated, Err(AppendError::Conflict)),
            Cut::RequestComesLate => assert!(matches!(repeated, Ok(()) | Err(AppendError::Conflict))),
        }
        wait_until("the cut is over", || proxy.cuts() == 1);
        assert_holds(&*store, 5);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn calls_end_while_the_server_is_silent_and_work_again_after() {
    let (proxy, store) = behind_proxy();
    proxy.set_silent(true);
    thread::scope(|scope| {
        scope.spawn(|| assert!(matches!(store.head(), Err(StoreError::Unavailable(_)))));
        assert!(matches!(try_append(&*store, 2, 1, Space::Ordinary), Err(AppendError::Unknown(_))));
    });
    proxy.set_silent(false);
    append(&*store, 1);
    assert_holds(&*store, 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_reconnects_and_follows_again_after_a_crash() {
    let server = Server::running();
    let (first, second) = (open(&server.url("postgres")), open(&server.url("postgres")));
    append(&*first, 5);
    server.crash();
    assert!(matches!(first.head(), Err(StoreError::Unavailable(_))));
    // The first may have been sent before the broken connection was noticed.
    try_append(&*first, 5, 1, Space::Ordinary).unwrap_err();
    assert!(matches!(try_append(&*first, 5, 1, Space::Ordinary), Err(AppendError::Failed(_))));
    server.start();
    append(&*first, 1);
    wait_until("the other follows", || *second.follow().borrow() == 6);
    assert_holds(&*second, 6);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn appends_are_announced_and_found_even_when_they_are_not() {
    let (database, store) = fresh();
    let heard = SHARED.sql(
        &database,
        "LISTEN hookledger; SELECT hookledger.append(0, 0, NULL, 0, 7, '{a}', '{0}', '{}', '{}', '{}')",
    );
    assert!(heard.contains(r#"with payload "1""#), "{heard}");
    SHARED.sql(&database, "NOTIFY hookledger, '99'");
    SHARED.sql(&database, "INSERT INTO hookledger.events VALUES (2, 8, 0, 'b')");
    wait_until("polling finds it", || *store.follow().borrow() == 2);
}

/// A trigger stands in for the disk, and raises the server's own code.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_append_leaves_nothing() {
    let (database, store) = fresh();
    let fail_with = |condition| {
        let trigger = format!(
            "CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {condition}; END';
             CREATE OR REPLACE TRIGGER fail AFTER INSERT ON hookledger.parts EXECUTE FUNCTION fail()"
        );
        SHARED.sql(&database, &trigger);
        try_append(&*store, 0, 3, Space::Ordinary).unwrap_err()
    };
    assert_eq!(fail_with("disk_full"), AppendError::Full);
    assert!(matches!(fail_with("out_of_memory"), AppendError::Failed(_)));
    SHARED.sql(&database, "DROP TRIGGER fail ON hookledger.parts");
    assert_holds(&*store, 0);
    append(&*store, 3);
}

#[track_caller]
fn assert_refuses_everything(store: &dyn Store, head: u64) {
    let is_told = |message: String| assert!(message.contains("gone back in time"), "{message}");
    let Err(AppendError::Failed(message)) = try_append(store, head, 1, Space::Ordinary) else { panic!() };
    is_told(message);
    for outcome in [
        store.head().map(drop),
        store.read(head, 1).map(drop),
        store.part(id(1, 0)).map(drop),
        store.erase(&[id(1, 0)]),
        store.add_checkpoint(&checkpoint(head)),
        store.put_keys(&[(KeyId([9; 16]), vec![9])]),
    ] {
        is_told(outcome.unwrap_err().to_string());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failover_that_lost_commits_is_noticed_even_once_the_log_has_grown_again() {
    let server = Server::running();
    let url = server.url("postgres");
    let (writer, follower) = (open(&url), open(&url));
    append(&*writer, 3);
    run(server.command("pg_basebackup").args(["--pgdata=behind", "--checkpoint=fast", "--no-sync"])).unwrap();
    append(&*writer, 2);
    wait_until("the other follows", || *follower.follow().borrow() == 5);
    let fail_over = |set_aside, taken| {
        server.crash();
        std::fs::rename(server.folder().join("data"), server.folder().join(set_aside)).unwrap();
        std::fs::rename(server.folder().join(taken), server.folder().join("data")).unwrap();
        server.start();
    };
    fail_over("ahead", "behind");
    assert_refuses_everything(&*writer, 3);

    let newcomer = open(&url);
    append(&*newcomer, 2);
    assert_refuses_everything(&*writer, 5);
    assert_refuses_everything(&*follower, 5);
    assert_holds(&*newcomer, 5);

    fail_over("behind", "ahead");
    append(&*writer, 1);
    assert_holds(&*follower, 6);
}

/// No connection breaks, and no event is lost: only the key that the next payloads would be sealed with.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_restore_that_lost_only_a_key_is_noticed() {
    let (database, store) = fresh();
    append(&*store, 3);
    let dump = format!("{database}.dump");
    run(SHARED.command("pg_dump").args(["--format=custom", "--file", &dump, &database])).unwrap();
    store.add_key(KeyId([1; 16]), b"wrapped").unwrap();
    let restore = ["--clean", "--single-transaction", "--dbname", &database, &dump];
    // It can lose a deadlock with the store's polling.
    wait_until("it is restored", || run(SHARED.command("pg_restore").args(restore)).is_ok());
    assert_refuses_everything(&*store, 3);
    assert_holds(&*open(&SHARED.url(&database)), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn turns_are_given_in_the_order_asked_for() {
    let (database, first) = fresh();
    let others = [(); 3].map(|()| open(&SHARED.url(&database)));
    let waiting = "SELECT count(*) FROM pg_locks JOIN pg_database ON database = oid
                   WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()";
    let turn = first.sharing().unwrap();
    turn.wait_for_turn();
    thread::scope(|scope| {
        for (place, store) in (1..).zip(&others) {
            scope.spawn(move || {
                store.sharing().unwrap().wait_for_turn();
                assert_eq!(try_append(&**store, place, 1, Space::Ordinary), Ok(()));
            });
            wait_until("it waits", || {
                turn.wait_for_turn();
                SHARED.sql(&database, waiting) == place.to_string()
            });
        }
        append(&*first, 1);
    });
    assert_holds(&*first, 4);
    assert_eq!(SHARED.sql(&database, &waiting.replace("NOT granted", "granted")), "0");
}
