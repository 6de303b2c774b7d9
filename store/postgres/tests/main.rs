//! The back end against a real PostgreSQL.

mod access;
mod faults;
mod tables;

use std::sync::Arc;

use hookledger_contract::{Case, shared_contract};
use hookledger_store::Store;
use hookledger_throwaway_postgres::SHARED;

#[track_caller]
fn open(url: &str) -> Arc<dyn Store> {
    hookledger_postgres::open(url).unwrap()
}

/// The name of a new database on the shared server, and a store in it.
fn fresh() -> (String, Arc<dyn Store>) {
    let database = SHARED.new_database();
    let store = open(&SHARED.url(&database));
    (database, store)
}

mod contract {
    use super::*;

    fn run(case: Case) {
        let url = SHARED.url(&SHARED.new_database());
        case(&|| open(&url));
    }

    shared_contract!(
        #[ignore = "needs PostgreSQL"]
        run
    );
}
