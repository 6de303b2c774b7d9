//! Receiving, recording and querying webhooks.

mod duplicates;
mod durability;
mod edges;
mod excess;
pub mod full_disk;
mod limits;
mod operating;
mod ordinary;
mod privacy;
mod querying;
mod real_payloads;
pub mod senders;
mod starting;
mod syncing;
mod trust;
