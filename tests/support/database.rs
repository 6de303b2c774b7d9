//! The database servers that a gateway's log can be kept in, and which of them this run uses.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::LazyLock;

use hookledger_stand_in::S3;

use super::kurrentdb::Kurrent;

/// Names the store of every gateway whose test is not about the embedded store's files.
const STORE_VARIABLE: &str = "HOOKLEDGER_TEST_STORE";
const KURRENTDB_AND_S3: &str = "kurrentdb+s3";

/// The environment that points a gateway at a log.
pub type Log = BTreeMap<String, String>;

/// A throwaway server, which ends when it is dropped.
pub trait Database: Send + Sync {
    /// As it stands in the `HOOKLEDGER_STORE` of each of its logs.
    fn address(&self) -> SocketAddr;

    fn new_log(&self) -> Log;

    /// Stops at once, and keeps what it has committed.
    fn crash(&self);

    /// On the same address.
    fn start_again(&self);
}

/// One server for all tests that do it no harm.
pub static SHARED_DATABASE: LazyLock<Box<dyn Database>> = LazyLock::new(|| start_chosen(true));

fn chosen_store() -> Option<String> {
    std::env::var(STORE_VARIABLE).ok().filter(|name| name != "embedded")
}

/// Of the chosen kind. A test that cannot do without one gets PostgreSQL if none is chosen.
pub fn start_database() -> Box<dyn Database> {
    start_chosen(false)
}

fn start_chosen(is_safe_from_harm: bool) -> Box<dyn Database> {
    match chosen_store().as_deref() {
        Some("kurrentdb") => Box::new(Kurrent::start(false, is_safe_from_harm)),
        Some(KURRENTDB_AND_S3) => Box::new(Kurrent::start(true, is_safe_from_harm)),
        None | Some("postgres") => Box::new(hookledger_throwaway_postgres::Server::running()),
        Some(other) => panic!("{STORE_VARIABLE} names no store: {other}"),
    }
}

/// For every command of a run that uses S3, whatever its test does to the environment: a client without credentials
/// would ask the machine's metadata service for some.
pub fn s3_variables() -> impl Iterator<Item = (&'static str, String)> {
    chosen_store().filter(|name| name == KURRENTDB_AND_S3).into_iter().flat_map(|_| S3::shared().variables())
}

/// Empty for the embedded store.
pub fn log_in_chosen_store() -> Log {
    chosen_store().map(|_| SHARED_DATABASE.new_log()).unwrap_or_default()
}

impl Database for hookledger_throwaway_postgres::Server {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn new_log(&self) -> Log {
        [("HOOKLEDGER_STORE".into(), self.url(&self.new_database()))].into()
    }

    fn crash(&self) {
        self.crash();
    }

    fn start_again(&self) {
        self.start();
    }
}
