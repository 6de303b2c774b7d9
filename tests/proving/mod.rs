//! Checkpoints, proofs, exports, bundles and `verify`.

mod bundles;
mod checkpoints;
mod exports;
mod ledgers;
mod proofs;
mod setup;
mod shared;
