//! The log in PostgreSQL. `docs/postgresql.md` has the tables, the roles and what a failover does.

mod address;
mod appender;
mod connection;
mod failure;
mod follower;
mod pool;
mod schema;
mod seen;
mod store;
mod tls;

use std::sync::Arc;

use hookledger_store::{Bridge, Store, StoreError};

use crate::address::Address;
use crate::connection::{CALL_TIME, Connection};

const THREAD_NAME: &str = "postgres";

/// Makes the schema if the database has none.
pub fn open(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let (address, bridge) = (Address::parse(url)?, Bridge::new(THREAD_NAME)?);
    let prepared = bridge.wait(CALL_TIME, async { schema::prepare(&Connection::open(&address).await?.client).await });
    prepared.ok_or_else(failure::timed_out)??;
    Ok(Arc::new(store::PostgresStore::start(address, bridge)?))
}

/// Makes the schema as the role that is to own it, and gives another role what serving needs and no more.
pub fn grant(owner_url: &str, serving_role: &str) -> Result<(), StoreError> {
    let address = Address::parse(owner_url)?;
    let granting = async {
        let connection = Connection::open(&address).await?;
        schema::prepare(&connection.client).await?;
        schema::grant(&connection.client, serving_role).await
    };
    Bridge::new(THREAD_NAME)?.wait(CALL_TIME, granting).ok_or_else(failure::timed_out)?
}
