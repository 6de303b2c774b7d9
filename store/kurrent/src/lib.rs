//! The log in KurrentDB, with its sealed parts in object storage.

use std::sync::Arc;

use hookledger_store::{Store, StoreError};

pub fn open(_url: &str, _sealed: Option<&str>) -> Result<Arc<dyn Store>, StoreError> {
    Err(StoreError::Setup("this back end is not built yet".into()))
}
