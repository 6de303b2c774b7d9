//! The Merkle tree, signed checkpoints and the checking of exports.
