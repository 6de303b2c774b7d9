//! The log in KurrentDB, with its sealed parts in object storage.
//!
//! `docs/kurrentdb.md` has the names of the streams and objects, and the reasons for them.

mod address;
mod append;
mod cache;
mod checkpoints;
mod database;
mod event;
mod folder;
mod log;
mod nagle;
mod objects;
mod pack;
mod pairing;
mod parts;
mod shelf;
mod store;
mod sweep;
mod turns;

use std::sync::Arc;

pub use event::MAX_LINE_BYTES;
use hookledger_store::{Store, StoreError};
use object_store::aws::AmazonS3Builder;

/// `sealed` is `s3://bucket/prefix`, reached as the `AWS_*` variables say, or a folder.
pub fn open(url: &str, sealed: Option<&str>) -> Result<Arc<dyn Store>, StoreError> {
    open_with(url, sealed, AmazonS3Builder::from_env())
}

/// As [`open`], with S3's endpoint and credentials given.
pub fn open_with(url: &str, sealed: Option<&str>, s3: AmazonS3Builder) -> Result<Arc<dyn Store>, StoreError> {
    let address = address::Address::parse(url)?;
    let sealed = sealed.map(str::trim).filter(|sealed| !sealed.is_empty()).ok_or_else(|| {
        StoreError::Setup(
            "KurrentDB cannot erase one event, so payloads are kept beside it: set --sealed or HOOKLEDGER_SEALED to \
             s3://bucket/prefix, or to a folder that all nodes share"
                .into(),
        )
    })?;
    let objects = objects::Objects::open(sealed, s3)?;
    Ok(Arc::new(store::KurrentStore::open(database::Database::new(address), objects)?))
}
