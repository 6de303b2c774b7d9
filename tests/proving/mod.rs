//! Checkpoints, proofs, exports, bundles and `verify`.
