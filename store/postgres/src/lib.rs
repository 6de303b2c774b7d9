//! The log in PostgreSQL.

use std::sync::Arc;

use hookledger_store::{Store, StoreError};

pub fn open(_url: &str) -> Result<Arc<dyn Store>, StoreError> {
    Err(StoreError::Setup("this back end is not built yet".into()))
}
