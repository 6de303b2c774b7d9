//! The Merkle tree over the log, signed checkpoints, and the checking of proofs, exports and bundles.
//!
//! Nothing here opens a file or reads a clock. `docs/audit.md` has the formats, and what they prove.

mod bundle;
mod checkpoint;
mod export;
mod fault;
mod history;
mod proofs;
mod text;
mod tree;

pub use bundle::{BundleReport, BundleWriter, Payload, check_bundle};
pub use checkpoint::{Checkpoint, CheckpointError, PublicKey, SigningKey};
pub use export::{LONGEST_EVENT_BYTES, check_export};
pub use fault::Fault;
pub use history::{Break, Coverage, History};
pub use proofs::{Consistency, Inclusion, Proven, ProvenEvent, check_proof};
pub use tlog_tiles::{Hash, record_hash as leaf_hash};
pub use tree::{Frontier, Growth, Node, Prover, TILE_EVENTS, TreeSource};
