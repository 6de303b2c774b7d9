//! Evidence about the log: checkpoints, proofs, bundles, and the check of a whole ledger.

mod bundle;
mod check;
mod notary;
mod parts;
mod proofs;
mod rounds;
mod stored;
mod witness;

pub use bundle::Bundle;
pub use check::{CheckError, LedgerReport, check_ledger, checkpoint_key};
pub(crate) use notary::Notary;
pub(crate) use parts::{Flaw, check_parts};
pub(crate) use rounds::run;
pub use rounds::{SHORTEST_INTERVAL, Schedule};
pub(crate) use stored::first_contradicted_checkpoint;
pub use stored::{EXPORT_PIECE_EVENTS, as_export, newest_checkpoint};
